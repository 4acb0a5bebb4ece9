//! One change, as what it does to a graph's nodes.
//!
//! Edits multiply times and remove edges. So their order does not matter, and two that aim at the same
//! moment do not save it twice.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::graph::{Graph, NodeId, Process};
use crate::mend::Remaining;

/// A part of one node's time, which is scaled.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ScaledPart {
    pub(super) node: NodeId,
    /// It counts from the node's start.
    pub(super) time: Range<f64>,
    pub(super) remaining: Remaining,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) scaled: Vec<(NodeId, Remaining)>,
    pub(super) scaled_parts: Vec<ScaledPart>,
    /// Nodes that run beside the others, each with the share of it that still holds those up.
    pub(super) overlapped: Vec<(NodeId, Remaining)>,
    /// Nodes that no longer wait for the device.
    pub(super) unblocked: Vec<NodeId>,
    /// Nodes that start with no delay.
    pub(super) undelayed: Vec<NodeId>,
    /// The index of a process that no longer holds up the others, as it has become like them.
    pub(super) mended_straggler: Option<usize>,
}

impl Edit {
    /// The process with this index becomes like the others.
    pub(crate) fn without_straggler(process: usize) -> Self {
        Self {
            mended_straggler: Some(process),
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.scaled.is_empty()
            && self.scaled_parts.is_empty()
            && self.overlapped.is_empty()
            && self.unblocked.is_empty()
            && self.undelayed.is_empty()
            && self.mended_straggler.is_none()
    }

    /// No mean step gets shorter by more than all the time that the edit touches. Removing an edge can
    /// gain any amount.
    pub(crate) fn most_gain_ns(&self, graph: &Graph) -> f64 {
        if !self.unblocked.is_empty()
            || !self.undelayed.is_empty()
            || self.mended_straggler.is_some()
        {
            return f64::INFINITY;
        }
        let whole_nodes = self.scaled.iter().chain(&self.overlapped);
        let whole_ns: f64 = whole_nodes
            .map(|&(node, _)| graph.nodes[node as usize].ns)
            .sum();
        let parts_ns: f64 = self
            .scaled_parts
            .iter()
            .map(|it| it.time.end - it.time.start)
            .sum();
        let fewest_steps = graph
            .processes
            .iter()
            .map(Process::divisor)
            .reduce(f64::min);
        (whole_ns + parts_ns) / fewest_steps.unwrap_or(1.0)
    }

    /// Adds an edit of a graph whose nodes now begin at `first_node`.
    pub(crate) fn append(&mut self, other: Self, first_node: NodeId) {
        let moved = |(node, remaining): (NodeId, Remaining)| (node + first_node, remaining);
        self.scaled.extend(other.scaled.into_iter().map(moved));
        self.overlapped
            .extend(other.overlapped.into_iter().map(moved));
        self.scaled_parts
            .extend(other.scaled_parts.into_iter().map(|part| ScaledPart {
                node: part.node + first_node,
                ..part
            }));
        self.unblocked
            .extend(other.unblocked.iter().map(|node| node + first_node));
        self.undelayed
            .extend(other.undelayed.iter().map(|node| node + first_node));
    }

    /// A finding that holds on several devices asks for the same thing on the host once for each.
    pub(super) fn remove_repeats(&mut self) {
        for nodes in [&mut self.scaled, &mut self.overlapped] {
            nodes.sort_by_key(|&(node, _)| node);
            nodes.dedup();
        }
        self.scaled_parts
            .sort_by_key(|part| (part.node, part.time.start as i64));
        self.scaled_parts.dedup();
    }
}
