//! Follows a wait to the threads that it was for: the holder of the GIL, or a data loader's workers.

use std::ops::Range;

use devprof_trace::PauseKind;

use super::{Charger, EXACT};
use crate::idle::account::Activity;
use crate::idle::stacks::NodeId;
use crate::idle::threads::samples_touching;
use crate::intervals::{add, length, overlap, sum};

impl Charger<'_> {
    /// Notes who had the GIL. Returns the part of `ns` that is charged to their collections.
    pub(super) fn charge_gil_holders(&mut self, time: &Range<i64>, ns: i64) -> i64 {
        let trace = self.view.trace;
        let scale = ns as f64 / length(time).max(1) as f64;
        let scaled = |part: &Range<i64>| (length(&overlap(part, time)) as f64 * scale) as i64;
        let mut collecting_ns = 0;
        for holder in self.gil_holders.clone() {
            for (id, pause) in self.view.pauses.touching(holder, time.clone()) {
                if pause.kind == PauseKind::Collection {
                    let part_ns = scaled(&pause.stretch).min(ns - collecting_ns);
                    collecting_ns += part_ns;
                    let stack = self.stack_of_pause(id);
                    let activity = Activity::Paused(pause.kind, id);
                    self.add(time.start, stack, activity, part_ns, EXACT);
                }
            }
            for sample in samples_touching(trace.samples_of(holder), time) {
                if sample.has_gil
                    && let Some(stack) = self.stacks.of_stack(trace, sample.stack)
                {
                    add(
                        self.gil_totals.entry(stack).or_default(),
                        scaled(&sample.stretch()),
                    );
                }
            }
        }
        collecting_ns
    }

    /// Shares a wait for a batch among the workers that were making one. Those that are ahead have
    /// filled their queues and wait themselves. Returns false if too little is known of them.
    pub(super) fn charge_workers(
        &mut self,
        waiting: Option<NodeId>,
        time: &Range<i64>,
        ns: i64,
    ) -> bool {
        let trace = self.view.trace;
        let mut at_work = Vec::new();
        for &worker in &self.workers {
            for sample in samples_touching(trace.samples_of(worker), time) {
                let stack = self.stacks.of_stack(trace, sample.stack);
                let own_signs = self.stacks.signs(stack);
                if let Some(stack) =
                    stack.filter(|_| own_signs.in_worker && !own_signs.awaits_queue)
                {
                    at_work.push((stack, sample, length(&overlap(&sample.stretch(), time))));
                }
            }
        }
        let weight_ns = sum(at_work.iter().map(|&(_, _, ns)| ns));
        if weight_ns <= length(time) / 2 {
            return false;
        }
        let mut path = waiting.into_iter().flat_map(|it| self.stacks.path_from(it));
        let in_loader = path.find(|&it| !self.stacks.node(it).signs.awaits_queue);
        drop(path);
        for (stack, sample, part_ns) in at_work {
            let stack = self.stacks.graft(in_loader, stack, |signs| signs.in_worker);
            let collecting = self
                .view
                .pauses
                .touching(sample.track as usize, sample.stretch());
            let mut around = collecting.filter(|(_, it)| it.stretch.contains(&sample.start_ns));
            let activity = match around.next() {
                Some((id, pause)) => Activity::Paused(pause.kind, id),
                None => Activity::Sampled(sample.state),
            };
            let share_ns = (ns as f64 * (part_ns as f64 / weight_ns as f64)) as i64;
            let evidence = if sample.is_exact { EXACT } else { 1 };
            self.add(time.start, stack, activity, share_ns, evidence);
        }
        true
    }
}
