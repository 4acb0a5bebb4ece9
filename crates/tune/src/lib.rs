//! Internal to devprof: checking, comparing and searching among a kernel's variants.
//!
//! A *session* decides what to try and keeps the results. It sends requests to a *rig*, which holds the
//! buffers and runs the candidates: in this process for the Rust API, and in a worker for the command.

mod check;
mod config;
mod data;
mod outcome;
mod rig;
mod search;
mod session;
mod space;
#[cfg(feature = "spec")]
pub mod spec;
mod tuner;

pub use check::{Argument, Guarded, Rejection, Tolerance, Verdict, compare};
pub use config::{Config, Value};
pub use data::{Array, Element, Type};
pub use outcome::{Time, Trial, Tuned};
pub use space::Space;
pub use tuner::{Candidate, Tuner, time};
