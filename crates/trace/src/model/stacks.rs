//! Call stacks. Each is its innermost frame and the stack of its caller, so stacks that begin alike
//! share those frames.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::NameId;

/// An index into [`Stacks`]. A caller's is always lower than that of what it calls.
pub type StackId = u32;

/// The innermost frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackFrame {
    /// It is `None` for the outermost frame.
    pub caller: Option<StackId>,
    pub function: NameId,
    pub file: Option<NameId>,
    pub line: Option<u32>,
}

/// Each distinct call stack of a trace, once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks(IndexSet<StackFrame, FxBuildHasher>);

impl Stacks {
    /// Returns the id of the stack that ends in this frame, and adds the stack if it is new.
    pub fn intern(&mut self, frame: StackFrame) -> StackId {
        let (index, _) = self.0.insert_full(frame);
        index as StackId
    }

    /// The frames of a stack, from the innermost out.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &StackFrame> {
        std::iter::successors(Some(&self[stack]), |frame| Some(&self[frame.caller?]))
    }

    /// The innermost frame of each stack, in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StackFrame> {
        self.0.iter()
    }
}

impl std::ops::Index<StackId> for Stacks {
    type Output = StackFrame;

    fn index(&self, stack: StackId) -> &StackFrame {
        &self.0[stack as usize]
    }
}
