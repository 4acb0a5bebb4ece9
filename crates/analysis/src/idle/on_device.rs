//! Finds when a device waited for the host, and for which thread.

use std::ops::Range;

use devprof_trace::Kind;

use super::account::Account;
use super::charger::Charger;
use super::stacks::HostStacks;
use super::threads::Threads;
use crate::intervals::length;
use crate::timeline::{Cause, Gap, Timeline};

/// A shorter gap is the ordinary cost of launching work, for which no one function is to blame.
pub(crate) const MIN_LONG_NS: i64 = 1_000_000;

pub(super) fn account(timeline: &Timeline, stacks: &mut HostStacks, threads: &Threads) -> Account {
    let view = timeline.view;
    let spans = &view.trace.spans;
    let driver = threads.driver(timeline.device.process);
    let window = timeline.window.clone();
    let steps = timeline.step_windows();
    let account = Account::new(
        timeline.period,
        window,
        timeline.steady.clone(),
        steps,
        driver,
    );
    if view.lacks_most_kernels() || timeline.host.launching.is_none() {
        return account;
    }
    let mut charger = Charger::new(view, stacks, threads, account);
    let mut gaps_with_queued_work = Vec::new();
    for gap in timeline.gaps(&timeline.window) {
        let launch = gap.next.and_then(|next| spans.launch_of(next));
        let Some(thread) = launch.map(|it| spans.track[it] as usize).or(driver) else {
            continue;
        };
        if let Some(stretch) = wait_for_host(timeline, &gap, launch) {
            let is_long = length(&stretch) >= MIN_LONG_NS;
            charger.add_gap(thread, stretch, is_long);
        } else if let Some(stretch) = stuck_copy(timeline, &gap, thread) {
            gaps_with_queued_work.push(stretch.start);
            charger.add_gap(thread, stretch, true);
        }
    }
    Account {
        gaps_with_queued_work,
        ..charger.finish()
    }
}

/// Where queued work does not start, finds a copy that was called on the idle device and has not
/// returned by the end of the gap. A sync is no such call, since waiting is all that it does.
#[inline]
fn stuck_copy(timeline: &Timeline, gap: &Gap, thread: usize) -> Option<Range<i64>> {
    if gap.cause != Cause::Dependency || length(&gap.stretch) < MIN_LONG_NS {
        return None;
    }
    let view = timeline.view;
    let spans = &view.trace.spans;
    let mut calls = view.tree.rows_starting_in(thread, gap.stretch.clone());
    let copy = calls.find(|&row| {
        matches!(spans.kind[row], Kind::Call | Kind::Wait)
            && spans.end(row) >= gap.stretch.end
            && view.trace.name_of(row).contains("Memcpy")
    })?;
    let in_call = spans.start[copy]..gap.stretch.end;
    (length(&in_call) > length(&gap.stretch) / 2).then_some(in_call)
}

/// The part of a gap in which the next work had not been handed to the device.
#[inline]
fn wait_for_host(timeline: &Timeline, gap: &Gap, launch: Option<usize>) -> Option<Range<i64>> {
    let spans = &timeline.view.trace.spans;
    match gap.cause {
        Cause::Host => Some(gap.stretch.clone()),
        // A call that blocks may return late for other reasons, and one that does not is still at work.
        Cause::Dependency => {
            let launch = launch.filter(|&launch| spans.kind[launch] == Kind::Call)?;
            let is_kernel = gap
                .next
                .is_some_and(|next| spans.kind[next] == Kind::Kernel);
            let in_call = gap.stretch.start..gap.stretch.end.min(spans.end(launch));
            (is_kernel && !in_call.is_empty()).then_some(in_call)
        }
        Cause::BetweenKernels | Cause::Unknown => None,
    }
}
