//! Tells hooks which part of a run is recorded, and lets them begin and end capture ranges.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::capture_ranges::{self, Progress};
use super::process;
use crate::session::Word;
use crate::settings::{CaptureRanges, Trigger};
use crate::sys;

fn active_ranges() -> Option<CaptureRanges> {
    if process::is_recording() {
        capture_ranges::requested()
    } else {
        None
    }
}

/// What begins a capture range, or `None` if the recording is not limited to capture ranges.
pub fn trigger() -> Option<Trigger> {
    active_ranges().map(|ranges| ranges.trigger)
}

/// Begins a capture range, or joins the one that is open, if the recording waits for `source`.
/// Returns whether it did, in which case a call of [`end_range`] must follow.
pub fn begin_range(source: Trigger) -> bool {
    match active_ranges() {
        Some(ranges) if ranges.trigger == source => {
            capture_ranges::hold(ranges, process::write_metadata)
        }
        _ => false,
    }
}

/// Undoes one [`begin_range`], and returns whether there was one to undo.
pub fn end_range(source: Trigger) -> bool {
    trigger() == Some(source) && capture_ranges::release(process::write_metadata)
}

/// Whether the recording stands by, and has no window open. It takes no lock, so a thread of a hook
/// may poll it while the program forks.
pub fn is_between_windows() -> bool {
    capture_ranges::is_between_windows()
}

/// How often `--watch-hang` has found that nothing progresses. Each time, it needs to know which work
/// is unfinished.
pub fn hangs_noticed() -> u64 {
    process::with_session(|session| session.word(Word::HangsNoticed).load(Relaxed)).unwrap_or(0)
}

/// Whether this process's devices should be traced now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Open,
    /// The window may open later, though not within this time.
    Closed(Duration),
    /// The window will not open again.
    Over,
}

/// Combines the time window, the capture ranges and the end of the session into one answer.
pub fn window() -> Window {
    let time_window = process::with_session(|session| {
        session.close_abandoned_window();
        (!session.is_closed()).then(|| session.config.window.clone())
    });
    let Some(time_window) = time_window.flatten() else {
        return Window::Over;
    };
    let now = sys::steady_ns();
    let progress = Progress::current();
    let ranges = active_ranges();

    let has_used_all_ranges =
        ranges.is_some_and(|ranges| progress.finished_count() >= ranges.max_count);
    if now >= time_window.end || has_used_all_ranges {
        return Window::Over;
    }
    if now < time_window.start {
        return Window::Closed(Duration::from_nanos(time_window.start - now));
    }
    // A process that has begun no range follows the ranges of the other processes.
    let is_in_range = if progress.has_begun_any() {
        progress.is_in_range()
    } else {
        capture_ranges::is_any_process_in_range()
    };
    if ranges.is_some() && !is_in_range {
        return Window::Closed(Duration::ZERO);
    }
    Window::Open
}
