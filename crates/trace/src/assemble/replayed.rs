//! Gives the kernels and copies that CUDA graphs replayed the scopes that captured their nodes.

use devprof_text::counted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph_nodes::{GraphNodes, Origin};
use crate::clock::HostClock;
use crate::graphs::{ScopeMarker, TOPIC};
use crate::{CapturedId, CapturedScope, Trace, vocabulary};

/// What one stream knows of its graphs.
pub(super) struct Replayed {
    /// The row of each piece of replayed work, and its node.
    pub(super) work: Vec<(u32, u64)>,
    pub(super) nodes: GraphNodes,
    /// By their recorded ids, which their `parent` is too.
    pub(super) scopes: FxHashMap<u32, CapturedScope>,
    /// Whether CUPTI may have been attached only after some graphs were captured.
    pub(super) may_have_missed_captures: bool,
}

/// The graph launches that ran a node of which nothing is known, each by its thread and its start.
/// Rows would not do, since some are yet to be removed.
#[derive(Default)]
pub(super) struct UnknownLaunches(FxHashSet<(u32, i64)>);

impl Replayed {
    /// Work must have been linked to its launch, and no row removed.
    pub(super) fn mark_work(
        &self,
        trace: &mut Trace,
        clock: &HostClock,
        unknown: &mut UnknownLaunches,
    ) {
        // A program that marks nothing inside its captures has nothing to miss.
        let expects_scopes = self.may_have_missed_captures || !self.scopes.is_empty();
        let mut marker = ScopeMarker::default();
        let mut added = FxHashMap::default();
        for &(row, node) in &self.work {
            let row = row as usize;
            match self.nodes.origin(node, trace.spans.issued_at(row), clock) {
                Origin::Scope(id) => {
                    if let Some(scope) = self.add_scope(trace, id, &mut added) {
                        marker.mark(trace, row, scope);
                    }
                }
                Origin::OutsideScopes => {}
                Origin::Unknown => {
                    if expects_scopes && let Some(launch) = trace.spans.launch_of(row) {
                        unknown
                            .0
                            .insert((trace.spans.track[launch], trace.spans.start[launch]));
                    }
                }
            }
        }
    }

    /// A scope joins the trace only once it is needed, since most of a server's graphs never run.
    fn add_scope(
        &self,
        trace: &mut Trace,
        id: u32,
        added: &mut FxHashMap<u32, CapturedId>,
    ) -> Option<CapturedId> {
        let mut missing = Vec::new();
        let mut parent = None;
        let mut next = Some(id);
        while let Some(id) = next {
            parent = added.get(&id).copied();
            let Some(scope) = self.scopes.get(&id).filter(|_| parent.is_none()) else {
                break;
            };
            missing.push((id, *scope));
            next = scope.parent;
        }
        for (id, scope) in missing.into_iter().rev() {
            let new_id = trace.add_captured(CapturedScope { parent, ..scope });
            added.insert(id, new_id);
            parent = Some(new_id);
        }
        parent
    }
}

impl UnknownLaunches {
    /// Warns of those that the finished trace still has.
    pub(super) fn describe(mut self, trace: &mut Trace) {
        if self.0.is_empty() {
            return;
        }
        let spans = &trace.spans;
        let is_launch: Vec<bool> = trace.names.iter().map(vocabulary::launches_graph).collect();
        let mut kept = 0;
        for row in (0..spans.len()).filter(|&row| is_launch[spans.name[row].index()]) {
            kept += u64::from(self.0.remove(&(spans.track[row], spans.start[row])));
        }
        if kept > 0 {
            let launches = counted(kept, "graph launch", "graph launches");
            trace.capture.warnings.push(format!(
                "{TOPIC} in {launches}, no ops or modules are known, since devprof did not see the \
                 capture, or could not follow an update or a child graph. It sees a capture before the window only \
                 with `--api torch` or `--capture-range cudaProfilerApi`"
            ));
        }
    }
}
