//! For a trace with no device, finds the processes that do the work and the time in which they do
//! something else.

use std::collections::BTreeMap;
use std::ops::Range;

use devprof_trace::{Kind, ThreadState};

use super::account::Account;
use super::charger::Charger;
use super::on_device::MIN_LONG_NS;
use super::stacks::HostStacks;
use super::threads::{Threads, samples_touching};
use crate::intervals::{Intervals, hull, length, overlap};
use crate::periods::PeriodId;
use crate::timeline::Host;
use crate::view::View;

/// Where samples alone show the work, a gap is long if it lasts for about three of them.
const MIN_LONG_SAMPLED_NS: i64 = 25_000_000;

/// When a process did its model's arithmetic.
struct Work {
    busy: Intervals,
    /// All the time that is sampled, or without samples from the first work to the last.
    extent: Range<i64>,
    min_long_ns: i64,
}

pub(super) fn accounts(
    view: &View,
    hosts: &[Host],
    stacks: &mut HostStacks,
    threads: &Threads,
) -> Vec<Account> {
    let mut accounts = Vec::new();
    for process in working_processes(view, threads) {
        let Some(driver) = threads.driver(process) else {
            continue;
        };
        for period in view.periods.of_process(process) {
            let work = work_by_ops(view, period, &hosts[period], driver)
                .or_else(|| work_by_samples(view, stacks, period, driver))
                .map(|work| in_whole_run(view, stacks, period, driver, work))
                .or_else(|| no_work(view, period, driver));
            if let Some(work) = work {
                accounts.push(account(view, stacks, threads, period, driver, work));
            }
        }
    }
    accounts
}

/// Those that have steps or else ops, or without either the busiest of each rank. Launchers and the
/// workers of data loaders only serve them.
fn working_processes(view: &View, threads: &Threads) -> Vec<u32> {
    let trace = view.trace;
    let mut candidates: Vec<u32> = (0..trace.processes.len() as u32).collect();
    candidates.retain(|&process| view.has_process(process) && !threads.is_loader_worker(process));
    let has_steps = |&process: &u32| {
        let mut periods = view.periods.of_process(process);
        periods.any(|period| !view.steps(period).is_empty())
    };
    let has_ops = |&process: &u32| {
        let mut rows = threads
            .of_process(process)
            .iter()
            .flat_map(|&it| view.tree.rows(it));
        rows.any(|row| trace.spans.kind[row] == Kind::Op)
    };
    if candidates.iter().any(has_steps) {
        return candidates.into_iter().filter(has_steps).collect();
    }
    if candidates.iter().any(has_ops) {
        return candidates.into_iter().filter(has_ops).collect();
    }
    let has_ranks = candidates
        .iter()
        .any(|&it| trace.processes[it as usize].rank.is_some());
    let pauses_in = |process: u32| {
        let is_its = |thread: usize| trace.tracks[thread].process == process;
        view.pauses.iter().filter(|it| is_its(it.thread)).count()
    };
    // Of a shell and the program that it waits for, the program began later.
    candidates.sort_by_cached_key(|&it| (threads.runnable_ns(it), pauses_in(it), it));
    let ranked = candidates
        .into_iter()
        .map(|it| (trace.processes[it as usize].rank, it));
    let busiest: BTreeMap<_, _> = ranked
        .filter(|(rank, _)| rank.is_some() == has_ranks)
        .collect();
    busiest.into_values().collect()
}

fn work_by_ops(view: &View, period: PeriodId, host: &Host, driver: usize) -> Option<Work> {
    let spans = &view.trace.spans;
    let is_work = |&row: &usize| {
        let role = view.role(row);
        matches!(spans.kind[row], Kind::Op | Kind::Fallback) && !role.is_step && !role.loads_data
    };
    let process = view.periods[period].process;
    let mut ops = Vec::new();
    for thread in view
        .thread_ids()
        .filter(|&it| view.trace.tracks[it].process == process)
    {
        let rows = view
            .tree
            .rows_starting_in(thread, view.periods[period].claims.clone());
        let mut of_thread = Intervals::default();
        for row in rows.filter(is_work) {
            of_thread.push(view.stretch(row));
        }
        // A loader with no workers runs its ops in the thread that waits for it.
        if thread == driver {
            of_thread = of_thread.without(&host.loading);
        }
        ops.extend_from_slice(of_thread.stretches());
    }
    let busy = Intervals::union(ops);
    Some(Work {
        extent: busy.extent()?,
        busy,
        min_long_ns: MIN_LONG_NS,
    })
}

fn work_by_samples(
    view: &View,
    stacks: &mut HostStacks,
    period: PeriodId,
    driver: usize,
) -> Option<Work> {
    let trace = view.trace;
    let samples = samples_touching(trace.samples_of(driver), &view.periods[period].claims);
    let mut busy = Intervals::default();
    for sample in samples {
        let stack = stacks.of_stack(trace, sample.stack);
        let signs = stacks.signs(stack);
        let is_paused = view
            .pauses
            .touching(driver, sample.stretch())
            .next()
            .is_some();
        if signs.is_tensor_work() && sample.state != ThreadState::Io && !is_paused {
            busy.push(sample.stretch());
        }
    }
    Some(Work {
        extent: busy.extent()?,
        busy,
        min_long_ns: MIN_LONG_SAMPLED_NS,
    })
}

/// Widens the extent of a process with no steps to all that was sampled. Importing modules then
/// counts as work, since every job that uses a framework begins with seconds of it.
fn in_whole_run(
    view: &View,
    stacks: &mut HostStacks,
    period: PeriodId,
    driver: usize,
    work: Work,
) -> Work {
    if !view.steps(period).is_empty() {
        return work;
    }
    let claims = &view.periods[period].claims;
    let mut extent = work.extent;
    let mut busy = work.busy.stretches().to_vec();
    for sample in samples_touching(view.trace.samples_of(driver), claims) {
        extent = hull(extent, overlap(&sample.stretch(), claims));
        let stack = stacks.of_stack(view.trace, sample.stack);
        let signs = stacks.signs(stack);
        if signs.is_importing || signs.is_pythons_own {
            busy.push(sample.stretch());
        }
    }
    Work {
        busy: Intervals::union(busy),
        extent,
        min_long_ns: work.min_long_ns,
    }
}

fn no_work(view: &View, period: PeriodId, driver: usize) -> Option<Work> {
    let claims = view.periods[period].claims.clone();
    let samples = samples_touching(view.trace.samples_of(driver), &claims);
    let pauses = view.pauses.touching(driver, claims.clone());
    let of_pauses = pauses.map(|(_, pause)| pause.stretch.clone());
    let of_samples = [samples.first(), samples.last()].into_iter().flatten();
    let of_steps = view.steps(period).iter().map(|step| step.stretch.clone());
    let known = of_samples
        .map(|it| it.stretch())
        .chain(of_pauses)
        .chain(of_steps);
    let mut extent = overlap(&known.reduce(hull)?, &claims);
    // Pauses alone do not show when the program began.
    if samples.is_empty() && view.periods[period].number == 0 {
        extent.start = extent
            .start
            .min(view.trace.capture.origin_ns.max(view.kept_time().start));
    }
    Some(Work {
        extent,
        busy: Intervals::default(),
        min_long_ns: MIN_LONG_NS,
    })
}

/// A recording of part of a run keeps its spans whole, but not its samples. Where only a span is left,
/// a sleep would pass for that span's own work.
fn without_unsampled_ends(view: &View, driver: usize, window: Range<i64>) -> Range<i64> {
    let samples = view.trace.samples_of(driver);
    let is_part_of_run = view.kept_time() != (i64::MIN..i64::MAX);
    match samples.first().zip(samples.last()) {
        Some((first, last)) if is_part_of_run => overlap(&window, &(first.start_ns..last.end_ns())),
        _ => window,
    }
}

fn account(
    view: &View,
    stacks: &mut HostStacks,
    threads: &Threads,
    period: PeriodId,
    driver: usize,
    work: Work,
) -> Account {
    let steps: Vec<Range<i64>> = view
        .steps(period)
        .iter()
        .map(|it| it.stretch.clone())
        .collect();
    let mut extent = work.extent;
    if let (Some(first), Some(last)) = (steps.first(), steps.last()) {
        let last_op_ns = work.busy.extent().map_or(last.end, |busy| busy.end);
        extent = first.start..last.end.max(last_op_ns);
    }
    let window = without_unsampled_ends(view, driver, overlap(&extent, view.window(period)));
    let steady_from_ns = view.first_steady_step(period).map(|step| steps[step].start);
    let steady = steady_from_ns.unwrap_or(window.start)..window.end;
    let account = Account::new(period, window.clone(), steady, steps, Some(driver));
    let mut charger = Charger::new(view, stacks, threads, account);
    // Ranges alone say only what the program has chosen to mark, and not what is work.
    if !threads.has_frames && view.trace.samples_of(driver).is_empty() {
        charger.ignore_spans();
    }
    for gap in Intervals::union(vec![window])
        .without(&work.busy)
        .stretches()
    {
        charger.add_gap(driver, gap.clone(), length(gap) >= work.min_long_ns);
    }
    charger.finish()
}
