//! Saves a stretch of a running recording as a trace of its own.
//!
//! | File | Job |
//! |---|---|
//! | `target` | Finds the recording's parts, and checks that this user may ask them |
//! | `standby` | Switches on a recording that stands by, and off again |
//! | `output` | Makes the new trace folder, and writes the window into it |
//! | `take` | The course of `devprof window` |
//! | `slow_steps` | The thread behind `record --save-slow-steps` |
//!
//! No message is sent. The command changes a word in each session's block, and reads the raw files.

mod error;
mod output;
pub mod slow_steps;
mod standby;
mod take;
mod target;

pub use error::WindowError;
pub use take::{Stretch, WindowOptions, take_window};
pub(crate) use target::{keep_others_out, wait_for_windows};
