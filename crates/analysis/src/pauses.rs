//! A trace's collections and compiles, whether a hook timed them or they are among its spans.

use std::cmp::Reverse;
use std::ops::Range;

use devprof_trace::{CallTree, NameId, PauseKind, StackId, vocabulary};

/// An index into [`Pauses`].
pub(crate) type PauseId = u32;

pub(crate) struct HostPause {
    pub(crate) thread: usize,
    pub(crate) kind: PauseKind,
    pub(crate) name: NameId,
    pub(crate) stretch: Range<i64>,
    pub(crate) reason: Option<NameId>,
    /// The innermost frame of the user's code, as a hook saw it.
    pub(crate) stack: Option<StackId>,
    /// The row of its span, if it is one.
    pub(crate) row: Option<usize>,
}

/// They are ordered by thread and then by time. One inside another is left out, so a collection
/// during a compile counts as compiling.
pub(crate) struct Pauses(Vec<HostPause>);

impl Pauses {
    pub(crate) fn of(tree: &CallTree) -> Self {
        let trace = tree.trace();
        let timed = trace.pauses.iter().map(|pause| HostPause {
            thread: pause.track as usize,
            kind: pause.kind,
            name: pause.name,
            stretch: pause.stretch(),
            reason: pause.reason,
            stack: pause.stack,
            row: None,
        });
        let mut all: Vec<HostPause> = timed.collect();
        let kinds: Vec<_> = trace.names.iter().map(vocabulary::pause_kind).collect();
        if kinds.iter().any(Option::is_some) {
            for thread in trace.thread_ids() {
                all.extend(tree.rows(thread).filter_map(|row| {
                    let name = trace.spans.name[row];
                    Some(HostPause {
                        thread,
                        kind: kinds[name.index()]?,
                        name,
                        stretch: trace.spans.stretch(row),
                        reason: None,
                        stack: None,
                        row: Some(row),
                    })
                }));
            }
        }
        all.sort_by_key(|it| (it.thread, it.stretch.start, Reverse(it.stretch.end)));
        all.dedup_by(|inner, outer| {
            let overlaps = inner.thread == outer.thread && inner.stretch.start < outer.stretch.end;
            // A compile's start follows from its length, so it may seem to come a little late.
            if overlaps && inner.stretch.end > outer.stretch.end {
                inner.stretch.start = inner.stretch.start.min(outer.stretch.start);
                std::mem::swap(inner, outer);
            }
            overlaps
        });
        Self(all)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &HostPause> {
        self.0.iter()
    }

    /// A thread's pauses that have some time in common with a stretch, in order.
    #[inline]
    pub(crate) fn touching(
        &self,
        thread: usize,
        stretch: Range<i64>,
    ) -> impl Iterator<Item = (PauseId, &HostPause)> {
        let is_earlier = |it: &HostPause| (it.thread, it.stretch.end) <= (thread, stretch.start);
        let first = self.0.partition_point(is_earlier);
        let later = (first as PauseId..).zip(&self.0[first..]);
        later.take_while(move |(_, it)| it.thread == thread && it.stretch.start < stretch.end)
    }
}

impl std::ops::Index<PauseId> for Pauses {
    type Output = HostPause;

    fn index(&self, id: PauseId) -> &HostPause {
        &self.0[id as usize]
    }
}
