//! The names of the files in a session's folder.
//!
//! ```text
//! PID-NS.LANE.live    a lane's mapped chunk; PID-NS names the stream
//! PID-NS.LANE.N.log   the lane's earlier chunks
//! PID.SIGNAL.killed   an empty file, which says that a parent saw this process die of this signal
//! N.samples           the sampler's records
//! ```

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::event_id::METADATA_LANE;

/// Identifies a stream. Streams sort by their age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId {
    /// When the stream began, on the steady clock.
    pub(crate) began_ns: u64,
    pub(crate) pid: u32,
}

/// The name of one of a lane's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub(crate) stream: StreamId,
    pub(crate) lane: u32,
    /// The number of the log, or `None` for the live chunk.
    pub(crate) log: Option<u64>,
}

impl FileName {
    /// Logs are numbered from here once the head of the run has ended.
    pub(crate) const FIRST_TAIL_LOG: u64 = 1_000_000_000;

    pub(crate) fn live(stream: StreamId, lane: u32) -> Self {
        Self {
            stream,
            lane,
            log: None,
        }
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (stream, rest) = name.split_once('.')?;
        let (pid, began_ns) = stream.split_once('-')?;
        let (lane, suffix) = rest.split_once('.')?;
        let log = match suffix {
            "live" => None,
            _ => Some(suffix.strip_suffix(".log")?.parse().ok()?),
        };
        Some(Self {
            stream: StreamId {
                began_ns: began_ns.parse().ok()?,
                pid: pid.parse().ok()?,
            },
            lane: lane.parse().ok()?,
            log,
        })
    }

    /// Lists the lanes' files in a session's folder. The oldest stream comes first, and each lane's
    /// live chunk comes before its logs.
    pub(crate) fn list(folder: &Path) -> io::Result<Vec<Self>> {
        let mut names: Vec<_> = folder
            .read_dir()?
            .flatten()
            .filter_map(|entry| Self::parse(entry.file_name().to_str()?))
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Whether this is the stream's *anchor*: the live chunk of its metadata lane, which stays
    /// mapped for as long as the process lives.
    pub(crate) fn is_anchor(&self) -> bool {
        self.lane == METADATA_LANE && self.log.is_none()
    }

    /// Whether this log is in the tail of the run, and so may be removed to make room.
    pub(crate) fn is_tail_log(&self) -> bool {
        self.log
            .is_some_and(|number| number >= Self::FIRST_TAIL_LOG)
    }

    pub(crate) fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.to_string())
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let StreamId { began_ns, pid } = self.stream;
        let lane = self.lane;
        match self.log {
            Some(log) => write!(f, "{pid}-{began_ns}.{lane}.{log}.log"),
            None => write!(f, "{pid}-{began_ns}.{lane}.live"),
        }
    }
}

/// Reads the process id and the signal from the name of a `.killed` file, which the preloaded
/// library creates.
pub(crate) fn parse_kill_marker(name: &str) -> Option<(u32, i32)> {
    let (pid, signal) = name.strip_suffix(".killed")?.split_once('.')?;
    Some((pid.parse().ok()?, signal.parse().ok()?))
}

/// How the name of each of the sampler's files ends.
pub(crate) const SAMPLES_SUFFIX: &str = ".samples";

pub(crate) fn samples_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("{number}{SAMPLES_SUFFIX}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_lane_files_are_accepted() {
        for name in ["12-345.0.live", "12-345.6.1000000000.log"] {
            assert_eq!(FileName::parse(name).unwrap().to_string(), name);
        }
        for name in [
            "session",
            "12-345.6.log",
            "12-345.6.7.live",
            "12-345.6.7.8.log",
        ] {
            assert_eq!(FileName::parse(name), None, "{name}");
        }
    }
}
