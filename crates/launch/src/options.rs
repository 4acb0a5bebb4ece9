//! What the user can ask of a recording.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use devprof_live::LiveOptions;
use devprof_record::settings::{KeepLast, Limits};

use crate::apis::{ApiChoice, HookOptions};
use crate::capture_range::CaptureOptions;
use crate::window::slow_steps::SlowStepOptions;

/// The options of `devprof record`.
pub struct RecordOptions {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The trace folder. By default it is named after the program.
    pub output: Option<PathBuf>,
    /// Replaces a trace that is already in the folder.
    pub force: bool,
    /// Leaves out the summary, and the notices while the program runs.
    pub quiet: bool,
    /// An empty list means the default APIs.
    pub apis: Vec<ApiChoice>,
    pub hooks: HookOptions,
    /// The time between two samples of the host. `None` turns sampling off.
    pub sample_period: Option<Duration>,
    pub capture: CaptureOptions,
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub keep_last: Option<KeepLast>,
    pub max_bytes: Option<u64>,
    /// Also waits for descendants that outlive the program and are not recording.
    pub wait_all: bool,
    pub live: LiveOptions,
    /// Explains the hang each time that nothing has progressed for this long.
    pub watch_hang: Option<Duration>,
    /// Records nothing but the windows that `devprof window` asks for.
    pub standby: bool,
    pub slow_steps: Option<SlowStepOptions>,
}

impl RecordOptions {
    /// Returns the limits of the recording. The environment supplies those that were not given.
    pub(crate) fn limits(&self) -> Limits {
        let from_environment = Limits::from_environment();
        let slow_steps = self.slow_steps.as_ref();
        let for_slow_steps = slow_steps.map(|it| KeepLast::Time(it.default_kept_time()));
        let keep_last = self
            .keep_last
            .or(from_environment.keep_last)
            .or(for_slow_steps);
        let default_max_bytes = match keep_last {
            Some(KeepLast::Bytes(bytes)) => from_environment.max_bytes.max(bytes),
            _ => from_environment.max_bytes,
        };
        let max_bytes = self.max_bytes.unwrap_or(default_max_bytes);
        Limits {
            max_bytes,
            // The first windows of a run must not keep their room for weeks.
            keep_last: if self.standby {
                Some(KeepLast::Bytes(max_bytes))
            } else {
                keep_last
            },
            delay: self.delay,
            duration: self.duration,
        }
    }
}
