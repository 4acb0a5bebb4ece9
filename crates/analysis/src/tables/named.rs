//! The tables whose rows have names: their rows, filter and order.

use std::cmp::Reverse;

use devprof_trace::{Kind, Measured};
use serde::Serialize;

use super::groups::{Group, Groups, Key};
use super::share;
use crate::distribution::{Spread, mean};
use crate::{Options, Sort};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KernelRow {
    pub name: String,
    pub shape: Option<String>,
    pub count: u64,
    pub total_ns: i64,
    /// Of all kernels that are listed.
    pub share: Option<f64>,
    #[serde(flatten)]
    pub spread: Spread,
    /// From being queued to starting.
    pub mean_scheduling_ns: Option<i64>,
    pub measured: &'static str,
    pub graph: bool,
}

/// An op or a range.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScopeRow {
    pub name: String,
    pub shape: Option<String>,
    pub count: u64,
    pub host_ns: i64,
    /// The kernels and copies launched from inside.
    pub device_ns: i64,
    /// Without the spans inside it.
    pub self_host_ns: i64,
    pub self_device_ns: i64,
    /// For one run.
    pub host: Spread,
    pub device: Spread,
    pub mean_scheduling_ns: Option<i64>,
    pub graph: bool,
    pub flops: Option<u64>,
    pub bytes: Option<u64>,
    /// Runs that never ended, which count for as long as they are known to have been open.
    pub unfinished: u64,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FallbackRow {
    pub name: String,
    pub shape: Option<String>,
    pub count: u64,
    pub total_ns: i64,
    #[serde(flatten)]
    pub spread: Spread,
    pub copy_bytes: Option<u64>,
    pub unfinished: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallRow {
    pub name: String,
    pub count: u64,
    pub total_ns: i64,
    #[serde(flatten)]
    pub spread: Spread,
    /// The calls that wait for the device.
    pub waits: u64,
    pub unfinished: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstantRow {
    pub name: String,
    pub count: u64,
}

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) kernels: Vec<KernelRow>,
    pub(crate) ops: Vec<ScopeRow>,
    pub(crate) ranges: Vec<ScopeRow>,
    pub(crate) fallbacks: Vec<FallbackRow>,
    pub(crate) calls: Vec<CallRow>,
    pub(crate) instants: Vec<InstantRow>,
}

pub(super) fn is_wanted(options: &Options, name: &str) -> bool {
    options.names.is_empty() || {
        let name = name.to_lowercase();
        options.names.iter().any(|part| name.contains(&part.to_lowercase()))
    }
}

struct Finished {
    key: Key,
    group: Group,
    own: Spread,
    launched: Spread,
}

impl Finished {
    fn figures(&self, sort: Sort) -> [i64; 2] {
        // A fallback's cost is its time on the CPU, whatever it copies.
        let device = |ns| if self.key.kind == Kind::Fallback { 0 } else { ns };
        match sort {
            Sort::Total => [device(self.group.device_ns), self.group.own.total],
            Sort::Host => [self.group.own.total, 0],
            Sort::Mean => [device(self.launched.mean_ns), self.own.mean_ns],
            Sort::Max => [device(self.launched.max_ns), self.own.max_ns],
            Sort::Count => [self.group.own.count as i64, self.group.own.total],
            Sort::Name => [0, 0],
        }
    }
}

impl Groups {
    pub(crate) fn into_rows(self, options: &Options) -> Tables {
        let finish = |(key, mut group): (Key, Group)| {
            let (own, launched) =
                (group.own.spread().unwrap_or_default(), group.launched.spread().unwrap_or_default());
            Box::new(Finished { key, group, own, launched })
        };
        let mut all: Vec<_> = self.0.into_iter().map(finish).collect();
        all.sort_unstable_by(|a, b| {
            let by_name = || (&a.key.name, &a.key.shape).cmp(&(&b.key.name, &b.key.shape));
            Reverse(a.figures(options.sort)).cmp(&Reverse(b.figures(options.sort))).then_with(by_name)
        });
        let kernels = all.iter().filter(|row| row.key.kind == Kind::Kernel);
        let kernels_ns = kernels.map(|row| row.group.own.total).fold(0, i64::saturating_add);

        let mut tables = Tables::default();
        for row in all {
            let Finished { key: Key { kind, name, shape }, group, own: spread, launched } = *row;
            let Group { unfinished, graph, flops, bytes, .. } = group;
            let (count, total_ns) = (group.own.count, group.own.total);
            let mean_scheduling_ns = mean(group.scheduling_ns, group.scheduled);
            match kind {
                Kind::Kernel => tables.kernels.push(KernelRow {
                    name,
                    shape,
                    count,
                    total_ns,
                    share: share(total_ns, kernels_ns),
                    spread,
                    mean_scheduling_ns,
                    measured: group.measured.unwrap_or(Measured::Device).name(),
                    graph,
                }),
                Kind::Op | Kind::Range => {
                    let (file, line) = group.source.unzip();
                    let table = if kind == Kind::Op { &mut tables.ops } else { &mut tables.ranges };
                    table.push(ScopeRow {
                        name,
                        shape,
                        count,
                        host_ns: total_ns,
                        device_ns: group.device_ns,
                        self_host_ns: group.self_host_ns,
                        self_device_ns: group.self_device_ns,
                        host: spread,
                        device: launched,
                        mean_scheduling_ns,
                        graph,
                        flops,
                        bytes,
                        unfinished,
                        file,
                        line,
                    });
                }
                Kind::Fallback => {
                    tables.fallbacks.push(FallbackRow {
                        name,
                        shape,
                        count,
                        total_ns,
                        spread,
                        copy_bytes: bytes,
                        unfinished,
                    });
                }
                Kind::Call => tables.calls.push(CallRow {
                    name,
                    count,
                    total_ns,
                    spread,
                    waits: group.waits,
                    unfinished,
                }),
                _ => tables.instants.push(InstantRow { name, count }),
            }
        }
        tables
    }
}
