//! What every import ends with: work tied to its launches and its process, and losses counted.

use std::cmp::Reverse;

use devprof_text::counted;
use devprof_trace::{Details, Direction, Kind, NO_SPAN, Trace};
use rustc_hash::FxHashMap;

use super::builder::{Builder, UNKNOWN_PROCESS};
use super::vocabulary;

const HOUR_NS: i64 = 3_600_000_000_000;

pub(super) fn finish(mut builder: Builder) -> Trace {
    let has_work = link(&mut builder);
    count_missing_kernels(&mut builder, &has_work);
    mark_blocking_copies(&mut builder);
    settle_processes(&mut builder);
    mark_fallbacks(&mut builder.trace);
    drop_strays(&mut builder.trace);
    settle_times(&mut builder);
    builder.trace
}

/// Returns for each of `builder.calls` whether any work has its correlation.
fn link(builder: &mut Builder) -> Vec<bool> {
    let Builder { calls, work, trace, .. } = builder;
    let spans = &mut trace.spans;
    calls.sort_by_key(|&(correlation, _)| correlation);
    work.sort_by_key(|&(correlation, _)| correlation);
    let (mut has_work, mut first, mut is_ambiguous) = (vec![false; calls.len()], 0, false);
    for same in work.chunk_by(|a, b| a.0 == b.0) {
        first += calls[first..].iter().take_while(|call| call.0 < same[0].0).count();
        let len = calls[first..].iter().take_while(|call| call.0 == same[0].0).count();
        // Several calls share one where a runtime call wraps the driver's, or files have been joined.
        let candidates = &mut calls[first..first + len];
        candidates.sort_by_key(|&(_, call)| spans.start[call as usize]);
        has_work[first..first + len].fill(true);
        let process = |call: u32| trace.tracks[spans.track[call as usize] as usize].process;
        if candidates.iter().any(|&(_, call)| process(call) != process(candidates[0].1)) {
            // Each process counts from the same number. Writers put work next to its launch, and joining files keeps that.
            is_ambiguous = true;
            candidates.sort_by_key(|&(_, call)| call);
            for &(_, row) in same {
                let after = candidates.partition_point(|&(_, call)| call < row);
                let near = candidates[after.saturating_sub(1)..].iter().take(2).map(|&(_, call)| call);
                spans.launch[row as usize] = near.min_by_key(|call| call.abs_diff(row)).unwrap_or(NO_SPAN);
            }
            continue;
        }
        for &(_, row) in same.iter().filter(|_| len > 0) {
            let earlier = candidates
                .partition_point(|&(_, call)| spans.start[call as usize] <= spans.start[row as usize]);
            spans.launch[row as usize] = candidates[earlier.max(1) - 1].1;
        }
    }
    if is_ambiguous {
        let warning = "several processes use the same correlation ids, as in a file that was joined from several ranks', \
                       so devices and launches may be mixed up; give each rank's own file";
        trace.capture.warnings.push(warning.into());
    }
    has_work
}

fn count_missing_kernels(builder: &mut Builder, has_work: &[bool]) {
    let (trace, spans) = (&builder.trace, &builder.trace.spans);
    let flags = |test: fn(&str) -> bool| trace.names.iter().map(test).collect::<Vec<_>>();
    let (launches, captures) = (
        flags(vocabulary::launches_kernel),
        flags(|name| name.contains("BeginCapture") || name.contains("EndCapture")),
    );
    let rows = || builder.calls.iter().map(|&(_, row)| row as usize);
    // While a graph is being captured, a launch only adds to it. Any thread of the process may take part.
    let process = |row| trace.track_of(row).process;
    let mut edges: Vec<_> = rows()
        .filter(|&row| captures[spans.name[row].index()])
        .map(|row| (process(row), spans.start[row], row))
        .collect();
    edges.sort_unstable();
    let is_captured = |row: usize| {
        let last = edges
            [..edges.partition_point(|edge| (edge.0, edge.1) <= (process(row), spans.start[row]))]
            .last();
        last.is_some_and(|edge| edge.0 == process(row) && trace.name_of(edge.2).contains("Begin"))
    };
    let lacking = rows()
        .zip(has_work)
        .enumerate()
        .filter(|&(_, (row, has_work))| !has_work && launches[spans.name[row].index()] && !is_captured(row));
    let mut lacking: Vec<_> = lacking.map(|(at, _)| builder.calls[at].0).collect();
    lacking.dedup();
    if !lacking.is_empty() {
        let why = match builder.work.is_empty() {
            true => {
                "the profiler did not capture the device, which is not the same as an idle one; check that it traced GPU activity, and could load CUPTI or its like"
            }
            false => "they ran after the profiler stopped, or it lost them",
        };
        builder.trace.capture.untimed += lacking.len() as u64;
        builder.gap(format!(
            "{} no kernel: {why}",
            counted(lacking.len() as u64, "launch has", "launches have")
        ));
    }
}

fn mark_blocking_copies(builder: &mut Builder) {
    let mut marked = FxHashMap::default();
    for row in 0..builder.trace.spans.len() {
        let spans = &builder.trace.spans;
        let Some(launch) = spans.launch_of(row).filter(|_| spans.kind[row] == Kind::Copy) else { continue };
        builder.trace.spans.details[row] =
            *marked.entry((spans.details[row], spans.name[launch])).or_insert_with(|| {
                let (details, call) = (builder.trace.details_of(row), builder.trace.name_of(launch));
                // CUDA returns from a copy into pageable memory only once it is done, whatever the call's name.
                let is_staged =
                    details.pageable == Some(true) && details.direction == Some(Direction::DeviceToHost);
                let blocking = details
                    .blocking
                    .or(Some(vocabulary::blocks(call) || is_staged && !call.contains("Graph")));
                builder.details(Details { blocking, ..details.clone() })
            });
    }
}

/// A device belongs to the process that launches on it, and anything else to the busiest process.
fn settle_processes(builder: &mut Builder) {
    let trace = &mut builder.trace;
    let mut spans_of = vec![0; trace.processes.len()];
    for row in 0..trace.spans.len() {
        let &devprof_trace::Track { process, device, .. } = trace.track_of(row);
        if let Some(count) = spans_of.get_mut(process as usize) {
            *count += 1;
        } else if let Some((device, launch)) = device.zip(trace.spans.launch_of(row)) {
            trace.devices[device as usize].process = trace.track_of(launch).process;
        }
    }
    let is_needed =
        trace.tracks.iter().any(|track| track.process == UNKNOWN_PROCESS) || !trace.devices.is_empty();
    let busiest =
        (0..spans_of.len()).min_by_key(|&process| Reverse(spans_of[process])).map(|process| process as u32);
    let Some(busiest) = busiest.or_else(|| is_needed.then(|| builder.nameless_process())) else { return };

    let Trace { processes, devices, tracks, .. } = &mut builder.trace;
    for device in devices.iter_mut().filter(|device| device.process == UNKNOWN_PROCESS) {
        device.process = busiest;
    }
    for track in tracks.iter_mut().filter(|track| track.process == UNKNOWN_PROCESS) {
        track.process = track.device.map_or(busiest, |device| devices[device as usize].process);
    }
    for process in processes {
        process.host = process.host.take().or_else(|| builder.host.clone());
        process.rank = process.rank.or(builder.rank);
    }
}

/// PyTorch's boxed CPU fallback begins by moving the op's tensors with `aten::_to_cpu`.
fn mark_fallbacks(trace: &mut Trace) {
    let Some(to_cpu) = trace.names.iter().position(|name| name == "aten::_to_cpu") else { return };
    let spans = &mut trace.spans;
    let mut ops: Vec<_> = (0..spans.len()).filter(|&row| spans.kind[row] == Kind::Op).collect();
    ops.sort_by_key(|&row| (spans.track[row], spans.start[row], Reverse(spans.duration[row])));
    let mut open: Vec<usize> = Vec::new();
    for row in ops {
        while open
            .pop_if(|outer| spans.track[*outer] != spans.track[row] || spans.end(*outer) < spans.end(row))
            .is_some()
        {}
        if let Some(&outer) = open.last().filter(|_| spans.name[row].index() == to_cpu) {
            spans.kind[outer] = Kind::Fallback;
        }
        open.push(row);
    }
}

/// Removes events whose times cannot be true.
fn drop_strays(Trace { spans, tracks, capture, .. }: &mut Trace) {
    // CUPTI gives work that it could not time the time 0, which would stretch the device's span by decades.
    let is_zero = |spans: &devprof_trace::Spans, row: usize| {
        spans.start[row] == 0 && tracks[spans.track[row] as usize].device.is_some()
    };
    let has_zeros = (0..spans.len()).any(|row| is_zero(spans, row));
    if has_zeros
        && spans.start.iter().filter(|start| **start != 0).min().is_some_and(|&first| first > HOUR_NS)
    {
        let untimed = spans.retain(|spans, row| !is_zero(spans, row));
        capture.untimed += untimed;
        capture.gaps.push(format!(
            "{} no time in the file",
            counted(untimed, "kernel or copy has", "kernels or copies have")
        ));
    }

    // A damaged digit puts one event days from all the others.
    let (first, last) =
        spans.start.iter().fold((i64::MAX, i64::MIN), |(first, last), &ns| (first.min(ns), last.max(ns)));
    if spans.len() >= 20 && last.saturating_sub(first) > HOUR_NS {
        let (mut starts, few) = (spans.start.clone(), spans.len() / 1000 + 1);
        let [from, to] = [few, spans.len() - 1 - few].map(|place| *starts.select_nth_unstable(place).1);
        let reach = to.saturating_sub(from).saturating_mul(100).max(HOUR_NS);
        let strays = spans.retain(|spans, row| {
            let is_near =
                spans.end(row) >= from.saturating_sub(reach) && spans.start[row] <= to.saturating_add(reach);
            is_near
                || matches!(spans.kind[row], Kind::Range | Kind::Instant)
                    && tracks[spans.track[row] as usize].device.is_none()
        });
        capture.dropped += strays;
        capture.gaps.extend(
            (strays > 0)
                .then(|| format!("{} hours from all the others", counted(strays, "event is", "events are"))),
        );
    }
}

fn settle_times(builder: &mut Builder) {
    let Trace { spans, memory, counters, capture, .. } = &mut builder.trace;
    memory.sort_by_key(|event| event.time_ns);
    counters.sort_by_key(|sample| sample.time_ns);
    let others = memory
        .iter_mut()
        .map(|event| &mut event.time_ns)
        .chain(counters.iter_mut().map(|sample| &mut sample.time_ns));
    let shifted = spans.start.iter_mut().chain(others).map(|ns| {
        *ns = ns.saturating_add(builder.base_ns);
        *ns
    });
    capture.origin_ns = shifted.min().unwrap_or(0);
}
