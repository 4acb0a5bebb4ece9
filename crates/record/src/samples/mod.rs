//! The sampler's files in a session's folder. [`crate::format::host_record`] has their bytes.
//!
//! They are apart from the lanes of events, and make room only among themselves. A program that
//! hangs goes on being sampled, and that must not push out the events which led up to the hang.

mod files;
mod log;

pub use files::list;
pub use log::{Frame, SampleLog, SampledThread};
