//! Decides whether one row's time has changed, or differs only by noise.

use serde::Serialize;

use super::noise::{self, Outliers, mean};
use super::run::DEVICE_TIME;
use super::series::RunSeries;
use super::table::Table;

/// Device times drift by this share between runs, in ways that one run cannot show.
const DEVICE_DRIFT: f64 = 0.02;
/// Times on the host drift by this share.
const HOST_DRIFT: f64 = 0.05;
/// A profiler's clock may be this coarse, for each run of a kernel or an op.
const RESOLUTION_NS: f64 = 250.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Slower,
    Faster,
    /// A wait or a fallback runs more often, though in about the same time.
    MoreOften,
    /// The time changed, and other programs on the machine explain most of that.
    Inconclusive,
    New,
    Gone,
}

/// A row's figures on one side, as means over that side's runs.
#[derive(Clone, Copy)]
pub(super) struct Means {
    pub(super) time_ns: f64,
    pub(super) count: f64,
}

pub(super) struct Judgement {
    pub(super) verdict: Verdict,
    pub(super) before: Means,
    pub(super) after: Means,
    /// The largest change that noise explains, unless there are too few samples to tell.
    pub(super) noise_ns: Option<f64>,
}

fn times(runs: &[RunSeries]) -> Vec<f64> {
    runs.iter().map(RunSeries::time_ns).collect()
}

impl Means {
    fn of(runs: &[RunSeries]) -> Self {
        let counts: Vec<f64> = runs.iter().map(RunSeries::count).collect();
        Self {
            time_ns: mean(&times(runs)),
            count: mean(&counts),
        }
    }
}

pub(super) fn is_device_time(table: Table, name: &str, has_devices: bool) -> bool {
    match table {
        Table::Kernels | Table::Copies => true,
        Table::Classes | Table::Modules | Table::Shapes | Table::Ops if has_devices => true,
        _ => name == DEVICE_TIME,
    }
}

/// Judges the row with this name. Each side must have a run.
pub(super) fn judge(
    table: Table,
    name: &str,
    runs_before: &[RunSeries],
    runs_after: &[RunSeries],
    has_devices: bool,
) -> Judgement {
    let before = Means::of(runs_before);
    let after = Means::of(runs_after);
    let is_overall = table == Table::Overall;
    let is_device_time = is_device_time(table, name, has_devices);

    let outliers = if is_device_time {
        Outliers::AreChanges
    } else {
        Outliers::AreNoise
    };
    let scatter_ns = noise::between_runs(&times(runs_before), &times(runs_after))
        .or_else(|| noise::within_runs(runs_before[0], runs_after[0], outliers, is_overall));
    let drift = if is_device_time {
        DEVICE_DRIFT
    } else {
        HOST_DRIFT
    };
    let mut least_noise_ns = before.time_ns * drift;
    if !is_overall {
        least_noise_ns = least_noise_ns.max(RESOLUTION_NS * before.count.min(after.count).sqrt());
    }
    let noise_ns = scatter_ns.map(|ns| ns.max(least_noise_ns));
    Judgement {
        verdict: verdict(table, before, after, noise_ns.unwrap_or(least_noise_ns)),
        before,
        after,
        noise_ns,
    }
}

fn verdict(table: Table, before: Means, after: Means, noise_ns: f64) -> Verdict {
    let change_ns = after.time_ns - before.time_ns;
    // It takes 5% more runs, and at least one more in every other step.
    let runs_more_often = after.count >= before.count * 1.05 + 0.5;
    if before.count == 0.0 {
        Verdict::New
    } else if after.count == 0.0 {
        Verdict::Gone
    } else if change_ns > noise_ns {
        Verdict::Slower
    } else if change_ns < -noise_ns {
        Verdict::Faster
    } else if runs_more_often && matches!(table, Table::Waits | Table::Fallbacks) {
        Verdict::MoreOften
    } else {
        Verdict::Same
    }
}
