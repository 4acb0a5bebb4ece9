//! Timers that attach to a queue: start, stop without blocking, read later.

mod hooked;
mod host;
mod registry;
mod stopwatch;

use std::time::Duration;

pub use registry::register;
use serde::{Deserialize, Serialize};
pub use stopwatch::{Running, Stopped, Stopwatch};

use crate::Result;

/// Where a device's work is submitted: a queue, a stream, or for the CPU the thread itself.
pub trait Stream: Clone + Send + Sync + 'static {
    /// Waits until all that has been submitted is done.
    fn synchronize(&self) -> Result<()>;

    /// What a recording calls its device.
    fn device_name(&self) -> String;
}

/// A way of timing one kind of [`Stream`]. Implement it, and [`register`] it.
pub trait Timer: Send + Sync {
    /// Marks the point in the stream after all that has been submitted so far.
    fn start(&self) -> Result<Box<dyn Interval>>;

    /// The step of its clock.
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    /// Whether `devprof record` sees this stream's work by itself, so that the timer must not add it again.
    fn is_hooked(&self) -> bool {
        false
    }
}

/// One use of a [`Timer`]. Several may be open at once.
pub trait Interval: Send {
    /// Marks the end, without waiting for the device. It is called once.
    fn stop(&mut self) -> Result<()>;

    /// Whether [`read`](Self::read) would return at once.
    fn is_done(&mut self) -> Result<bool>;

    /// Waits for the end, and returns the time since the start. It is called once, after `stop`.
    fn read(&mut self) -> Result<Duration>;
}

/// Whose clock a time is by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measured {
    /// The device's own.
    Device,
    /// The host's, around a wait for the device, which adds the cost of that wait.
    Host,
}
