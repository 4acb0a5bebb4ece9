//! Lets one native stack of a running thread stand for several of its samples.
//!
//! Catching one interrupts the thread three or four times, which takes over 100 µs in some virtual
//! machines. The states and Python's stacks are read without any interrupt. A line of Python calls
//! the same native code each time, so its totals stay right if only some of its samples are caught.

use devprof_record::samples::Frame;
use rustc_hash::FxHashMap;

use super::address_space::NativeFrame;

/// This many samples of a line are caught at first, and then one in this many.
const SAMPLES_FOR_EACH_STACK: u32 = 4;
const MAX_LINES: usize = 256;

/// A thread's innermost Python frame, if it has one.
pub(super) type Line = Option<Frame>;

/// For each line, how many samples it has had since its first native stack, and its latest.
#[derive(Default)]
pub(super) struct RecentStacks(FxHashMap<Line, (u32, Vec<NativeFrame>)>);

impl RecentStacks {
    /// Counts a sample. Returns a stack for it, unless it is due to be caught.
    pub(super) fn reuse(&mut self, line: &Line) -> Option<&[NativeFrame]> {
        let (samples, stack) = self.0.get_mut(line)?;
        *samples = samples.wrapping_add(1);
        let is_due = *samples < SAMPLES_FOR_EACH_STACK || *samples % SAMPLES_FOR_EACH_STACK == 0;
        (!is_due).then_some(stack)
    }

    pub(super) fn latest(&self, line: &Line) -> Option<&[NativeFrame]> {
        self.0.get(line).map(|(_, stack)| &stack[..])
    }

    pub(super) fn remember(&mut self, line: Line, stack: Vec<NativeFrame>) {
        if self.0.len() >= MAX_LINES && !self.0.contains_key(&line) {
            self.0.clear();
        }
        self.0.entry(line).or_default().1 = stack;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_caught_each_time_at_first_and_then_now_and_then() {
        let mut recent = RecentStacks::default();
        let mut is_caught = || {
            let is_due = recent.reuse(&None).is_none();
            recent.remember(None, Vec::new());
            is_due
        };
        let caught: Vec<u32> = (0..14).filter(|_| is_caught()).collect();
        assert_eq!(caught, [0, 1, 2, 3, 4, 8, 12]);
    }
}
