//! Makes the timelines, and decides over what time each device is judged.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use super::device::Timeline;
use super::gaps::Cause;
use super::host::Host;
use crate::intervals::{Intervals, hull, overlap};
use crate::periods::PeriodId;
use crate::view::View;
use crate::{device_work, steps};

/// A timeline for each selected device and each period in which it has work in or around the
/// window. `hosts` has an entry for each period.
pub(crate) fn timelines<'a>(view: &'a View<'a>, hosts: &'a [Host]) -> Vec<Timeline<'a>> {
    let mut timelines = Vec::new();
    for ((device, period), work) in device_work::by_device_and_period(&view.tree, &view.periods) {
        if !view.has_device(device) {
            continue;
        }
        let mut timeline = Timeline::new(view, &hosts[period], device, period, work);
        let span = match &view.options.steps {
            Some(numbers) => span_of_steps(&timeline, numbers),
            None => span_in_window(&timeline),
        };
        let Some(span) = span else { continue };
        timeline.window = span.clone();
        timeline.span = span;
        timeline.starving = starving_loads(&timeline);
        timelines.push(timeline);
    }
    if view.options.steps.is_none() {
        widen_to_whole_steps(&mut timelines);
    }
    for timeline in &mut timelines {
        timeline.steady = timeline.window.clone();
        if let Some(step) = view.first_steady_step(timeline.period) {
            let from_ns = timeline.step_windows()[step].start;
            timeline.steady.start = from_ns.max(timeline.window.start).min(timeline.window.end);
        }
    }
    timelines
}

fn span_in_window(timeline: &Timeline) -> Option<Range<i64>> {
    let view = timeline.view;
    let span = overlap(&timeline.busy.extent()?, view.window(timeline.period));
    let has_work = !span.is_empty() || timeline.work_rows().any(|row| view.counts(row));
    has_work.then_some(span)
}

/// The work of some steps is what they launched, whenever it ran.
fn span_of_steps(timeline: &Timeline, numbers: &RangeInclusive<u64>) -> Option<Range<i64>> {
    let view = timeline.view;
    let counted_work = timeline.work_rows().filter(|&row| view.counts(row));
    let work_span = counted_work.map(|row| view.stretch(row)).reduce(hull)?;
    let window = view.window(timeline.period);
    let step_span = timeline
        .steps()
        .iter()
        .zip(timeline.step_windows())
        .filter(|(step, _)| numbers.contains(&step.number) && window.contains(&step.stretch.start))
        .map(|(_, on_device)| on_device)
        .reduce(hull);
    Some(step_span.unwrap_or(work_span))
}

fn starving_loads(timeline: &Timeline) -> Intervals {
    let mut starving = Intervals::default();
    for load in timeline.host.loading.stretches() {
        if timeline.gaps(load).any(|gap| gap.cause == Cause::Host) {
            starving.push(load.clone());
        }
    }
    starving
}

/// A device that is idle at the start of a step has lost that time, so its window grows to whole
/// steps.
///
/// But a process may touch a device that it does not train on, and no step waits for that one. So a
/// device that does under 1% of the work of its process's busiest is judged on its span alone.
fn widen_to_whole_steps(timelines: &mut [Timeline]) {
    let mut busiest_ns = FxHashMap::<PeriodId, i64>::default();
    for timeline in timelines.iter() {
        let most = busiest_ns.entry(timeline.period).or_default();
        *most = timeline.busy.time_in(&timeline.span).max(*most);
    }
    for timeline in timelines {
        if timeline.busy.time_in(&timeline.span) >= busiest_ns[&timeline.period] / 100
            && let Some(steps) = steps_with_work(timeline)
        {
            timeline.window = hull(timeline.span.clone(), steps);
        }
    }
}

/// From the first step that launched work on the device to the last, as far as that time is
/// recorded and selected.
fn steps_with_work(timeline: &Timeline) -> Option<Range<i64>> {
    let view = timeline.view;
    let steps = timeline.steps();
    if steps.is_empty() {
        return None;
    }
    let steps_of_work = timeline
        .work_rows()
        .filter_map(|row| steps::at(steps, view.launched_at(row)));
    let first = steps_of_work.clone().min()?;
    let last = steps_of_work.max()?;
    let windows = timeline.step_windows();
    let whole_steps = windows[first].start..windows[last].end;

    let mut recorded = view.kept_time();
    recorded.end = recorded
        .end
        .min(view.periods[timeline.period].recorded_until);
    let judged = overlap(
        &overlap(&whole_steps, &recorded),
        view.window(timeline.period),
    );
    (!judged.is_empty()).then_some(judged)
}
