//! One side of a comparison.

use std::collections::BTreeSet;

use super::run::{Run, Table};
use super::series::Series;

/// One run, or several of the same program.
#[derive(Default)]
pub struct Side {
    pub runs: Vec<Run>,
    /// Why a file of one of them could not be read, if any could not.
    pub lost_file: Option<String>,
}

impl From<Run> for Side {
    fn from(run: Run) -> Self {
        Self { runs: vec![run], lost_file: None }
    }
}

impl Side {
    pub(super) fn has_steps(&self) -> bool {
        self.runs.iter().all(|run| run.steps > 0)
    }

    /// The most that a run used.
    pub(super) fn devices(&self) -> u64 {
        self.runs.iter().map(|run| run.devices).max().unwrap_or(0)
    }

    pub(super) fn device_names(&self) -> String {
        let names: BTreeSet<&str> =
            self.runs.iter().flat_map(|run| &run.device_names).map(String::as_str).collect();
        Vec::from_iter(names).join(", ")
    }

    pub(super) fn keys(&self, by_step: bool) -> impl Iterator<Item = &(Table, String)> {
        self.runs.iter().flat_map(move |run| run.series[usize::from(by_step)].keys())
    }

    /// For each run, a row's series or else `none`, and the number of steps or processes that it is of.
    pub(super) fn series<'a>(
        &'a self,
        key: &(Table, String),
        by_step: bool,
        none: &'a Series,
    ) -> Vec<(&'a Series, f64)> {
        let of_run = |run: &'a Run| {
            let per = if by_step { run.steps } else { run.processes };
            (run.series[usize::from(by_step)].get(key).unwrap_or(none), per.max(1) as f64)
        };
        self.runs.iter().map(of_run).collect()
    }

    /// Why events are missing, if any are.
    pub(super) fn into_loss(self) -> Option<String> {
        let mut captures = self.runs.into_iter().map(|run| run.captures.into_row());
        let incomplete = captures.find(|capture| !capture.complete);
        let reason =
            incomplete.map(|capture| capture.warnings.into_iter().next().unwrap_or("it lacks events".into()));
        reason.or(self.lost_file)
    }
}
