//! One row of a diff.

use devprof_table::Row;
use serde::Serialize;

use super::renames::Renamed;
use super::verdict::{Judgement, Verdict};

/// A time before and after, for each step or for the whole run. With several runs a side it is
/// their mean.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct Change {
    /// What the time is of.
    #[column(unit = Symbol)]
    pub name: String,
    /// One of `same`, `slower`, `faster`, `new` and `gone`; `more_often` for a wait or a fallback
    /// that runs more often in about the same time; or `inconclusive` if a busy machine explains it.
    pub verdict: Verdict,
    /// The time before.
    pub before_ns: i64,
    /// The time after.
    pub after_ns: i64,
    /// The time after, less the time before.
    pub change_ns: i64,
    /// That change as a percentage of the time before.
    #[column(label = "%", short = "change")]
    pub change_percent: Option<f64>,
    /// The largest change that noise explains. It is unknown with fewer than three samples.
    pub noise_ns: Option<i64>,
    /// How often it ran before.
    #[column(label = "runs before")]
    pub before_count: f64,
    /// How often it ran after.
    #[column(label = "runs after")]
    pub after_count: f64,
    /// If the row joins names that differ between the runs, these are the names before.
    pub names_before: Vec<String>,
    /// These are then the names after.
    pub names_after: Vec<String>,
}

impl Change {
    pub(super) fn new(name: &str, judgement: Judgement, renamed: Renamed) -> Self {
        let Judgement {
            verdict,
            before,
            after,
            noise_ns,
        } = judgement;
        let before_ns = before.time_ns.round() as i64;
        let after_ns = after.time_ns.round() as i64;
        let percent = (after.time_ns / before.time_ns - 1.0) * 100.0;
        Self {
            name: name.into(),
            verdict,
            before_ns,
            after_ns,
            change_ns: after_ns.saturating_sub(before_ns),
            change_percent: (before.time_ns > 0.0).then_some(percent),
            noise_ns: noise_ns.map(|ns| ns.round() as i64),
            before_count: before.count,
            after_count: after.count,
            names_before: renamed.before,
            names_after: renamed.after,
        }
    }
}
