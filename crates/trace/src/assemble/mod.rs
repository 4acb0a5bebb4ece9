//! Turns a session's raw files into a [`Trace`](crate::Trace), with clocks fitted, ends paired and
//! launches linked.
//!
//! `session` drives the work. It reads each stream's `declarations`, fits the host's clock, has
//! `stream` read each stream's events into the `builder`, and has `finish` remove what is not to be
//! kept and describe what was lost. `follow` does the same for the latest chunks of a session that
//! is still running, and `saved_window` for a stretch of its time.

mod allocations;
mod builder;
mod context;
mod declarations;
mod dependencies;
mod details;
mod device_clocks;
mod endings;
mod events;
mod finish;
mod follow;
mod graph_nodes;
mod losses;
mod middle;
mod order;
mod progress;
mod replayed;
mod reported;
mod reported_events;
mod rows;
mod sample_files;
mod samples;
mod saved_window;
mod session;
mod step_follower;
mod stream;
mod windows;

pub use follow::{Follower, News};
pub use progress::time_since_progress;
pub use saved_window::{
    AssembledWindow, WindowRequest, assemble_window, processes_not_yet_tracing,
};
pub(crate) use session::assemble;
pub use step_follower::StepFollower;
