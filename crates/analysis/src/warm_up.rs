//! Tells the steps in which a program warms up from those of its steady state.

use std::collections::BTreeMap;

use devprof_trace::{PauseKind, Trace, Track, ggml, llama};

use crate::intervals::length;
use crate::pauses::Pauses;
use crate::steps::{self, Step};

/// Fewer steps than this have no steady state to compare with.
pub(crate) const MIN_STEPS: usize = 4;
/// A leading step is warm-up if it takes this many times as long as the later ones.
const MIN_RATIO: f64 = 1.5;
/// Compilers may need this many steps to settle, for a second shape or to capture a graph.
const STEPS_TO_SETTLE: usize = 3;
/// Something that is compiled in more than this many different steps is not settling.
const MAX_COMPILES: usize = 3;

/// Whether steps are expected to take equally long. llama.cpp's are for a prompt or for one token.
pub(crate) fn steps_are_alike(trace: &Trace) -> bool {
    let is_in_trace = |name| trace.names.find(name).is_some();
    !is_in_trace(llama::BATCH) && !is_in_trace(ggml::CPU_NS)
}

pub(crate) fn median(mut times: Vec<i64>) -> i64 {
    times.sort_unstable();
    times.get(times.len() / 2).copied().unwrap_or(0)
}

/// How many of a process's first steps are warm-up. It is at most half of them.
pub(crate) fn count(trace: &Trace, process: u32, steps: &[Step], pauses: &Pauses) -> usize {
    if steps.len() < MIN_STEPS || !steps_are_alike(trace) {
        return 0;
    }
    let (earlier, later) = steps.split_at(steps.len() / 2);
    let usual_ns = median(later.iter().map(|step| length(&step.stretch)).collect());
    let is_slow = |step: &&Step| length(&step.stretch) as f64 > MIN_RATIO * usual_ns as f64;
    let mut count = earlier.iter().take_while(is_slow).count();

    if loads_between_first_work_and_steps(trace, process, steps, pauses) {
        count = count.max(1);
    }

    let mut steps_by_name = BTreeMap::<_, Vec<usize>>::new();
    for pause in pauses.iter().filter(|it| it.kind == PauseKind::Compile) {
        if trace.tracks[pause.thread].process == process
            && let Some(step) = steps::at(steps, pause.stretch.start)
        {
            let of_name = steps_by_name.entry((pause.name, pause.stack));
            of_name.or_default().push(step);
            if step < STEPS_TO_SETTLE {
                count = count.max(step + 1);
            }
        }
    }
    for mut with_compile in steps_by_name.into_values() {
        with_compile.sort_unstable();
        with_compile.dedup();
        if with_compile.len() > MAX_COMPILES {
            count = count.min(with_compile[1]);
        }
    }
    count.min(earlier.len())
}

/// Whether a device was already at work while the program still compiled or loaded kernels, before its
/// first step. That start-up is left out with the first step, even if that is no slower than the rest.
fn loads_between_first_work_and_steps(
    trace: &Trace,
    process: u32,
    steps: &[Step],
    pauses: &Pauses,
) -> bool {
    let is_own = |track: &Track| track.process == process;
    let compiles = pauses.iter().filter(|it| it.kind == PauseKind::Compile);
    let own_compiles = compiles.filter(|it| is_own(&trace.tracks[it.thread]));
    let starts = own_compiles.map(|it| it.stretch.start);
    let Some(last_ns) = starts.filter(|&ns| ns < steps[0].stretch.start).max() else {
        return false;
    };
    (0..trace.spans.len()).any(|row| {
        let track = trace.track_of(row);
        trace.spans.start[row] < last_ns && track.device.is_some() && is_own(track)
    })
}
