//! The figures of a report, which are also its JSON.

use std::ops::Deref;

use devprof_table::{Row, find_column, sort_rows};
use serde::Serialize;

use super::bottleneck::Bottleneck;
use crate::capture::CaptureRow;
use crate::findings::Finding;
use crate::json::SCHEMA_VERSION;
use crate::options::Sort;
use crate::tables::Tables;
use crate::whatif::Plan;

/// Everything that is said of a run, whatever the output. Moments count from each part's beginning.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub schema: u32,
    pub capture: CaptureRow,
    pub verdict: Option<Bottleneck>,
    pub plan: Option<Plan>,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub tables: Tables,
    #[serde(skip)]
    pub(super) sort: Sort,
}

impl Report {
    /// Whether it is of a memory snapshot, which says nothing of where the time went.
    pub(super) fn has_only_memory(&self) -> bool {
        let has_allocator = self.memory.iter().any(|row| row.is_of_allocator());
        has_allocator && self.ops.is_empty() && self.devices.is_empty()
    }

    pub(crate) fn new(
        capture: CaptureRow,
        findings: Vec<Finding>,
        plan: Option<Plan>,
        tables: Tables,
        sort: &Sort,
    ) -> Self {
        // With most kernels missing, a device only seems idle.
        let kernels: u64 = tables.classes.iter().map(|row| row.count).sum();
        let mut verdict = Bottleneck::of(&tables).filter(|_| capture.untimed <= kernels);
        if let Some((verdict, plan)) = verdict.as_mut().zip(plan.as_ref()) {
            verdict.qualify_by(plan);
        }
        let mut report = Self {
            schema: SCHEMA_VERSION,
            capture,
            verdict,
            plan,
            findings,
            tables,
            sort: sort.clone(),
        };
        report.tables.sort_by(sort);
        // Findings stay in the order of their cost under any of the fixed orders.
        if let Sort::Column(name) = sort
            && let Some(column) = find_column(&Finding::SCHEMA.columns(), name)
        {
            sort_rows(&mut report.findings, column);
        }
        report
    }
}

/// A table is reached as in the JSON: `report.kernels`.
impl Deref for Report {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.tables
    }
}
