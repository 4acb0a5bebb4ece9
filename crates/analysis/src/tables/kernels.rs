//! The table of kernels, by name.

use devprof_table::{Row, Table};
use devprof_text::short_id;
use devprof_trace::{Kind, Measured};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::definition::{Merged, ReportTable};
use crate::distribution::Spread;
use crate::intervals::{add, share};
use crate::labels::name_suffix;
use crate::links::to_longest;
use crate::part::Part;
use crate::section::Section;

/// The kernels that ran, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct KernelRow {
    /// A hash of the name, which logs and signposts show too.
    pub id: String,
    /// The kernel's full name.
    #[column(unit = Symbol)]
    pub name: String,
    /// Its grid and block sizes, with `--by-shape`.
    pub shape: Option<String>,
    /// How often it ran.
    #[column(short = "runs")]
    pub count: u64,
    /// The time of all its runs on the device.
    pub total_ns: i64,
    /// Its share of the time of all selected kernels, also those that `--name` leaves out.
    pub share: Option<f64>,
    /// They are of one run.
    #[serde(flatten)]
    pub spread: Spread,
    /// Its time on the critical path: speeding up a kernel that has none gains nothing. It is
    /// unknown with `--by-shape`.
    pub critical_ns: Option<i64>,
    /// The mean time from being queued to starting.
    #[column(label = "scheduling", short = "sched.")]
    pub mean_scheduling_ns: Option<i64>,
    /// The least certain way in which a run was timed: `device`, `host` or `estimated`.
    pub measured: Measured,
    /// The most registers for each thread that any launch used.
    pub registers: Option<u64>,
    /// The most shared memory for each block that any launch used.
    pub shared_bytes: Option<u64>,
    /// Whether any run was part of a graph.
    pub graph: bool,
}

/// What the table needs besides the groups of spans.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kernels {
    critical_ns: FxHashMap<String, i64>,
}

impl ReportTable for Kernels {
    type Rows = Vec<KernelRow>;
    const HAS_NAMED_SPANS: bool = true;

    fn of(part: &Part) -> Self {
        let names = &part.view.trace.names;
        let times = part.critical_ns.iter();
        Self {
            critical_ns: times.map(|(&name, &ns)| (names[name].into(), ns)).collect(),
        }
    }

    fn merge(&mut self, other: Self) {
        for (name, ns) in other.critical_ns {
            add(self.critical_ns.entry(name).or_default(), ns);
        }
    }

    fn into_rows(
        self,
        Merged {
            options, groups, ..
        }: &mut Merged,
    ) -> Self::Rows {
        let kernels = groups.take(Kind::Kernel, &options.sort);
        let rows = kernels.map(|(key, mut group)| {
            let critical_ns = self.critical_ns.get(&key.name).copied().unwrap_or(0);
            KernelRow {
                id: short_id(&key.name),
                name: key.name,
                shape: key.variant,
                count: group.count(),
                total_ns: group.durations.total,
                share: share(group.durations.total, groups.kernels_ns),
                spread: group.spread(),
                critical_ns: (!options.by_shape).then_some(critical_ns),
                mean_scheduling_ns: group.mean_scheduling_ns(),
                measured: group.measured.unwrap_or(Measured::Device),
                registers: group.resources.registers,
                shared_bytes: group.resources.shared_bytes,
                graph: group.is_in_graph,
            }
        });
        rows.collect()
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        let table = Table::of("Kernels", rows)
            .columns(&[
                "name",
                "count",
                "mean_scheduling_ns",
                "mean_ns",
                "p50_ns",
                "p99_ns",
                "total_ns",
                "share",
            ])
            .page_columns(&[
                "name",
                "shape",
                "count",
                "total_ns",
                "share",
                "mean_ns",
                "p50_ns",
                "p99_ns",
                "max_ns",
                "critical_ns",
                "registers",
            ])
            .name_suffix(|row| name_suffix(row.shape.as_deref(), row.graph))
            .link(|row| to_longest(Kind::Kernel, &row.name));
        let section = Section::new("kernels", "Kernels").table(table).note_if(
            rows.iter().any(|row| row.measured == Measured::Host),
            "Some were timed by the host's clock, not the device's.",
        );
        vec![section]
    }
}

#[cfg(test)]
mod tests {
    use crate::options::Options;
    use crate::test_trace::{TestTrace, US};

    #[test]
    fn a_share_is_of_all_kernels_also_when_names_are_filtered() {
        let mut trace = TestTrace::new();
        trace.kernel("gemm", 0, 10..20);
        trace.kernel("gemm", 1, 20..40);
        trace.kernel("relu", 2, 40..50);
        let report = trace.report_with(&Options {
            names: vec!["GEMM".into()],
            ..Options::default()
        });
        let [gemm] = &report.kernels[..] else {
            panic!("{:?}", report.kernels);
        };
        assert_eq!((gemm.count, gemm.total_ns), (2, 30 * US));
        assert_eq!(gemm.share, Some(0.75));
        assert_eq!(gemm.critical_ns, Some(30 * US));
    }
}
