//! Internal to devprof: turns traces into the figures of a report. It does no I/O.
//!
//! Each part of a run is reduced to a [`Summary`] by itself, and summaries merge, so a report on many ranks
//! needs memory only for the ranks being read. `docs/report.md` defines every figure.

mod distribution;
mod intervals;
mod options;
mod report;
mod summary;
mod tables;
mod view;

pub use distribution::Spread;
pub use options::{Options, Sort};
pub use report::Report;
pub use summary::Summary;
pub use tables::*;
pub use view::Owner;
