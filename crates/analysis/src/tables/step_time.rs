//! The spread of the steps' times on the host.

use devprof_table::{Row, Table};
use serde::{Deserialize, Serialize};

use super::definition::{Merged, ReportTable};
use super::headings::STEPS;
use super::steps::selected_steps;
use crate::distribution::Distribution;
use crate::intervals::length;
use crate::part::Part;
use crate::section::Section;
use crate::times::Times;

/// How long the selected steps took on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct StepTimeRow {
    #[serde(flatten)]
    pub times: Times,
    /// How many of them are warm-up, in the process that has most.
    pub warm_up_steps: u64,
    /// The times without those of the warm-up, if there is one.
    #[column(nested)]
    pub steady: Option<Times>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StepTime {
    all: Distribution,
    steady: Distribution,
    warm_up_steps: u64,
}

impl ReportTable for StepTime {
    type Rows = Option<StepTimeRow>;

    fn of(Part { view, .. }: &Part) -> Self {
        let mut times = Self::default();
        for period in view.periods.ids() {
            let mut warm_up_steps = 0;
            for (index, step) in selected_steps(view, period) {
                times.all.add(length(&step.stretch));
                if index < view.warm_up_steps(period) {
                    warm_up_steps += 1;
                } else {
                    times.steady.add(length(&step.stretch));
                }
            }
            times.warm_up_steps = times.warm_up_steps.max(warm_up_steps);
        }
        times
    }

    fn merge(&mut self, other: Self) {
        self.all.merge(other.all);
        self.steady.merge(other.steady);
        self.warm_up_steps = self.warm_up_steps.max(other.warm_up_steps);
    }

    fn into_rows(self, _: &mut Merged) -> Self::Rows {
        Some(StepTimeRow {
            times: Times::of(self.all)?,
            warm_up_steps: self.warm_up_steps,
            steady: Times::of(self.steady).filter(|_| self.warm_up_steps > 0),
        })
    }

    fn sections(row: &Self::Rows) -> Vec<Section<'_>> {
        let lines = row.iter().flat_map(|row| {
            let steady = row.steady.as_ref().map(|times| ("after warm-up", times));
            std::iter::once(("on the host", &row.times)).chain(steady)
        });
        let lines = lines.map(|(time, times)| Line {
            time: time.into(),
            times,
        });
        let table = Table::of(STEPS, lines).columns(&[
            "time", "count", "mean_ns", "min_ns", "p50_ns", "p99_ns", "max_ns",
        ]);
        vec![Section::new("steps", STEPS).table(table)]
    }
}

/// A line of the text.
#[derive(Row)]
struct Line<'a> {
    time: String,
    #[column(flatten)]
    times: &'a Times,
}
