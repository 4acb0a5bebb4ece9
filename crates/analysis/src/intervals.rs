//! Arithmetic on stretches of time, and sets of them.
//!
//! Times come from files and may be anything, so sums saturate and never overflow.

use std::ops::Range;

/// A set of moments, held as stretches that are in order and neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Intervals(Vec<Range<i64>>);

impl Intervals {
    pub(crate) fn union(mut stretches: Vec<Range<i64>>) -> Self {
        stretches.sort_by_key(|stretch| stretch.start);
        let mut union = Self::default();
        for stretch in stretches {
            union.push(stretch);
        }
        union
    }

    /// Adds a stretch that starts no earlier than any before it. Returns whether it stands apart
    /// from them.
    #[inline]
    pub(crate) fn push(&mut self, stretch: Range<i64>) -> bool {
        match self.0.last_mut() {
            Some(last) if stretch.start <= last.end => {
                last.end = last.end.max(stretch.end);
                false
            }
            _ => {
                self.0.push(stretch);
                true
            }
        }
    }

    pub(crate) fn stretches(&self) -> &[Range<i64>] {
        &self.0
    }

    /// From the first start to the last end.
    pub(crate) fn extent(&self) -> Option<Range<i64>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    /// The parts of the set that lie in `window`.
    #[inline]
    pub(crate) fn inside(&self, window: &Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let first = self
            .0
            .partition_point(|stretch| stretch.end <= window.start);
        self.0[first..]
            .iter()
            .take_while(|stretch| stretch.start < window.end)
            .map(|stretch| overlap(stretch, window))
    }

    /// The moments that are in either set.
    pub(crate) fn with(&self, other: &Self) -> Self {
        Self::union([&self.0[..], &other.0].concat())
    }

    /// The moments of this set that are not in `other`.
    pub(crate) fn without(&self, other: &Self) -> Self {
        let mut parts = Vec::new();
        for stretch in &self.0 {
            let mut from = stretch.start;
            for covered in other.inside(stretch) {
                parts.push(from..covered.start);
                from = covered.end;
            }
            parts.push(from..stretch.end);
        }
        parts.retain(|part| !part.is_empty());
        Self::union(parts)
    }

    /// How many nanoseconds of the set lie in `window`.
    #[inline]
    pub(crate) fn time_in(&self, window: &Range<i64>) -> i64 {
        sum(self.inside(window).map(|part| length(&part)))
    }
}

pub(crate) fn sum(times: impl IntoIterator<Item = i64>) -> i64 {
    times.into_iter().fold(0, i64::saturating_add)
}

#[inline]
pub(crate) fn add(total: &mut i64, ns: i64) {
    *total = total.saturating_add(ns);
}

/// It is 0 for a stretch that runs backwards.
#[inline]
pub(crate) fn length(stretch: &Range<i64>) -> i64 {
    stretch.end.saturating_sub(stretch.start).max(0)
}

/// From the earlier start to the later end.
#[inline]
pub(crate) fn hull(a: Range<i64>, b: Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// The time that two stretches have in common. If there is none, it is empty or runs backwards.
#[inline]
pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// `part / whole`, or `None` if the whole is nothing.
pub(crate) fn share(part: i64, whole: i64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_set_is_taken_out_of_another() {
        let whole = Intervals::union(vec![0..10, 20..30, 40..50]);
        let holes = Intervals::union(vec![2..4, 6..6, 8..25, 40..50]);
        assert_eq!(whole.without(&holes).stretches(), [0..2, 4..8, 25..30]);
    }

    #[test]
    fn stretches_that_touch_or_overlap_become_one() {
        let set = Intervals::union(vec![20..30, 0..10, 10..12, 25..27, 40..50]);
        assert_eq!(set.stretches(), [0..12, 20..30, 40..50]);
        assert_eq!(set.extent(), Some(0..50));
    }

    #[test]
    fn only_the_time_inside_a_window_counts() {
        let set = Intervals::union(vec![0..12, 20..30, 40..50]);
        assert_eq!(set.time_in(&(10..45)), 2 + 10 + 5);
        assert_eq!(set.time_in(&(12..20)), 0);
    }

    #[test]
    fn the_largest_times_do_not_overflow() {
        assert_eq!(length(&(i64::MIN..i64::MAX)), i64::MAX);
        assert_eq!(sum([i64::MAX, 1]), i64::MAX);
    }
}
