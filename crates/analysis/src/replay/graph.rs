//! The graph that is replayed. Its times are nanoseconds since its part began.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::owner::Owner;
use crate::tables::ranks::Participation;

/// An index into [`Graph::nodes`].
pub(crate) type NodeId = u32;
/// An index into [`Graph::lanes`].
pub(crate) type LaneId = u32;

/// What some time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Spent {
    Compute,
    Communication,
    Copies,
    DataLoader,
    Host,
}

impl Spent {
    pub(crate) const COUNT: usize = 5;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Node {
    /// How long it took. A node that only marks a moment takes no time.
    pub(crate) ns: f64,
    pub(crate) lane: LaneId,
    pub(crate) spent: Spent,
}

/// `to` starts no earlier than `lag_ns` after `from` has ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Edge {
    /// With [`Edge::ORIGIN`], the lag counts from the start of the part.
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    /// It is negative where two clocks disagree.
    pub(crate) lag_ns: f64,
    pub(crate) kind: EdgeKind,
}

impl Edge {
    pub(crate) const ORIGIN: NodeId = NodeId::MAX;
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum EdgeKind {
    /// The order of a thread or a queue, a launch, an event, or a full launch queue.
    Order,
    /// The host chose to wait, so a change can remove it.
    Wait,
    /// Its lag stands for something that is not in the trace, such as a launch or another process.
    Unseen,
    /// The trace neither shows it nor rules it out, so only the worst outcome has it.
    Doubtful,
    /// It holds work that waited for something unseen to its measured start, since that thing may come
    /// no earlier. Only the worst outcome has it, and only in a trace with much of such waiting.
    Pinned,
    /// It leads from one rank's arrival at a collective to the node at which all have arrived.
    Arrival,
    /// It leads from there to one rank's exchange.
    AllArrived,
}

/// A thread, a queue or a data loader's workers, in one window. It does one thing at a time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Lane {
    /// An index into [`Graph::windows`].
    pub(crate) window: u32,
    pub(crate) role: LaneRole,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum LaneRole {
    Thread,
    Workers,
    /// A queue of the device with this number.
    Queue(u32),
}

impl LaneRole {
    pub(crate) fn device(self) -> Option<u32> {
        match self {
            Self::Queue(device) => Some(device),
            Self::Thread | Self::Workers => None,
        }
    }
}

/// Some steps that follow each other with no pause, or a run that has no steps. Whatever came before
/// it stays as it was measured, so it always starts at the same moment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Window {
    /// An index into [`Graph::processes`].
    pub(crate) process: u32,
    pub(crate) measured: Range<f64>,
    /// The node that marks its end.
    pub(crate) end: NodeId,
}

/// A process that is replayed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) owner: Owner,
    /// The measured time of each step in its windows. It is empty for a run with no steps.
    pub(crate) steps_ns: Vec<i64>,
    /// Whether some work seems to start well before what it depends on has ended.
    pub(crate) has_contradictions: bool,
    /// Whether it has several busy queues, and its trace does not say how they wait for each other.
    pub(crate) lacks_event_ids: bool,
    /// Whether the selection leaves out some of its devices.
    pub(crate) lacks_devices: bool,
    /// The nodes of a step of median length, for drawing.
    pub(crate) typical_step: Vec<NodeId>,
}

impl Process {
    /// What its windows' time is divided by, to get that of a mean step.
    pub(crate) fn divisor(&self) -> f64 {
        self.steps_ns.len().max(1) as f64
    }
}

/// One rank's part in a collective.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Collective {
    /// The name of its process group.
    pub(crate) group: String,
    pub(crate) measured: Participation,
    /// The node that marks when the rank is ready for it.
    pub(crate) arrival: NodeId,
    /// The node of the exchange. Until the ranks are joined, this includes waiting for the others.
    pub(crate) exchange: NodeId,
    /// Whether it has been matched with other ranks' parts.
    pub(crate) is_joined: bool,
    /// The bytes that cross one rank's link.
    pub(crate) bus_bytes: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// They are in no particular order.
    pub(crate) edges: Vec<Edge>,
    pub(crate) lanes: Vec<Lane>,
    pub(crate) windows: Vec<Window>,
    pub(crate) processes: Vec<Process>,
    pub(crate) collectives: Vec<Collective>,
    /// Whether a limit on its size has left out later steps.
    pub(crate) is_cut_short: bool,
}

impl Graph {
    #[inline]
    pub(crate) fn add_node(&mut self, lane: LaneId, spent: Spent, ns: f64) -> NodeId {
        self.nodes.push(Node { ns, lane, spent });
        self.nodes.len() as NodeId - 1
    }

    #[inline]
    pub(crate) fn add_edge(&mut self, from: NodeId, to: NodeId, lag_ns: f64, kind: EdgeKind) {
        self.edges.push(Edge {
            from,
            to,
            lag_ns,
            kind,
        });
    }

    #[inline]
    pub(crate) fn lane_of(&self, node: NodeId) -> &Lane {
        &self.lanes[self.nodes[node as usize].lane as usize]
    }

    /// The index of the process that a node belongs to.
    pub(crate) fn process_of(&self, node: NodeId) -> usize {
        self.windows[self.lane_of(node).window as usize].process as usize
    }

    /// The index of the process whose mean step was measured to be longest, with that time.
    pub(crate) fn slowest_measured(&self) -> (usize, f64) {
        let mut times = vec![0.0; self.processes.len()];
        for window in &self.windows {
            let process = window.process as usize;
            times[process] +=
                (window.measured.end - window.measured.start) / self.processes[process].divisor();
        }
        let processes = times.into_iter().enumerate();
        processes
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default()
    }

    /// Adds another part's graph beside this one. The ids of its nodes grow by the number of nodes
    /// that were here.
    pub(crate) fn append(&mut self, mut other: Self) {
        if self.processes.is_empty() {
            *self = other;
            return;
        }
        let nodes = self.nodes.len() as NodeId;
        for node in &mut other.nodes {
            node.lane += self.lanes.len() as LaneId;
        }
        for edge in &mut other.edges {
            edge.to += nodes;
            if edge.from != Edge::ORIGIN {
                edge.from += nodes;
            }
        }
        for lane in &mut other.lanes {
            lane.window += self.windows.len() as u32;
        }
        for window in &mut other.windows {
            window.process += self.processes.len() as u32;
            window.end += nodes;
        }
        for process in &mut other.processes {
            for node in &mut process.typical_step {
                *node += nodes;
            }
        }
        for collective in &mut other.collectives {
            collective.arrival += nodes;
            collective.exchange += nodes;
        }
        self.is_cut_short |= other.is_cut_short;
        self.nodes.append(&mut other.nodes);
        self.edges.append(&mut other.edges);
        self.lanes.append(&mut other.lanes);
        self.windows.append(&mut other.windows);
        self.processes.append(&mut other.processes);
        self.collectives.append(&mut other.collectives);
    }
}
