//! The options that change what the hooks do inside the program.

use std::process::Command;
use std::time::Duration;

use devprof_record::settings;

use crate::error::Error;

/// The values of `--log` and `--log-start`.
pub const LOGGED_KINDS: [&str; 4] = ["ops", "copies", "fallbacks", "all"];
/// The values of `--torch`.
pub const TORCH_EXTRAS: [&str; 3] = ["lines", "modules", "memory"];

/// Options for the hooks, which reach them through environment variables.
#[derive(Default)]
pub struct HookOptions {
    /// Some of [`TORCH_EXTRAS`]. Any of them turns the recording of PyTorch on.
    pub torch_extras: Vec<String>,
    /// How often a driver is asked for its records.
    pub flush_period: Option<Duration>,
    /// Those of [`LOGGED_KINDS`] that are printed as they complete.
    pub log: Vec<String>,
    /// Those of [`LOGGED_KINDS`] that are printed as they start.
    pub log_start: Vec<String>,
    /// Waits for the device after each launch.
    pub sync: bool,
    /// Times whole submits, and not the commands in them.
    pub submits_only: bool,
    /// The words that configure signposts for Apple's Instruments.
    pub signposts: Vec<String>,
    /// The name of the range that Metal saves a `.gputrace` of.
    pub gputrace: Option<String>,
}

impl HookOptions {
    /// Sets the variables that the recorder reads whichever APIs are on.
    pub(super) fn apply(&self, command: &mut Command) -> Result<(), Error> {
        if !self.signposts.is_empty() && !cfg!(target_vendor = "apple") {
            return Err(Error::SignpostsUnavailable);
        }
        set_words(command, settings::SIGNPOSTS, &self.signposts);
        set_words(command, settings::LOG, &self.log);
        set_words(command, settings::LOG_START, &self.log_start);
        if self.submits_only {
            command.env(settings::SUBMITS_ONLY, "1");
        }
        if self.sync {
            command.env(settings::SYNC, "1");
        }
        if let Some(period) = self.flush_period {
            command.env(settings::FLUSH_PERIOD, format!("{}us", period.as_micros()));
        }
        Ok(())
    }
}

/// Sets a variable to a list of words. With no words, the program inherits the variable.
fn set_words(command: &mut Command, variable: &str, words: &[String]) {
    if !words.is_empty() {
        command.env(variable, words.join(","));
    }
}
