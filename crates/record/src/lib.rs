//! Internal to devprof: the raw trace format, its writer and its reader.
//!
//! A *session* is one recording of one process tree on one host. Each copy of the recorder in each
//! process writes a *stream* into it, and a stream has a *lane* for each thread, plus lane 0 for names and
//! clock samples. `docs/raw-format.md` draws the files.

pub mod claim;
pub mod clock;
pub mod folder;
pub mod format;
pub mod launcher;
pub mod read;
pub mod room;
pub mod session;
pub mod settings;
pub mod sys;
mod write;

pub use write::*;
