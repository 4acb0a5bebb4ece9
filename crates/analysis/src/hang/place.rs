//! Where in the user's code a rank is.

use std::collections::BTreeMap;
use std::ops::Range;

use devprof_trace::{STOPPED_BY_SIGNAL, Sample, StackFrame, StackId, ThreadState, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::functions::{bare_name, is_python_file, is_users};
use crate::intervals::add;
use crate::labels::without_folders;

const MAX_FRAMES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Frame {
    pub(super) function: String,
    pub(super) file: String,
    pub(super) line: Option<u32>,
}

impl Frame {
    /// Gives a text such as ``"`read_shard`, train.py:10"``.
    pub(super) fn in_words(&self) -> String {
        let file = without_folders(&self.file);
        match self.line {
            Some(line) => format!("`{}`, {file}:{line}", self.function),
            None => format!("`{}`, {file}", self.function),
        }
    }
}

/// Lists the user's own frames of a stack, from the innermost out.
pub(super) fn users_frames(trace: &Trace, stack: StackId) -> Vec<Frame> {
    let frames = trace.stacks.frames(stack);
    let users = frames.filter(|frame| is_users_python(trace, frame));
    let described = users.take(MAX_FRAMES).map(|frame| {
        let file = trace.names.text(frame.file).unwrap_or_default();
        Frame {
            function: bare_name(&trace.names[frame.function], Some(&file)).into(),
            file,
            line: frame.line,
        }
    });
    described.collect()
}

fn is_users_python(trace: &Trace, frame: &StackFrame) -> bool {
    let file = frame.file.map(|file| &trace.names[file]);
    file.is_some_and(is_python_file) && is_users(&trace.names[frame.function], file)
}

/// What the latest samples of a rank's thread show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) frames: Vec<Frame>,
    /// How long the thread has been there. It is `None` if it has left the user's code since.
    pub(super) there_ns: Option<i64>,
    pub(super) is_stopped: bool,
    pub(super) sleeps: bool,
    pub(super) waits_for_device: bool,
}

impl Place {
    /// `since_ns` is the time of its rank's last call. A thread that comes to the same line in each
    /// step has been there only since then, and an older sample says nothing of where it is now.
    pub(super) fn of_thread(trace: &Trace, track: usize, since_ns: i64) -> Self {
        let samples = trace.samples_of(track);
        let Some(latest) = samples.last() else {
            return Self::default();
        };
        let mut place = Self {
            is_stopped: functions_of(trace, latest).next() == Some(STOPPED_BY_SIGNAL),
            sleeps: latest.state == ThreadState::Asleep,
            waits_for_device: functions_of(trace, latest).any(is_device_wait),
            ..Self::default()
        };
        let mut backwards = samples.iter().rev();
        let Some(last_known) = backwards.find(|sample| users_line(trace, sample).is_some()) else {
            return place;
        };
        let is_still_true = last_known.is_exact && last_known.end_ns() > since_ns;
        if last_known.start_ns < since_ns && !is_still_true {
            return place;
        }
        place.frames = last_known
            .stack
            .map(|stack| users_frames(trace, stack))
            .unwrap_or_default();
        if last_known == latest {
            let line = users_line(trace, latest);
            let first = backwards.take_while(|it| users_line(trace, it) == line);
            let began_ns = first.last().unwrap_or(latest).start_ns.max(since_ns);
            place.there_ns = Some(latest.end_ns().saturating_sub(began_ns).max(0));
        }
        place
    }
}

/// The user's frames in which a thread spent most of a stretch of time, if any had half of it.
pub(super) fn main_frames_during(trace: &Trace, track: usize, time: Range<i64>) -> Vec<Frame> {
    let mut ns_by_stack = FxHashMap::<StackId, i64>::default();
    for sample in trace.samples_of(track) {
        if let Some(stack) = sample.stack
            && time.contains(&sample.start_ns)
        {
            add(ns_by_stack.entry(stack).or_default(), sample.duration_ns);
        }
    }
    let mut ns_by_frames = BTreeMap::<Vec<Frame>, i64>::new();
    for (stack, ns) in ns_by_stack {
        add(
            ns_by_frames.entry(users_frames(trace, stack)).or_default(),
            ns,
        );
    }
    let half_ns = time.end.saturating_sub(time.start) / 2;
    let main = ns_by_frames.into_iter().find(|&(_, ns)| ns >= half_ns);
    main.map(|(frames, _)| frames).unwrap_or_default()
}

fn users_line<'a>(trace: &'a Trace, sample: &Sample) -> Option<&'a StackFrame> {
    let mut frames = trace.stacks.frames(sample.stack?);
    frames.find(|frame| is_users_python(trace, frame))
}

fn functions_of<'a>(trace: &'a Trace, sample: &Sample) -> impl Iterator<Item = &'a str> {
    let stack = sample.stack.into_iter();
    let frames = stack.flat_map(|stack| trace.stacks.frames(stack));
    frames.map(|frame| &trace.names[frame.function])
}

/// CUPTI withholds its records while a kernel hangs, so a stack may be the only sign of the wait.
fn is_device_wait(function: &str) -> bool {
    devprof_trace::vocabulary::is_cuda_or_hip(function) && function.contains("Synchronize")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_trace::{TestTrace, US};

    #[test]
    fn a_sample_from_before_the_last_call_is_not_where_a_rank_is() {
        let mut trace = TestTrace::new();
        trace.sample(&["import_torch"], ThreadState::Running, 0..100);
        assert_eq!(Place::of_thread(&trace.0, 0, 50 * US).frames, []);
        trace.sample(&["train"], ThreadState::Running, 100..200);
        let place = Place::of_thread(&trace.0, 0, 50 * US);
        assert_eq!(place.frames[0].function, "train");
    }

    #[test]
    fn a_stretch_of_time_is_put_down_to_a_line_only_if_that_had_half_of_it() {
        let mut trace = TestTrace::new();
        trace.sample(&["load"], ThreadState::Asleep, 0..100);
        trace.sample(&["decode"], ThreadState::Running, 100..180);
        trace.sample(&["train"], ThreadState::Running, 180..260);
        assert_eq!(
            main_frames_during(&trace.0, 0, 0..180 * US)[0].function,
            "load"
        );
        assert_eq!(main_frames_during(&trace.0, 0, 0..260 * US), []);
    }
}
