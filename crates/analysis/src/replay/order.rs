//! Puts a graph's nodes in an order in which each comes after all that it waits for.

use super::graph::{Edge, EdgeKind, Graph, NodeId};

/// An [`Edge`], as the node that it leads to has it. A replay is as fast as these can be read from memory.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    pub(super) from: NodeId,
    pub(super) lag_ns: f64,
    pub(super) kind: EdgeKind,
}

impl Incoming {
    const SAYS_NOTHING: Self = Self {
        from: Edge::ORIGIN,
        lag_ns: f64::NEG_INFINITY,
        kind: EdgeKind::Order,
    };
}

/// The nodes in order, each with the edges that lead to it.
pub(super) struct Order {
    pub(super) nodes: Vec<NodeId>,
    /// They are grouped by the node that they lead to.
    edges: Vec<Incoming>,
    /// For each node, where its group begins. One more entry ends the last.
    first_edges: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    Open,
    Done,
}

impl Order {
    /// Takes the edges out of the graph.
    pub(super) fn of(graph: &mut Graph) -> Self {
        let unsorted = std::mem::take(&mut graph.edges);
        let mut first_edges = vec![0u32; graph.nodes.len() + 1];
        for edge in &unsorted {
            first_edges[edge.to as usize] += 1;
        }
        for node in 1..first_edges.len() {
            first_edges[node] += first_edges[node - 1];
        }
        // Each group is filled from its end, which leaves its entry at its beginning.
        let mut edges = vec![Incoming::SAYS_NOTHING; unsorted.len()];
        for Edge {
            from,
            to,
            lag_ns,
            kind,
        } in unsorted.into_iter().rev()
        {
            first_edges[to as usize] -= 1;
            edges[first_edges[to as usize] as usize] = Incoming { from, lag_ns, kind };
        }
        let mut order = Self {
            nodes: Vec::with_capacity(graph.nodes.len()),
            edges,
            first_edges,
        };
        order.sort();
        order
    }

    #[inline]
    pub(super) fn edges_to(&self, node: NodeId) -> &[Incoming] {
        let node = node as usize;
        &self.edges[self.first_edges[node] as usize..self.first_edges[node + 1] as usize]
    }

    /// A damaged trace can make a circle. The edge that closes one is made to say nothing.
    fn sort(&mut self) {
        let mut visits = vec![Visit::NotYet; self.first_edges.len() - 1];
        // Each entry is a node, and the place of the next of its edges to follow.
        let mut path: Vec<(usize, usize)> = Vec::new();
        for root in 0..visits.len() {
            if visits[root] == Visit::NotYet {
                path.push((root, self.first_edges[root] as usize));
            }
            while let Some((node, place)) = path.pop() {
                if place == self.first_edges[node + 1] as usize {
                    visits[node] = Visit::Done;
                    self.nodes.push(node as NodeId);
                    continue;
                }
                visits[node] = Visit::Open;
                path.push((node, place + 1));
                let edge = &mut self.edges[place];
                let from = edge.from as usize;
                match visits.get(from) {
                    Some(Visit::NotYet) => path.push((from, self.first_edges[from] as usize)),
                    Some(Visit::Open) => *edge = Incoming::SAYS_NOTHING,
                    Some(Visit::Done) | None => {}
                }
            }
        }
    }
}
