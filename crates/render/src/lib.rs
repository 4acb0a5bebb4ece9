//! Internal to devprof: results as text. It lays figures out, and computes none.

mod cell;
mod page;
mod report;
mod table;

pub use page::Style;
pub use report::{Section, report};
