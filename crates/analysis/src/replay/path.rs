//! Says what a replayed step is made of, along the chain of nodes that its end had to wait for.

use super::graph::{Edge, EdgeKind, Spent};
use super::run::Replay;
use crate::bound_by::BoundBy;
use crate::timeline::PathParts;

impl PathParts {
    /// What the largest part is.
    pub(crate) fn bound_by(&self, has_device: bool) -> BoundBy {
        let host = if has_device {
            BoundBy::Host
        } else {
            BoundBy::Cpu
        };
        let parts = [
            (
                self.latency_ns.saturating_add(self.unknown_ns),
                BoundBy::Waiting,
            ),
            (self.copies_ns, BoundBy::Copies),
            (self.communication_ns, BoundBy::Communication),
            (self.data_loader_ns, BoundBy::DataLoader),
            (self.host_ns, host),
            (self.compute_ns, BoundBy::Kernels),
        ];
        parts
            .into_iter()
            .filter(|&(ns, _)| ns > 0)
            .max_by_key(|&(ns, _)| ns)
            .map_or(host, |(_, bound)| bound)
    }
}

#[derive(Default)]
struct Totals {
    /// It is indexed by [`Spent`].
    spent: [f64; Spent::COUNT],
    latency_ns: f64,
    unknown_ns: f64,
}

/// A place on a walk back through a window.
struct Cursor {
    now: f64,
    window_start: f64,
}

impl Cursor {
    /// Goes back to a moment, and returns the time that this passes.
    fn back_to(&mut self, ns: f64) -> f64 {
        let until = self.now;
        self.now = ns.min(until).max(self.window_start);
        until - self.now
    }
}

impl Replay<'_> {
    /// The path of the slowest process.
    pub(crate) fn path(&self) -> PathParts {
        let graph = &self.replayer.graph;
        let (process, _) = self.slowest_process();
        let mut totals = Totals::default();
        // For each lane, its time if that is what limits its window.
        let mut limiting_ns = vec![0.0; graph.lanes.len()];
        for (id, window) in graph.windows.iter().enumerate() {
            let (lane, load_ns) = self.busiest_lanes[id];
            if window.process as usize != process {
                continue;
            }
            if load_ns > self.path_ns(id) {
                limiting_ns[lane as usize] = load_ns;
            } else {
                self.walk_back(id, &mut totals);
            }
        }
        self.add_limiting_lanes(&limiting_ns, &mut totals);

        let divisor = graph.processes.get(process).map_or(1.0, |it| it.divisor());
        let in_step = |ns: f64| (ns / divisor).round() as i64;
        PathParts {
            compute_ns: in_step(totals.spent[Spent::Compute as usize]),
            communication_ns: in_step(totals.spent[Spent::Communication as usize]),
            copies_ns: in_step(totals.spent[Spent::Copies as usize]),
            data_loader_ns: in_step(totals.spent[Spent::DataLoader as usize]),
            host_ns: in_step(totals.spent[Spent::Host as usize]),
            latency_ns: in_step(totals.latency_ns),
            unknown_ns: in_step(totals.unknown_ns),
        }
    }

    /// Gives the time of each lane that limits its window to the things that it does, in proportion.
    fn add_limiting_lanes(&self, limiting_ns: &[f64], totals: &mut Totals) {
        if limiting_ns.iter().all(|&ns| ns == 0.0) {
            return;
        }
        let mut loads = vec![[0.0; Spent::COUNT]; limiting_ns.len()];
        for (node, ns) in self.replayer.graph.nodes.iter().zip(&self.durations) {
            loads[node.lane as usize][node.spent as usize] += ns;
        }
        for (load, &ns) in loads.iter().zip(limiting_ns).filter(|&(_, &ns)| ns > 0.0) {
            let whole_ns: f64 = load.iter().sum();
            for (total, part_ns) in totals.spent.iter_mut().zip(load) {
                *total += ns * part_ns / whole_ns;
            }
        }
    }

    /// The walk stays on its own rank, where waiting for the others counts as communication.
    fn walk_back(&self, window: usize, totals: &mut Totals) {
        let graph = &self.replayer.graph;
        let window_start = graph.windows[window].measured.start;
        let mut cursor = Cursor {
            now: window_start + self.path_ns(window),
            window_start,
        };
        let mut node = graph.windows[window].end;
        while node != Edge::ORIGIN && cursor.now > window_start {
            let spent = graph.nodes[node as usize].spent;
            totals.spent[spent as usize] += cursor.back_to(self.start_of(node));
            let edges = self.replayer.order.edges_to(node).iter();
            let own = edges.filter(|edge| edge.kind != EdgeKind::AllArrived);
            let timed = own.map(|edge| (edge, self.earliest_by(edge, node)));
            let Some((edge, earliest)) = timed.max_by(|a, b| a.1.total_cmp(&b.1)) else {
                break;
            };
            totals.spent[spent as usize] += cursor.back_to(earliest);
            let lag_ns = cursor.back_to(
                self.releases
                    .get(edge.from as usize)
                    .copied()
                    .unwrap_or(window_start),
            );
            match edge.kind {
                EdgeKind::Unseen => totals.unknown_ns += lag_ns,
                _ => totals.latency_ns += lag_ns,
            }
            node = edge.from;
        }
        totals.unknown_ns += cursor.back_to(window_start);
    }
}
