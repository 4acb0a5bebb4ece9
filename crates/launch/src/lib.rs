//! Internal to devprof: what `devprof record` does before, while and after the program runs.
//!
//! [`record`] is the way in. It switches on the hooks of each device API in [`apis`], supervises
//! the program, and then has a child process [`conclude`] the recording.

pub mod apis;
pub mod check;
pub mod conclude;
pub mod demo;
pub mod explain_hang;
pub mod own_process;
mod watch_thread;
pub mod window;

mod attach;
mod capture_range;
mod empty_trace;
mod error;
mod hang_watch;
mod host;
mod library;
mod loaded_apis;
mod options;
mod program;
mod record;
mod system;
mod watcher;

pub use attach::attach;
pub use capture_range::{CaptureBy, CaptureOptions, MAX_CAPTURE_RANGES};
pub use devprof_sampler::DEFAULT_PERIOD as DEFAULT_SAMPLE_PERIOD;
pub use error::Error;
pub use loaded_apis::apis_that_a_block_misses;
pub use options::RecordOptions;
pub use record::record;
pub use system::undo_python_signal_setup;
