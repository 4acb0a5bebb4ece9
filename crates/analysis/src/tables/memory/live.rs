//! Adds up the buffers that were in use at the peak.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::row::{LiveRow, PartRow};
use crate::memory::{Allocator, Buffer, Ledger, MemoryRole, Stretch, in_use_before};

pub(super) const BEFORE_THE_TRACE: &str = "(before the trace)";

/// The rows add up to what was in use at that moment.
pub(super) fn rows(stretch: &Stretch, ledger: Option<&Ledger>, moment: usize) -> Vec<LiveRow> {
    let has_roles = Allocator::of(stretch).is_some_and(Allocator::has_roles);
    let peak_bytes = stretch.in_use_at(moment);
    let mut rows = ledger.map_or(Vec::new(), |it| by_site(stretch, it, moment, has_roles));
    let seen = rows
        .iter()
        .map(|row| row.bytes)
        .fold(0, u64::saturating_add);
    // Frees have been lost if the buffers come to more than the total, so none of them can be trusted.
    let is_trusted = ledger.is_some() && seen <= peak_bytes;
    let (earlier, unknown) = if is_trusted {
        let earlier = in_use_before(stretch.events[0]).min(peak_bytes - seen);
        (earlier, peak_bytes - seen - earlier)
    } else {
        rows.clear();
        (0, peak_bytes)
    };
    for (made_in, bytes) in [(Some(BEFORE_THE_TRACE), earlier), (None, unknown)] {
        if bytes > 0 {
            rows.push(LiveRow {
                made_in: made_in.map(String::from),
                role: has_roles.then(|| MemoryRole::Other.name().into()),
                bytes,
                ..LiveRow::default()
            });
        }
    }
    rows.sort_by_key(|row| Reverse(row.bytes));
    rows
}

fn by_site(stretch: &Stretch, ledger: &Ledger, moment: usize, has_roles: bool) -> Vec<LiveRow> {
    let trace = stretch.view.trace;
    let mut groups = FxHashMap::<_, Vec<&Buffer>>::default();
    for buffer in ledger.buffers.iter().filter(|it| it.is_live_at(moment)) {
        let key = (buffer.site, buffer.role, buffer.is_earlier());
        groups.entry(key).or_default().push(buffer);
    }
    // The sites of a model's repeated layers differ, but read alike.
    let mut rows = BTreeMap::<_, LiveRow>::new();
    for ((site, role, is_earlier), buffers) in groups {
        let site = ledger.site(site);
        let mut made_in = site.made_in(trace);
        if is_earlier && made_in.is_none() {
            made_in = Some(BEFORE_THE_TRACE.into());
        }
        let key = (
            made_in,
            site.source(trace),
            site.module_name(trace),
            role.name(),
        );
        let row = rows
            .entry(key)
            .or_insert_with_key(|(made_in, source, module, role)| LiveRow {
                made_in: made_in.clone(),
                source: source.clone(),
                module: module.clone(),
                role: has_roles.then(|| (*role).into()),
                ..LiveRow::default()
            });
        *row.buffers.get_or_insert(0) += buffers.len() as u64;
        let sizes = buffers.iter().map(|buffer| buffer.bytes);
        row.bytes = sizes.fold(row.bytes, u64::saturating_add);
    }
    rows.into_values().collect()
}

/// Adds up the rows by one of their columns. It gives none if no row has a value there.
pub(super) fn grouped(rows: &[LiveRow], column: fn(&LiveRow) -> &Option<String>) -> Vec<PartRow> {
    if rows.iter().all(|row| column(row).is_none()) {
        return Vec::new();
    }
    let total = rows
        .iter()
        .map(|row| row.bytes)
        .fold(0, u64::saturating_add);
    let mut parts = BTreeMap::<Option<&str>, PartRow>::new();
    for row in rows {
        let is_earlier = row.made_in.as_deref() == Some(BEFORE_THE_TRACE);
        let name = column(row)
            .as_deref()
            .or(is_earlier.then_some(BEFORE_THE_TRACE));
        let part = parts.entry(name).or_insert_with(|| PartRow {
            name: name.map(String::from),
            buffers: Some(0),
            ..PartRow::default()
        });
        part.buffers = part.buffers.zip(row.buffers).map(|(a, b)| a + b);
        part.bytes = part.bytes.saturating_add(row.bytes);
        part.share = part.bytes as f64 / total as f64;
    }
    let mut parts: Vec<PartRow> = parts.into_values().collect();
    parts.sort_by_key(|part| Reverse(part.bytes));
    parts
}
