//! Links the calls and work that CUPTI reported, once all streams have been read, and decides which
//! of them to keep.

use devprof_text::counted;
use rustc_hash::FxHashMap;

use super::rows::contains_row;
use crate::{Capture, Kind, Links, Spans, StreamSyncs, Trace};

/// The reported spans of all streams. Each list of rows is in ascending order.
#[derive(Default)]
pub(super) struct Reported {
    pub(super) links: Links,
    pub(super) syncs: StreamSyncs,
    /// The rows that start outside their process's window. Work among them is kept if its launch
    /// is.
    pub(super) outside_window: Vec<u32>,
    /// The rows of work for which the driver gave no time.
    pub(super) without_time: Vec<u32>,
    /// How many records the driver dropped or could not time.
    pub(super) dropped: u64,
    /// How many records were of kinds that the recorder does not know.
    pub(super) unknown: u64,
    /// Whether a living process has yet to hand over records of the window that is being saved.
    pub(super) withholds_records: bool,
}

impl Reported {
    /// Links the rows and describes the losses. Returns the rows to leave out, and adds to those
    /// that are `untimed`.
    pub(super) fn finish(
        &mut self,
        trace: &mut Trace,
        has_discarded_events: bool,
        untimed: &mut Vec<u32>,
    ) -> Vec<u32> {
        if !self.links.calls.is_empty() {
            // Where events were discarded, a launch may rightly lack its kernel.
            let expects_kernel =
                |row| !has_discarded_events && !contains_row(&self.outside_window, row);
            self.links.join(trace, expects_kernel);
        }

        let spans = &mut trace.spans;
        let mut left_out = Vec::new();
        if !self.outside_window.is_empty() {
            for row in 0..spans.len() {
                if self.is_left_out(spans, row) {
                    left_out.push(row as u32);
                }
            }
        }
        self.end_overtaken_work(spans);
        for &row in &self.without_time {
            let row = row as usize;
            if let Some(launch) = spans.launch_of(row) {
                spans.start[row] = spans.start[launch];
            }
            if !spans.unfinished[row] && !self.is_left_out(spans, row) {
                untimed.push(row as u32);
            }
        }
        self.describe_losses(&mut trace.capture);
        left_out
    }

    /// `--watch-hang` takes the records of unfinished work while the program goes on. A stream runs its
    /// work in order, so such work has ended if any that was launched after it has.
    fn end_overtaken_work(&self, spans: &mut Spans) {
        let unfinished = self.without_time.iter().map(|&row| row as usize);
        let unfinished: Vec<usize> = unfinished.filter(|&row| spans.unfinished[row]).collect();
        if unfinished.is_empty() {
            return;
        }
        let launched_at = |spans: &Spans, row| spans.launch_of(row).map(|it| spans.start[it]);
        // For each track, when the latest work that has finished was launched.
        let mut latest = FxHashMap::<u32, Option<i64>>::default();
        for row in (0..spans.len()).filter(|&row| !spans.unfinished[row]) {
            if matches!(spans.kind[row], Kind::Kernel | Kind::Copy) {
                let of_track = latest.entry(spans.track[row]).or_default();
                *of_track = launched_at(spans, row).max(*of_track);
            }
        }
        for row in unfinished {
            let latest_ns = latest.get(&spans.track[row]).copied().flatten();
            if launched_at(spans, row).is_some_and(|ns| Some(ns) < latest_ns) {
                spans.unfinished[row] = false;
            }
        }
    }

    fn is_left_out(&self, spans: &Spans, row: usize) -> bool {
        contains_row(&self.outside_window, spans.launch_of(row).unwrap_or(row))
    }

    fn describe_losses(&self, capture: &mut Capture) {
        if self.dropped > 0 {
            let records = counted(self.dropped, "record", "records");
            capture.gaps.push(format!(
                "CUPTI dropped {records}, or could not time them; record a shorter window"
            ));
        }
        if self.unknown > 0 {
            let records = counted(self.unknown, "record", "records");
            capture.warnings.push(format!(
                "skipped {records} from CUPTI of kinds that this devprof does not know"
            ));
        }
    }
}
