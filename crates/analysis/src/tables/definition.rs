//! What defines a table of the report.

use devprof_table::{Row, Schema, find_column, sort_rows};
use devprof_trace::Kind;

use crate::groups::{Group, GroupKey, Groups};
use crate::options::{Options, Sort};
use crate::part::Part;
use crate::section::Section;

/// A table, from the trace to the screen. It is implemented by the table's summary: figures that
/// are computed for each part of a run alone, and then merged.
///
/// A summary must also derive `Default`, `Serialize` and `Deserialize`, so that it can travel from
/// a Dask worker. Merging with the default must change nothing.
pub(crate) trait ReportTable {
    /// What the JSON holds. It is usually a `Vec` of a struct that derives `Row` and `Serialize`.
    type Rows: Row;

    /// Whether its rows come from [`Groups::take`], which puts them in the fixed orders of `--sort`.
    const HAS_NAMED_SPANS: bool = false;

    /// Whether its rows mean nothing in another order, so that `--sort` must leave them alone.
    const KEEPS_ITS_ORDER: bool = false;

    /// Sums up one part. Each table does this in parallel with the others.
    fn of(part: &Part) -> Self;

    fn merge(&mut self, other: Self);

    /// Finishes the rows, in the order that they have without `--sort`.
    fn into_rows(self, merged: &mut Merged) -> Self::Rows;

    /// Says how the rows are shown. It must return the same sections when there are no rows.
    fn sections(rows: &Self::Rows) -> Vec<Section<'_>>;
}

/// What a table can draw on once all parts have been merged.
pub(crate) struct Merged<'a> {
    pub(crate) options: &'a Options,
    pub(crate) groups: Groups,
    /// The capture's warnings, to which a table may add what has no place in its rows.
    pub(crate) warnings: &'a mut Vec<String>,
}

/// A table with a row for each name among the spans of one kind. It needs no summary of its own.
pub(crate) trait TableOfNames: Default {
    const KIND: Kind;
    type Row: Row;

    fn row(key: GroupKey, group: Group) -> Self::Row;

    fn section(rows: &[Self::Row]) -> Section<'_>;
}

impl<T: TableOfNames> ReportTable for T {
    type Rows = Vec<T::Row>;
    const HAS_NAMED_SPANS: bool = true;

    fn of(_: &Part) -> Self {
        Self::default()
    }

    fn merge(&mut self, _: Self) {}

    fn into_rows(self, merged: &mut Merged) -> Self::Rows {
        let groups = merged.groups.take(T::KIND, &merged.options.sort);
        groups.map(|(key, group)| T::row(key, group)).collect()
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        vec![T::section(rows)]
    }
}

/// One table of a report, with its type hidden.
pub(crate) struct Described<'a> {
    /// Its key in the JSON.
    pub(crate) key: &'static str,
    pub(crate) schema: &'static Schema,
    pub(crate) has_named_spans: bool,
    pub(crate) keeps_its_order: bool,
    pub(crate) sections: Vec<Section<'a>>,
}

/// Sorts a table's rows by the column that `sort` names, if it has one.
///
/// A heading that the text shows comes first: among ops, "p99" is of the device or of the host.
pub(super) fn sort_by<T: ReportTable>(rows: &mut T::Rows, sort: &Sort) {
    let Some(name) = sort
        .column(T::HAS_NAMED_SPANS)
        .filter(|_| !T::KEEPS_ITS_ORDER)
    else {
        return;
    };
    let schema = T::Rows::SCHEMA;
    let shown = T::sections(rows).iter().find_map(|section| {
        let tables = section.body.tables().into_iter();
        let mut of_these_rows = tables.filter(|table| table.schema() == schema);
        of_these_rows.find_map(|table| table.find_shown_column(name).cloned())
    });
    if let Some(column) = shown.or_else(|| find_column(&schema.columns(), name).cloned()) {
        sort_rows(rows, &column);
    }
}
