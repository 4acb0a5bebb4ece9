//! Works out which stretches of a run are kept for each process, from the window in time and the
//! capture ranges.

use std::ops::Range;

use devprof_record::session::Snapshot;
use devprof_record::settings::Trigger;
use devprof_text::counted;
use rustc_hash::FxHashMap;

use super::declarations::Declarations;
use crate::clock::HostClock;
use crate::{Capture, CaptureRange, Trace};

const ALL_TIME: Range<i64> = i64::MIN..i64::MAX;

/// Stretches of time that are in order and do not overlap. One that never ends has `i64::MAX` as
/// its end.
#[derive(Clone, Default)]
pub(super) struct Stretches(Vec<Range<i64>>);

impl Stretches {
    #[inline]
    pub(super) fn contains(&self, ns: i64) -> bool {
        if let [only] = &self.0[..] {
            return only.contains(&ns);
        }
        let begun = self.0.partition_point(|stretch| stretch.start <= ns);
        self.0[..begun]
            .last()
            .is_some_and(|stretch| stretch.contains(&ns))
    }

    /// Those that have some time in common with `time`.
    pub(super) fn touching(&self, time: Range<i64>) -> impl Iterator<Item = &Range<i64>> {
        let ended = self.0.partition_point(|stretch| stretch.end <= time.start);
        let later = self.0[ended..].iter();
        later.take_while(move |stretch| stretch.start < time.end)
    }

    fn union(mut ranges: Vec<Range<i64>>) -> Self {
        ranges.sort_by_key(|range| range.start);
        let mut merged = Vec::<Range<i64>>::new();
        for range in ranges {
            match merged.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => merged.push(range),
            }
        }
        Self(merged)
    }

    /// Returns the time from the first start to the last end.
    fn extent(&self) -> Option<Range<i64>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    /// Cuts each stretch to the window, and to when tracing began if that was inside it.
    fn restrict(&mut self, window: &Range<i64>, late_attachments: &[i64]) {
        for stretch in &mut self.0 {
            stretch.start = stretch.start.max(window.start);
            stretch.end = stretch.end.min(window.end);
            // A range that began before the device was traced would be charged with only some of
            // its work.
            if let Some(&attached_ns) = late_attachments.iter().find(|ns| stretch.contains(ns)) {
                stretch.start = attached_ns;
            }
        }
        self.0.retain(|stretch| !stretch.is_empty());
    }

    fn split_at(&mut self, ns: i64) {
        let around = self
            .0
            .iter()
            .position(|stretch| stretch.start < ns && ns < stretch.end);
        if let Some(index) = around {
            let later_half = ns..self.0[index].end;
            self.0[index].end = ns;
            self.0.insert(index + 1, later_half);
        }
    }
}

/// What the streams of one process say about when it was recorded.
#[derive(Default)]
struct ProcessMarks {
    capture_ranges: Vec<Range<i64>>,
    late_attachments: Vec<i64>,
}

impl ProcessMarks {
    fn add_stream(&mut self, declarations: &Declarations, clock: &HostClock) {
        let starts = declarations
            .capture_range_starts
            .iter()
            .map(|&ticks| clock.ns(ticks));
        let ends = declarations
            .capture_range_ends
            .iter()
            .map(|&ticks| clock.ns(ticks));
        // The last range may still be open.
        for (start, end) in starts.zip(ends.chain([i64::MAX])) {
            self.capture_ranges.push(start..end);
        }
        for &ticks in &declarations.late_attachments {
            self.late_attachments.push(clock.ns(ticks));
        }
    }
}

/// Says that the trace is a stretch of a session that goes on.
#[derive(Clone, Copy)]
pub(super) struct SavedWindow {
    /// When a session that stands by was switched on for it.
    pub(super) opened_ns: Option<i64>,
}

pub(super) struct Windows {
    pub(super) saved: Option<SavedWindow>,
    /// The window that `--delay` and `--duration` set, which all processes share.
    pub(super) time: Range<i64>,
    stretches_of_pid: FxHashMap<u32, Stretches>,
    /// Those of a process that has no events, and is only sampled.
    stretches_of_others: Stretches,
    /// What begins a capture range. It is set if only capture ranges are kept.
    trigger: Option<Trigger>,
    /// The time from the start of any process's first capture range to the end of the last.
    captured_time: Option<Range<i64>>,
    /// The processes that use CUDA and have no capture range of their own, so that they follow
    /// those of others.
    follower_pids: Vec<u32>,
}

impl Windows {
    /// `streams` gives each stream's pid and declarations.
    pub(super) fn new<'a>(
        clock: &HostClock,
        session: Option<&Snapshot>,
        streams: impl Iterator<Item = (u32, &'a Declarations)>,
    ) -> Self {
        let time = session.map_or(ALL_TIME, |session| window_in_time(session, clock));
        let capture_ranges = session.and_then(|session| session.capture_ranges);
        let trigger = capture_ranges.map(|ranges| ranges.trigger);

        let mut marks_of_pid = FxHashMap::<u32, ProcessMarks>::default();
        let mut follower_pids = Vec::new();
        for (pid, declarations) in streams {
            marks_of_pid
                .entry(pid)
                .or_default()
                .add_stream(declarations, clock);
            if declarations.last_attachment.is_some() {
                follower_pids.push(pid);
            }
        }
        follower_pids.retain(|pid| marks_of_pid[pid].capture_ranges.is_empty());

        let all_ranges = marks_of_pid
            .values()
            .flat_map(|marks| marks.capture_ranges.clone());
        let of_any_process = Stretches::union(all_ranges.collect());
        let mut stretches_of_pid = FxHashMap::default();
        for (pid, marks) in marks_of_pid {
            let mut stretches = match trigger {
                None => Stretches(vec![ALL_TIME]),
                Some(_) if marks.capture_ranges.is_empty() => of_any_process.clone(),
                Some(_) => Stretches::union(marks.capture_ranges),
            };
            stretches.restrict(&time, &marks.late_attachments);
            stretches_of_pid.insert(pid, stretches);
        }
        let mut stretches_of_others = match trigger {
            None => Stretches(vec![ALL_TIME]),
            Some(_) => of_any_process.clone(),
        };
        stretches_of_others.restrict(&time, &[]);
        Self {
            saved: None,
            time,
            stretches_of_others,
            stretches_of_pid,
            trigger,
            captured_time: of_any_process.extent(),
            follower_pids,
        }
    }

    /// Whether CUPTI is attached only when a window opens, and not as the program starts.
    pub(super) fn attach_late(&self) -> bool {
        if let Some(saved) = self.saved {
            return saved.opened_ns.is_some();
        }
        match self.trigger {
            Some(trigger) => trigger != Trigger::CudaProfiler,
            None => self.time.start > i64::MIN,
        }
    }

    /// Whether a record that was written at this time is left from an earlier window of a session
    /// that stands by. CUPTI's ids may have begun anew since.
    #[inline]
    pub(super) fn is_of_earlier_window(&self, written_ns: i64) -> bool {
        let opened_ns = self.saved.and_then(|saved| saved.opened_ns);
        opened_ns.is_some_and(|opened_ns| written_ns < opened_ns)
    }

    /// Returns the stretches in which a process's events are kept.
    pub(super) fn of(&self, pid: u32) -> Stretches {
        self.stretches_of_pid.get(&pid).cloned().unwrap_or_default()
    }

    /// Returns the stretches in which a process's samples are kept.
    pub(super) fn of_sampled(&self, pid: u32) -> &Stretches {
        let own = self.stretches_of_pid.get(&pid);
        own.unwrap_or(&self.stretches_of_others)
    }

    /// Makes the time from `ns` on a stretch of its own, in every process.
    pub(super) fn split_at(&mut self, ns: i64) {
        for stretches in self.stretches_of_pid.values_mut() {
            stretches.split_at(ns);
        }
    }

    /// States the capture ranges in the trace, or why there are none.
    pub(super) fn describe(&self, trace: &mut Trace) {
        match (self.trigger, &self.captured_time) {
            (None, _) => {}
            (Some(trigger), None) => report_no_range(&mut trace.capture, trigger),
            (Some(_), Some(captured)) => {
                narrow_kept_time(&mut trace.capture, captured);
                self.warn_of_followers(&mut trace.capture);
            }
        }
        self.list_capture_ranges(trace);
    }

    fn warn_of_followers(&self, capture: &mut Capture) {
        let Some(pid) = self.follower_pids.first() else {
            return;
        };
        let processes = counted(
            self.follower_pids.len() as u64,
            "process that uses CUDA has",
            "processes that use CUDA have",
        );
        capture.warnings.push(format!(
            "{processes} no capture range (the first is {pid}): such a process is traced only \
             once it has noticed another's, so it lacks the start of that, or all of a brief one"
        ));
    }

    /// Lists the stretches of each process that has several, so that the time between two is never
    /// taken for idle time.
    fn list_capture_ranges(&self, trace: &mut Trace) {
        for (index, process) in trace.processes.iter().enumerate() {
            let stretches = process
                .pid
                .and_then(|pid| self.stretches_of_pid.get(&(pid as u32)));
            let Some(Stretches(stretches)) = stretches.filter(|stretches| stretches.0.len() > 1)
            else {
                continue;
            };
            for stretch in stretches {
                trace.capture_ranges.push(CaptureRange {
                    process: index as u32,
                    start_ns: stretch.start.max(trace.capture.origin_ns),
                    end_ns: (stretch.end != i64::MAX).then_some(stretch.end),
                });
            }
        }
        if self.trigger.is_some() && !trace.capture_ranges.is_empty() {
            let note =
                "each capture range has rows of its own for devices, steps and critical paths";
            trace.capture.warnings.push(note.into());
        }
    }
}

fn window_in_time(session: &Snapshot, clock: &HostClock) -> Range<i64> {
    let is_delayed = session.window.start > session.origin.ns;
    let start = if is_delayed {
        clock.steady(session.window.start)
    } else {
        i64::MIN
    };
    start..clock.steady(session.window.end)
}

fn report_no_range(capture: &mut Capture, trigger: Trigger) {
    let lacks_cupti = capture
        .gaps
        .iter()
        .any(|gap| gap.starts_with("CUDA is not recorded"));
    let cause = match trigger {
        // Without CUPTI the call cannot be noticed, and that gap has been reported.
        Trigger::CudaProfiler if lacks_cupti => return,
        Trigger::CudaProfiler => "the program never called cudaProfilerStart",
        Trigger::Nvtx => {
            "no NVTX range matched --nvtx-capture, which takes RANGE, RANGE@DOMAIN or RANGE@*"
        }
        Trigger::Api => "the program never called devprof::capture",
        Trigger::Standby => {
            let note = "a recording that stands by has no events of its own; `devprof window` \
                        saves each window in another folder";
            capture.warnings.push(note.into());
            capture.kept_from_ns = None;
            return;
        }
    };
    capture
        .gaps
        .push(format!("the capture range never began: {cause}"));
}

fn narrow_kept_time(capture: &mut Capture, captured: &Range<i64>) {
    capture.kept_from_ns = capture.kept_from_ns.max(Some(captured.start));
    if captured.end != i64::MAX {
        let kept_to_ns = capture.kept_to_ns.unwrap_or(i64::MAX);
        capture.kept_to_ns = Some(kept_to_ns.min(captured.end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_become_one_stretch() {
        let stretches = Stretches::union(vec![30..40, 0..10, 10..15, 2..5]);
        assert_eq!(stretches.0, [0..15, 30..40]);
        let found = [-1, 0, 14, 15, 30, 40].map(|ns| stretches.contains(ns));
        assert_eq!(found, [false, true, true, false, true, false]);
    }

    #[test]
    fn a_stretch_begins_only_once_the_device_is_traced() {
        let mut stretches = Stretches(vec![0..10, 20..30, 40..50]);
        stretches.restrict(&(12..45), &[25]);
        assert_eq!(stretches.0, [25..30, 40..45]);
    }
}
