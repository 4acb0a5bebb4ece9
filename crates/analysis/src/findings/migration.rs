//! The rule about unified memory that the driver moves on demand.

use devprof_text::{bytes, counted};

use super::{Cases, Site, time};
use crate::intervals::{Intervals, length, shared};
use crate::timeline::Timeline;

/// Whoever touched the page waits while it moves, so all of that time could be gained, also beside a kernel.
pub(super) fn page_migration(site: &mut Site, timeline: &Timeline) {
    let view = site.view;
    let mut cases = Cases::default();
    let mut moving = Intervals::default();
    let mut moved = 0u64;
    for row in timeline.work.iter().map(|&row| row as usize) {
        if view.is_migration(row) && view.counts(row) {
            let stretch = shared(&view.stretch(row), &timeline.window);
            cases.add(length(&stretch), stretch.start, None);
            moving.push(view.stretch(row));
            moved = moved.saturating_add(view.trace.details_of(row).bytes.unwrap_or(0));
        }
    }
    cases.cost_ns = moving.within(&timeline.window);
    let message = format!(
        "The driver made {} of unified memory on demand, which moved {} in {}. Handling the page faults takes more, which the trace does not show.",
        counted(cases.count, "migration", "migrations"),
        bytes(moved),
        time(cases.cost_ns),
    );
    site.report(
        "page_migration",
        cases,
        message,
        "Prefetch the data before it is used (cudaMemPrefetchAsync), or keep it in device memory and copy it in large pieces.",
    );
}
