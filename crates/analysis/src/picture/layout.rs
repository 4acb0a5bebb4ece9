//! A trace's spans in the rows of a timeline. Within a row they are in order, and none overlaps
//! another.

use std::cmp::Reverse;
use std::ops::Range;

use devprof_trace::shown::{facts, process_title, track_title};
use devprof_trace::{Kind, NameId, Names, ThreadState, Trace};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Map, Value};

use super::sampled::{self, Shown};
use crate::Options;
use crate::intervals::hull;
use crate::owner::Owner;
use crate::view::View;

/// Spans that are nested deeper than this are not drawn.
const MAX_LEVELS: usize = 48;
/// Only so many distinct sets of details are shown, which bounds the size of a page.
const MAX_DETAILS: usize = 20_000;
/// For only so many names does a table's row lead to its longest span.
const MAX_LONGEST: usize = 20_000;
/// Only so many arrows are drawn from one launch.
const MAX_LINKED: usize = 1000;

/// A thread or a queue.
#[derive(Clone, Serialize)]
pub(super) struct Track {
    #[serde(flatten)]
    pub(super) owner: Owner,
    process: String,
    title: String,
    device: Option<u32>,
    /// How many of the timeline's rows it has. They follow those of the track before.
    rows: usize,
}

/// Where a span is in the timeline.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    pub(super) row: u32,
    pub(super) index: u32,
}

/// A span in the timeline. Its times count from the beginning of the trace.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) start: i64,
    pub(super) end: i64,
    /// An index into [`Layout::labels`].
    pub(super) label: u32,
    pub(super) launch: Option<Position>,
}

impl Item {
    pub(super) fn length(&self) -> i64 {
        self.end.saturating_sub(self.start)
    }

    fn spot(&self, row: usize) -> Spot {
        Spot {
            row,
            start: self.start,
            length: self.length(),
        }
    }
}

/// All that is shown of a span but its time. Many spans share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub(super) name: NameId,
    pub(super) kind: Kind,
    /// An index into [`Layout::facts`].
    pub(super) facts: u32,
    /// The word that decides its colour, where its kind does not.
    pub(super) style: Option<&'static str>,
    pub(super) is_unfinished: bool,
}

impl Label {
    fn of(view: &View, row: usize) -> Self {
        let spans = &view.trace.spans;
        let details = spans.details[row];
        Self {
            name: spans.name[row],
            kind: spans.kind[row],
            facts: if (details as usize) < MAX_DETAILS {
                details
            } else {
                0
            },
            style: view.communicates(row).then_some("collective"),
            is_unfinished: spans.unfinished[row],
        }
    }
}

/// One span that the page can go to. In JSON it is a list of these three numbers.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "(usize, i64, i64)")]
pub struct Spot {
    row: usize,
    start: i64,
    length: i64,
}

impl From<Spot> for (usize, i64, i64) {
    fn from(spot: Spot) -> Self {
        (spot.row, spot.start, spot.length)
    }
}

pub struct Layout {
    pub(super) tracks: Vec<Track>,
    pub(super) rows: Vec<Vec<Item>>,
    pub(super) labels: IndexSet<Label, FxBuildHasher>,
    pub(super) names: Names,
    /// What the page says about a span that has each of the trace's details.
    pub(super) facts: Vec<Map<String, Value>>,
    /// How many spans are nested too deeply to be drawn.
    pub(super) too_deep: u64,
}

/// Each process has its queues, by device, and then its threads, with the busiest first.
fn track_order(view: &View) -> Vec<usize> {
    let trace = view.trace;
    let mut order: Vec<usize> = (0..trace.tracks.len()).collect();
    order.sort_by_cached_key(|&index| {
        let track = &trace.tracks[index];
        let (device, spans) = match track.device {
            Some(device) => (trace.devices[device as usize].index, 0),
            None => (u32::MAX, view.tree.rows(index).count()),
        };
        (
            view.owner(track.process),
            device,
            Reverse(spans),
            track.number,
        )
    });
    order
}

impl Layout {
    pub fn new(trace: &Trace) -> Self {
        let options = Options::default();
        let view = View::new(trace, &options);
        let mut tracks = Vec::new();
        // For each row of the timeline, the trace's rows that are in it.
        let mut levels = Vec::new();
        // Each of the timeline's rows that shows samples, with its index.
        let mut sampled_rows = Vec::new();
        for index in track_order(&view) {
            let track = &trace.tracks[index];
            let of_track = view.tree.levels(index, MAX_LEVELS);
            let of_spans = Track {
                owner: view.owner(track.process),
                process: process_title(&trace.processes[track.process as usize]),
                title: track_title(trace, track),
                device: track
                    .device
                    .map(|device| trace.devices[device as usize].index),
                rows: of_track.len(),
            };
            let sampled = sampled::rows_of_thread(trace, index);
            let of_samples = Track {
                title: format!("{}: samples", of_spans.title),
                rows: sampled.len(),
                ..of_spans.clone()
            };
            tracks.extend([of_spans, of_samples].into_iter().filter(|it| it.rows > 0));
            levels.extend(of_track);
            for row in sampled {
                sampled_rows.push((levels.len(), row));
                levels.push(Vec::new());
            }
        }
        let drawn: usize = levels.iter().map(Vec::len).sum();
        let shown_details = trace.details.iter().take(MAX_DETAILS);
        let mut layout = Self {
            tracks,
            rows: Vec::new(),
            labels: IndexSet::default(),
            names: trace.names.clone(),
            facts: shown_details.map(|details| facts(trace, details)).collect(),
            too_deep: (trace.spans.len() - drawn) as u64,
        };
        layout.fill_rows(&view, levels);
        let mut known_facts = FxHashMap::default();
        for (index, row) in sampled_rows {
            let items = row.into_iter().map(|(time, shown)| Item {
                start: view.relative(time.start),
                end: view.relative(time.end),
                label: layout.label_of_sampled(trace, shown, &mut known_facts),
                launch: None,
            });
            layout.rows[index] = items.collect();
        }
        layout
    }

    fn fill_rows(&mut self, view: &View, levels: Vec<Vec<usize>>) {
        let spans = &view.trace.spans;
        let mut positions = vec![None; spans.len()];
        for (level, row) in levels.iter().zip(0..) {
            for (&span, index) in level.iter().zip(0..) {
                positions[span] = Some(Position { row, index });
            }
        }
        for level in levels {
            let items = level.into_iter().map(|span| {
                let (label, _) = self.labels.insert_full(Label::of(view, span));
                Item {
                    start: view.relative(spans.start[span]),
                    end: view.relative(spans.end(span)),
                    label: label as u32,
                    launch: spans.launch_of(span).and_then(|launch| positions[launch]),
                }
            });
            self.rows.push(items.collect());
        }
    }

    /// `known_facts` has the index of each fact that has been added for an earlier label.
    fn label_of_sampled(
        &mut self,
        trace: &Trace,
        shown: Shown,
        known_facts: &mut FxHashMap<(&'static str, String), u32>,
    ) -> u32 {
        let (name, style, fact) = match shown {
            Shown::State(state) => {
                let style = match state {
                    ThreadState::Running => "running",
                    ThreadState::Gil | ThreadState::Lock | ThreadState::Asleep => "blocked",
                    ThreadState::Io => "I/O",
                    _ => "no CPU",
                };
                (self.names.intern(state.name()), style, None)
            }
            Shown::Pause(kind, name, reason) => {
                let reason = trace.names.text(reason).map(|text| ("reason", text));
                (name, kind.name(), reason)
            }
            Shown::Frame(stack, is_own) => {
                let frame = &trace.stacks[stack];
                let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
                let source = trace
                    .names
                    .text(frame.file)
                    .map(|file| ("source", file + &line));
                let style = if is_own { "your code" } else { "library" };
                (frame.function, style, source)
            }
        };
        let facts = fact.map_or(0, |fact| {
            *known_facts.entry(fact).or_insert_with_key(|(key, text)| {
                self.facts
                    .push(Map::from_iter([((*key).into(), text.as_str().into())]));
                self.facts.len() as u32 - 1
            })
        });
        let (label, _) = self.labels.insert_full(Label {
            name,
            kind: Kind::Frame,
            facts,
            style: Some(style),
            is_unfinished: false,
        });
        label as u32
    }

    pub(super) fn item_at(&self, position: Position) -> &Item {
        &self.rows[position.row as usize][position.index as usize]
    }

    /// From the first start to the last end.
    pub(super) fn extent(&self) -> Range<i64> {
        let of_rows = self
            .rows
            .iter()
            .filter_map(|row| Some(row.first()?.start..row.last()?.end));
        of_rows.reduce(hull).unwrap_or(0..0)
    }

    fn items(&self) -> impl Iterator<Item = (&Item, Spot)> {
        let rows = self.rows.iter().enumerate();
        rows.flat_map(|(row, items)| items.iter().map(move |item| (item, item.spot(row))))
    }

    /// The longest span of each kind and name, as the report's tables name them.
    pub(super) fn longest(&self) -> Vec<(&'static str, String, Spot)> {
        let mut by_length: Vec<(&Label, Spot)> = self
            .labels
            .iter()
            .zip(self.longest_of_each_label())
            .filter_map(|(label, spot)| Some((label, spot?)))
            .collect();
        by_length.sort_by_key(|(_, spot)| Reverse(spot.length));
        let mut seen = FxHashSet::default();
        by_length
            .into_iter()
            .map(|(label, spot)| (self.table_row_of(label), spot))
            .filter(|(table_row, _)| seen.insert(*table_row))
            .take(MAX_LONGEST)
            .map(|((kind, name), spot)| (kind.name(), name.into(), spot))
            .collect()
    }

    fn longest_of_each_label(&self) -> Vec<Option<Spot>> {
        let is_on_queue: Vec<bool> = self
            .tracks
            .iter()
            .flat_map(|track| std::iter::repeat_n(track.device.is_some(), track.rows))
            .collect();
        let mut longest = vec![None::<Spot>; self.labels.len()];
        for (item, spot) in self.items() {
            // A range that is also drawn on a queue is not what its table counts.
            let is_work = matches!(
                self.labels[item.label as usize].kind,
                Kind::Kernel | Kind::Copy
            );
            if is_on_queue[spot.row] && !is_work {
                continue;
            }
            let best = &mut longest[item.label as usize];
            if best.is_none_or(|best| spot.length > best.length) {
                *best = Some(spot);
            }
        }
        longest
    }

    /// The tables list copies by their direction, and waits among the calls.
    fn table_row_of(&self, label: &Label) -> (Kind, &str) {
        match label.kind {
            Kind::Copy => {
                let direction = self.facts[label.facts as usize].get("direction");
                (
                    Kind::Copy,
                    direction.and_then(Value::as_str).unwrap_or("unknown"),
                )
            }
            Kind::Wait => (Kind::Call, &self.names[label.name]),
            kind => (kind, &self.names[label.name]),
        }
    }

    /// Searches the spans' names for a text, in any case. Returns how many match, and the nearest
    /// match after or before `from`, which is a start and a row.
    pub fn find(&self, text: &str, from: (i64, i64), is_forward: bool) -> (usize, Option<Spot>) {
        let text = text.to_lowercase();
        let name_matches: Vec<bool> = self
            .names
            .iter()
            .map(|name| name.to_lowercase().contains(&text))
            .collect();
        let matches = || {
            self.items()
                .filter(|(item, _)| name_matches[self.labels[item.label as usize].name.index()])
                .map(|(_, spot)| spot)
        };
        let order = |spot: &Spot| (spot.start, spot.row as i64);
        let nearest = if is_forward {
            matches()
                .filter(|spot| order(spot) > from)
                .min_by_key(order)
        } else {
            matches()
                .filter(|spot| order(spot) < from)
                .max_by_key(order)
        };
        (matches().count(), nearest)
    }

    /// For the span with this start in this row, its launch, or else the work that it launched.
    pub fn linked(&self, row: usize, start: i64) -> Vec<Spot> {
        let items = self.rows.get(row).map_or(&[][..], Vec::as_slice);
        let Some(index) = items
            .partition_point(|item| item.start <= start)
            .checked_sub(1)
        else {
            return Vec::new();
        };
        if let Some(launch) = items[index].launch {
            return vec![self.item_at(launch).spot(launch.row as usize)];
        }
        let position = Position {
            row: row as u32,
            index: index as u32,
        };
        self.items()
            .filter(|(item, _)| item.launch == Some(position))
            .map(|(_, spot)| spot)
            .take(MAX_LINKED)
            .collect()
    }
}
