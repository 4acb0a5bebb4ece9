use devprof_trace::Trace;

use crate::report::{Report, SCHEMA};
use crate::tables::{self, Captures, Copies, Counters, Groups, Latencies};
use crate::view::View;
use crate::{DeviceRow, MemoryRow, Options, StepRow, UnfinishedRow};

/// The figures of some parts of a run, before they are sorted and rounded.
#[derive(Default)]
pub struct Summary {
    captures: Captures,
    unfinished: Vec<UnfinishedRow>,
    devices: Vec<DeviceRow>,
    groups: Groups,
    copies: Copies,
    latencies: Latencies,
    memory: Vec<MemoryRow>,
    steps: Vec<StepRow>,
    counters: Counters,
}

impl Summary {
    pub fn of(trace: &Trace, options: &Options) -> Self {
        let view = &View::new(trace, options);
        let (groups, rest) = rayon::join(
            || Groups::of(view),
            || Self {
                captures: Captures::of(view),
                unfinished: tables::unfinished(view),
                devices: tables::devices(view),
                groups: Groups::default(),
                copies: Copies::of(view),
                latencies: Latencies::of(view),
                memory: tables::memory(view),
                steps: tables::steps(view),
                counters: Counters::of(view),
            },
        );
        Self { groups, ..rest }
    }

    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.captures.merge(other.captures);
        self.unfinished.extend(other.unfinished);
        self.devices.extend(other.devices);
        self.groups.merge(other.groups);
        self.copies.merge(other.copies);
        self.latencies.merge(other.latencies);
        self.memory.extend(other.memory);
        self.steps.extend(other.steps);
        self.counters.merge(other.counters);
        self
    }

    pub fn into_report(mut self, options: &Options) -> Report {
        self.devices.sort_by(|a, b| (&a.owner, a.id).cmp(&(&b.owner, b.id)));
        self.memory.sort_by(|a, b| (&a.owner, a.device).cmp(&(&b.owner, b.device)));
        self.steps.sort_by(|a, b| a.owner.cmp(&b.owner));
        self.unfinished.sort_by(|a, b| a.owner.cmp(&b.owner));
        let named = self.groups.into_rows(options);
        Report {
            schema: SCHEMA,
            capture: self.captures.into_row(),
            unfinished: self.unfinished,
            devices: self.devices,
            kernels: named.kernels,
            ops: named.ops,
            copies: self.copies.into_rows(),
            fallbacks: named.fallbacks,
            ranges: named.ranges,
            api_calls: named.calls,
            launch_latency: self.latencies.into_row(),
            memory: self.memory,
            step_time: tables::step_time(&self.steps),
            steps: self.steps,
            counters: self.counters.into_rows(),
            instants: named.instants,
            findings: Vec::new(),
        }
    }
}
