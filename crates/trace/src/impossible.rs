//! Finds kernels whose stated length cannot be true, as when a device's timer wraps or an end is never written.
//!
//! Each is shortened to the longest that it can have run, and keeps the stated length as an attribute.

use std::collections::BTreeMap;

use devprof_text::{counted, duration};
use rustc_hash::FxHashMap;

use crate::{DetailsId, Kind, Trace, vocabulary};

/// Kernels of one stream may overlap a little, and clocks disagree a little. Less than this proves nothing.
const MARGIN_NS: i64 = 1_000_000;

/// For the row of each such kernel, the longest that it can have run.
type Bounds = BTreeMap<usize, i64>;

pub fn shorten_impossible_kernels(trace: &mut Trace) {
    let spans = &trace.spans;
    let is_long = |&row: &usize| spans.duration[row] > MARGIN_NS && spans.kind[row] == Kind::Kernel;
    let long: Vec<usize> = (0..spans.len()).filter(is_long).collect();
    if long.is_empty() {
        return;
    }
    let mut bounds = outlasting_a_sync(trace, &long);
    // The start of the next kernel is the closer bound.
    bounds.extend(overrunning_their_stream(trace, &long));
    let Some(worst) = bounds.keys().copied().max_by_key(|&row| trace.spans.duration[row]) else { return };
    trace.capture.warnings.push(format!(
        "{} an impossible length, which goes on after later work of the same stream or a device sync has ended. \
         The worst is said to last {}, and can have run for {} at most. Each counts for that most.",
        counted(bounds.len() as u64, "kernel has", "kernels have"),
        duration(trace.spans.duration[worst] as f64),
        duration(bounds[&worst] as f64),
    ));
    trace.capture.repaired += bounds.len() as u64;
    for (row, bound) in bounds {
        let mut details = trace.details_of(row).clone();
        details.set(&mut trace.names, vocabulary::IMPOSSIBLE_NS, trace.spans.duration[row]);
        trace.spans.details[row] = trace.details.len() as DetailsId;
        trace.details.push(details);
        trace.spans.duration[row] = bound;
    }
}

/// A kernel runs between its launch and the end of the next device sync, whatever the offset of the clocks.
fn outlasting_a_sync(trace: &Trace, long: &[usize]) -> Bounds {
    let spans = &trace.spans;
    let syncs_device: Vec<bool> = trace
        .names
        .iter()
        .map(|name| ["cudaDeviceSynchronize", "hipDeviceSynchronize"].contains(&name))
        .collect();
    let mut syncs: Vec<(u32, i64, i64)> = (0..spans.len())
        .filter(|&row| syncs_device[spans.name[row].index()] && !spans.unfinished[row])
        .map(|row| (trace.track_of(row).process, spans.start[row], spans.end(row)))
        .collect();
    syncs.sort_unstable();
    // A sync is for the caller's current device, and no trace says which of several that is.
    let mut devices_of = FxHashMap::<u32, usize>::default();
    for device in &trace.devices {
        *devices_of.entry(device.process).or_default() += 1;
    }

    let mut bounds = Bounds::new();
    for &row in long {
        let Some(launch) = spans.launch_of(row) else { continue };
        if devices_of.get(&trace.track_of(row).process) != Some(&1) {
            continue;
        }
        let process = trace.track_of(launch).process;
        let next = syncs.partition_point(|sync| (sync.0, sync.1) < (process, spans.end(launch)));
        let Some(&(_, _, synced)) = syncs.get(next).filter(|sync| sync.0 == process) else { continue };
        let room = synced.saturating_sub(spans.start[launch]);
        if spans.duration[row] / 2 > room.saturating_add(MARGIN_NS) {
            let until_sync = synced.saturating_sub(spans.start[row]);
            bounds.insert(row, if (0..room).contains(&until_sync) { until_sync } else { room });
        }
    }
    bounds
}

/// A stream runs its kernels in order, so none is still running long after two later ones have ended.
fn overrunning_their_stream(trace: &Trace, long: &[usize]) -> Bounds {
    let spans = &trace.spans;
    // A graph's kernels run side by side, and other APIs have queues that keep no order.
    let keeps_order: Vec<bool> =
        trace.names.iter().map(|name| vocabulary::is_cuda_or_hip(name) && !name.contains("Graph")).collect();
    let is_in_order =
        |row: usize| spans.launch_of(row).is_some_and(|call| keeps_order[spans.name[call].index()]);

    // For each queue, its long kernels by their starts, but only those that end after all before them.
    let mut by_queue = vec![Vec::new(); trace.tracks.len()];
    for &row in long.iter().filter(|&&row| is_in_order(row)) {
        by_queue[spans.track[row] as usize].push(row);
    }
    for rows in &mut by_queue {
        rows.sort_by_key(|&row| spans.start[row]);
        rows.dedup_by(|next, kept| spans.end(*next) <= spans.end(*kept));
    }

    // For a long kernel: how many others began and ended while it is said to run, and when the first began.
    let mut inside = BTreeMap::<usize, (u64, i64)>::new();
    for row in (0..spans.len()).filter(|&row| spans.kind[row] == Kind::Kernel) {
        let candidates = &by_queue[spans.track[row] as usize];
        let earlier = candidates.partition_point(|&other| spans.start[other] < spans.start[row]);
        let Some(&outer) = candidates[..earlier].last() else { continue };
        if spans.end(row).saturating_add(MARGIN_NS) < spans.end(outer) && is_in_order(row) {
            let (count, first_start) = inside.entry(outer).or_insert((0, i64::MAX));
            *count += 1;
            *first_start = spans.start[row].min(*first_start);
        }
    }
    inside
        .into_iter()
        .filter(|(_, (count, _))| *count >= 2)
        .map(|(row, (_, first_start))| (row, first_start.saturating_sub(spans.start[row])))
        .collect()
}
