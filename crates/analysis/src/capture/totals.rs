//! Gathers what each part says about its own completeness, and words the warnings of the whole run.

use std::collections::BTreeSet;
use std::ops::Range;

use devprof_text::counted;
use devprof_trace::{Sample, Trace};
use serde::{Deserialize, Serialize};

use super::notes::Notes;
use super::row::CaptureRow;
use super::work::WorkQuality;
use crate::intervals::overlap;
use crate::labels::time;
use crate::view::View;

/// Short-lived ranks of one run may miss each other by this much.
const MAX_APART_NS: i64 = 5_000_000_000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Captures {
    row: CaptureRow,
    parts: u64,
    /// The reasons why something is missing.
    gaps: Notes,
    /// Anything else to bear in mind.
    cautions: Notes,
    /// Whether the options leave any event.
    has_selected_events: bool,
    /// Whether any of the devices that the options name is there.
    has_selected_device: bool,
    /// Whether some part has no range with the name that steps were to have.
    lacks_steps: bool,
    ranks: BTreeSet<u32>,
    world_size: Option<u32>,
    /// From the latest beginning of a rank to the earliest end. It runs backwards if they never
    /// met.
    all_ranks_running: Option<Range<i64>>,
    work: WorkQuality,
}

impl Captures {
    pub(crate) fn of(view: &View) -> Self {
        let View { trace, options, .. } = *view;
        let rank = only_rank(trace);
        let last_ns = last_moment(trace);
        // A flight recorder's dump with no entries has no time.
        let timed_last_ns = last_ns.filter(|&ns| ns != 0);
        let mut row = count_events(view, last_ns);
        let work = WorkQuality::of(view, &mut row);
        Self {
            row,
            parts: 1,
            gaps: Notes::of_part(trace.capture.gaps.clone(), rank),
            cautions: Notes::of_part(cautions(view), rank),
            has_selected_events: !options.selects() || view.rows().any(|row| view.counts(row)),
            has_selected_device: options.devices.is_empty() || view.queues().next().is_some(),
            lacks_steps: options.step_name.is_some() && !view.has_steps(),
            ranks: trace.processes.iter().filter_map(|it| it.rank).collect(),
            world_size: trace.capture.world_size,
            all_ranks_running: rank
                .and(timed_last_ns)
                .map(|last| trace.capture.origin_ns..last),
            work,
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.row.merge(other.row);
        self.parts += other.parts;
        self.gaps.merge(other.gaps);
        self.cautions.merge(other.cautions);
        self.has_selected_events |= other.has_selected_events;
        self.has_selected_device |= other.has_selected_device;
        self.lacks_steps |= other.lacks_steps;
        self.ranks.extend(other.ranks);
        self.world_size = self.world_size.max(other.world_size);
        self.all_ranks_running = match (self.all_ranks_running.take(), other.all_ranks_running) {
            (Some(ours), Some(theirs)) => Some(overlap(&ours, &theirs)),
            (ours, theirs) => ours.or(theirs),
        };
        self.work.merge(other.work);
    }

    pub(crate) fn into_row(self) -> CaptureRow {
        let mut warnings = self.losses();
        let complete = warnings.is_empty() && self.row.discarded == 0 && self.row.untimed == 0;
        warnings.extend(self.cautions.warnings(self.parts));
        warnings.extend(self.warnings_about_ranks());
        if self.lacks_steps {
            warnings.push(
                "no range begins with the text of --step-name; see the table of ranges".into(),
            );
        }
        if !self.has_selected_events || !self.has_selected_device {
            warnings.push(
                "nothing matches the selection; check it against a report without one".into(),
            );
        }
        warnings.extend(self.work.warnings(&self.row));
        CaptureRow {
            complete,
            warnings,
            ..self.row
        }
    }

    /// Words each thing that is known to be missing.
    fn losses(&self) -> Vec<String> {
        let mut losses: Vec<String> = self.gaps.warnings(self.parts).collect();
        if self.row.dropped > 0 {
            let dropped = counted(self.row.dropped, "event was", "events were");
            losses.push(format!(
                "{dropped} dropped, so counts and totals may be too low"
            ));
        }
        if self.row.unfinished > 0 {
            let open = counted(self.row.unfinished, "span or launch", "spans or launches");
            losses.push(format!("{open} never finished"));
        }
        losses
    }

    fn warnings_about_ranks(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let present = self.ranks.len();
        // A single rank is usually looked at on purpose.
        if let Some(all) = self.world_size
            && (2..all as usize).contains(&present)
        {
            let absent = (0..all)
                .find(|rank| !self.ranks.contains(rank))
                .unwrap_or(0);
            warnings.push(format!(
                "only {present} of the run's {all} ranks are here; the first that is not is \
                 {absent}"
            ));
        }
        if let Some(running) = &self.all_ranks_running {
            let apart_ns = running.start.saturating_sub(running.end);
            if apart_ns > MAX_APART_NS {
                warnings.push(format!(
                    "one rank ended {} before another began: they are of different runs, or their \
                     clocks disagree",
                    time(apart_ns)
                ));
            }
        }
        warnings
    }
}

/// Returns the rank that all of a trace's processes have, if there is one.
fn only_rank(trace: &Trace) -> Option<u32> {
    let rank = trace.processes.first()?.rank?;
    let is_shared = trace.processes.iter().all(|it| it.rank == Some(rank));
    is_shared.then_some(rank)
}

fn last_moment(trace: &Trace) -> Option<i64> {
    let last_span = (0..trace.spans.len()).map(|row| trace.spans.end(row)).max();
    let last_memory_event = trace.memory.last().map(|event| event.time_ns);
    let last_sample = trace.counters.last().map(|sample| sample.time_ns);
    let last_of_host = trace.samples.iter().map(Sample::end_ns).max();
    let last_event = last_span.max(last_memory_event).max(last_sample);
    last_event.or(last_of_host)
}

fn count_events(view: &View, last_ns: Option<i64>) -> CaptureRow {
    let trace = view.trace;
    let capture = &trace.capture;
    let memory_events = trace
        .memory
        .iter()
        .filter(|event| event.bytes != 0 && !event.is_earlier)
        .count();
    CaptureRow {
        events: (trace.spans.len() + memory_events + trace.counters.len()) as u64,
        samples: trace.samples.len() as u64,
        dropped: capture.dropped,
        repaired: capture.repaired,
        discarded: capture.discarded,
        untimed: capture.untimed,
        unfinished: trace.spans.unfinished.iter().filter(|open| **open).count() as u64,
        processes: recorded_processes(view),
        cycles: capture.cycles.max(1),
        duration_ns: last_ns.map_or(0, |last| view.relative(last).max(0)),
        kept_from_ns: capture.kept_from_ns.map(|ns| view.relative(ns)),
        kept_to_ns: capture.kept_to_ns.map(|ns| view.relative(ns)),
        command: capture.command.clone(),
        ..CaptureRow::default()
    }
}

/// Processes that were only sampled count only where none has events.
fn recorded_processes(view: &View) -> u64 {
    let trace = view.trace;
    let sampled = trace.processes.iter().map(|it| it.parent_pid.is_some());
    let mut is_only_sampled: Vec<bool> = sampled.collect();
    for pause in &trace.pauses {
        is_only_sampled[trace.tracks[pause.track as usize].process as usize] = true;
    }
    let with_spans = (0..trace.tracks.len()).filter(|&it| view.tree.rows(it).next().is_some());
    let with_events = with_spans
        .map(|track| trace.tracks[track].process)
        .chain(trace.devices.iter().map(|device| device.process))
        .chain(trace.counter_tracks.iter().map(|counter| counter.process));
    for process in with_events {
        is_only_sampled[process as usize] = false;
    }
    match is_only_sampled.iter().filter(|&&only| !only).count() {
        0 => trace.processes.len() as u64,
        count => count as u64,
    }
}

fn cautions(view: &View) -> Vec<String> {
    let mut cautions = view.trace.capture.warnings.clone();
    if view.lacks_most_kernels() && view.work().next().is_some() {
        let text =
            "most kernels are missing, so idle time means nothing, and no findings are given";
        cautions.push(text.into());
    }
    let mut captured = view.trace.captured.iter();
    if captured.any(|scope| view.role_of_name(scope.name).is_backward) {
        let text = "backward work inside graphs has no module, so a module's time there is that of \
                    its forward pass alone";
        cautions.push(text.into());
    }
    let samples = view.trace.counters.iter();
    let unusable = samples.filter(|sample| !sample.value.is_finite()).count() as u64;
    if unusable > 0 {
        let samples = counted(unusable, "counter sample is", "counter samples are");
        cautions.push(format!("{samples} not a finite number, and left out"));
    }
    cautions
}
