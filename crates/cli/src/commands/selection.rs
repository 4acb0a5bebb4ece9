use std::time::Duration;

use anyhow::{Result, ensure};
use devprof_analysis::Options;
use devprof_text::parse_duration;

/// The part of a trace that a command works on.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub(crate) struct Selection {
    /// Leave out what starts before this time since the trace began, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// Leave out what starts at or after this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
    /// Only these ranks
    #[arg(long, value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Only these processes
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pid: Vec<i64>,
    /// Only the work of these devices
    #[arg(long, value_name = "N", value_delimiter = ',')]
    device: Vec<u32>,
}

impl Selection {
    pub(crate) fn options(self) -> Result<Options> {
        let [from_ns, to_ns] = [self.from, self.to].map(|time| time.map(|time| time.as_nanos() as i64));
        ensure!(
            to_ns.is_none_or(|to| from_ns.unwrap_or(0) < to),
            "the window is empty; make --to later than --from"
        );
        Ok(Options {
            from_ns,
            to_ns,
            ranks: self.rank,
            pids: self.pid,
            devices: self.device,
            ..Options::default()
        })
    }
}
