//! Reduces one part of a run to what a verdict needs to know of each of its ranks.

use std::collections::BTreeMap;

use devprof_trace::group_call::{self, CallState, GroupCall};
use devprof_trace::{Kind, StackId, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::call::{Call, MIN_WAIT_NS};
use super::place::{Frame, Place, main_frames_during, users_frames};
use crate::collective_names::{CollectiveKind, kind_named};
use crate::view::View;

/// Of each sequence of calls this many are kept, besides those that are unfinished.
const MAX_CALLS: usize = 64;
pub(super) const SIGINT: u32 = 2;
pub(super) const SIGTERM: u32 = 15;
/// The names of the ranges in which Gloo does the work of a call begin with this.
const GLOO: &str = "gloo:";

/// A kernel or a copy that never finished, and that does not communicate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StuckWork {
    pub(super) name: String,
    pub(super) launched_ns: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub(super) number: u32,
    pub(super) world_size: Option<u32>,
    pub(super) host: Option<String>,
    /// A dump has the state of each call, but nothing of the host or of how long a call has waited.
    pub(super) is_dump: bool,
    /// If it has no call in a group, it never made one.
    pub(super) has_all_calls: bool,
    /// The latest calls, in the order in which they were made.
    pub(super) calls: Vec<Call>,
    pub(super) call_sites: Vec<Vec<Frame>>,
    /// When its last call ended, well or not. It is known only for a collective of Gloo's.
    pub(super) last_call_ended_ns: Option<i64>,
    /// When the collectives before that had all ended.
    pub(super) earlier_calls_ended_ns: Option<i64>,
    /// Where it spent the time between those and its last call, if that was long.
    pub(super) frames_before_last_call: Vec<Frame>,
    pub(super) first_seen_ns: i64,
    pub(super) last_seen_ns: i64,
    /// When its latest op or kernel began.
    pub(super) last_work_ns: i64,
    /// Without samples, a rank is last seen at its last event, however long it lives on.
    pub(super) is_sampled: bool,
    pub(super) has_ended: bool,
    /// It ended by itself, and not by a signal.
    pub(super) has_exited: bool,
    pub(super) signal: Option<u32>,
    /// The program that it is part of was told to stop, as by Ctrl-C.
    pub(super) was_interrupted: bool,
    pub(super) place: Place,
    pub(super) stuck_work: Option<StuckWork>,
}

/// The rows of one process that matter here.
#[derive(Default)]
struct Rows {
    calls: Vec<usize>,
    unfinished: Vec<usize>,
    gloos_collectives: Vec<usize>,
    has_left_mark: bool,
    /// The instant that gives its rank.
    mark: Option<usize>,
    first_ns: Option<i64>,
    last_ns: i64,
    last_work_ns: i64,
}

impl Rank {
    /// A part whose end was not kept, or that has lost events, gives none: a call that it lacks may
    /// still have been made.
    pub(crate) fn all(view: &View) -> Vec<Self> {
        let trace = view.trace;
        let capture = &trace.capture;
        let lacks_calls = capture.kept_to_ns.is_some() || capture.dropped > 0;
        if lacks_calls || view.options.selects() || !group_call::may_be_among(&trace.names) {
            return Vec::new();
        }
        let processes = rows_by_process(trace).into_iter();
        processes
            .filter(|&(process, _)| is_recorded_to_its_end(trace, process))
            .filter_map(|(process, rows)| Self::of(view, process, rows))
            .collect()
    }

    fn of(view: &View, process: u32, mut rows: Rows) -> Option<Self> {
        let trace = view.trace;
        let known = &trace.processes[process as usize];
        rows.calls.sort_by_key(|&row| trace.spans.start[row]);
        let telling_row = rows.calls.last().copied().or(rows.mark)?;
        let is_dump = rows.mark.map(|row| trace.name_of(row)) == Some(group_call::DUMP_MARK);
        let mut signals = trace.processes.iter().filter_map(|it| it.signal);
        let was_interrupted = signals.any(|signal| matches!(signal, SIGINT | SIGTERM));
        // PyTorch's launcher makes a rank that is interrupted return as if all were well.
        let has_left = rows.has_left_mark && known.has_ended && !was_interrupted;
        let mut rank = Self {
            number: group_call::rank_in(trace.details_of(telling_row), &trace.names)?,
            world_size: trace.capture.world_size,
            host: known.host.clone(),
            is_dump,
            has_all_calls: rows.mark.is_some() && trace.capture_ranges.is_empty(),
            first_seen_ns: rows.first_ns?,
            last_seen_ns: rows.last_ns,
            last_work_ns: rows.last_work_ns,
            has_ended: known.has_ended,
            has_exited: known.has_exited || has_left,
            signal: known.signal,
            was_interrupted,
            ..Self::default()
        };
        rank.add_latest_calls(trace, &rows.calls);
        rank.add_ends_of_calls(trace, &rows.gloos_collectives);
        rank.add_samples(trace, process, rows.mark.unwrap_or(telling_row));
        rank.add_unfinished_spans(view, &rows.unfinished);
        Some(rank)
    }

    fn add_latest_calls(&mut self, trace: &Trace, rows: &[usize]) {
        let mut counts = FxHashMap::default();
        let mut earliest_numbers = FxHashMap::default();
        let mut sites = FxHashMap::<StackId, usize>::default();
        for &row in rows.iter().rev() {
            let details = trace.details_of(row);
            let peer = group_call::peer_in(details, &trace.names);
            let sequence = (details.group, peer.map(|it| (it, trace.spans.name[row])));
            let count: &mut usize = counts.entry(sequence).or_default();
            *count += 1;
            if *count > MAX_CALLS && !self.is_dump {
                continue;
            }
            let Some(facts) = GroupCall::read(details, &trace.names) else {
                continue;
            };
            // The numbers begin again if a program makes its groups anew.
            if facts.sequence > 0 && !self.is_dump {
                let earliest = earliest_numbers.entry(sequence).or_insert(u64::MAX);
                if facts.sequence >= *earliest {
                    continue;
                }
                *earliest = facts.sequence;
            }
            let mut call = Call::new(trace.name_of(row), trace.spans.start[row], facts);
            call.site = details.stack.map(|stack| {
                *sites.entry(stack).or_insert_with(|| {
                    self.call_sites.push(users_frames(trace, stack));
                    self.call_sites.len() - 1
                })
            });
            self.calls.push(call);
        }
        self.calls.reverse();
    }

    /// Gloo's ranges do not say which call they are for. But once all that began after the last call
    /// have ended, so has that call.
    fn add_ends_of_calls(&mut self, trace: &Trace, rows: &[usize]) {
        let Some(last) = self.calls.last().filter(|call| !call.is_between_two()) else {
            return;
        };
        let spans = &trace.spans;
        let (earlier, later): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| spans.start[row] < last.at_ns);
        self.earlier_calls_ended_ns = earlier.iter().map(|&row| spans.end(row)).max();
        if !later.iter().any(|&row| spans.unfinished[row]) {
            self.last_call_ended_ns = later.iter().map(|&row| spans.end(row)).max();
        }
    }

    /// `row` is a span of the thread that is looked at if the process's first thread is unknown.
    fn add_samples(&mut self, trace: &Trace, process: u32, row: usize) {
        let pid = trace.processes[process as usize].pid;
        let mut main_thread = trace.spans.track[row] as usize;
        for thread in trace.thread_ids() {
            let track = &trace.tracks[thread];
            if track.process == process
                && let Some(latest) = trace.samples_of(thread).last()
            {
                // An open span lasts until its process is gone, which after a kill takes a while.
                if !self.is_sampled {
                    self.is_sampled = true;
                    self.last_seen_ns = self.last_work_ns;
                }
                self.last_seen_ns = self.last_seen_ns.max(latest.end_ns());
                if track.number == pid {
                    main_thread = thread;
                }
            }
        }
        let last_call_ns = self.calls.last().map_or(i64::MIN, |call| call.at_ns);
        self.place = Place::of_thread(trace, main_thread, last_call_ns);
        let free_since_ns = self.earlier_calls_ended_ns.unwrap_or(self.first_seen_ns);
        if last_call_ns.saturating_sub(free_since_ns) >= MIN_WAIT_NS {
            let time = free_since_ns..last_call_ns;
            self.frames_before_last_call = main_frames_during(trace, main_thread, time);
        }
    }

    fn add_unfinished_spans(&mut self, view: &View, rows: &[usize]) {
        let trace = view.trace;
        let mut first_work = None;
        for &row in rows {
            let start_ns = trace.spans.start[row];
            if trace.track_of(row).device.is_some() {
                first_work = Some(first_work.unwrap_or((start_ns, row)).min((start_ns, row)));
            } else if trace.spans.kind[row] == Kind::Wait {
                self.place.waits_for_device = true;
            } else if trace.name_of(row).starts_with(GLOO) {
                self.mark_pending(trace.name_of(row), start_ns);
            }
        }
        match first_work {
            Some((start_ns, row)) if view.communicates(row) => {
                self.mark_pending(trace.name_of(row), start_ns);
            }
            Some((launched_ns, row)) => {
                let name = trace.name_of(row).into();
                self.stuck_work = Some(StuckWork { name, launched_ns });
            }
            None => {}
        }
    }

    /// Ties a library's unfinished span to the latest call before it.
    fn mark_pending(&mut self, span_name: &str, start_ns: i64) {
        if kind_named(span_name) == CollectiveKind::SendRecv {
            return self.mark_receive_from_anyone(start_ns);
        }
        let mut calls = self.calls.iter_mut();
        if let Some(call) = calls.rfind(|it| it.at_ns <= start_ns && !it.is_between_two()) {
            call.facts.state = CallState::Pending;
        }
    }

    /// No count shows whether such a receive has been answered, so Gloo's range must. That stays open
    /// unless the program waits for it, so it counts only if the rank has done nothing else since.
    fn mark_receive_from_anyone(&mut self, start_ns: i64) {
        if let Some(call) = self.calls.last_mut()
            && call.receives_from_anyone()
            && call.at_ns <= start_ns
            && self.last_work_ns <= start_ns
            && !self.place.sleeps
        {
            call.facts.state = CallState::Pending;
        }
    }

    /// Where it is now or, for a dump, where it made this call.
    pub(super) fn frames(&self, call: Option<&Call>) -> &[Frame] {
        let site = call.or(self.calls.last()).and_then(|call| call.site);
        match site.and_then(|site| self.call_sites.get(site)) {
            Some(frames) if self.place.frames.is_empty() => frames,
            _ => &self.place.frames,
        }
    }

    pub(super) fn waits_for_device(&self) -> bool {
        self.place.waits_for_device || self.stuck_work.is_some()
    }
}

fn is_recorded_to_its_end(trace: &Trace, process: u32) -> bool {
    let mut ranges = trace.capture_ranges.iter();
    let last = ranges.rfind(|range| range.process == process);
    last.is_none_or(|range| range.end_ns.is_none())
}

fn rows_by_process(trace: &Trace) -> BTreeMap<u32, Rows> {
    let spans = &trace.spans;
    let marks = [group_call::DUMP_MARK, group_call::JOINED_MARK].map(|it| trace.names.find(it));
    let left_mark = trace.names.find(group_call::LEFT_MARK);
    let is_gloos_collective: Vec<bool> = (trace.names.iter())
        .map(|name| name.starts_with(GLOO) && kind_named(name) != CollectiveKind::SendRecv)
        .collect();
    let mut all = BTreeMap::<u32, Rows>::new();
    for row in 0..spans.len() {
        let rows = all.entry(trace.track_of(row).process).or_default();
        let start_ns = spans.start[row];
        rows.first_ns = Some(rows.first_ns.unwrap_or(start_ns).min(start_ns));
        rows.last_ns = rows.last_ns.max(spans.end(row));
        if Some(spans.name[row]) == left_mark {
            rows.has_left_mark = true;
        } else if !matches!(spans.kind[row], Kind::Call | Kind::Overhead) {
            rows.last_work_ns = rows.last_work_ns.max(start_ns);
        }
        if spans.unfinished[row] {
            rows.unfinished.push(row);
        }
        if marks.contains(&Some(spans.name[row])) {
            rows.mark = Some(row);
        } else if trace.details_of(row).group.is_some() {
            rows.calls.push(row);
        } else if is_gloos_collective[spans.name[row].index()] {
            rows.gloos_collectives.push(row);
        }
    }
    all
}
