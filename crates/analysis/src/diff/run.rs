//! One side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use devprof_trace::{Kind, NameId, Trace};
use rustc_hash::FxHashMap;

use super::series::Series;
use crate::ancestry::Ancestry;
use crate::intervals::{add, length};
use crate::tables::Captures;
use crate::timeline::{Host, Timeline, timelines};
use crate::view::View;
use crate::{Options, steps};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Table {
    Overall,
    Kernels,
    Copies,
    /// By the device time launched inside them, or in a trace with no device by their own.
    Ops,
    Ranges,
    Fallbacks,
    Waits,
}

pub(super) const STEP_TIME: &str = "step time";
pub(super) const ELAPSED: &str = "elapsed time";
pub(super) const DEVICE_TIME: &str = "device time";

/// Everything is kept twice, for all of the trace and for its steps alone, as the other side may have none.
#[derive(Default)]
pub struct Run {
    pub(super) series: [BTreeMap<(Table, String), Series>; 2],
    pub(super) steps: u64,
    pub(super) processes: u64,
    pub(super) devices: u64,
    pub(super) device_names: BTreeSet<String>,
    pub(super) captures: Captures,
}

impl Run {
    pub fn of(trace: &Trace, options: &Options) -> Self {
        let view = &View::new(trace, options);
        let (ancestry, hosts) = (Ancestry::new(view), Host::all(view));
        let timelines = timelines(view, &hosts);
        let mut launched = vec![0; trace.spans.len()];
        for (row, launch) in view.work().filter_map(|row| Some((row, trace.spans.launch_of(row)?))) {
            ancestry.of(launch).for_each(|outer| add(&mut launched[outer], trace.spans.duration[row]));
        }
        let device_names = timelines.iter().filter_map(|timeline| timeline.device.name.clone()).collect();
        let mut run = Self {
            devices: timelines.len() as u64,
            device_names,
            captures: Captures::of(view),
            ..Self::default()
        };
        let mut on_threads = vec![Vec::new(); trace.processes.len()];
        view.threads().for_each(|(process, rows)| on_threads[process as usize].extend(rows));
        for (on_threads, process) in on_threads.into_iter().zip(0..) {
            let own: Vec<_> =
                timelines.iter().filter(|timeline| timeline.device.process == process).collect();
            // A launcher beside the ranks would only dilute them.
            if !own.is_empty() || timelines.is_empty() {
                run.add_process(view, process, on_threads, &own, &launched);
            }
        }
        run
    }

    fn add_process(
        &mut self,
        view: &View,
        process: u32,
        on_threads: Vec<usize>,
        timelines: &[&Timeline],
        launched: &[i64],
    ) {
        let (trace, spans, all_steps) = (view.trace, &view.trace.spans, &view.steps[process as usize]);

        let work = timelines.iter().flat_map(|timeline| &timeline.work).map(|&row| row as usize);
        let mut rows: Vec<_> = on_threads
            .into_iter()
            .chain(work)
            .filter(|&row| view.counts(row) && !spans.unfinished[row])
            .collect();
        rows.sort_by_key(|&row| spans.start[row]);
        if rows.is_empty() {
            return;
        }
        let windows: Vec<_> = timelines.iter().map(|timeline| timeline.step_windows()).collect();
        let step_time = |(index, step): (usize, &steps::Step)| {
            windows.iter().map(|own| length(&own[index])).max().unwrap_or(length(&step.stretch))
        };
        let counted = all_steps
            .iter()
            .enumerate()
            .filter(|(_, step)| view.window(process).contains(&step.stretch.start));
        let step_times: Vec<_> = counted.map(step_time).collect();
        (self.processes, self.steps) = (self.processes + 1, self.steps + step_times.len() as u64);

        for (by_step, all) in [false, true].into_iter().zip(&mut self.series) {
            let (mut named, mut device, mut elapsed, mut until) = (
                FxHashMap::<(Table, Result<NameId, &str>), Vec<i64>>::default(),
                Vec::new(),
                Vec::new(),
                None,
            );
            for &row in
                rows.iter().filter(|&&row| !by_step || steps::at(all_steps, view.launched_at(row)).is_some())
            {
                let (is_work, own) = (trace.track_of(row).device.is_some(), spans.duration[row]);
                if is_work || timelines.is_empty() {
                    elapsed.push(length(&(until.unwrap_or(spans.start[row])..spans.end(row))));
                    until = until.max(Some(spans.end(row)));
                }
                device.extend(is_work.then_some(own));
                let (name, inside) =
                    (Ok(spans.name[row]), if timelines.is_empty() { own } else { launched[row] });
                let (key, ns) = match spans.kind[row] {
                    Kind::Kernel => ((Table::Kernels, name), own),
                    Kind::Copy if is_work || launched[row] == 0 => (
                        (
                            Table::Copies,
                            Err(trace
                                .details_of(row)
                                .direction
                                .map_or("unknown", |direction| direction.name())),
                        ),
                        own,
                    ),
                    Kind::Op => ((Table::Ops, name), inside),
                    Kind::Range if !trace.name_of(row).starts_with("ProfilerStep#") => {
                        ((Table::Ranges, name), own)
                    }
                    Kind::Fallback => ((Table::Fallbacks, name), own),
                    Kind::Wait => ((Table::Waits, name), own),
                    _ => continue,
                };
                named.entry(key).or_default().push(ns);
            }
            let length = if by_step { (STEP_TIME, step_times.clone()) } else { (ELAPSED, elapsed) };
            named.extend(
                [length, (DEVICE_TIME, device)].map(|(name, times)| ((Table::Overall, Err(name)), times)),
            );
            for ((table, name), times) in named.into_iter().filter(|(_, times)| !times.is_empty()) {
                let name = name.map_or_else(str::to_owned, |name| trace.names[name].to_owned());
                all.entry((table, name))
                    .or_default()
                    .merge(Series::new(&times, if by_step { step_times.len() } else { 0 }));
            }
        }
    }

    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        for (ours, theirs) in self.series.iter_mut().zip(other.series) {
            theirs.into_iter().for_each(|(key, series)| ours.entry(key).or_default().merge(series));
        }
        (self.steps, self.processes, self.devices) =
            (self.steps + other.steps, self.processes + other.processes, self.devices + other.devices);
        self.device_names.extend(other.device_names);
        self.captures.merge(other.captures);
        self
    }
}
