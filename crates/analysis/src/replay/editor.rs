//! Turns what a change does to a trace into what it does to that trace's graph.

use std::ops::Range;
use std::sync::OnceLock;

use devprof_trace::{Kind, PauseKind};
use rustc_hash::FxHashMap;

use super::activities::Activities;
use super::build::{Built, Segment, ThreadNodes};
use super::edit::{Edit, ScaledPart};
use super::graph::{NodeId, Spent};
use crate::idle::MIN_LONG_NS;
use crate::intervals::{Intervals, length, overlap, share};
use crate::mend::{Effect, HostActivity, Remaining};
use crate::part::Part;

/// Fewer launches in a row than this are not worth a graph.
const MIN_LAUNCHES_IN_GRAPH: usize = 10;
/// A shorter op that launches nothing, such as a view or an allocation, is only a cost of launching.
const MIN_CPU_OP_NS: i64 = 100_000;

pub(crate) struct Editor<'a> {
    part: &'a Part<'a>,
    built: &'a Built,
    activities: OnceLock<Activities>,
    /// For each thread with nodes, its ops and its helpers' that are long enough to compute on the CPU,
    /// in the order of their starts.
    long_ops: OnceLock<FxHashMap<usize, Vec<Range<i64>>>>,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(part: &'a Part<'a>, built: &'a Built) -> Self {
        Self {
            part,
            built,
            activities: OnceLock::new(),
            long_ops: OnceLock::new(),
        }
    }

    /// Effects outside the replayed time are left out.
    pub(crate) fn edit(&self, mend: &[Effect]) -> Edit {
        let mut edit = Edit::default();
        for effect in mend {
            self.add(&mut edit, effect);
        }
        edit.remove_repeats();
        edit
    }

    #[inline]
    fn add(&self, edit: &mut Edit, effect: &Effect) {
        let built = self.built;
        match *effect {
            Effect::Scale { row, remaining } => self.scale_span(edit, row, remaining),
            Effect::ScaleThread {
                thread,
                ref time,
                remaining,
            } => self.scale_thread(edit, thread, time, remaining),
            Effect::ScaleLaunch { row, remaining } => self.scale_launch(edit, row, remaining),
            Effect::ScaleActivity {
                ref activity,
                remaining,
            } => self.scale_activity(edit, activity, remaining),
            Effect::RemovePauses(kind) => self.remove_pauses(edit, kind),
            Effect::Shorten {
                process,
                ref time,
                ns,
            } => self.shorten(edit, process, time, ns),
            Effect::Unblock { call } => edit
                .unblocked
                .extend(built.waits.get(&call).into_iter().flatten()),
            Effect::StartAtOnce { row } => edit.undelayed.extend(built.node_of(row)),
            Effect::Overlap { row, remaining } => edit
                .overlapped
                .extend(built.node_of(row).map(|node| (node, remaining))),
            Effect::OverlapCollectives => {
                let collectives = built.graph.collectives.iter();
                edit.overlapped
                    .extend(collectives.map(|it| (it.exchange, Remaining::AFTER_REMEDY)));
            }
            Effect::LoadAhead => {
                let nodes = (0..).zip(&built.graph.nodes);
                let loading = nodes.filter(|(_, node)| node.spent == Spent::DataLoader);
                edit.scaled
                    .extend(loading.map(|(id, _)| (id, Remaining::AFTER_REMEDY)));
            }
            Effect::CaptureGraphs => self.capture_graphs(edit),
        }
    }

    #[inline]
    fn scale_span(&self, edit: &mut Edit, row: usize, remaining: Remaining) {
        let spans = &self.part.view.trace.spans;
        match self.built.node_of(row) {
            Some(node) => edit.scaled.push((node, remaining)),
            None => self.scale_thread(
                edit,
                spans.track[row] as usize,
                &spans.stretch(row),
                remaining,
            ),
        }
    }

    /// The thread itself or the one that it helps, with the nodes of both.
    fn owner_of_thread(&self, thread: usize) -> Option<(usize, &'a ThreadNodes)> {
        let threads = &self.built.threads;
        let of_caller = || threads.iter().find(|(_, it)| it.helpers.contains(&thread));
        let (&owner, nodes) = threads.get_key_value(&thread).or_else(of_caller)?;
        Some((owner, nodes))
    }

    fn scale_thread(
        &self,
        edit: &mut Edit,
        thread: usize,
        time: &Range<i64>,
        remaining: Remaining,
    ) {
        let Some((_, nodes)) = self.owner_of_thread(thread) else {
            return;
        };
        for segment in segments_touching(nodes, time) {
            let part = overlap(&segment.time, time);
            if part == segment.time {
                edit.scaled.push((segment.node, remaining));
            } else if !part.is_empty() {
                edit.scaled_parts.push(ScaledPart {
                    node: segment.node,
                    time: segment.offsets(&part),
                    remaining,
                });
            }
        }
    }

    fn scale_activity(&self, edit: &mut Edit, activity: &HostActivity, remaining: Remaining) {
        let activities = self
            .activities
            .get_or_init(|| Activities::of(self.part, self.built));
        for tile in activities.tiles_of(activity) {
            match edit.scaled_parts.last_mut() {
                Some(last)
                    if last.node == tile.node
                        && last.time.end == tile.time.start
                        && last.remaining == remaining =>
                {
                    last.time.end = tile.time.end;
                }
                _ => edit.scaled_parts.push(ScaledPart {
                    node: tile.node,
                    time: tile.time.clone(),
                    remaining,
                }),
            }
        }
    }

    /// A collection holds the GIL, so one on any thread also stops the leading one.
    fn remove_pauses(&self, edit: &mut Edit, kind: PauseKind) {
        let view = self.part.view;
        for pause in view.pauses.iter().filter(|pause| pause.kind == kind) {
            let mut thread = Some(pause.thread);
            if kind == PauseKind::Collection && self.owner_of_thread(pause.thread).is_none() {
                thread = self.leader_of(view.trace.tracks[pause.thread].process);
            }
            if let Some(thread) = thread {
                self.scale_thread(edit, thread, &pause.stretch, Remaining::AFTER_REMEDY);
            }
        }
    }

    fn leader_of(&self, process: u32) -> Option<usize> {
        let tracks = &self.part.view.trace.tracks;
        let mut threads = self.built.threads.iter();
        let leader =
            threads.find(|&(&thread, nodes)| nodes.leads && tracks[thread].process == process);
        leader.map(|(&thread, _)| thread)
    }

    fn shorten(&self, edit: &mut Edit, process: u32, time: &Range<i64>, ns: i64) {
        let view = self.part.view;
        let mut nodes: Vec<NodeId> = Vec::new();
        for thread in view
            .thread_ids()
            .filter(|&it| view.trace.tracks[it].process == process)
        {
            let calls = view.tree.rows_starting_in(thread, time.clone());
            let work = calls.flat_map(|call| view.launched_by(call).chain([call]));
            nodes.extend(work.filter_map(|row| self.built.node_of(row)));
        }
        if let Some(leader) = self.leader_of(process) {
            nodes.extend(segments_touching(&self.built.threads[&leader], time).map(|it| it.node));
        }
        let late_batches = self
            .built
            .workers
            .iter()
            .filter(|it| time.contains(&it.time.end));
        nodes.extend(late_batches.map(|it| it.node));

        let ns_of = |node: NodeId| self.built.graph.nodes[node as usize].ns;
        nodes.sort_by(|&a, &b| ns_of(b).total_cmp(&ns_of(a)));
        let mut rest_ns = ns as f64;
        for node in nodes {
            if rest_ns <= 0.0 {
                break;
            }
            edit.scaled_parts.push(ScaledPart {
                node,
                time: 0.0..rest_ns.min(ns_of(node)),
                remaining: Remaining::AFTER_REMEDY,
            });
            rest_ns -= ns_of(node);
        }
    }

    fn scale_launch(&self, edit: &mut Edit, work: usize, remaining: Remaining) {
        if let Some((thread, segment)) = self.segment_that_launches(work) {
            let remaining = self.outside_cpu_ops(thread, segment, remaining);
            edit.scaled.push((segment.node, remaining));
        }
    }

    /// The host's time that goes into launching this work alone, with the thread that it is on.
    fn segment_that_launches(&self, work: usize) -> Option<(usize, &'a Segment)> {
        let view = self.part.view;
        let spans = &view.trace.spans;
        let launch = spans.launch_of(work)?;
        if view.launched_by(launch).nth(1).is_some() {
            return None;
        }
        let (thread, nodes) = self.owner_of_thread(spans.track[launch] as usize)?;
        let issued_ns = spans.issued_at(work);
        let next = nodes.segments.partition_point(|it| it.time.end < issued_ns);
        let segment = nodes.segments.get(next)?;
        let ends_in_launch = segment.time.end <= spans.end(launch);
        (ends_in_launch && is_only_launching(segment)).then_some((thread, segment))
    }

    fn capture_graphs(&self, edit: &mut Edit) {
        for (&thread, nodes) in &self.built.threads {
            let rows_of_launches = nodes.segments.split(|it| !is_only_launching(it));
            let captured = rows_of_launches.filter(|it| it.len() >= MIN_LAUNCHES_IN_GRAPH);
            for segment in captured.flatten() {
                let remaining = self.outside_cpu_ops(thread, segment, Remaining::AFTER_REMEDY);
                edit.scaled.push((segment.node, remaining));
            }
        }
    }

    /// What is left of a segment, if its ops that compute on the CPU are not changed.
    #[inline]
    fn outside_cpu_ops(&self, thread: usize, segment: &Segment, remaining: Remaining) -> Remaining {
        let ns = length(&segment.time);
        if ns < MIN_CPU_OP_NS {
            return remaining;
        }
        let long_ops = self.long_ops.get_or_init(|| {
            let threads = self.built.threads.iter();
            threads
                .map(|(&thread, nodes)| (thread, self.long_ops_of(thread, nodes)))
                .collect()
        });
        let own_work = share(time_in_ops(&long_ops[&thread], &segment.time), ns);
        remaining.of_share(1.0 - own_work.unwrap_or(0.0) as f32)
    }

    fn long_ops_of(&self, thread: usize, nodes: &ThreadNodes) -> Vec<Range<i64>> {
        let view = self.part.view;
        let spans = &view.trace.spans;
        let threads = nodes.helpers.iter().copied().chain([thread]);
        let rows = threads.flat_map(|thread| view.tree.rows(thread));
        let is_long_op =
            |&row: &usize| spans.duration[row] >= MIN_CPU_OP_NS && spans.kind[row] == Kind::Op;
        let mut ops: Vec<Range<i64>> = rows
            .filter(is_long_op)
            .map(|row| spans.stretch(row))
            .collect();
        ops.sort_by_key(|op| op.start);
        ops
    }
}

/// Whether a segment is only the cost of launching. One beside a wait is not, and nor is a long one, in
/// which the host does other work.
fn is_only_launching(segment: &Segment) -> bool {
    segment.is_between_launches && length(&segment.time) < MIN_LONG_NS
}

/// The time that some ops take which lie wholly between two launches. They launch nothing, and so
/// compute on the CPU.
#[inline]
fn time_in_ops(ops: &[Range<i64>], between_launches: &Range<i64>) -> i64 {
    let later = &ops[ops.partition_point(|op| op.start < between_launches.start)..];
    let begun = later
        .iter()
        .take_while(|op| op.start < between_launches.end);
    let inside = begun.filter(|op| op.end <= between_launches.end);
    Intervals::union(inside.cloned().collect()).time_in(between_launches)
}

fn segments_touching<'n>(
    nodes: &'n ThreadNodes,
    time: &Range<i64>,
) -> impl Iterator<Item = &'n Segment> {
    let first = nodes
        .segments
        .partition_point(|it| it.time.end <= time.start);
    nodes.segments[first..]
        .iter()
        .take_while(|it| it.time.start < time.end)
}
