//! The tables of what the host's threads were doing.

use super::column::variant_named;
use super::reader::{Reader, zip_columns};
use super::writer::Table;
use crate::{Error, Pause, PauseKind, Sample, ThreadState, Trace};

pub(super) fn write_samples<'a>(table: &dyn Fn(usize) -> Table<'a>, trace: &'a Trace) -> Table<'a> {
    let rows = &trace.samples;
    table(rows.len())
        .ids("track", |row| rows[row].track)
        .deltas("start_ns", |row| rows[row].start_ns)
        .deltas("duration_ns", |row| rows[row].duration_ns)
        .texts(
            "state",
            |row| rows[row].state as usize,
            |index| ThreadState::ALL[index].name(),
        )
        .column("stack", |row| rows[row].stack)
        .column("exact", |row| rows[row].is_exact)
        .column("has_gil", |row| rows[row].has_gil)
}

pub(super) fn read_samples(table: &Reader, trace: &mut Trace) -> Result<(), Error> {
    let state_named = |text: &_| variant_named(&ThreadState::ALL, ThreadState::name, text);
    trace.samples = zip_columns!(
        table,
        Sample {
            track: table.ids("track", trace.tracks.len()),
            start_ns: table.column("start_ns"),
            duration_ns: table.converted("duration_ns", not_negative),
            state: table.by_dictionary("state", state_named),
            stack: table.optional_ids("stack", trace.stacks.iter().len()),
            is_exact: table.column("exact"),
            has_gil: table.column("has_gil"),
        }
    );
    Ok(())
}

pub(super) fn write_pauses<'a>(table: &dyn Fn(usize) -> Table<'a>, trace: &'a Trace) -> Table<'a> {
    let rows = &trace.pauses;
    table(rows.len())
        .ids("track", |row| rows[row].track)
        .texts(
            "kind",
            |row| rows[row].kind as usize,
            |index| PauseKind::ALL[index].name(),
        )
        .texts(
            "name",
            |row| rows[row].name.index(),
            |index| trace.names.at(index),
        )
        .deltas("start_ns", |row| rows[row].start_ns)
        .deltas("duration_ns", |row| rows[row].duration_ns)
        .column("reason", |row| trace.names.text(rows[row].reason))
        .column("stack", |row| rows[row].stack)
}

pub(super) fn read_pauses(table: &Reader, trace: &mut Trace) -> Result<(), Error> {
    let kind_named = |text: &_| variant_named(&PauseKind::ALL, PauseKind::name, text);
    trace.pauses = zip_columns!(
        table,
        Pause {
            track: table.ids("track", trace.tracks.len()),
            kind: table.by_dictionary("kind", kind_named),
            name: table.names("name", &mut trace.names),
            start_ns: table.column("start_ns"),
            duration_ns: table.converted("duration_ns", not_negative),
            reason: table.optional_names("reason", &mut trace.names),
            stack: table.optional_ids("stack", trace.stacks.iter().len()),
        }
    );
    trace.sort_samples();
    Ok(())
}

fn not_negative(ns: i64) -> Option<i64> {
    (ns >= 0).then_some(ns)
}
