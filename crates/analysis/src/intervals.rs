//! Sets of moments.

use std::ops::Range;

/// Stretches of time, in order, that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Intervals(Vec<Range<i64>>);

impl Intervals {
    pub(crate) fn union(mut stretches: Vec<Range<i64>>) -> Self {
        // They come as one sorted run for each queue, which this sort only merges.
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, last| {
            let joins = next.start <= last.end;
            if joins {
                last.end = last.end.max(next.end);
            }
            joins
        });
        Self(stretches)
    }

    /// From the first start to the last end.
    pub(crate) fn extent(&self) -> Option<Range<i64>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    pub(crate) fn total(&self) -> i64 {
        self.0.iter().map(length).fold(0, i64::saturating_add)
    }
}

pub(crate) fn length(stretch: &Range<i64>) -> i64 {
    stretch.end.saturating_sub(stretch.start).max(0)
}

/// What two stretches share, which is empty or backwards if nothing.
pub(crate) fn shared(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}
