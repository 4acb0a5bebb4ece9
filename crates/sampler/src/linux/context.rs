//! What the sampling of all processes shares.

use std::io;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::address_space::Binaries;
use super::cpus::Cpus;
use super::missing;
use super::perf::Event;
use super::proc_file::Permit;
use super::quota::Quota;
use crate::job::SharedLog;

/// How far this machine lets perf events see.
#[derive(Clone, Copy, PartialEq)]
enum PerfAccess {
    WithKernel,
    UserOnly,
}

pub(super) struct Context {
    pub(super) log: SharedLog,
    pub(super) binaries: Binaries,
    pub(super) cpus: Cpus,
    /// The key is the cgroup's folder.
    pub(super) quotas: FxHashMap<PathBuf, Quota>,
    pub(super) has_scheduler_times: bool,
    perf_access: PerfAccess,
    has_opened_event: bool,
    last_serial: u64,
}

impl Context {
    pub(super) fn new(log: SharedLog) -> Self {
        // A kernel that keeps no such times has no file, or one with only zeros.
        let times = std::fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
        let has_scheduler_times = times.contains(|digit| ('1'..='9').contains(&digit));
        if !has_scheduler_times {
            log.lock().warn(missing::NO_SCHEDULER_TIMES);
        }
        Self {
            log,
            binaries: Binaries::default(),
            cpus: Cpus::default(),
            quotas: FxHashMap::default(),
            has_scheduler_times,
            perf_access: PerfAccess::WithKernel,
            has_opened_event: false,
            last_serial: 0,
        }
    }

    /// Under a quota, idle CPUs are not free to use.
    pub(super) fn spare_cpus(&self) -> f64 {
        match self.quotas.is_empty() {
            true => self.cpus.spare,
            false => 0.0,
        }
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Opens an event that sees as much as is allowed. If there can be none, the user is told why.
    pub(super) fn open_event(&mut self, thread_id: u32) -> Option<Event> {
        let in_kernel = self.perf_access == PerfAccess::WithKernel;
        let error = match Event::open(thread_id, in_kernel, Permit::for_event()?) {
            Ok(event) => {
                self.has_opened_event = true;
                return Some(event);
            }
            Err(error) => error,
        };
        // After one success, a failure is about one thread, or the limit on locked memory.
        if self.has_opened_event || error.raw_os_error() == Some(libc::ESRCH) {
            return None;
        }
        if in_kernel && error.kind() == io::ErrorKind::PermissionDenied {
            self.perf_access = PerfAccess::UserOnly;
            return self.open_event(thread_id);
        }
        self.log.lock().warn(&missing::no_perf_events(&error));
        None
    }
}
