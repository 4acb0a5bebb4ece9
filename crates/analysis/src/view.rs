//! A trace as the options select it. Every analysis starts from a [`View`].
//!
//! The options select in two ways. Processes and devices that are left out have no rows at all. A
//! window of time leaves the rows there, since what is around it still matters, and
//! [`View::counts`] says whether a row is in it.

use std::collections::hash_map::Entry;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use devprof_machine::{CeilingError, FoundCeilings};
use devprof_trace::{CallTree, DetailsId, Kind, NameId, Trace, ggml, vocabulary};
use rustc_hash::FxHashMap;

use crate::intervals::{hull, overlap};
use crate::owner::Owner;
use crate::pauses::Pauses;
use crate::periods::{PeriodId, Periods};
use crate::roles::Role;
use crate::steps::{self, Step};
use crate::work::{self, Unknown, Work};
use crate::{Options, device_work, unseen_launches, warm_up};

/// The FLOPs and bytes of ops, by their name and details.
type WorkOfOps = FxHashMap<(NameId, DetailsId), Result<Work, Unknown>>;

/// What a table or a rule reads: the trace, its call tree, and which of its spans are selected.
pub(crate) struct View<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) options: &'a Options,
    pub(crate) tree: CallTree<'a>,
    pub(crate) periods: Periods,
    pub(crate) pauses: Pauses,
    /// For each device, what [`crate::ceilings`] has found for it, since matching one takes time.
    pub(crate) device_ceilings: Vec<OnceLock<Result<FoundCeilings, CeilingError>>>,
    /// For each period, its steps.
    steps: Vec<Vec<Step>>,
    /// For each period, how many of its first steps are warm-up.
    warm_up_steps: Vec<usize>,
    /// For each period, the time that is selected.
    windows: Vec<Range<i64>>,
    /// For each track, whether its process and its device are selected.
    selected_tracks: Vec<bool>,
    /// For each of the trace's names, what it says about its spans.
    roles: Vec<Role>,
    work_of_ops: WorkOfOps,
    /// For each of the trace's details, whether its spans are counted but have no time of their own.
    untimed: Vec<bool>,
    /// For each of the trace's details, whether its copies move pages of unified memory.
    migrations: Vec<bool>,
    /// For work whose launch is not in the trace, when that must have been. Only steps need this,
    /// so it is empty if there are none.
    unseen_launches: FxHashMap<usize, i64>,
}

/// For each of the trace's details, whether it has this attribute.
pub(crate) fn details_with(trace: &Trace, key: &str) -> Vec<bool> {
    let key = trace.names.find(key);
    trace
        .details
        .iter()
        .map(|details| {
            details
                .attributes
                .iter()
                .any(|(name, _)| Some(*name) == key)
        })
        .collect()
}

impl<'a> View<'a> {
    pub(crate) fn new(trace: &'a Trace, options: &'a Options) -> Self {
        let tree = CallTree::new(trace);
        let periods = Periods::new(trace);
        let roles: Vec<Role> = trace.names.iter().map(Role::of).collect();
        let (steps, (work_of_ops, pauses)) = rayon::join(
            || selected_steps(&tree, &periods, options),
            || (find_work_of_ops(trace, &roles), Pauses::of(&tree)),
        );
        let count_warm_up = |id| warm_up::count(trace, periods[id].process, &steps[id], &pauses);
        let warm_up_steps = periods.ids().map(count_warm_up).collect();
        let mut unseen_launches = FxHashMap::default();
        if steps.iter().any(|steps| !steps.is_empty()) {
            unseen_launches = unseen_launches::find(&tree, &periods);
        }
        let selected_tracks = trace.tracks.iter().map(|track| match track.device {
            Some(device) => selects_device(options, trace, device),
            None => selects_process(options, trace, track.process),
        });
        Self {
            trace,
            options,
            device_ceilings: vec![OnceLock::new(); trace.devices.len()],
            windows: steps
                .iter()
                .map(|steps| selected_time(options, trace, steps))
                .collect(),
            selected_tracks: selected_tracks.collect(),
            tree,
            periods,
            pauses,
            steps,
            warm_up_steps,
            roles,
            work_of_ops,
            untimed: details_with(trace, ggml::UNTIMED),
            migrations: details_with(trace, vocabulary::MIGRATION),
            unseen_launches,
        }
    }

    pub(crate) fn has_process(&self, process: u32) -> bool {
        selects_process(self.options, self.trace, process)
    }

    pub(crate) fn has_device(&self, device: u32) -> bool {
        selects_device(self.options, self.trace, device)
    }

    /// The indices of the selected threads.
    pub(crate) fn thread_ids(&self) -> impl Iterator<Item = usize> + Clone {
        self.trace
            .thread_ids()
            .filter(|&thread| self.selected_tracks[thread])
    }

    /// The rows of all selected tracks, track by track, in the order of the call tree.
    pub(crate) fn rows(&self) -> impl Iterator<Item = usize> {
        let tracks = (0..self.trace.tracks.len()).filter(|&track| self.selected_tracks[track]);
        tracks.flat_map(|track| self.tree.rows(track))
    }

    /// For each selected thread, its process and its rows.
    pub(crate) fn threads(
        &self,
    ) -> impl Iterator<Item = (u32, impl DoubleEndedIterator<Item = usize> + Clone)> {
        self.thread_ids()
            .map(|thread| (self.trace.tracks[thread].process, self.tree.rows(thread)))
    }

    /// For each selected thread and each period of its process, that period and the thread's rows
    /// in it.
    pub(crate) fn threads_by_period(
        &self,
    ) -> impl Iterator<Item = (PeriodId, impl DoubleEndedIterator<Item = usize> + Clone)> {
        self.thread_ids().flat_map(move |thread| {
            let periods = self.periods.of_process(self.trace.tracks[thread].process);
            periods.map(move |period| {
                let claims = self.periods[period].claims.clone();
                (period, self.tree.rows_starting_in(thread, claims))
            })
        })
    }

    /// For each selected queue, its device and its rows.
    pub(crate) fn queues(
        &self,
    ) -> impl Iterator<Item = (u32, impl DoubleEndedIterator<Item = usize> + Clone)> {
        let queues = self
            .trace
            .queue_ids()
            .filter(|&queue| self.selected_tracks[queue]);
        queues.filter_map(|queue| Some((self.trace.tracks[queue].device?, self.tree.rows(queue))))
    }

    /// The kernels and copies that count, queue by queue.
    pub(crate) fn work(&self) -> impl Iterator<Item = usize> {
        let rows = self.queues().flat_map(|(_, rows)| rows);
        rows.filter(|&row| self.is_timed_work(row) && self.counts(row))
    }

    /// The kernels and copies on selected devices that a thread's span launched directly.
    #[inline]
    pub(crate) fn launched_by(&self, launch: usize) -> impl Iterator<Item = usize> {
        let work = self.tree.launched_by(launch);
        work.filter(|&row| self.selected_tracks[self.trace.spans.track[row] as usize])
    }

    pub(crate) fn steps(&self, period: PeriodId) -> &[Step] {
        &self.steps[period]
    }

    /// How many of a period's first steps are warm-up.
    pub(crate) fn warm_up_steps(&self, period: PeriodId) -> usize {
        self.warm_up_steps[period]
    }

    /// The index of the step with which the findings begin, if they leave out a warm-up. A user who
    /// has chosen the time to look at gets all of it.
    pub(crate) fn first_steady_step(&self, period: PeriodId) -> Option<usize> {
        let options = self.options;
        let has_chosen =
            options.steps.is_some() || options.from_ns.is_some() || options.to_ns.is_some();
        Some(self.warm_up_steps[period]).filter(|&count| count > 0 && !has_chosen)
    }

    /// Whether a moment is in one of the steps that the findings are about.
    #[inline]
    pub(crate) fn is_in_steady_step(&self, period: PeriodId, ns: i64) -> bool {
        let first = self.first_steady_step(period).unwrap_or(0);
        steps::at(self.steps(period), ns).is_some_and(|step| step >= first)
    }

    pub(crate) fn has_steps(&self) -> bool {
        self.steps.iter().any(|steps| !steps.is_empty())
    }

    #[inline]
    pub(crate) fn period_of(&self, row: usize) -> PeriodId {
        self.periods.of_span(self.trace, row)
    }

    /// The time that is selected in a period.
    pub(crate) fn window(&self, period: PeriodId) -> &Range<i64> {
        &self.windows[period]
    }

    /// Whether a span starts inside the window, which is what makes it count. Where steps are
    /// selected, it is the start of its launch that must be inside.
    #[inline]
    pub(crate) fn counts(&self, row: usize) -> bool {
        let options = self.options;
        let moment = if options.steps.is_some() {
            self.launched_at(row)
        } else if options.from_ns.is_some() || options.to_ns.is_some() {
            self.trace.spans.start[row]
        } else {
            return true;
        };
        self.window(self.period_of(row)).contains(&moment)
    }

    /// The moment that decides which step a span belongs to.
    #[inline]
    pub(crate) fn launched_at(&self, row: usize) -> i64 {
        let spans = &self.trace.spans;
        match spans.launch_of(row) {
            Some(launch) => spans.start[launch],
            None => self
                .unseen_launches
                .get(&row)
                .copied()
                .unwrap_or(spans.start[row]),
        }
    }

    /// For each period, the time from the first start of its spans to their last end, whatever the
    /// window.
    pub(crate) fn extents(&self) -> Vec<Option<Range<i64>>> {
        let mut extents = vec![None; self.periods.ids().len()];
        for row in self.rows() {
            let extent = &mut extents[self.period_of(row)];
            let stretch = self.stretch(row);
            *extent = Some(
                extent
                    .take()
                    .map_or(stretch.clone(), |known| hull(known, stretch)),
            );
        }
        extents
    }

    /// The part of the run that the trace has kept. Outside it, what was inside a span is unknown.
    pub(crate) fn kept_time(&self) -> Range<i64> {
        let capture = &self.trace.capture;
        capture.kept_from_ns.unwrap_or(i64::MIN)..capture.kept_to_ns.unwrap_or(i64::MAX)
    }

    /// Whether most launches have no kernel in the trace, so that a device only seems idle.
    pub(crate) fn lacks_most_kernels(&self) -> bool {
        let missing = self.trace.capture.untimed;
        let kernels = self
            .trace
            .spans
            .kind
            .iter()
            .filter(|kind| **kind == Kind::Kernel);
        missing > 0 && missing > kernels.count() as u64
    }

    /// An op's FLOPs and bytes, or why they are unknown. It is `None` for a span that has neither
    /// a formula nor stated figures.
    #[inline]
    pub(crate) fn work_of(&self, row: usize) -> Option<Result<Work, Unknown>> {
        if !may_have_work(self.trace, &self.roles, row) {
            return None;
        }
        let spans = &self.trace.spans;
        self.work_of_ops
            .get(&(spans.name[row], spans.details[row]))
            .copied()
    }

    /// Like [`work_of`](Self::work_of), also for an op that was captured in a graph.
    #[inline]
    pub(crate) fn work_of_op(
        &self,
        name: NameId,
        details: DetailsId,
    ) -> Option<Result<Work, Unknown>> {
        self.work_of_ops.get(&(name, details)).copied()
    }

    pub(crate) fn has_ops_with_work(&self) -> bool {
        !self.work_of_ops.is_empty()
    }

    #[inline]
    pub(crate) fn role_of_name(&self, name: NameId) -> &Role {
        &self.roles[name.index()]
    }

    #[inline]
    pub(crate) fn role(&self, row: usize) -> &Role {
        &self.roles[self.trace.spans.name[row].index()]
    }

    /// Whether a queue's row is a kernel or a copy whose time is known.
    #[inline]
    pub(crate) fn is_timed_work(&self, row: usize) -> bool {
        device_work::is_timed_work(self.trace, row)
    }

    /// Whether an op's time is only known as a part of that of the op around it.
    #[inline]
    pub(crate) fn is_untimed(&self, row: usize) -> bool {
        self.untimed[self.trace.spans.details[row] as usize]
    }

    pub(crate) fn has_migrations(&self) -> bool {
        self.migrations.contains(&true)
    }

    /// Whether a copy is the driver's own, of pages of unified memory.
    #[inline]
    pub(crate) fn is_migration(&self, row: usize) -> bool {
        self.migrations[self.trace.spans.details[row] as usize]
    }

    /// Whether a row is a kernel that exchanges data with other ranks.
    #[inline]
    pub(crate) fn communicates(&self, row: usize) -> bool {
        self.trace.spans.kind[row] == Kind::Kernel
            && (self.role(row).communicates || self.trace.details_of(row).collective.is_some())
    }

    #[inline]
    pub(crate) fn stretch(&self, row: usize) -> Range<i64> {
        self.trace.spans.stretch(row)
    }

    /// A time as people read it, which is since the part began.
    pub(crate) fn relative(&self, ns: i64) -> i64 {
        ns.saturating_sub(self.trace.capture.origin_ns)
    }

    pub(crate) fn owner(&self, process: u32) -> Owner {
        Owner::of(self.trace, process)
    }
}

/// An empty list selects everything.
fn is_listed<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(&value))
}

fn selects_process(options: &Options, trace: &Trace, process: u32) -> bool {
    let process = &trace.processes[process as usize];
    is_listed(&options.ranks, process.rank) && is_listed(&options.pids, process.pid)
}

fn selects_device(options: &Options, trace: &Trace, device: u32) -> bool {
    let device = &trace.devices[device as usize];
    selects_process(options, trace, device.process)
        && is_listed(&options.devices, Some(device.index))
}

fn selected_steps(tree: &CallTree, periods: &Periods, options: &Options) -> Vec<Vec<Step>> {
    let mut steps = steps::find(tree, periods, options.step_name.as_deref());
    for period in periods.ids() {
        if !selects_process(options, tree.trace(), periods[period].process) {
            steps[period].clear();
        }
    }
    steps
}

/// The window of a period that has these steps.
fn selected_time(options: &Options, trace: &Trace, steps: &[Step]) -> Range<i64> {
    let absolute = |ns: i64| trace.capture.origin_ns.saturating_add(ns);
    let by_time =
        options.from_ns.map_or(i64::MIN, absolute)..options.to_ns.map_or(i64::MAX, absolute);
    let Some(numbers) = &options.steps else {
        return by_time;
    };
    match time_of_steps(steps, numbers) {
        Some(by_steps) => overlap(&by_time, &by_steps),
        None => i64::MIN..i64::MIN,
    }
}

fn time_of_steps(steps: &[Step], numbers: &RangeInclusive<u64>) -> Option<Range<i64>> {
    let is_wanted = |step: &&Step| numbers.contains(&step.number);
    let first = steps.iter().find(is_wanted)?;
    let last = steps.iter().rfind(is_wanted)?;
    Some(first.stretch.start..last.stretch.end)
}

#[inline]
fn may_have_work(trace: &Trace, roles: &[Role], row: usize) -> bool {
    if trace.spans.kind[row] != Kind::Op {
        return false;
    }
    let details = trace.details_of(row);
    let has_formula = roles[trace.spans.name[row].index()].formula.is_some();
    has_formula || details.flops.is_some() || details.bytes.is_some()
}

fn find_work_of_ops(trace: &Trace, roles: &[Role]) -> WorkOfOps {
    let spans = &trace.spans;
    let rows = (0..spans.len()).filter(|&row| may_have_work(trace, roles, row));
    let ops = rows.map(|row| (spans.name[row], spans.details[row]));
    let captured = trace.captured.iter().filter(|scope| scope.kind == Kind::Op);
    let mut found = WorkOfOps::default();
    for (name, details) in ops.chain(captured.map(|scope| (scope.name, scope.details))) {
        let Entry::Vacant(entry) = found.entry((name, details)) else {
            continue;
        };
        let formula = roles[name.index()].formula;
        if let Some(work) = work::of(formula, &trace.details[details as usize], &trace.names) {
            entry.insert(work);
        }
    }
    found
}
