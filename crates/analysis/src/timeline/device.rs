//! What one device did in one period.

use std::ops::Range;

use devprof_trace::{Device, Kind};

use super::host::Host;
use crate::intervals::Intervals;
use crate::periods::PeriodId;
use crate::steps::{self, Step};
use crate::view::View;

pub(crate) struct Timeline<'a> {
    pub(crate) view: &'a View<'a>,
    pub(crate) host: &'a Host,
    pub(crate) device: &'a Device,
    /// The device's index in the trace.
    pub(crate) id: u32,
    pub(crate) period: PeriodId,
    /// The selected part of the time from its first work to its last.
    pub(crate) span: Range<i64>,
    /// The time that is judged: the span, and the whole of the steps in which the device works.
    pub(crate) window: Range<i64>,
    /// The window without the program's warm-up. The findings are about this time.
    pub(crate) steady: Range<i64>,
    /// The rows of its kernels and copies, by their starts, whatever the window.
    pub(crate) work: Vec<u32>,
    /// When any kernel or copy ran.
    pub(crate) busy: Intervals,
    /// For each stretch of `busy`, the row of the work with which it begins.
    pub(super) first_work: Vec<u32>,
    /// When a kernel ran that does not communicate.
    pub(crate) compute: Intervals,
    pub(super) communication: Intervals,
    /// When a kernel communicated, and none computed.
    pub(super) exposed_communication: Intervals,
    /// The rows of the kernels that communicate, by their starts, whatever the window.
    collectives: Vec<u32>,
    /// The host's waits for a batch in which the device ran out of work.
    pub(crate) starving: Intervals,
}

impl<'a> Timeline<'a> {
    /// `span`, `window`, `steady` and `starving` are left empty.
    pub(super) fn new(
        view: &'a View<'a>,
        host: &'a Host,
        id: u32,
        period: PeriodId,
        mut work: Vec<u32>,
    ) -> Self {
        let spans = &view.trace.spans;
        // The rows come as one sorted run for each queue, which this sort only has to merge.
        work.sort_by_key(|&row| spans.start[row as usize]);
        let mut busy = Intervals::default();
        let mut first_work = Vec::new();
        let mut compute = Intervals::default();
        let mut communication = Intervals::default();
        let mut collectives = Vec::new();
        for row in work.iter().map(|&row| row as usize) {
            if busy.push(spans.stretch(row)) {
                first_work.push(row as u32);
            }
            if spans.kind[row] != Kind::Kernel {
                continue;
            }
            if view.communicates(row) {
                communication.push(spans.stretch(row));
                collectives.push(row as u32);
            } else {
                compute.push(spans.stretch(row));
            }
        }
        Self {
            view,
            host,
            device: &view.trace.devices[id as usize],
            id,
            period,
            span: 0..0,
            window: 0..0,
            steady: 0..0,
            work,
            busy,
            first_work,
            exposed_communication: communication.without(&compute),
            compute,
            communication,
            collectives,
            starving: Intervals::default(),
        }
    }

    /// The time in a stretch for which any kernel ran.
    pub(crate) fn kernel_time_in(&self, stretch: &Range<i64>) -> i64 {
        let compute_ns = self.compute.time_in(stretch);
        compute_ns.saturating_add(self.exposed_communication.time_in(stretch))
    }

    /// The rows of its kernels and copies, by their starts, whatever the window.
    #[inline]
    pub(crate) fn work_rows(&self) -> impl Iterator<Item = usize> + Clone {
        self.work.iter().map(|&row| row as usize)
    }

    /// The rows of its selected kernels that exchange data with other ranks, by their starts.
    pub(crate) fn collective_rows(&self) -> impl Iterator<Item = usize> {
        let rows = self.collectives.iter().map(|&row| row as usize);
        rows.filter(|&row| self.view.counts(row))
    }

    pub(crate) fn steps(&self) -> &'a [Step] {
        self.view.steps(self.period)
    }

    /// The time of each of its [`steps`](Self::steps) as the device sees it.
    ///
    /// A device runs behind its host. For it, a step begins once the work that was launched earlier
    /// is done, and lasts until the work that was launched in the step is.
    pub(crate) fn step_windows(&self) -> Vec<Range<i64>> {
        let spans = &self.view.trace.spans;
        let steps = self.steps();
        let Some(first_step) = steps.first() else {
            return Vec::new();
        };
        let mut ends: Vec<i64> = steps.iter().map(|step| step.stretch.end).collect();
        let mut free_from = i64::MIN;
        for row in self.work_rows() {
            let launched_at = self.view.launched_at(row);
            if launched_at < first_step.stretch.start {
                free_from = free_from.max(spans.end(row));
            } else if let Some(step) = steps::at(steps, launched_at) {
                ends[step] = ends[step].max(spans.end(row));
            }
        }
        let mut windows = Vec::new();
        for (step, end) in steps.iter().zip(ends) {
            let start = step.stretch.start.max(free_from);
            free_from = end.max(start);
            windows.push(start..free_from);
        }
        windows
    }
}
