//! Watches how long a cgroup's CPU quota holds its processes back.

use std::fs;
use std::path::{Path, PathBuf};

use super::proc_file::{ProcFile, value_of};

const POLL_NS: u64 = 50_000_000;
/// The kernel adds to its total at the end of each of the quota's periods, which last 100 ms by
/// default. The group counts as throttled for this long afterwards.
const RECENT_NS: u64 = 300_000_000;

/// Finds the innermost cgroup of a process that has a quota, in either version of cgroups.
pub(super) fn find_group(pid: u32) -> Option<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let root = if controllers.is_empty() {
            "/sys/fs/cgroup"
        } else if controllers.split(',').any(|name| name == "cpu") {
            "/sys/fs/cgroup/cpu"
        } else {
            return None;
        };
        // A container may have its own group mounted as the root, which is then an ancestor.
        let folder = PathBuf::from(format!("{root}{path}"));
        let mut groups = folder.ancestors().take_while(|it| it.starts_with(root));
        groups.find(|group| has_quota(group)).map(Path::to_owned)
    })
}

fn has_quota(group: &Path) -> bool {
    ["cpu.max", "cpu.cfs_quota_us"].iter().any(|name| {
        let text = fs::read_to_string(group.join(name)).unwrap_or_default();
        text.starts_with(|first: char| first.is_ascii_digit())
    })
}

pub(super) struct Quota {
    statistics: ProcFile,
    first_total_ns: Option<u64>,
    throttled_ns: u64,
    polled_at_ns: u64,
    grew_at_ns: Option<u64>,
}

impl Quota {
    pub(super) fn new(group: &Path) -> Self {
        Self {
            statistics: ProcFile::new(group.join("cpu.stat")),
            first_total_ns: None,
            throttled_ns: 0,
            polled_at_ns: 0,
            grew_at_ns: None,
        }
    }

    /// Returns how long the group has been throttled since the first poll, if that has just grown.
    pub(super) fn poll(&mut self, now_ns: u64) -> Option<u64> {
        if now_ns - self.polled_at_ns < POLL_NS {
            return None;
        }
        self.polled_at_ns = now_ns;
        let total_ns = self.statistics.read(parse_throttled_ns).ok()?;
        let throttled_ns = total_ns.saturating_sub(*self.first_total_ns.get_or_insert(total_ns));
        if throttled_ns <= self.throttled_ns {
            return None;
        }
        self.throttled_ns = throttled_ns;
        self.grew_at_ns = Some(now_ns);
        Some(throttled_ns)
    }

    pub(super) fn is_throttling(&self, now_ns: u64) -> bool {
        self.grew_at_ns.is_some_and(|at| now_ns - at < RECENT_NS)
    }
}

fn parse_throttled_ns(text: &str) -> Option<u64> {
    let of_version_2 = value_of(text, "throttled_usec ").map(|us| us * 1000);
    of_version_2.or_else(|| value_of(text, "throttled_time "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_give_nanoseconds() {
        let version_2 = "nr_throttled 3\nthrottled_usec 250\nnr_bursts 0\n";
        assert_eq!(parse_throttled_ns(version_2), Some(250_000));
        assert_eq!(parse_throttled_ns("throttled_time 9\n"), Some(9));
    }
}
