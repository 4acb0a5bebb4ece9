//! The table of steps: each one's time on the host, and on each device.

use devprof_table::{Colour, Medium, Row, Table, find_column};
use serde::{Deserialize, Serialize};

use super::definition::{Merged, ReportTable};
use super::devices::BREAKDOWN;
use super::headings::STEPS;
use crate::intervals::length;
use crate::labels::OwnerLabels;
use crate::owner::Owner;
use crate::part::Part;
use crate::periods::PeriodId;
use crate::section::Section;
use crate::steps::Step;
use crate::timeline::Breakdown;
use crate::view::View;

/// Each step of each process. On the host a step is its range, or lies between two marks.
/// `step_time` is the spread of their `duration_ns`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Row)]
pub struct StepRow {
    /// The step's number.
    #[column(label = "step", unit = Id)]
    pub number: u64,
    #[serde(flatten)]
    pub owner: Owner,
    /// When it began on the host.
    pub start_ns: i64,
    /// How long it lasted on the host.
    #[column(label = "on host")]
    pub duration_ns: i64,
    /// Whether it is one of the slow first steps, which the verdict and the findings leave out.
    #[column(label = "warm-up")]
    pub warm_up: bool,
    /// The step on each of the process's devices.
    #[column(rows)]
    pub devices: Vec<StepOnDevice>,
}

/// On a device a step begins once earlier work is done, and lasts until its own work is. Work with
/// no launch that leads the trace was launched before the trace, and is in no step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Row)]
pub struct StepOnDevice {
    /// The device's number within its process.
    #[column(unit = Id)]
    pub id: u32,
    /// When the step began on the device.
    pub start_ns: i64,
    /// They divide the step's `span_ns` on the device.
    #[serde(flatten)]
    pub time: Breakdown,
}

/// Lists the steps of a period that begin in the window, each with its index among all its steps.
pub(super) fn selected_steps<'a>(
    view: &'a View,
    period: PeriodId,
) -> impl Iterator<Item = (usize, &'a Step)> {
    let window = view.window(period);
    let steps = view.steps(period).iter().enumerate();
    steps.filter(move |(_, step)| window.contains(&step.stretch.start))
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Steps(Vec<StepRow>);

impl ReportTable for Steps {
    type Rows = Vec<StepRow>;

    fn of(part: &Part) -> Self {
        let periods = part.view.periods.ids();
        Self(
            periods
                .flat_map(|period| rows_of_period(part, period))
                .collect(),
        )
    }

    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn into_rows(mut self, _: &mut Merged) -> Self::Rows {
        self.0.sort_by(|a, b| a.owner.cmp(&b.owner));
        self.0
    }

    fn sections(steps: &Self::Rows) -> Vec<Section<'_>> {
        let owners = OwnerLabels::among(steps.iter().map(|step| &step.owner));
        let parts = BREAKDOWN.map(|(key, _)| key);
        let table = Table::of("Each step", steps.iter().flat_map(StepLine::all))
            .columns(&[["number", "duration_ns"].as_slice(), &parts].concat())
            .hide_if_zero(&parts)
            .print("number", move |line| line.name(owners));
        let mut section = Section::new("each-step", STEPS)
            .detail()
            .table_on(Medium::Text, table);
        section.body.widget("steps", || StepCharts::of(steps));
        vec![section]
    }
}

fn rows_of_period(part: &Part, period: PeriodId) -> Vec<StepRow> {
    let view = part.view;
    let timelines = part.timelines.iter().filter(|it| it.period == period);
    let windows_by_device: Vec<_> = timelines.map(|it| (it, it.step_windows())).collect();
    let rows = selected_steps(view, period).map(|(index, step)| {
        let devices = windows_by_device
            .iter()
            .map(|(timeline, windows)| StepOnDevice {
                id: timeline.device.index,
                start_ns: view.relative(windows[index].start),
                time: timeline.breakdown(&windows[index]),
            });
        StepRow {
            number: step.number,
            owner: view.owner(view.periods[period].process),
            start_ns: view.relative(step.stretch.start),
            duration_ns: length(&step.stretch),
            warm_up: index < view.warm_up_steps(period),
            devices: devices.collect(),
        }
    });
    rows.collect()
}

/// A line of the text: a step on one device, or on the host alone if it has no device.
#[derive(Row)]
struct StepLine<'a> {
    #[column(flatten)]
    step: &'a StepRow,
    #[column(flatten)]
    device: Option<&'a StepOnDevice>,
}

impl<'a> StepLine<'a> {
    fn all(step: &'a StepRow) -> impl Iterator<Item = Self> {
        let lines = step.devices.len().max(1);
        (0..lines).map(move |index| Self {
            step,
            device: step.devices.get(index),
        })
    }

    fn name(&self, owners: OwnerLabels) -> String {
        let mut name = format!("step {}", self.step.number);
        if let Some(device) = self.device
            && self.step.devices.len() > 1
        {
            name += &format!(", device {}", device.id);
        }
        if self.step.warm_up {
            name += " (warm-up)";
        }
        owners.label(&self.step.owner, &name)
    }
}

/// What `page/step_charts.js` draws.
#[derive(Serialize)]
struct StepCharts<'a> {
    steps: &'a [StepRow],
    layers: Vec<Layer>,
}

/// A part of each bar.
#[derive(Serialize)]
struct Layer {
    key: &'static str,
    label: String,
    colour: Colour,
}

impl<'a> StepCharts<'a> {
    fn of(steps: &'a [StepRow]) -> Self {
        let columns = Breakdown::SCHEMA.columns();
        let layers = BREAKDOWN.into_iter().filter_map(|(key, colour)| {
            let label = find_column(&columns, key)?.label.clone();
            Some(Layer { key, label, colour })
        });
        Self {
            steps,
            layers: layers.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use devprof_trace::Kind;

    use crate::test_trace::{TestTrace, US};

    #[test]
    fn on_a_device_a_step_lasts_until_its_work_is_done() {
        let mut trace = TestTrace::new();
        trace.host(Kind::Range, "ProfilerStep#1", 0..100);
        trace.kernel("slow", 10, 10..150);
        trace.host(Kind::Range, "ProfilerStep#2", 100..200);
        trace.kernel("quick", 110, 150..160);
        let report = trace.report();
        let on_device = report
            .steps
            .iter()
            .map(|step| step.devices[0].time.span_ns / US);
        assert_eq!(Vec::from_iter(on_device), [150, 50]);
        assert_eq!(
            report.step_time.as_ref().unwrap().times.spread.max_ns,
            100 * US
        );
    }
}
