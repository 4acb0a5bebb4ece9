//! What changed between two runs. `docs/diff.md` gives the method.

mod run;
mod series;

use std::collections::{BTreeMap, BTreeSet};

pub use run::Run;
use run::{DEVICE_TIME, Table};
use serde::Serialize;
use series::Series;

/// Runs drift by this share in ways that one run cannot show: on a device, and on the host.
const DEVICE_DRIFT: f64 = 0.02;
const HOST_DRIFT: f64 = 0.05;
/// Profilers' clocks may be this coarse, for each run of a kernel or an op.
const RESOLUTION_NS: f64 = 250.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub comparable: bool,
    /// Why they are not, or why to take care.
    pub warnings: Vec<String>,
    /// What the times are for: one `step` of a process, or its whole `run`.
    pub per: &'static str,
    /// Whether an overall time grew by more than the limit, and by more than noise.
    pub regressed: bool,
    pub fail_above_percent: Option<f64>,
    pub overall: Vec<Change>,
    pub kernels: Vec<Change>,
    pub copies: Vec<Change>,
    pub ops: Vec<Change>,
    pub ranges: Vec<Change>,
    pub fallbacks: Vec<Change>,
    pub waits: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub name: String,
    pub verdict: Verdict,
    pub before_ns: i64,
    pub after_ns: i64,
    pub change_ns: i64,
    pub change_percent: Option<f64>,
    /// The largest change that noise explains. With fewer than three samples it is unknown.
    pub noise_ns: Option<i64>,
    pub before_count: f64,
    pub after_count: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Slower,
    Faster,
    /// A wait or a fallback that runs more often, though in about the same time.
    MoreOften,
    New,
    Gone,
}

fn change(table: Table, name: &str, sides: [(&Series, f64); 2], has_devices: bool) -> Change {
    let ([before, after], [before_count, after_count]) = (
        sides.map(|(series, per)| series.total() / per),
        sides.map(|(series, per)| series.count as f64 / per),
    );
    let is_on_device = matches!(table, Table::Kernels | Table::Copies)
        || table == Table::Ops && has_devices
        || name == DEVICE_TIME;
    // Device work repeats closely, so a change in a few runs of it is a change. A stall of the host is chance.
    let scatter = Series::noise(sides, is_on_device, table == Table::Overall);
    let coarse =
        if table == Table::Overall { 0.0 } else { RESOLUTION_NS * before_count.min(after_count).sqrt() };
    let floor = (before * if is_on_device { DEVICE_DRIFT } else { HOST_DRIFT }).max(coarse);
    let noise = scatter.map(|scatter| scatter.max(floor));
    let verdict = match after - before {
        _ if before_count == 0.0 => Verdict::New,
        _ if after_count == 0.0 => Verdict::Gone,
        change if change.abs() <= noise.unwrap_or(floor) => {
            let is_more =
                matches!(table, Table::Waits | Table::Fallbacks) && after_count >= before_count * 1.05 + 0.5;
            if is_more { Verdict::MoreOften } else { Verdict::Same }
        }
        change if change > 0.0 => Verdict::Slower,
        _ => Verdict::Faster,
    };
    let (before_ns, after_ns) = (before.round() as i64, after.round() as i64);
    Change {
        name: name.into(),
        verdict,
        before_ns,
        after_ns,
        change_ns: after_ns.saturating_sub(before_ns),
        change_percent: (before > 0.0).then(|| (after / before - 1.0) * 100.0),
        noise_ns: noise.map(|noise| noise.round() as i64),
        before_count,
        after_count,
    }
}

impl Diff {
    pub fn of(before: Run, after: Run, fail_above_percent: Option<f64>) -> Self {
        let by_step = before.steps > 0 && after.steps > 0;
        let sides = [&before, &after].map(|run| {
            (&run.series[usize::from(by_step)], if by_step { run.steps } else { run.processes }.max(1) as f64)
        });
        let mut diff = Self {
            schema: crate::report::SCHEMA,
            per: if by_step { "step" } else { "run" },
            fail_above_percent,
            ..Self::default()
        };
        diff.warnings.extend(obstacle(&before, &after, sides.map(|side| side.0)));
        diff.comparable = diff.warnings.is_empty();

        let (keys, none): (BTreeSet<_>, _) = (
            sides.iter().flat_map(|(all, _)| all.keys()).filter(|_| diff.comparable).collect(),
            Series::default(),
        );
        for key in keys {
            let change = change(
                key.0,
                &key.1,
                sides.map(|(all, per)| (all.get(key).unwrap_or(&none), per)),
                before.devices > 0,
            );
            let Self { overall, kernels, copies, ops, ranges, fallbacks, waits, .. } = &mut diff;
            [overall, kernels, copies, ops, ranges, fallbacks, waits][key.0 as usize].push(change);
        }
        diff.overall.reverse();
        for table in [
            &mut diff.kernels,
            &mut diff.copies,
            &mut diff.ops,
            &mut diff.ranges,
            &mut diff.fallbacks,
            &mut diff.waits,
        ] {
            table.sort_by_key(|change| {
                (change.verdict == Verdict::Same, std::cmp::Reverse(change.change_ns.saturating_abs()))
            });
        }
        let regressed = diff.over_limit(Verdict::Slower).next().is_some();
        diff.regressed = regressed;
        let unsure = diff.inconclusive().map(|change| {
            format!(
                "inconclusive: {} is up {:.1}%, which is over the limit and within noise; record more steps",
                change.name,
                change.change_percent.unwrap_or(0.0)
            )
        });
        diff.warnings.extend(unsure.collect::<Vec<_>>());
        diff.add_cautions(before, after);
        diff
    }

    /// The overall times that are up by more than the limit, and within noise.
    pub fn inconclusive(&self) -> impl Iterator<Item = &Change> {
        self.over_limit(Verdict::Same)
    }

    fn over_limit(&self, verdict: Verdict) -> impl Iterator<Item = &Change> {
        self.overall.iter().filter(move |change| {
            change.verdict == verdict
                && self.fail_above_percent.is_some_and(|limit| change.change_percent > Some(limit))
        })
    }

    /// The tables of named rows, with their titles.
    pub fn tables(&self) -> [(&'static str, &[Change]); 6] {
        [
            ("Kernels", &self.kernels),
            ("Copies", &self.copies),
            ("Ops", &self.ops),
            ("Ranges", &self.ranges),
            ("CPU fallbacks", &self.fallbacks),
            ("Waits", &self.waits),
        ]
    }

    fn add_cautions(&mut self, before: Run, after: Run) {
        let listed = |run: &Run| run.device_names.iter().cloned().collect::<Vec<_>>().join(", ");
        if before.device_names != after.device_names
            && !before.device_names.is_empty()
            && !after.device_names.is_empty()
        {
            self.warnings.push(format!(
                "the devices differ: {} before, and {} after",
                listed(&before),
                listed(&after)
            ));
        }
        if self.comparable && before.devices != after.devices {
            self.warnings.push(format!(
                "the runs used {} and {} devices; times are for one process",
                before.devices, after.devices
            ));
        }
        if self.comparable && (before.steps > 0) != (after.steps > 0) {
            self.warnings.push(
                "only one run has steps, so whole runs are compared, which may differ in length".into(),
            );
        }
        if self.overall.iter().any(|change| change.noise_ns.is_none() && change.verdict != Verdict::Same) {
            self.warnings.push(
                "with fewer than three steps or launches, noise cannot be measured; record more".into(),
            );
        }
        for (side, capture) in [("before", before.captures.into_row()), ("after", after.captures.into_row())]
        {
            let reason = capture.warnings.into_iter().next().filter(|_| !capture.complete);
            self.warnings.extend(reason.map(|reason| format!("the capture {side} is incomplete: {reason}")));
        }
    }
}

/// Why two runs cannot be compared at all.
fn obstacle(before: &Run, after: &Run, all: [&BTreeMap<(Table, String), Series>; 2]) -> Option<String> {
    let names = all.map(|all| {
        all.keys()
            .filter(|(table, _)| matches!(table, Table::Kernels | Table::Ops | Table::Ranges))
            .collect::<BTreeSet<_>>()
    });
    let side = |is_before: bool| if is_before { "before" } else { "after" };
    if all.iter().any(|all| all.is_empty()) {
        Some(format!(
            "the run {} has no events to compare; check its capture, and any selection",
            side(all[0].is_empty())
        ))
    } else if (before.devices == 0) != (after.devices == 0) {
        Some(format!(
            "the run {} has no device work, and the other has; record both in the same way",
            side(before.devices == 0)
        ))
    } else if names[0].is_disjoint(&names[1]) && names.iter().any(|names| !names.is_empty()) {
        Some("the runs have no kernel, op or range in common, so they are not of one program; check the two paths".into())
    } else {
        None
    }
}
