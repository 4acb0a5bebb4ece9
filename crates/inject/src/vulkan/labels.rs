//! Turns a queue's debug labels into ranges, inside each submit that has work under them.

use std::sync::Arc;

use devprof_record::Name;
use devprof_record::format::{EventId, Kind};

/// Some programs never end their labels, so past this many the oldest is dropped.
const MAX_DEPTH: usize = 64;

/// The labels that are open on a queue.
#[derive(Default)]
pub(super) struct LabelStack {
    queue_labels: Vec<Arc<str>>,
    /// A label may begin in one command buffer and end in another, so the queue keeps these too.
    /// They nest inside the queue's own.
    buffer_labels: Vec<Arc<str>>,
    /// The ranges that the current submit has opened, one for each of the outermost labels. A label
    /// that gets no range has `NONE`.
    ranges: Vec<EventId>,
}

fn push_bounded(labels: &mut Vec<Arc<str>>, label: Arc<str>) {
    if labels.len() == MAX_DEPTH {
        labels.remove(0);
    }
    labels.push(label);
}

impl LabelStack {
    pub(super) fn push_queue_label(&mut self, label: Arc<str>) {
        push_bounded(&mut self.queue_labels, label);
    }

    pub(super) fn pop_queue_label(&mut self) {
        self.queue_labels.pop();
    }

    pub(super) fn push_buffer_label(&mut self, label: Arc<str>) {
        if self.buffer_labels.len() == MAX_DEPTH {
            // The labels are about to shift, and would no longer line up with their ranges.
            self.close_ranges();
        }
        push_bounded(&mut self.buffer_labels, label);
    }

    pub(super) fn pop_buffer_label(&mut self) {
        self.buffer_labels.pop();
        self.close_ranges_past(self.queue_labels.len() + self.buffer_labels.len());
    }

    pub(super) fn close_ranges(&mut self) {
        self.close_ranges_past(0);
    }

    fn close_ranges_past(&mut self, depth: usize) {
        let kept = depth.min(self.ranges.len());
        for range in self.ranges.drain(kept..).rev() {
            devprof_record::end(range);
        }
    }

    /// Opens a range for each label that has none yet, and returns the innermost range.
    pub(super) fn open_ranges(&mut self) -> Option<EventId> {
        let labels = || self.queue_labels.iter().chain(&self.buffer_labels);
        for (depth, label) in labels().enumerate().skip(self.ranges.len()) {
            // A label that is begun again and again, and never ended, is one range. ggml begins one so
            // for each graph, and looking for its node each time would halve a GPU's decoding speed.
            let is_repeat = depth > 0 && labels().nth(depth - 1) == Some(label);
            let range = if is_repeat {
                EventId::NONE
            } else {
                let begin_range = || devprof_record::begin(Kind::Range, Name::Inline(label), &[]);
                ggml_op_for_label(label).unwrap_or_else(begin_range)
            };
            self.ranges.push(range);
        }
        self.ranges
            .iter()
            .copied()
            .rfind(|&range| range != EventId::NONE)
    }
}

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
use crate::ggml::op_for_label as ggml_op_for_label;

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
fn ggml_op_for_label(_label: &str) -> Option<EventId> {
    None
}
