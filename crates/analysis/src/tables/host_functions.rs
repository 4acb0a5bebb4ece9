//! The table of the host's functions, by the idle time that they caused.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_table::{Medium, Row, Table, Unit};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use super::by_activity::ByActivity;
use super::definition::{Merged, ReportTable};
use super::headings::HOST;
use crate::idle::{Culprit, FunctionId, HostStacks, IdleCharge, NodeId};
use crate::intervals::add;
use crate::labels::without_folders;
use crate::part::Part;
use crate::section::Section;

/// What the host was in while a device waited for it, summed over all devices. In a trace with no
/// device, it is the time outside the model's ops.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct HostFunctionRow {
    /// The function's bare name. It may also be an op, a call of an API or a range.
    pub function: String,
    /// Its source file, or for native code with no lines its library.
    pub file: Option<String>,
    /// Its line that has most of the time. Other profilers give only the line where it begins.
    #[column(unit = Id)]
    pub line: Option<u32>,
    /// The idle time in it, with what it called.
    pub idle_ns: i64,
    /// The idle time in it, without what it called.
    #[column(label = "self")]
    pub self_idle_ns: i64,
    /// The idle time in it and in the libraries that it called, if it is your own code. With none of
    /// that on the stack, this goes to the function that a finding would name. The rows are in this
    /// order.
    #[column(label = "with libraries", short = "own")]
    pub own_idle_ns: i64,
    /// The state that its thread was in for most of that time.
    #[column(label = "mostly")]
    pub state: Option<String>,
    /// The library calls that have most of that time.
    pub calls: Option<String>,
    /// They divide `idle_ns` by the state of its thread.
    #[serde(flatten)]
    pub by_state: ByActivity,
}

/// The key is a function's full name and its file.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct HostFunctions(BTreeMap<(String, Option<String>), HostFunctionRow>);

impl ReportTable for HostFunctions {
    type Rows = Vec<HostFunctionRow>;

    fn of(Part { view, idle, .. }: &Part) -> Self {
        if view.options.brief {
            return Self::default();
        }
        let stacks = &idle.stacks;
        let charges = idle.totals_by_stack();
        let mut rows = rows_with_times(stacks, &charges);
        for culprit in Culprit::all(stacks, charges) {
            let frame = stacks.node(culprit.frame);
            let row = rows.entry(frame.function).or_default();
            let mut by_state = ByActivity::default();
            for charge in &culprit.charges {
                by_state.add(charge.activity, charge.ns);
            }
            add(&mut row.own_idle_ns, culprit.ns);
            row.own_idle_ns = row.own_idle_ns.min(row.idle_ns);
            row.line = frame.line;
            row.state = Some(by_state.largest().into());
            row.calls = culprit.main_calls();
        }
        let mut table = Self::default();
        for (id, mut row) in rows {
            let function = stacks.function(id);
            row.function = function.bare_name().into();
            row.file.clone_from(&function.file);
            if view.options.wants_name(&row.function) {
                table.add((function.name.clone(), function.file.clone()), row);
            }
        }
        table
    }

    fn merge(&mut self, other: Self) {
        for (key, row) in other.0 {
            self.add(key, row);
        }
    }

    fn into_rows(self, _: &mut Merged) -> Self::Rows {
        let mut rows: Vec<HostFunctionRow> = self.0.into_values().collect();
        rows.sort_by_key(|row| Reverse((row.own_idle_ns, row.self_idle_ns, row.idle_ns)));
        rows
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        let own = rows.iter().filter(|row| row.own_idle_ns > 0);
        let in_text = Table::of("Host functions", own)
            .columns(&["function", "own_idle_ns", "idle_ns", "state"])
            .short_label("idle_ns", "total")
            .print("function", |row| name_in_text(row))
            .wrap_names();
        let on_page = Table::of("Host functions", rows)
            .computed("source", Unit::Text, |row| source(row))
            .columns(&[
                "function",
                "source",
                "own_idle_ns",
                "idle_ns",
                "self_idle_ns",
                "state",
                "calls",
            ]);
        let section = Section::new("host-functions", HOST)
            .detail()
            .table_on(Medium::Text, in_text)
            .table_on(Medium::Page, on_page);
        vec![section]
    }
}

impl HostFunctions {
    /// The line and the calls are those of the part in which the function costs most.
    fn add(&mut self, key: (String, Option<String>), mut more: HostFunctionRow) {
        let Some(row) = self.0.get_mut(&key) else {
            self.0.insert(key, more);
            return;
        };
        if (more.own_idle_ns, more.idle_ns) > (row.own_idle_ns, row.idle_ns) {
            std::mem::swap(row, &mut more);
        }
        add(&mut row.idle_ns, more.idle_ns);
        add(&mut row.self_idle_ns, more.self_idle_ns);
        add(&mut row.own_idle_ns, more.own_idle_ns);
        row.by_state.merge(more.by_state);
    }
}

fn source(row: &HostFunctionRow) -> Option<String> {
    let file = without_folders(row.file.as_deref()?);
    Some(
        row.line
            .map_or(file.into(), |line| format!("{file}:{line}")),
    )
}

fn name_in_text(row: &HostFunctionRow) -> String {
    let mut name = row.function.clone();
    if let Some(source) = source(row) {
        name += &format!(" ({source})");
    }
    if let Some(calls) = &row.calls {
        name += &format!(" → {calls}");
    }
    name
}

/// A function that calls itself is charged once.
fn rows_with_times(
    stacks: &HostStacks,
    charges: &[IdleCharge],
) -> FxHashMap<FunctionId, HostFunctionRow> {
    let mut rows = FxHashMap::<FunctionId, HostFunctionRow>::default();
    let mut by_line = BTreeMap::<(FunctionId, Option<u32>), i64>::new();
    let mut last_charged = FxHashMap::<FunctionId, usize>::default();
    for (index, charge) in charges.iter().enumerate() {
        let path = charge
            .stack
            .into_iter()
            .flat_map(|it: NodeId| stacks.path_from(it));
        for id in path {
            let frame = stacks.node(id);
            if last_charged.insert(frame.function, index) == Some(index) {
                continue;
            }
            let row = rows.entry(frame.function).or_default();
            add(&mut row.idle_ns, charge.ns);
            row.by_state.add(charge.activity, charge.ns);
            if Some(id) == charge.stack {
                add(&mut row.self_idle_ns, charge.ns);
            }
            add(
                by_line.entry((frame.function, frame.line)).or_default(),
                charge.ns,
            );
        }
    }
    let mut lines = Vec::from_iter(by_line);
    lines.sort_by_key(|&(_, ns)| ns);
    for ((function, line), _) in lines {
        rows.entry(function).or_default().line = line;
    }
    rows
}
