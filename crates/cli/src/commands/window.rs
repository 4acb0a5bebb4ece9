//! `devprof window`: saves a stretch of a running recording as a trace of its own.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use devprof_launch::window::{Stretch, WindowOptions, take_window};
use devprof_text::parse_duration;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("stretch").args(["next", "last"]).required(true)))]
pub(crate) struct Arguments {
    /// The folder that `devprof record` is recording into
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// Record this long from now, such as 10s. The recording must have been started with --standby
    /// or --keep-last
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    next: Option<Duration>,
    /// Save this much of the time up to now. The recording must have been started with --keep-last
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    last: Option<Duration>,
    /// Write the window to this folder, which must be new or empty [default: NAME-window.devprof
    /// beside the recording, or the next free name]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let stretch = match self.last {
            Some(length) => Stretch::Last(length),
            None => Stretch::Next(self.next.unwrap_or_default()),
        };
        let folder = take_window(&WindowOptions {
            recording: self.recording,
            stretch,
            output: self.output,
        })?;
        devprof_console::print_text(&format!("{}\n", folder.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
