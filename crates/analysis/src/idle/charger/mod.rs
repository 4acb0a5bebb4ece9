//! Charges stretches of a thread's time by the best evidence that there is for each moment: a
//! pause, or else a sample, or else the spans that were open.

mod awaited;
mod by_samples;

use std::ops::Range;

use devprof_trace::Sample;
use rustc_hash::FxHashMap;

use super::account::{Account, Activity, IdleCharge, Place};
use super::from_spans;
use super::stacks::{HostStacks, NodeId};
use super::threads::{Threads, samples_touching};
use crate::intervals::{Intervals, add, length, overlap};
use crate::pauses::PauseId;
use crate::view::View;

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
    /// The place that was found last, with a stretch that is all in it. Most charges follow each other.
    latest_place: Option<(Place, Range<i64>)>,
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
            latest_place: None,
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
        self.latest_place = None;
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
    fn driver_of(&self, thread: usize) -> Option<usize> {
        let driver = self.account.driver?;
        self.threads.is_helper(thread, driver).then_some(driver)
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

    #[inline]
    fn place_of(&mut self, ns: i64) -> Place {
        match &self.latest_place {
            Some((place, stretch)) if stretch.contains(&ns) => *place,
            _ => {
                let (place, until_ns) = self.find_place(ns);
                self.latest_place = Some((place, ns..until_ns));
                place
            }
        }
    }

    /// Also returns when the next place may begin.
    fn find_place(&self, ns: i64) -> (Place, i64) {
        let (gap, next_gap_edge) = latest_begun(&self.long_gaps, ns);
        let long_gap = gap.filter(|gap| ns < gap.end).map(|gap| gap.start);
        // The time between two steps is a place too.
        let (step, next_step_edge) = latest_begun(&self.account.steps, ns);
        let edge = step.map(|step| if ns < step.end { step.start } else { step.end });
        let starts = [edge, long_gap, Some(self.account.window.start)];
        let place = Place {
            at_ns: starts.into_iter().flatten().max().unwrap_or(ns),
            long_gap,
        };
        (place, next_gap_edge.min(next_step_edge))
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
        account.workers = self.workers;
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

/// Of some stretches in order, the last that has begun by `ns`, with the next moment at which one begins
/// or ends.
fn latest_begun(stretches: &[Range<i64>], ns: i64) -> (Option<&Range<i64>>, i64) {
    let (begun, later) = stretches.split_at(stretches.partition_point(|it| it.start <= ns));
    let own_end = begun.last().map(|it| it.end).filter(|&end| end > ns);
    let edges = own_end.into_iter().chain(later.first().map(|it| it.start));
    (begun.last(), edges.min().unwrap_or(i64::MAX))
}
