//! What the user can ask of a recording, and the environment variables that carry it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use devprof_text::{ParseError, parse_duration, parse_size};

use crate::format::Kind;
use crate::notice::print_notice;

/// Names the folder of the session to join. `devprof record` sets it.
pub const SESSION: &str = "DEVPROF_SESSION";
/// Names a trace folder to record into without `devprof record`.
pub const OUTPUT: &str = "DEVPROF_OUTPUT";
/// Lists the kinds of event to print when they are done.
pub const LOG: &str = "DEVPROF_LOG";
/// Lists the kinds of event to print before they start.
pub const LOG_START: &str = "DEVPROF_LOG_START";
/// Makes hooks wait for each launch to finish.
pub const SYNC: &str = "DEVPROF_SYNC";
/// Prints a table of totals at exit.
pub const SUMMARY: &str = "DEVPROF_SUMMARY";
/// Sets [`Limits::max_bytes`].
pub const MAX_SIZE: &str = "DEVPROF_MAX_SIZE";
/// Sets [`Limits::keep_last`].
pub const KEEP_LAST: &str = "DEVPROF_KEEP_LAST";
/// Names the range of [`Trigger::Nvtx`], as `RANGE`, `RANGE@DOMAIN` or `RANGE@*`.
pub const NVTX_CAPTURE: &str = "DEVPROF_NVTX_CAPTURE";
/// Sets [`flush_period`].
pub const FLUSH_PERIOD: &str = "DEVPROF_FLUSH_PERIOD";
/// Times Vulkan and Metal by whole submits, and not by single dispatches.
pub const SUBMITS_ONLY: &str = "DEVPROF_SUBMITS_ONLY";
/// Lists the signposts to emit.
pub const SIGNPOSTS: &str = "DEVPROF_SIGNPOSTS";
/// Names a range to make a `.gputrace` of.
pub const GPUTRACE: &str = "DEVPROF_GPUTRACE";
/// Names the injected library, which the C header opens. `devprof record` sets it.
pub const LIBRARY: &str = "DEVPROF_LIBRARY";
/// Makes the injected library hook Metal. `devprof record` sets it.
pub const METAL: &str = "DEVPROF_METAL";
/// Names a library for NVIDIA's driver to load.
pub const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";

const DEFAULT_FLUSH_PERIOD: Duration = Duration::from_millis(100);
const FLUSH_PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);
/// This holds about 60 million spans, which a laptop still has the memory to assemble.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// A smaller cap has no room for even one thread's files.
const MIN_CAP_BYTES: u64 = 64_000;

/// The value of a flag or an environment variable cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingError {
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("`{0}` is not between 1ms and 1h")]
    PeriodOutOfRange(String),
    #[error("`{0}` is too small to hold a recording; give at least 64kB")]
    CapTooSmall(String),
    #[error("`{0}` is neither a time like 30s or 5min, nor a size like 5MB")]
    NeitherTimeNorSize(String),
    #[error("`{word}` is not one of {known}")]
    UnknownWord { word: String, known: String },
    #[error("`{0}` is neither 1 nor 0")]
    NeitherOnNorOff(String),
}

/// What begins and ends a capture range. The numbers are stored in the session block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// The program calls `cudaProfilerStart` and `cudaProfilerStop`.
    CudaProfiler = 1,
    /// The program opens the NVTX range that [`NVTX_CAPTURE`] names.
    Nvtx = 2,
    /// The program calls devprof's own API.
    Api = 3,
    /// `devprof window` asks for a window, from outside the program.
    Standby = 4,
}

/// A request to record only the capture ranges of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CaptureRanges {
    pub trigger: Trigger,
    /// How many ranges each process may begin.
    pub max_count: u32,
}

/// How often a driver is asked for its records.
pub fn flush_period() -> Duration {
    variable(FLUSH_PERIOD, parse_period).unwrap_or(DEFAULT_FLUSH_PERIOD)
}

/// Reads a [`flush_period`].
pub fn parse_period(text: &str) -> Result<Duration, SettingError> {
    let period = parse_duration(text)?;
    if !FLUSH_PERIODS.contains(&period) {
        return Err(SettingError::PeriodOutOfRange(text.into()));
    }
    Ok(period)
}

/// How much of a run is kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The cap on the size of the raw files.
    pub max_bytes: u64,
    pub keep_last: Option<KeepLast>,
    /// How long after the start of the run recording begins.
    pub delay: Duration,
    /// How long recording lasts, or `None` for the rest of the run.
    pub duration: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_bytes: DEFAULT_MAX_BYTES,
            keep_last: None,
            delay: Duration::ZERO,
            duration: None,
        }
    }
}

impl Limits {
    /// Reads [`MAX_SIZE`] and [`KEEP_LAST`].
    pub fn from_environment() -> Self {
        Self {
            max_bytes: variable(MAX_SIZE, parse_size_cap).unwrap_or(DEFAULT_MAX_BYTES),
            keep_last: variable(KEEP_LAST, str::parse),
            ..Self::default()
        }
    }
}

/// Reads a size that has room for at least one thread's files.
pub fn parse_size_cap(text: &str) -> Result<u64, SettingError> {
    let bytes = parse_size(text)?;
    if bytes < MIN_CAP_BYTES {
        return Err(SettingError::CapTooSmall(text.into()));
    }
    Ok(bytes)
}

/// How much of the end of a run is kept, when all earlier events are discarded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeepLast {
    Time(Duration),
    Bytes(u64),
}

impl FromStr for KeepLast {
    type Err = SettingError;

    /// `30` and `5M` could be times or sizes, so only a clear unit is accepted.
    fn from_str(text: &str) -> Result<Self, SettingError> {
        let text = text.trim();
        if text.ends_with(['B', 'b']) {
            return parse_size_cap(text).map(Self::Bytes);
        }
        let has_time_unit = text.ends_with(char::is_lowercase);
        match parse_duration(text) {
            Ok(time) if has_time_unit && !time.is_zero() => Ok(Self::Time(time)),
            _ => Err(SettingError::NeitherTimeNorSize(text.into())),
        }
    }
}

/// The kinds of event that are printed as they happen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LoggedKinds {
    ops: bool,
    copies: bool,
    fallbacks: bool,
}

impl LoggedKinds {
    const ALL: Self = Self {
        ops: true,
        copies: true,
        fallbacks: true,
    };

    pub(crate) fn from_variable(name: &str) -> Self {
        variable(name, str::parse).unwrap_or_default()
    }

    pub(crate) fn is_on(self) -> bool {
        self.ops || self.copies || self.fallbacks
    }

    pub(crate) fn includes(self, kind: Kind) -> bool {
        match kind {
            Kind::Op | Kind::Kernel => self.ops,
            Kind::Copy => self.copies,
            Kind::Fallback => self.fallbacks,
            _ => false,
        }
    }
}

impl FromStr for LoggedKinds {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let mut kinds = Self::default();
        for word in text.split(',').map(str::trim) {
            match word {
                "ops" => kinds.ops = true,
                "copies" => kinds.copies = true,
                "fallbacks" => kinds.fallbacks = true,
                "all" | "1" => kinds = Self::ALL,
                "" | "0" => {}
                _ => {
                    return Err(SettingError::UnknownWord {
                        word: word.into(),
                        known: "ops, copies, fallbacks and all".into(),
                    });
                }
            }
        }
        Ok(kinds)
    }
}

/// Reads an environment variable. A bad value must not stop the recorded program, so it is reported
/// and ignored.
pub(crate) fn variable<T, E: Display>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Option<T> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
    match parse(&text.to_string_lossy()) {
        Ok(value) => Some(value),
        Err(error) => {
            print_notice(&format!("{name} is ignored: {error}"));
            None
        }
    }
}

/// Whether the environment variable `name` is set to a word that means "on".
pub fn switch(name: &str) -> bool {
    variable(name, parse_switch).unwrap_or(false)
}

fn parse_switch(text: &str) -> Result<bool, SettingError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(SettingError::NeitherOnNorOff(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_last_takes_a_time_or_a_size_and_never_guesses() {
        assert_eq!("5m".parse(), Ok(KeepLast::Time(Duration::from_secs(300))));
        assert_eq!("5 MB".parse(), Ok(KeepLast::Bytes(5_000_000)));
        for unclear in ["30", "5M", "0s", "1kB", "lots"] {
            assert!(unclear.parse::<KeepLast>().is_err(), "{unclear}");
        }
    }
}
