//! Internal to devprof: other tools' formats, into and out of the one [`Trace`](devprof_trace::Trace).

pub mod export;
pub mod import;
mod wire;
