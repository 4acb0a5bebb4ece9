//! Charges time to the ops whose FLOPs or bytes can be counted.

use devprof_trace::{Details, DetailsId, Kind, NameId, Trace};
use rustc_hash::FxHashMap;

use super::scopes::{self, RunId, Scope, SeenRuns};
use super::site::Signature;
use crate::ceilings::Processor;
use crate::class::{Class, avoids_tf32};
use crate::intervals::{add, sum};
use crate::periods::PeriodId;
use crate::view::View;
use crate::work::{self, Formula, Unknown, Work};

/// The runs of an op that have the same inputs, and ran on one processor in one period.
pub(crate) struct CountedRuns {
    pub(crate) op: Signature,
    /// Whether the op is a kernel that states its own work, as XLA's do.
    pub(crate) is_kernel: bool,
    /// The work of one run.
    pub(crate) work: Result<Work, Unknown>,
    pub(crate) processor: Processor,
    pub(crate) period: PeriodId,
    pub(crate) is_in_steady_step: bool,
    /// Whether its FLOPs are those of matrix products.
    pub(crate) multiplies_matrices: bool,
    /// Whether its work is that of the whole contexts of a batch, of which it may read only a part.
    pub(crate) may_be_windowed: bool,
    pub(crate) count: u64,
    pub(crate) total_ns: i64,
    /// The time of each run, if it may be windowed.
    times: Vec<i64>,
}

impl CountedRuns {
    /// The layers of one batch that read its whole contexts take equally long. This takes out those
    /// that are much faster, since they have a sliding window.
    fn split_off_windowed(&mut self) -> Option<Self> {
        // As few as one layer in six has no window, as in Gemma 3.
        const SLOWEST_PART: usize = 8;
        const MIN_RATIO: f64 = 0.7;
        let mut times = std::mem::take(&mut self.times);
        times.sort_unstable_by_key(|&ns| std::cmp::Reverse(ns));
        let usual_ns = *times.get(times.len() / SLOWEST_PART)?;
        times.retain(|&ns| (ns as f64) < usual_ns as f64 * MIN_RATIO);
        if times.is_empty() || self.work.is_err() {
            return None;
        }
        let windowed = Self {
            work: Err(Unknown::Windowed),
            count: times.len() as u64,
            total_ns: sum(times),
            times: Vec::new(),
            ..*self
        };
        self.count -= windowed.count;
        self.total_ns -= windowed.total_ns;
        Some(windowed)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    op: Signature,
    /// For paged attention, the range whose name gives the lengths of its sequences.
    batch: Option<NameId>,
    /// For paged attention, its first kernel. Layers with a sliding window may have another.
    first_kernel: Option<NameId>,
    processor: Processor,
    period: PeriodId,
    is_in_steady_step: bool,
}

pub(super) struct Counter<'a> {
    view: &'a View<'a>,
    runs: FxHashMap<Key, CountedRuns>,
    /// See [`first_alike_details`].
    alike_details: Vec<DetailsId>,
    /// The runs that have been counted, and on the CPU also those around one.
    seen: SeenRuns,
    /// The first kernel of the latest run.
    first_kernel: Option<NameId>,
}

impl<'a> Counter<'a> {
    pub(super) fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            runs: FxHashMap::default(),
            alike_details: first_alike_details(view.trace),
            seen: SeenRuns::new(view.trace),
            first_kernel: None,
        }
    }

    pub(super) fn finish(self) -> Vec<CountedRuns> {
        let mut all: Vec<CountedRuns> = self.runs.into_values().collect();
        let windowed = all.iter_mut().filter_map(CountedRuns::split_off_windowed);
        let windowed: Vec<CountedRuns> = windowed.collect();
        all.extend(windowed);
        all
    }

    /// `scopes` are those around the kernel.
    #[inline]
    pub(super) fn add_kernel(
        &mut self,
        row: usize,
        scopes: &[Scope],
        processor: Processor,
        class: Class,
    ) {
        let view = self.view;
        let details = view.trace.details_of(row);
        let states_work = details.flops.is_some() || details.bytes.is_some();
        let op = match op_to_charge(view, scopes) {
            Some(op) => *op,
            None if states_work && class != Class::Communication => Scope::of_span(view.trace, row),
            None => return,
        };
        // A run is selected as a whole, so that its FLOPs are never set against part of its time.
        let on_host = match op.run {
            RunId::Span(op_row) => op_row as usize,
            RunId::Replay { .. } => view.trace.spans.launch_of(row).unwrap_or(row),
        };
        if view.counts(on_host) {
            self.add(row, &op, scopes, processor, class.multiplies_matrices());
        }
    }

    /// Charges the ops of a trace that has no device with their own time.
    pub(super) fn add_cpu_ops(&mut self) {
        let view = self.view;
        let mut scopes = Vec::new();
        for (process, rows) in view.threads() {
            // Inner ops come first, so that one which cannot be counted gives way to any inside it.
            for row in rows.rev().filter(|&row| view.work_of(row).is_some()) {
                if self.seen.has_span(row) || !view.counts(row) || view.trace.spans.unfinished[row]
                {
                    continue;
                }
                scopes.clear();
                scopes::add_from_host_span(view, row, &mut scopes);
                let Some(op) = op_to_charge(view, &scopes) else {
                    continue;
                };
                if op.run == RunId::Span(row as u32) {
                    self.add(row, op, &scopes, Processor::CpuOfProcess(process), true);
                    for outer in &scopes {
                        self.seen.insert(outer.run);
                    }
                }
            }
        }
    }

    /// Adds the time of `row` to a run of `op`. An op with several kernels is still one run.
    #[inline]
    fn add(
        &mut self,
        row: usize,
        op: &Scope,
        scopes: &[Scope],
        processor: Processor,
        multiplies_matrices: bool,
    ) {
        let view = self.view;
        let period = view.period_of(row);
        let is_in_steady_step = view.is_in_steady_step(period, view.launched_at(row));
        let formula = view.role_of_name(op.signature.name).formula;
        let batch = match formula {
            Some(Formula::TokenAttention { .. }) => batch_around(view.trace, scopes),
            _ => None,
        };
        let is_new_run = self.seen.insert(op.run);
        if is_new_run {
            self.first_kernel = Some(view.trace.spans.name[row]);
        }
        let key = Key {
            op: Signature {
                details: self.alike_details[op.signature.details as usize],
                ..op.signature
            },
            batch,
            first_kernel: batch.and(self.first_kernel),
            processor,
            period,
            is_in_steady_step,
        };
        let runs = self.runs.entry(key).or_insert_with(|| CountedRuns {
            op: op.signature,
            is_kernel: op.kind == Kind::Kernel,
            work: work_of(view, op, batch),
            processor,
            period,
            is_in_steady_step,
            multiplies_matrices: false,
            may_be_windowed: batch.is_some(),
            count: 0,
            total_ns: 0,
            times: Vec::new(),
        });
        runs.multiplies_matrices |= multiplies_matrices;
        runs.count += u64::from(is_new_run);
        let ns = view.trace.spans.duration[row];
        add(&mut runs.total_ns, ns);
        if runs.may_be_windowed && is_new_run {
            runs.times.push(0);
        }
        if let Some(latest_ns) = runs.times.last_mut() {
            add(latest_ns, ns);
        }
        // The same inputs get the same kernels, so those of the first run are enough.
        if runs.count == 1
            && let Ok(work) = &mut runs.work
        {
            work.avoids_tf32 |= avoids_tf32(view.trace.name_of(row));
        }
    }
}

fn work_of(view: &View, op: &Scope, batch: Option<NameId>) -> Result<Work, Unknown> {
    let Trace { names, details, .. } = view.trace;
    let details = &details[op.signature.details as usize];
    if op.kind == Kind::Kernel {
        return Ok(work::stated_by_kernel(
            &names[op.signature.name],
            details,
            names,
        ));
    }
    let known = view.work_of_op(op.signature.name, op.signature.details);
    match (known.unwrap_or(Err(Unknown::NoShapes)), batch) {
        (Err(Unknown::NoLengths), Some(batch)) => {
            work::paged_attention(details, names, &names[batch])
        }
        (work, _) => work,
    }
}

/// The outermost range that gives the lengths of its batch. An inner one is that of a capture.
fn batch_around(trace: &Trace, scopes: &[Scope]) -> Option<NameId> {
    let on_host = scopes.iter().filter(|it| matches!(it.run, RunId::Span(_)));
    let mut names = on_host.rev().map(|scope| scope.signature.name);
    names.find(|&name| work::gives_lengths(&trace.names[name]))
}

/// Frameworks wrap one op in several. This finds the outermost op among some scopes whose work is
/// known, or else the outermost that has a formula.
#[inline]
fn op_to_charge<'s>(view: &View, scopes: &'s [Scope]) -> Option<&'s Scope> {
    if !view.has_ops_with_work() {
        return None;
    }
    let mut with_known_work = None;
    let mut with_formula = None;
    for op in scopes.iter().filter(|scope| scope.kind == Kind::Op) {
        let work = match op.run {
            RunId::Span(row) if view.is_untimed(row as usize) => None,
            RunId::Span(row) => view.work_of(row as usize),
            RunId::Replay { .. } => view.work_of_op(op.signature.name, op.signature.details),
        };
        match work {
            Some(Ok(_)) => with_known_work = Some(op),
            Some(Err(_)) => with_formula = Some(op),
            None => {}
        }
    }
    with_known_work.or(with_formula)
}

/// Finds, for each of the trace's details, the first that differs from it at most in its call
/// stack. An op's runs are summed by these before their least time is rounded.
fn first_alike_details(trace: &Trace) -> Vec<DetailsId> {
    let mut alike: Vec<DetailsId> = (0..trace.details.len() as DetailsId).collect();
    let mut firsts = FxHashMap::default();
    for (details, id) in trace.details.iter().zip(0..) {
        if details.stack.is_some() {
            let without_stack = Details {
                stack: None,
                ..details.clone()
            };
            alike[id as usize] = *firsts.entry(without_stack).or_insert(id);
        }
    }
    alike
}
