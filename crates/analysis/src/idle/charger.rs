//! Charges stretches of a thread's time by the best evidence that there is for each moment: a
//! pause, or else a sample, or else the spans that were open.
//!
//! A sample that is not exact says what the thread did at one instant. It counts only if the device
//! was waiting at that instant, since the rest of its time may well have been busy. Those that count
//! share the time that such samples cover. In a gap that has several, they share that gap's, and all
//! other gaps are pooled.

use std::ops::Range;

use devprof_trace::{PauseKind, Sample, ThreadState};
use rustc_hash::FxHashMap;

use super::account::{Account, Activity, IdleCharge, Place};
use super::from_spans;
use super::stacks::{HostStacks, NodeId};
use super::threads::{Threads, sample_at, samples_touching};
use crate::intervals::{Intervals, add, length, overlap, sum};
use crate::pauses::PauseId;
use crate::view::View;

/// Fewer samples than this cannot share a stretch among them.
const MIN_SAMPLES: usize = 3;
const EXACT: u32 = u32::MAX;

/// The samples that count in gaps which have too few of their own.
#[derive(Default)]
struct Pool {
    samples: Vec<Sample>,
    covered_ns: i64,
    /// What the pool covers on each thread. Of short gaps, it is kept only while there are too few
    /// samples.
    stretches: Vec<(usize, Range<i64>)>,
}

pub(super) struct Charger<'a> {
    view: &'a View<'a>,
    stacks: &'a mut HostStacks,
    threads: &'a Threads<'a>,
    account: Account,
    workers: Vec<usize>,
    gil_holders: Vec<usize>,
    /// The long gaps so far, in order.
    long_gaps: Vec<Range<i64>>,
    totals: FxHashMap<(Place, Option<NodeId>, Activity), IdleCharge>,
    gil_totals: FxHashMap<NodeId, i64>,
    explained: Vec<Range<i64>>,
    /// The first is for short gaps, and the second for long ones.
    pools: [Pool; 2],
    /// For each thread, the time that is left to its spans.
    for_spans: FxHashMap<usize, Vec<Range<i64>>>,
    uses_spans: bool,
}

impl<'a> Charger<'a> {
    /// `account` has no charges yet.
    pub(super) fn new(
        view: &'a View<'a>,
        stacks: &'a mut HostStacks,
        threads: &'a Threads<'a>,
        account: Account,
    ) -> Self {
        let process = view.periods[account.period].process;
        Self {
            view,
            stacks,
            threads,
            account,
            workers: threads.workers_of(process),
            gil_holders: threads.gil_holders(process),
            long_gaps: Vec::new(),
            totals: FxHashMap::default(),
            gil_totals: FxHashMap::default(),
            explained: Vec::new(),
            pools: Default::default(),
            for_spans: FxHashMap::default(),
            uses_spans: true,
        }
    }

    /// Leaves uncharged what no pause or sample covers.
    pub(super) fn ignore_spans(&mut self) {
        self.uses_spans = false;
    }

    /// Charges a gap to the thread that it waited for. Gaps must come in order of time.
    #[inline]
    pub(super) fn add_gap(&mut self, thread: usize, gap: Range<i64>, is_long: bool) {
        if !is_long {
            return self.charge(thread, gap, false);
        }
        self.long_gaps.push(gap.clone());
        // Each step gets its own part.
        let mut from = gap.start;
        while from < gap.end {
            let steps = &self.account.steps;
            let next_step = steps.get(steps.partition_point(|step| step.start <= from));
            let to = next_step.map_or(gap.end, |step| step.start.min(gap.end));
            self.charge(thread, from..to, true);
            from = to;
        }
    }

    #[inline]
    fn charge(&mut self, thread: usize, stretch: Range<i64>, is_long: bool) {
        let mut from = stretch.start;
        for (id, pause) in self.view.pauses.touching(thread, stretch.clone()) {
            let paused = overlap(&pause.stretch, &stretch);
            self.charge_by_samples(thread, from..paused.start, is_long);
            from = paused.end;
            self.charge_to_pause(id, paused, is_long);
        }
        self.charge_by_samples(thread, from..stretch.end, is_long);
    }

    fn charge_to_pause(&mut self, id: PauseId, time: Range<i64>, is_long: bool) {
        let stack = self.stack_of_pause(id);
        let activity = Activity::Paused(self.view.pauses[id].kind, id);
        self.add(time.start, stack, activity, length(&time), EXACT);
        self.mark_explained(time, is_long);
    }

    /// The stack from which a pause began, as far as the user's code.
    fn stack_of_pause(&mut self, id: PauseId) -> Option<NodeId> {
        let trace = self.view.trace;
        let pause = &self.view.pauses[id];
        let stated = self.stacks.of_stack(trace, pause.stack);
        let samples = samples_touching(trace.samples_of(pause.thread), &pause.stretch);
        let during = samples
            .iter()
            .filter(|it| it.start_ns >= pause.stretch.start);
        for sample in during {
            let Some(stack) = self.stacks.of_stack(trace, sample.stack) else {
                continue;
            };
            let frame_of = |id: NodeId| (self.stacks.node(id).function, self.stacks.node(id).line);
            let lead = self.stacks.node(stack).lead;
            if stated.is_none_or(|stated| frame_of(stated) == frame_of(lead)) {
                return Some(lead);
            }
        }
        let Some(row) = pause.row else {
            return stated;
        };
        let just_before = pause.stretch.start.saturating_sub(1);
        let caller = from_spans::stack_at(self.view, self.stacks, pause.thread, just_before);
        Some(self.stacks.of_span(trace, caller, row))
    }

    #[inline]
    fn charge_by_samples(&mut self, thread: usize, stretch: Range<i64>, is_long: bool) {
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
                counted.extend((part.start == sample.start_ns).then_some(*sample));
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

    #[inline]
    fn driver_of(&self, thread: usize) -> Option<usize> {
        let driver = self.account.driver?;
        self.threads.is_helper(thread, driver).then_some(driver)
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

    /// Notes who had the GIL. Returns the part of `ns` that is charged to their collections.
    fn charge_gil_holders(&mut self, time: &Range<i64>, ns: i64) -> i64 {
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
    fn charge_workers(&mut self, waiting: Option<NodeId>, time: &Range<i64>, ns: i64) -> bool {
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

    /// A brief report has no use for short gaps, of which there may be millions.
    #[inline]
    fn leave_to_spans(&mut self, thread: usize, stretch: Range<i64>, is_long: bool) {
        if !stretch.is_empty() && self.uses_spans && (is_long || !self.view.options.brief) {
            self.for_spans.entry(thread).or_default().push(stretch);
        }
    }

    fn mark_explained(&mut self, time: Range<i64>, is_long: bool) {
        if is_long {
            self.explained.push(time);
        }
    }

    fn place_of(&self, ns: i64) -> Place {
        let gaps = &self.long_gaps;
        let long_gap = gaps[..gaps.partition_point(|gap| gap.start <= ns)].last();
        let long_gap = long_gap.filter(|gap| ns < gap.end).map(|gap| gap.start);
        // The time between two steps is a place too.
        let steps = &self.account.steps;
        let step = steps[..steps.partition_point(|step| step.start <= ns)].last();
        let edge = step.map(|step| if ns < step.end { step.start } else { step.end });
        let starts = [edge, long_gap, Some(self.account.window.start)];
        Place {
            at_ns: starts.into_iter().flatten().max().unwrap_or(ns),
            long_gap,
        }
    }

    fn add(
        &mut self,
        at_ns: i64,
        stack: Option<NodeId>,
        activity: Activity,
        ns: i64,
        samples: u32,
    ) {
        let place = self.place_of(at_ns);
        let nothing_yet = IdleCharge {
            place,
            stack,
            activity,
            ns: 0,
            first_ns: at_ns,
            samples: 0,
        };
        let total = self
            .totals
            .entry((place, stack, activity))
            .or_insert(nothing_yet);
        add(&mut total.ns, ns);
        total.first_ns = total.first_ns.min(at_ns);
        total.samples = total.samples.saturating_add(samples);
    }

    fn empty_pools(&mut self) {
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

    /// The time in which a helper has no span open goes to the driver.
    fn charge_by_spans(&mut self, thread: usize) {
        let Some(stretches) = self.for_spans.remove(&thread) else {
            return;
        };
        let stretches = Intervals::union(stretches);
        let driver = self.driver_of(thread);
        let mut stacks = std::mem::take(self.stacks);
        let mut in_spans = Intervals::default();
        from_spans::walk(
            self.view,
            &mut stacks,
            thread,
            driver,
            &stretches,
            |time, stack| {
                self.add(
                    time.start,
                    Some(stack),
                    Activity::Unknown,
                    length(&time),
                    EXACT,
                );
                in_spans.push(time);
            },
        );
        *self.stacks = stacks;
        for gap in &self.long_gaps {
            self.explained.extend(in_spans.inside(gap));
        }
        if let Some(driver) = driver {
            for stretch in stretches.without(&in_spans).stretches() {
                let is_long = self.place_of(stretch.start).long_gap.is_some();
                self.charge(driver, stretch.clone(), is_long);
            }
        }
    }

    pub(super) fn finish(mut self) -> Account {
        // The first round may hand time on to the driver, and the second charges that.
        for _ in 0..2 {
            self.empty_pools();
            let mut threads: Vec<usize> = self.for_spans.keys().copied().collect();
            threads.sort_by_key(|&thread| (self.account.driver == Some(thread), thread));
            for thread in threads {
                self.charge_by_spans(thread);
            }
        }
        let charges = self.totals.into_values().filter(|charge| charge.ns > 0);
        let mut account = self.account;
        account.charges = charges.collect();
        account
            .charges
            .sort_by_key(|it| (it.place, it.stack, it.activity));
        account.explained = Intervals::union(self.explained);
        account.gil_holders = self.gil_totals.into_iter().collect();
        account.gil_holders.sort_unstable();
        account
    }
}
