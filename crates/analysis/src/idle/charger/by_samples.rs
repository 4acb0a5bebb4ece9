//! Charges a thread's time by its samples.
//!
//! A sample that is not exact says what the thread did at one instant. It counts only if the device
//! was waiting at that instant, since the rest of its time may well have been busy. A gap with
//! enough such samples is divided among them. The other gaps are pooled, and their total is divided
//! among all of their samples.

use std::ops::Range;

use devprof_trace::{Sample, ThreadState};

use super::{Charger, EXACT};
use crate::idle::account::Activity;
use crate::idle::threads::{sample_at, samples_touching};
use crate::intervals::{add, length, overlap, sum};

/// Fewer samples than this cannot share a stretch among them.
const MIN_SAMPLES: usize = 3;

impl Charger<'_> {
    #[inline]
    pub(super) fn charge_by_samples(&mut self, thread: usize, stretch: Range<i64>, is_long: bool) {
        if stretch.is_empty() {
            return;
        }
        let mut counted = Vec::new();
        let mut covered = Vec::new();
        let mut from = stretch.start;
        for sample in samples_touching(self.view.trace.samples_of(thread), &stretch) {
            if sample.stack.is_none() && Activity::Sampled(sample.state).is_functions_own() {
                continue;
            }
            let part = overlap(&sample.stretch(), &stretch);
            self.leave_to_spans(thread, from..part.start, is_long);
            from = part.end;
            if let Some(driver) = self.awaited_driver(thread, sample) {
                self.charge(driver, part, is_long);
            } else if sample.is_exact {
                self.charge_to_sample(sample, part.clone(), length(&part));
                self.mark_explained(part, is_long);
            } else {
                let was_taken_in_stretch = part.start == sample.start_ns;
                if was_taken_in_stretch {
                    counted.push(*sample);
                }
                covered.push(part);
            }
        }
        self.leave_to_spans(thread, from..stretch.end, is_long);

        let covered_ns = sum(covered.iter().map(length));
        if counted.len() >= MIN_SAMPLES {
            let cut = counted.iter().filter_map(|it| it.cut_to(&stretch));
            self.share_out(&cut.collect::<Vec<_>>(), covered_ns);
            for part in covered {
                self.mark_explained(part, is_long);
            }
            return;
        }
        let pool = &mut self.pools[usize::from(is_long)];
        pool.samples.append(&mut counted);
        add(&mut pool.covered_ns, covered_ns);
        if is_long || pool.samples.len() < MIN_SAMPLES {
            pool.stretches
                .extend(covered.into_iter().map(|part| (thread, part)));
        }
    }

    /// The driver, if this sample shows a helper that waits to be given work.
    fn awaited_driver(&mut self, thread: usize, sample: &Sample) -> Option<usize> {
        let driver = self.driver_of(thread)?;
        let stack = self.stacks.of_stack(self.view.trace, sample.stack);
        let is_idle = sample.state == ThreadState::Lock && !self.stacks.signs(stack).has_python;
        is_idle.then_some(driver)
    }

    fn share_out(&mut self, samples: &[Sample], ns: i64) {
        let weight_ns = sum(samples.iter().map(|sample| sample.duration_ns)).max(1);
        for sample in samples {
            let share_ns = (ns as f64 * (sample.duration_ns as f64 / weight_ns as f64)) as i64;
            self.charge_to_sample(sample, sample.stretch(), share_ns);
        }
    }

    /// Charges `ns` to what a sample shows, or to whatever the thread waited for during `time`.
    fn charge_to_sample(&mut self, sample: &Sample, time: Range<i64>, ns: i64) {
        let trace = self.view.trace;
        let mut stack = self.stacks.of_stack(trace, sample.stack);
        if let Some(driver) = self.driver_of(sample.track as usize)
            && let Some(own) = stack
        {
            let of_driver = sample_at(trace, driver, time.start).and_then(|it| it.stack);
            let of_driver = self.stacks.of_stack(trace, of_driver);
            stack = self
                .stacks
                .graft(self.stacks.python_part(of_driver), own, |_| true);
        }
        let evidence = if sample.is_exact { EXACT } else { 1 };
        let awaits_worker = self.stacks.signs(stack).awaits_queue && !sample.state.is_runnable();
        let mut rest_ns = ns;
        if sample.state == ThreadState::Gil {
            rest_ns -= self.charge_gil_holders(&time, ns);
        } else if awaits_worker && self.charge_workers(stack, &time, ns) {
            return;
        }
        self.add(
            time.start,
            stack,
            Activity::Sampled(sample.state),
            rest_ns,
            evidence,
        );
    }

    pub(super) fn empty_pools(&mut self) {
        for (pool, is_long) in std::mem::take(&mut self.pools)
            .into_iter()
            .zip([false, true])
        {
            let has_enough = pool.samples.len() >= MIN_SAMPLES;
            if has_enough {
                self.share_out(&pool.samples, pool.covered_ns);
            }
            for (thread, stretch) in pool.stretches {
                match has_enough {
                    true => self.mark_explained(stretch, is_long),
                    false => self.leave_to_spans(thread, stretch, is_long),
                }
            }
        }
    }
}
