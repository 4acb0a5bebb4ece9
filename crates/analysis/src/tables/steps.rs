//! Steps: of training, of decoding, or frames.

use devprof_trace::Kind;
use serde::Serialize;

use super::Sampled;
use crate::distribution::Distribution;
use crate::view::{Owner, View};

/// The stretch between two of a process's step marks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepRow {
    pub number: u64,
    #[serde(flatten)]
    pub owner: Owner,
    pub start_ns: i64,
    pub duration_ns: i64,
}

pub(crate) fn steps(view: &View) -> Vec<StepRow> {
    let spans = &view.trace.spans;
    let mut marks = vec![Vec::new(); view.trace.processes.len()];
    for (process, rows) in view.threads() {
        marks[process as usize]
            .extend(rows.filter(|&row| spans.kind[row] == Kind::Step).map(|row| spans.start[row]));
    }
    let mut steps = Vec::new();
    for (process, mut marks) in marks.into_iter().enumerate() {
        marks.sort_unstable();
        let inside = marks.windows(2).zip(0..).filter(|(pair, _)| view.window.contains(&pair[0]));
        steps.extend(inside.map(|(pair, number)| StepRow {
            number,
            owner: view.owner(process as u32),
            start_ns: view.relative(pair[0]),
            duration_ns: pair[1].saturating_sub(pair[0]),
        }));
    }
    steps
}

pub(crate) fn step_time(steps: &[StepRow]) -> Option<Sampled> {
    let mut times = Distribution::default();
    steps.iter().for_each(|step| times.add(step.duration_ns));
    Sampled::of(times)
}
