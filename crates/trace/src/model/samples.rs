//! What the host's threads were doing: samples of their stacks and states, and exact pauses.

use std::ops::Range;

use devprof_record::format::host_record::{PauseKind, ThreadState};

use super::{NameId, StackId};

/// How a thread was seen at `start_ns`. It stands for the time until the thread was next looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub track: u32,
    pub start_ns: i64,
    pub duration_ns: i64,
    pub state: ThreadState,
    pub stack: Option<StackId>,
    /// The thread is known to have stayed like this for all of that time.
    pub is_exact: bool,
    /// The thread held Python's global interpreter lock.
    pub has_gil: bool,
}

impl Sample {
    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    #[inline]
    pub fn stretch(&self) -> Range<i64> {
        self.start_ns..self.end_ns()
    }

    /// The part of the sample that is inside a window. One that is not exact counts only if the
    /// moment at which it was taken is inside.
    pub fn cut_to(self, window: &Range<i64>) -> Option<Self> {
        let start_ns = self.start_ns.max(window.start);
        let end_ns = self.end_ns().min(window.end);
        let is_kept = start_ns < end_ns && (self.is_exact || start_ns == self.start_ns);
        is_kept.then(|| Self {
            start_ns,
            duration_ns: end_ns.saturating_sub(start_ns),
            ..self
        })
    }
}

/// A stretch in which a thread collected garbage or compiled, as a hook timed it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pause {
    pub track: u32,
    pub kind: PauseKind,
    /// What was collected or compiled, such as `generation 2` or `torch.compile: forward`.
    pub name: NameId,
    pub start_ns: i64,
    pub duration_ns: i64,
    /// Why it was compiled again, in the framework's words.
    pub reason: Option<NameId>,
    /// The innermost frame of the user's own code.
    pub stack: Option<StackId>,
}

impl Pause {
    #[inline]
    pub fn stretch(&self) -> Range<i64> {
        self.start_ns..self.start_ns.saturating_add(self.duration_ns)
    }
}
