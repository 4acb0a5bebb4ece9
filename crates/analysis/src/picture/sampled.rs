//! A thread's samples and pauses as rows of a timeline: its state, and under that its stack.

use std::ops::Range;

use devprof_trace::{NameId, PauseKind, Sample, StackId, ThreadState, Trace};
use rustc_hash::FxHashMap;

use crate::functions::{bare_name, is_plumbing, is_users};

/// A longer trace is drawn from every second sample, or fewer, to bound the size of a page.
const MAX_SAMPLES: usize = 200_000;
const MAX_LEVELS: usize = 12;

/// What a box in the timeline shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    State(ThreadState),
    Pause(PauseKind, NameId, Option<NameId>),
    /// The innermost frame of this stack, and whether that is the user's own code.
    Frame(StackId, bool),
}

pub(super) type Row = Vec<(Range<i64>, Shown)>;

/// A thread that never ran has no rows.
pub(super) fn rows_of_thread(trace: &Trace, thread: usize) -> Vec<Row> {
    let samples = trace.samples_of(thread);
    let has_run = samples.len() > 2 || samples.iter().any(|it| it.state.is_runnable());
    let track = &trace.tracks[thread];
    let is_main = track.number == trace.processes[track.process as usize].pid;
    let mut rows = vec![Row::new(); 2 + MAX_LEVELS];
    let mut shown_frames = FxHashMap::default();
    for sample in thinned(samples, trace.samples.len().div_ceil(MAX_SAMPLES)) {
        if !has_run && !is_main {
            break;
        }
        extend(&mut rows[0], sample.stretch(), Shown::State(sample.state));
        let Some(stack) = sample.stack else { continue };
        let frames = shown_frames
            .entry(stack)
            .or_insert_with(|| condensed(trace, stack));
        for (row, &frame) in rows[2..].iter_mut().zip(frames.iter()) {
            extend(row, sample.stretch(), frame);
        }
    }
    let pauses = trace.pauses.iter().filter(|it| it.track as usize == thread);
    for pause in pauses {
        let free_from = rows[1].last().map_or(i64::MIN, |(time, _)| time.end);
        if pause.start_ns >= free_from {
            rows[1].push((
                pause.stretch(),
                Shown::Pause(pause.kind, pause.name, pause.reason),
            ));
        }
    }
    rows.retain(|row| !row.is_empty());
    rows
}

/// Lets one sample stand for up to `stride` that follow each other. An exact one stays as it is.
fn thinned(mut samples: &[Sample], stride: usize) -> impl Iterator<Item = Sample> {
    std::iter::from_fn(move || {
        let mut sample = *samples.split_off_first()?;
        for _ in 1..stride {
            match samples.first() {
                Some(next)
                    if !sample.is_exact && !next.is_exact && next.start_ns == sample.end_ns() =>
                {
                    sample.duration_ns = sample.duration_ns.saturating_add(next.duration_ns);
                    samples = &samples[1..];
                }
                _ => break,
            }
        }
        Some(sample)
    })
}

fn extend(row: &mut Row, time: Range<i64>, shown: Shown) {
    match row.last_mut() {
        Some((last, same)) if last.end == time.start && *same == shown => last.end = time.end,
        _ => row.push((time, shown)),
    }
}

/// The frames that are worth a row, from the outermost in: the user's own, the library call that
/// each makes, and as many of the innermost as fit.
fn condensed(trace: &Trace, stack: StackId) -> Vec<Shown> {
    let mut frames = Vec::new();
    for id in std::iter::successors(Some(stack), |&id| trace.stacks[id].caller) {
        let frame = &trace.stacks[id];
        let function = &trace.names[frame.function];
        let file = frame.file.map(|file| &trace.names[file]);
        let is_own = is_users(function, file);
        if is_own || !is_plumbing(bare_name(function, file)) {
            frames.push((id, is_own));
        }
    }
    frames.reverse();
    let mut surplus = frames.len().saturating_sub(MAX_LEVELS);
    let mut follows_own = false;
    frames.retain(|&(_, is_own)| {
        let is_dropped = surplus > 0 && !is_own && !follows_own;
        surplus -= usize::from(is_dropped);
        follows_own = is_own;
        !is_dropped
    });
    let shown = frames.into_iter().skip(surplus);
    shown.map(|(id, is_own)| Shown::Frame(id, is_own)).collect()
}
