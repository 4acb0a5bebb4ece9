//! Replays a graph.

use std::collections::BTreeMap;

use super::durations;
use super::edit::Edit;
use super::graph::{Edge, EdgeKind, Graph, LaneId, NodeId, Spent};
use super::order::{Incoming, Order};
use crate::mend::Outcome;

/// A graph that is ready to be replayed many times.
pub(crate) struct Replayer {
    pub(crate) graph: Graph,
    pub(super) order: Order,
    /// For each lane, the share of its nodes' time that it had to spend in its window. It is under 1
    /// for a queue that ran several things at once, and for a thread that had begun early.
    lane_shares: Vec<f64>,
    /// Whether the worst outcome has the [`EdgeKind::Pinned`] edges.
    pub(crate) uses_pins: bool,
}

/// What edits have done to a node, besides changing its time.
#[derive(Clone, Copy, Default)]
struct Freedoms {
    is_overlapped: bool,
    is_unblocked: bool,
    is_undelayed: bool,
}

/// The time of a lane's nodes. Overlapped work has moved to queues of its own, with one for each
/// [`Spent`]. The last entry is for the work that stays.
type LaneLoad = [f64; Spent::COUNT + 1];

/// When everything happens in one replay.
pub(crate) struct Replay<'r> {
    pub(super) replayer: &'r Replayer,
    outcome: Outcome,
    /// How long each node takes.
    pub(crate) durations: Vec<f64>,
    /// For each node, how long it holds up those after it. Only an overlapped node takes longer, so
    /// this is empty while there is none.
    holds: Vec<f64>,
    /// For each node, when those after it can go on. That is its end, unless it is overlapped.
    pub(super) releases: Vec<f64>,
    freedoms: Vec<Freedoms>,
    mended_straggler: Option<usize>,
    /// For each window, its busiest lane with that one's time.
    pub(super) busiest_lanes: Vec<(LaneId, f64)>,
}

impl Replayer {
    pub(crate) fn new(mut graph: Graph) -> Self {
        let order = Order::of(&mut graph);
        let mut loads = vec![0.0; graph.lanes.len()];
        for node in &graph.nodes {
            loads[node.lane as usize] += node.ns;
        }
        let lane_shares = graph.lanes.iter().zip(loads).map(|(lane, load_ns)| {
            let measured = &graph.windows[lane.window as usize].measured;
            ((measured.end - measured.start) / load_ns).min(1.0)
        });
        Self {
            lane_shares: lane_shares.collect(),
            uses_pins: false,
            order,
            graph,
        }
    }

    pub(crate) fn replay(&self, edits: &[&Edit], outcome: Outcome) -> Replay<'_> {
        let durations = durations::after(&self.graph, edits, outcome);
        let mut replay = Replay {
            replayer: self,
            outcome,
            holds: Vec::new(),
            releases: Vec::new(),
            freedoms: vec![Freedoms::default(); durations.len()],
            durations,
            mended_straggler: edits.iter().find_map(|edit| edit.mended_straggler),
            busiest_lanes: Vec::new(),
        };
        for edit in edits {
            replay.free_nodes(edit);
        }
        let mut loads = vec![LaneLoad::default(); self.graph.lanes.len()];
        replay.releases = replay.find_releases(&mut loads);
        replay.busiest_lanes = replay.find_busiest_lanes(&loads);
        replay
    }
}

impl Replay<'_> {
    fn free_nodes(&mut self, edit: &Edit) {
        if self.holds.is_empty() && !edit.overlapped.is_empty() {
            self.holds = self.durations.clone();
        }
        for &(node, remaining) in &edit.overlapped {
            self.holds[node as usize] *= remaining.in_outcome(self.outcome);
            self.freedoms[node as usize].is_overlapped = true;
        }
        for &node in &edit.unblocked {
            self.freedoms[node as usize].is_unblocked = true;
        }
        for &node in &edit.undelayed {
            self.freedoms[node as usize].is_undelayed = true;
        }
    }

    fn holds(&self) -> &[f64] {
        if self.holds.is_empty() {
            &self.durations
        } else {
            &self.holds
        }
    }

    /// A plan spends most of its time here. The lanes' loads are summed in the same loop, since each of
    /// the two sums mostly waits for its own last result.
    fn find_releases(&self, loads: &mut [LaneLoad]) -> Vec<f64> {
        let holds = self.holds();
        let mut releases = vec![0.0; holds.len()];
        for &node in &self.replayer.order.nodes {
            releases[node as usize] = self.find_start(node, &releases) + holds[node as usize];
            self.add_load(node, loads);
        }
        releases
    }

    #[inline(always)]
    fn find_start(&self, node: NodeId, releases: &[f64]) -> f64 {
        let is_undelayed = self.freedoms[node as usize].is_undelayed;
        let mut start = f64::NEG_INFINITY;
        for edge in self.replayer.order.edges_to(node) {
            let end = releases.get(edge.from as usize).copied();
            // Nearly all edges take the first branch.
            let earliest = match end {
                Some(end) if edge.kind == EdgeKind::Order && !is_undelayed => end + edge.lag_ns,
                _ => self.earliest_after(end, edge, node),
            };
            start = if earliest > start { earliest } else { start };
        }
        if start > f64::NEG_INFINITY {
            return start;
        }
        let graph = &self.replayer.graph;
        graph.windows[graph.lane_of(node).window as usize]
            .measured
            .start
    }

    /// When an edge lets its node start. One that has been removed gives minus infinity.
    #[inline]
    pub(super) fn earliest_by(&self, edge: &Incoming, node: NodeId) -> f64 {
        self.earliest_after(self.releases.get(edge.from as usize).copied(), edge, node)
    }

    /// `end` is the release of the node that the edge comes from, if it comes from one.
    #[inline(always)]
    fn earliest_after(&self, end: Option<f64>, edge: &Incoming, node: NodeId) -> f64 {
        let freedoms = self.freedoms[node as usize];
        let is_removed = match edge.kind {
            EdgeKind::Wait => freedoms.is_unblocked,
            EdgeKind::Pinned if !self.replayer.uses_pins => true,
            EdgeKind::Doubtful | EdgeKind::Pinned => {
                self.outcome != Outcome::Worst || freedoms.is_undelayed
            }
            EdgeKind::Arrival => self.is_of_mended_straggler(edge.from),
            EdgeKind::Order | EdgeKind::Unseen | EdgeKind::AllArrived => false,
        };
        if is_removed {
            return f64::NEG_INFINITY;
        }
        let Some(end) = end else {
            return edge.lag_ns;
        };
        if freedoms.is_undelayed && edge.kind != EdgeKind::AllArrived {
            return end + edge.lag_ns.min(0.0);
        }
        end + edge.lag_ns
    }

    fn is_of_mended_straggler(&self, node: NodeId) -> bool {
        node != Edge::ORIGIN && self.mended_straggler == Some(self.replayer.graph.process_of(node))
    }

    #[inline]
    fn add_load(&self, id: NodeId, loads: &mut [LaneLoad]) {
        let id = id as usize;
        let node = &self.replayer.graph.nodes[id];
        let queue = if self.freedoms[id].is_overlapped {
            node.spent as usize
        } else {
            Spent::COUNT
        };
        loads[node.lane as usize][queue] += self.durations[id];
    }

    fn find_busiest_lanes(&self, loads: &[LaneLoad]) -> Vec<(LaneId, f64)> {
        let graph = &self.replayer.graph;
        let mut busiest = vec![(0, 0.0); graph.windows.len()];
        for (id, lane) in graph.lanes.iter().enumerate() {
            let load_ns = loads[id].into_iter().fold(0.0, f64::max) * self.replayer.lane_shares[id];
            if load_ns > busiest[lane.window as usize].1 {
                busiest[lane.window as usize] = (id as LaneId, load_ns);
            }
        }
        busiest
    }

    pub(crate) fn start_of(&self, node: NodeId) -> f64 {
        self.releases[node as usize] - self.holds()[node as usize]
    }

    /// The time from a window's start until all its nodes are done.
    pub(super) fn path_ns(&self, window: usize) -> f64 {
        let window = &self.replayer.graph.windows[window];
        (self.releases[window.end as usize] - window.measured.start).max(0.0)
    }

    /// The index of the process whose mean step is longest, with that time.
    ///
    /// A lane may have got ahead before a window began. A longer run would use that lead up, so no
    /// window counts as shorter than its busiest lane.
    pub(crate) fn slowest_process(&self) -> (usize, f64) {
        let graph = &self.replayer.graph;
        let mut times = vec![0.0; graph.processes.len()];
        for (id, window) in graph.windows.iter().enumerate() {
            let (_, load_ns) = self.busiest_lanes[id];
            let process = window.process as usize;
            times[process] += self.path_ns(id).max(load_ns) / graph.processes[process].divisor();
        }
        let counted = times
            .into_iter()
            .enumerate()
            .filter(|&(id, _)| Some(id) != self.mended_straggler);
        counted
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default()
    }

    /// The time of a mean step, or of a run that has no steps.
    pub(crate) fn step_ns(&self) -> f64 {
        self.slowest_process().1
    }

    /// The time for which the busiest lane of the slowest process is at work in a mean step.
    pub(crate) fn busiest_lane_ns(&self) -> f64 {
        let graph = &self.replayer.graph;
        let (process, _) = self.slowest_process();
        let windows = graph.windows.iter().zip(&self.busiest_lanes);
        let own = windows.filter(|(window, _)| window.process as usize == process);
        own.map(|(_, (_, load_ns))| load_ns).sum::<f64>() / graph.processes[process].divisor()
    }

    /// The time of all kernels and copies in a mean step, on the device that has most. A collective's
    /// includes its wait for other ranks, as in a trace.
    pub(crate) fn device_ns(&self) -> Option<f64> {
        let graph = &self.replayer.graph;
        let mut loads = vec![0.0; graph.lanes.len()];
        for (node, ns) in graph.nodes.iter().zip(&self.durations) {
            loads[node.lane as usize] += ns;
        }
        for collective in &graph.collectives {
            let waited_ns = self.start_of(collective.exchange) - self.start_of(collective.arrival);
            loads[graph.nodes[collective.exchange as usize].lane as usize] += waited_ns;
        }
        let mut devices = BTreeMap::<(u32, u32), f64>::new();
        for (lane, load_ns) in graph.lanes.iter().zip(loads) {
            let process = graph.windows[lane.window as usize].process;
            let is_mended = Some(process as usize) == self.mended_straggler;
            if let Some(device) = lane.role.device().filter(|_| !is_mended) {
                let divisor = graph.processes[process as usize].divisor();
                *devices.entry((process, device)).or_default() += load_ns / divisor;
            }
        }
        devices.into_values().reduce(f64::max)
    }
}
