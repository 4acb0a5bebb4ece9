//! The table of garbage collections and compiles.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_table::{Row, Table};
use devprof_trace::Trace;
use serde::{Deserialize, Serialize};

use super::definition::{Merged, ReportTable};
use super::headings::HOST;
use crate::intervals::{add, length};
use crate::labels::source_line;
use crate::part::Part;
use crate::pauses::HostPause;
use crate::section::Section;
use crate::view::View;

/// Python's garbage collections and the compiles of any thread, whether or not a device waited for
/// them. devprof's hooks leave out those under 0.5 ms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct PauseRow {
    /// What was collected or compiled.
    pub name: String,
    /// `collection` or `compile`.
    pub kind: String,
    /// How often that happened.
    pub count: u64,
    /// How long that took in all.
    pub total_ns: i64,
    /// How long the longest took.
    #[column(label = "longest")]
    pub max_ns: i64,
    /// The line of your own code that the longest came from.
    pub source: Option<String>,
    /// Why it was last compiled again, where the framework says.
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pauses(BTreeMap<String, PauseRow>);

impl Pauses {
    fn add(&mut self, mut more: PauseRow) {
        let row = self.0.entry(more.name.clone()).or_default();
        let reason = more.reason.take().or(row.reason.take());
        if more.max_ns >= row.max_ns {
            std::mem::swap(row, &mut more);
        }
        row.count += more.count;
        add(&mut row.total_ns, more.total_ns);
        row.reason = reason;
    }
}

fn source(view: &View, pause: &HostPause) -> Option<String> {
    let trace: &Trace = view.trace;
    if let Some(row) = pause.row {
        return source_line(trace, trace.spans.details[view.tree.source_of(row)?]);
    }
    let frame = &trace.stacks[pause.stack?];
    Some(format!("{}:{}", &trace.names[frame.file?], frame.line?))
}

impl ReportTable for Pauses {
    type Rows = Vec<PauseRow>;

    fn of(Part { view, .. }: &Part) -> Self {
        let mut table = Self::default();
        for pause in view.pauses.iter().filter(|_| !view.options.brief) {
            let process = view.trace.tracks[pause.thread].process;
            let start_ns = pause.stretch.start;
            let name = &view.trace.names[pause.name];
            if view.has_process(process)
                && view
                    .window(view.periods.at(process, start_ns))
                    .contains(&start_ns)
                && view.options.wants_name(name)
            {
                table.add(PauseRow {
                    name: name.into(),
                    kind: pause.kind.name().into(),
                    count: 1,
                    total_ns: length(&pause.stretch),
                    max_ns: length(&pause.stretch),
                    source: source(view, pause),
                    reason: view.trace.names.text(pause.reason),
                });
            }
        }
        table
    }

    fn merge(&mut self, other: Self) {
        for row in other.0.into_values() {
            self.add(row);
        }
    }

    fn into_rows(self, _: &mut Merged) -> Self::Rows {
        let mut rows: Vec<PauseRow> = self.0.into_values().collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        let shown = ["name", "kind", "count", "total_ns", "max_ns"];
        let table = Table::of("Collections and compiles", rows)
            .columns(&shown)
            .page_columns(&[shown.as_slice(), &["source", "reason"]].concat());
        vec![Section::new("pauses", HOST).detail().table(table)]
    }
}
