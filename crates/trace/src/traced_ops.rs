//! Finds the ops that ran only so that a compiler could trace them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Kind, PauseKind, Trace, vocabulary};

/// Changes the kind of each such op to [`Kind::Frame`], which no table counts as work.
///
/// An op that launches a kernel stays what it is, since an autotuner really runs its candidates.
pub fn mark_traced_ops(trace: &mut Trace) {
    let compiles = compiles_by_thread(trace);
    if compiles.is_empty() {
        return;
    }
    let spans = &trace.spans;
    let is_in_compile = |row: usize| {
        let Some(stretches) = compiles.get(&spans.track[row]) else {
            return false;
        };
        let begun = stretches.partition_point(|it| it.start <= spans.start[row]);
        begun > 0 && spans.end(row) <= stretches[begun - 1].end
    };
    let is_op = |row: &usize| spans.kind[*row] == Kind::Op;
    let mut traced: Vec<usize> = (0..spans.len())
        .filter(|row| is_op(row) && is_in_compile(*row))
        .collect();
    if traced.is_empty() {
        return;
    }
    let mut launches: Vec<(u32, i64)> = (0..spans.len())
        .filter_map(|row| spans.launch_of(row))
        .filter(|&launch| is_in_compile(launch))
        .map(|launch| (spans.track[launch], spans.start[launch]))
        .collect();
    launches.sort_unstable();
    traced.retain(|&row| {
        let next = launches.partition_point(|&it| it < (spans.track[row], spans.start[row]));
        let next_launch = launches.get(next);
        next_launch.is_none_or(|&it| it > (spans.track[row], spans.end(row)))
    });
    for row in traced {
        trace.spans.kind[row] = Kind::Frame;
    }
}

/// For each thread that compiles, its outermost compiles in order of time.
fn compiles_by_thread(trace: &Trace) -> FxHashMap<u32, Vec<Range<i64>>> {
    let mut compiles = FxHashMap::<u32, Vec<Range<i64>>>::default();
    for pause in &trace.pauses {
        if pause.kind == PauseKind::Compile {
            let of_thread = compiles.entry(pause.track).or_default();
            of_thread.push(pause.stretch());
        }
    }
    let kinds = trace.names.iter().map(vocabulary::pause_kind);
    let is_compile: Vec<bool> = kinds.map(|it| it == Some(PauseKind::Compile)).collect();
    if is_compile.contains(&true) {
        let spans = &trace.spans;
        for row in (0..spans.len()).filter(|&row| is_compile[spans.name[row].index()]) {
            let of_thread = compiles.entry(spans.track[row]).or_default();
            of_thread.push(spans.stretch(row));
        }
    }
    for stretches in compiles.values_mut() {
        stretches.sort_by_key(|it| (it.start, std::cmp::Reverse(it.end)));
        stretches.dedup_by(|inner, outer| inner.end <= outer.end);
    }
    compiles
}
