//! What `devprof record` does around the program: before it, while it runs, and after it.

mod apis;
mod capture;
pub(crate) mod conclude;
mod empty_elf;
pub(crate) mod library;
mod live;
mod metal;
mod panel;
mod preload;
mod program;
pub(crate) mod torch;
mod tracy;
mod unseen;
mod vulkan;
mod watcher;

#[cfg(unix)]
pub(crate) mod inherited;
#[cfg(unix)]
#[path = "unix.rs"]
mod system;
#[cfg(not(unix))]
#[path = "portable.rs"]
mod system;
#[cfg(unix)]
mod witness;

pub(crate) use apis::{Api, Hooked, inject};
pub(crate) use capture::Capture;
pub(crate) use conclude::{abandon, shown};
pub(crate) use live::Live;
pub(crate) use metal::Instruments;
pub(crate) use program::{default_output, find};
pub(crate) use system::{exit_as, run_unrecorded, supervise};
pub(crate) use watcher::Watcher;
