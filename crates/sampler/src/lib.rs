//! Internal to devprof: samples the stacks and the states of another process's threads.
//!
//! The program is never stopped and gets no signal. Its states come from `/proc`, its Python stacks
//! from reading its memory, and the registers of its running threads from perf events. The sampler
//! is a thread of `devprof` itself, because Yama lets only an ancestor read a process's memory.

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[path = "linux/mod.rs"]
mod system;

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[path = "unsupported.rs"]
mod system;

mod job;

pub use job::{DEFAULT_PERIOD, Job, SharedLog};
pub use system::{UNSUPPORTED, sample_until_stopped};
