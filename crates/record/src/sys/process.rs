//! Identifies processes and finds their ancestors through `/proc`. On systems without it, only the
//! id of this process is known.

use std::fs;
use std::time::{Duration, SystemTime};

/// Linux's `USER_HZ`, the unit of a process's start time.
const TICKS_PER_SECOND: f64 = 100.0;
/// The flag that Linux sets on a process from its fork until it calls `exec`.
const PF_FORKNOEXEC: u64 = 0x40;
const MAX_ANCESTORS: usize = 64;

// The fields of `/proc/PID/stat`, counted from the one after the program's name.
const PARENT_FIELD: usize = 1;
const FLAGS_FIELD: usize = 6;
const START_TIME_FIELD: usize = 19;

/// A process, told apart from earlier ones that had the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId {
    pub pid: u32,
    /// When it began, in the system's own unit. It is 0 where the system does not say.
    pub started: u64,
}

/// What `/proc` says of a process.
#[derive(Clone, Copy, Debug)]
pub struct ProcessStatus {
    pub id: ProcessId,
    pub parent: u32,
    /// Whether it has not called `exec` since it was forked.
    pub is_fork: bool,
}

impl ProcessStatus {
    /// Returns `None` if there is no such process, or no `/proc`.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name may itself hold spaces and brackets.
        let (_, fields) = stat.rsplit_once(')')?;
        let field = |index| fields.split_whitespace().nth(index);
        let flags: u64 = field(FLAGS_FIELD)?.parse().ok()?;
        Some(Self {
            id: ProcessId {
                pid,
                started: field(START_TIME_FIELD)?.parse().ok()?,
            },
            parent: field(PARENT_FIELD)?.parse().ok()?,
            is_fork: flags & PF_FORKNOEXEC != 0,
        })
    }
}

impl ProcessId {
    pub fn current() -> Self {
        let pid = std::process::id();
        ProcessStatus::of(pid).map_or(Self { pid, started: 0 }, |status| status.id)
    }

    /// When the process began by the wall clock, to a hundredth of a second.
    pub(crate) fn began(self) -> Option<SystemTime> {
        let uptime = fs::read_to_string("/proc/uptime").ok()?;
        let uptime_seconds: f64 = uptime.split(' ').next()?.parse().ok()?;
        let age_seconds = uptime_seconds - self.started as f64 / TICKS_PER_SECOND;
        SystemTime::now().checked_sub(Duration::try_from_secs_f64(age_seconds).ok()?)
    }

    /// Lists this process and then its ancestors, nearest first.
    pub(crate) fn lineage() -> Vec<Self> {
        let Some(mut status) = ProcessStatus::of(std::process::id()) else {
            return vec![Self::current()];
        };
        let mut lineage = vec![status.id];
        while lineage.len() <= MAX_ANCESTORS
            && let Some(parent) = ProcessStatus::of(status.parent)
        {
            lineage.push(parent.id);
            status = parent;
        }
        lineage
    }
}

/// Finds the first `NAME=VALUE` that begins with `prefix` in the environment that a process was
/// started with.
pub(crate) fn environment_entry(pid: u32, prefix: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    let entry = entries.find(|entry| entry.starts_with(prefix.as_bytes()))?;
    Some(entry.to_vec())
}
