//! Keeps count of the capture ranges that this process has begun and ended.
//!
//! Every process of a session writes events while any of them is inside a range. The assembler
//! decides afterwards which events to keep.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::format::Record;
use crate::session::Session;
use crate::settings::{CaptureRanges, Trigger};

/// Only `devprof record` makes a session with capture ranges, so a process and its forks see at
/// most one.
static SESSION: OnceLock<Arc<Session>> = OnceLock::new();
/// A packed [`Progress`].
static PROGRESS: AtomicU64 = AtomicU64::new(0);

/// How far this process has come through its capture ranges.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// How many callers are keeping the current range open. Ranges that overlap count as one.
    holders: u32,
    /// How many beginnings and ends of ranges there have been. It is odd inside a range.
    edges: u32,
}

impl Progress {
    pub(super) fn current() -> Self {
        Self::unpack(PROGRESS.load(Relaxed))
    }

    pub(super) fn has_begun_any(self) -> bool {
        self.edges > 0
    }

    pub(super) fn is_in_range(self) -> bool {
        !self.edges.is_multiple_of(2)
    }

    pub(super) fn finished_count(self) -> u32 {
        self.edges / 2
    }

    /// The process id is in the high half, so that a forked child starts afresh.
    fn pack(self) -> u64 {
        u64::from(std::process::id()) << 32 | u64::from(self.holders << 16 | self.edges)
    }

    fn unpack(word: u64) -> Self {
        if (word >> 32) as u32 != std::process::id() {
            return Self::default();
        }
        Self {
            holders: word as u32 >> 16,
            edges: u32::from(word as u16),
        }
    }

    /// Adds a holder, unless that would exceed a limit.
    fn with_holder_added(self, ranges: CaptureRanges) -> Option<Self> {
        // `cudaProfilerStart` does not nest.
        let max_holders = match ranges.trigger {
            Trigger::CudaProfiler => 1,
            Trigger::Nvtx | Trigger::Api => u32::from(u16::MAX),
            // Only `devprof window` opens these.
            Trigger::Standby => return None,
        };
        let next = Self {
            holders: self.holders + 1,
            edges: self.edges + u32::from(self.holders == 0),
        };
        (next.holders <= max_holders && next.edges <= 2 * ranges.max_count).then_some(next)
    }

    /// Removes a holder, if there is one.
    fn with_holder_removed(self) -> Option<Self> {
        let holders = self.holders.checked_sub(1)?;
        Some(Self {
            holders,
            edges: self.edges + u32::from(holders == 0),
        })
    }

    /// Applies `change` atomically. Returns the earlier value, as an error if `change` refused it.
    fn update(change: impl Fn(Self) -> Option<Self>) -> Result<Self, Self> {
        let change_packed = |word| change(Self::unpack(word)).map(Self::pack);
        PROGRESS
            .fetch_update(Relaxed, Relaxed, change_packed)
            .map(Self::unpack)
            .map_err(Self::unpack)
    }
}

/// Remembers `session` if it records only capture ranges.
pub(super) fn set_session(session: &Arc<Session>) {
    if session.config.capture_ranges.is_some() {
        SESSION.get_or_init(|| Arc::clone(session));
    }
}

/// The capture ranges that the session asks for, if it records only those.
pub(super) fn requested() -> Option<CaptureRanges> {
    SESSION.get()?.config.capture_ranges
}

pub(super) fn is_any_process_in_range() -> bool {
    SESSION
        .get()
        .is_some_and(|session| session.is_any_process_in_range())
}

/// Whether the session stands by, and has no window open.
pub(super) fn is_between_windows() -> bool {
    SESSION
        .get()
        .is_some_and(|session| session.is_between_windows())
}

/// Begins a range or joins the open one, and returns whether it did. `write` stores a record in the
/// stream's metadata lane.
pub(super) fn hold(ranges: CaptureRanges, write: fn(&Record)) -> bool {
    match Progress::update(|progress| progress.with_holder_added(ranges)) {
        Ok(before) => {
            if before.holders == 0 {
                record_edge(true, write);
            }
            true
        }
        Err(progress) => {
            if progress.finished_count() == ranges.max_count {
                warn_once_of_limit(ranges.max_count, write);
            }
            false
        }
    }
}

/// Undoes one [`hold`], and returns whether there was one to undo.
pub(super) fn release(write: fn(&Record)) -> bool {
    let Ok(before) = Progress::update(Progress::with_holder_removed) else {
        return false;
    };
    if before.holders == 1 {
        record_edge(false, write);
    }
    true
}

fn record_edge(begins: bool, write: fn(&Record)) {
    write(&Record::CaptureRange { begins });
    if let Some(session) = SESSION.get() {
        session.count_range_edge(begins);
    }
}

fn warn_once_of_limit(max_count: u32, write: fn(&Record)) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if HAS_WARNED.swap(true, Relaxed) {
        return;
    }
    let text = match max_count {
        1 => "only the first capture range was recorded; `--capture-range-end repeat` records more",
        _ => &format!("only the first {max_count} capture ranges were recorded"),
    };
    write(&Record::Warning { text });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_range(trigger: Trigger) -> CaptureRanges {
        CaptureRanges {
            trigger,
            max_count: 1,
        }
    }

    #[test]
    fn ranges_that_overlap_count_as_one() {
        let ranges = one_range(Trigger::Api);
        let outer = Progress::default().with_holder_added(ranges).unwrap();
        let inner = outer.with_holder_added(ranges).unwrap();
        assert_eq!(inner.with_holder_removed(), Some(outer));
        assert!(outer.is_in_range());

        let after = outer.with_holder_removed().unwrap();
        assert_eq!(after.finished_count(), 1);
        assert_eq!(after.with_holder_added(ranges), None);
        assert_eq!(after.with_holder_removed(), None);
    }

    #[test]
    fn cuda_profiler_calls_do_not_nest() {
        let ranges = one_range(Trigger::CudaProfiler);
        let open = Progress::default().with_holder_added(ranges).unwrap();
        assert_eq!(open.with_holder_added(ranges), None);
    }
}
