//! A stretch of a [`Layout`] in the form that the page's script takes.
//!
//! A drawing has a *step*, which is about the time that one pixel stands for. Spans that are shorter
//! than a step and start within one are drawn together, as a *block*.

use std::hash::Hash;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde_json::{Map, Value};

use super::layout::{Item, Layout};

/// One row of the timeline, as columns of small numbers, which compress well.
#[derive(Default, Serialize)]
struct Row {
    /// For each span or block, the time since the end of the one before.
    gaps: Vec<i64>,
    lengths: Vec<i64>,
    /// A block has the label of its longest span.
    labels: Vec<u32>,
    /// For each block: its index, the number of spans in it, and their total time.
    blocks: Vec<(usize, usize, i64)>,
    /// For each span, the row of its launch, or -1. The list ends with the last span that has one.
    launch_rows: Vec<i64>,
    /// For each entry of `launch_rows`, how much earlier the launch began.
    leads: Vec<i64>,
}

#[derive(Serialize)]
pub struct Drawing {
    from_ns: i64,
    to_ns: i64,
    /// It is 0 if there is no block.
    step_ns: i64,
    rows: Vec<Row>,
    /// Each is an index into `names`, a kind, an index into `facts`, and whether it is unfinished.
    labels: Vec<(u32, &'static str, u32, bool)>,
    names: Vec<String>,
    facts: Vec<Map<String, Value>>,
}

/// A drawing holds only the labels, names and facts that it uses, numbered as it meets them.
type Numbering<T> = IndexSet<T, FxBuildHasher>;

fn number_of<T: Eq + Hash>(numbering: &mut Numbering<T>, thing: T) -> u32 {
    let (index, _) = numbering.insert_full(thing);
    index as u32
}

/// Splits a row into what is drawn as one: a single span, or the spans of a block.
fn shapes(mut items: &[Item], step_ns: i64) -> impl Iterator<Item = &[Item]> {
    std::iter::from_fn(move || {
        let until = items.first()?.start.saturating_add(step_ns);
        let in_block = items
            .iter()
            .take_while(|item| item.start < until && item.length() < step_ns);
        items.split_off(..in_block.count().max(1))
    })
}

impl Layout {
    /// Draws the whole trace, with the finest step that gives at most `max_shapes` spans and blocks.
    pub(super) fn whole(&self, max_shapes: usize) -> Drawing {
        let extent = self.extent();
        let ns_per_shape = extent.end.saturating_sub(extent.start) / max_shapes.max(1) as i64;
        let finest_step = (ns_per_shape / 4).max(1);
        let doubling_steps = std::iter::successors(Some(finest_step), |step| step.checked_mul(2));
        let step_ns = std::iter::once(0).chain(doubling_steps).find(|&step_ns| {
            let mut all_shapes = self.rows.iter().flat_map(|row| shapes(row, step_ns));
            all_shapes.nth(max_shapes).is_none()
        });
        self.window(extent, step_ns.unwrap_or(i64::MAX))
    }

    /// Draws the spans that touch a stretch of time.
    pub fn window(&self, stretch: Range<i64>, step_ns: i64) -> Drawing {
        let mut used_labels = Numbering::default();
        let mut rows = Vec::new();
        for items in &self.rows {
            let items = &items[items.partition_point(|item| item.end < stretch.start)..];
            let items = &items[..items.partition_point(|item| item.start <= stretch.end)];
            rows.push(self.draw_row(items, step_ns, &mut used_labels));
        }

        let mut names = Numbering::default();
        let mut facts = Numbering::default();
        let mut labels = Vec::new();
        for label in used_labels {
            let label = self.labels[label as usize];
            let kind = label.style.unwrap_or(label.kind.name());
            let name = number_of(&mut names, label.name);
            labels.push((
                name,
                kind,
                number_of(&mut facts, label.facts),
                label.is_unfinished,
            ));
        }
        let has_blocks = rows.iter().any(|row| !row.blocks.is_empty());
        Drawing {
            from_ns: stretch.start,
            to_ns: stretch.end,
            step_ns: if has_blocks { step_ns } else { 0 },
            rows,
            labels,
            names: names
                .into_iter()
                .map(|name| self.names[name].into())
                .collect(),
            facts: facts
                .into_iter()
                .map(|id| self.facts[id as usize].clone())
                .collect(),
        }
    }

    fn draw_row(&self, items: &[Item], step_ns: i64, used_labels: &mut Numbering<u32>) -> Row {
        let mut row = Row::default();
        let mut previous_end = 0;
        for (index, shape) in shapes(items, step_ns).enumerate() {
            let first = &shape[0];
            let end = shape[shape.len() - 1].end;
            let longest = shape
                .iter()
                .max_by_key(|item| item.length())
                .unwrap_or(first);
            row.gaps.push(first.start.saturating_sub(previous_end));
            row.lengths.push(end.saturating_sub(first.start));
            row.labels.push(number_of(used_labels, longest.label));
            previous_end = end;

            if shape.len() > 1 {
                row.blocks
                    .push((index, shape.len(), shape.iter().map(Item::length).sum()));
            } else if let Some(launch) = first.launch {
                row.launch_rows.resize(index, -1);
                row.leads.resize(index, 0);
                row.launch_rows.push(launch.row.into());
                row.leads
                    .push(first.start.saturating_sub(self.item_at(launch).start));
            }
        }
        row
    }
}
