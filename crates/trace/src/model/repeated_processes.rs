//! Makes one process, with several capture ranges, of a process that a trace lists several times.
//!
//! That happens when the files of a profiler's cycles are appended to each other. It is also how a
//! trace folder that has no table of capture ranges stores them.

use std::hash::Hash;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::{CaptureRange, CounterTrack, Trace};

/// When the events of one entry in `processes` happened.
#[derive(Clone, Default)]
struct Activity {
    /// From when its first span was issued to when its last was.
    issued: Option<RangeInclusive<i64>>,
    last_start_on_thread: Option<i64>,
    /// The time of its first memory event or counter sample.
    first_sample: Option<i64>,
}

impl Activity {
    fn start(&self) -> Option<i64> {
        let first_issued = self.issued.as_ref().map(|issued| *issued.start());
        first_issued.into_iter().chain(self.first_sample).min()
    }

    fn note_sample(&mut self, ns: i64) {
        self.first_sample = Some(self.first_sample.map_or(ns, |first| first.min(ns)));
    }
}

impl Trace {
    /// Joins the processes that have the same host, rank and id, and whose spans follow each other
    /// in time. Each of them becomes a capture range.
    pub fn join_repeated_processes(&mut self) {
        let repeated = repeated_processes(self);
        if repeated.is_empty() {
            return;
        }
        let activities = activities(self);
        let mut joined_to: Vec<u32> = (0..self.processes.len() as u32).collect();
        for entries in repeated {
            let Some(ranges) = capture_ranges(self, &entries, &activities) else {
                continue;
            };
            if ranges.len() > 1 {
                self.capture_ranges.extend(ranges);
            }
            for &entry in &entries {
                joined_to[entry as usize] = entries[0];
            }
        }
        self.join_processes(&joined_to);
    }

    /// `joined_to` gives, for each process, the one that it becomes a part of.
    fn join_processes(&mut self, joined_to: &[u32]) {
        let processes = merge_rows(&mut self.processes, |index, _| {
            (index as u32, joined_to[index])
        });
        let devices = merge_rows(&mut self.devices, |_, device| {
            (
                device.process,
                (processes[device.process as usize], device.index),
            )
        });
        let new_process = |process: u32| processes[process as usize];
        let new_device = |device: u32| devices[device as usize];
        let tracks = merge_rows(&mut self.tracks, |_, track| {
            let owner = (new_process(track.process), track.device.map(new_device));
            (track.process, (owner, track.number, track.name.clone()))
        });

        for range in &mut self.capture_ranges {
            range.process = new_process(range.process);
        }
        self.capture_ranges.sort();
        for device in &mut self.devices {
            device.process = new_process(device.process);
        }
        for track in &mut self.tracks {
            track.process = new_process(track.process);
            track.device = track.device.map(new_device);
        }
        for track in &mut self.spans.track {
            *track = tracks[*track as usize];
        }
        for sample in &mut self.samples {
            sample.track = tracks[sample.track as usize];
        }
        for pause in &mut self.pauses {
            pause.track = tracks[pause.track as usize];
        }
        self.sort_samples();
        for event in &mut self.memory {
            event.device = new_device(event.device);
        }
        self.counter_tracks
            .rewrite(&mut self.counters, |counter| CounterTrack {
                process: new_process(counter.process),
                device: counter.device.map(new_device),
                ..counter
            });
    }
}

/// The entries of each process that is listed more than once.
fn repeated_processes(trace: &Trace) -> Vec<Vec<u32>> {
    let mut entries = FxHashMap::<_, Vec<u32>>::default();
    for (process, index) in trace.processes.iter().zip(0..) {
        if let Some(pid) = process.pid {
            entries
                .entry((&process.host, process.rank, pid))
                .or_default()
                .push(index);
        }
    }
    entries
        .into_values()
        .filter(|entries| entries.len() > 1)
        .collect()
}

fn activities(trace: &Trace) -> Vec<Activity> {
    let spans = &trace.spans;
    let mut all = vec![Activity::default(); trace.processes.len()];
    for row in 0..spans.len() {
        let track = trace.track_of(row);
        let activity = &mut all[track.process as usize];
        let ns = spans.issued_at(row);
        activity.issued = Some(match &activity.issued {
            Some(issued) => ns.min(*issued.start())..=ns.max(*issued.end()),
            None => ns..=ns,
        });
        if track.device.is_none() {
            activity.last_start_on_thread = activity.last_start_on_thread.max(Some(ns));
        }
    }
    for event in &trace.memory {
        let process = trace.devices[event.device as usize].process;
        all[process as usize].note_sample(event.time_ns);
    }
    for sample in &trace.counters {
        all[trace.counter_of(sample).process as usize].note_sample(sample.time_ns);
    }
    all
}

/// A range for each entry that has events. It is `None` if their spans overlap in time, as those of
/// two containers' processes with one id would.
fn capture_ranges(
    trace: &Trace,
    entries: &[u32],
    activities: &[Activity],
) -> Option<Vec<CaptureRange>> {
    let mut active: Vec<(i64, &Activity)> = entries
        .iter()
        .map(|&entry| &activities[entry as usize])
        .filter_map(|activity| Some((activity.start()?, activity)))
        .collect();
    active.sort_by_key(|(start_ns, _)| *start_ns);

    let mut ranges = Vec::new();
    let mut free_from = i64::MIN;
    for (start_ns, activity) in active {
        // A profiler's cycle holds its spans whole. A recording may have stopped inside one, at a
        // time that is no earlier than the last start.
        let is_cycle = trace.capture.cycles > 0;
        ranges.push(CaptureRange {
            process: entries[0],
            start_ns: start_ns.max(free_from),
            end_ns: if is_cycle {
                None
            } else {
                activity.last_start_on_thread
            },
        });
        if let Some(issued) = &activity.issued {
            if *issued.start() < free_from {
                return None;
            }
            free_from = issued.end().saturating_add(1);
        }
    }
    Some(ranges)
}

/// Removes each row that has the key of an earlier one, and returns the new index of every row.
///
/// `describe` gives a row's process entry and its key. Rows of one entry always stay apart, as two
/// unnamed queues must: the second such row of an entry is merged with the second of another.
fn merge_rows<T, K: Clone + Eq + Hash>(
    rows: &mut Vec<T>,
    describe: impl Fn(usize, &T) -> (u32, K),
) -> Vec<u32> {
    let mut occurrences = FxHashMap::<_, u32>::default();
    let mut kept_indices = FxHashMap::default();
    let mut new_indices = Vec::new();
    for (index, row) in std::mem::take(rows).into_iter().enumerate() {
        let (entry, key) = describe(index, &row);
        let occurrence = occurrences.entry((entry, key.clone())).or_default();
        *occurrence += 1;
        let new_index = kept_indices.entry((key, *occurrence)).or_insert_with(|| {
            rows.push(row);
            rows.len() as u32 - 1
        });
        new_indices.push(*new_index);
    }
    new_indices
}
