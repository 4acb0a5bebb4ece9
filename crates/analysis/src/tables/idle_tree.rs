//! The idle time as a tree of calls, which the page draws as a flame graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_table::Row;
use devprof_trace::PauseKind;
use serde::{Deserialize, Serialize};

use super::by_activity::ByActivity;
use super::definition::{Merged, ReportTable};
use super::headings::HOST;
use crate::idle::{Activity, HostStacks, NodeId};
use crate::intervals::{add, sum};
use crate::part::Part;
use crate::section::Section;

/// A call with less of the time than the whole divided by this counts as a part of its caller.
const MIN_SHARE_DIVISOR: i64 = 1000;

/// The idle time of `host_functions`, by call stack. A call comes before those that it made, and the
/// costliest sibling comes first. Calls under 0.1% are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct IdleTreeRow {
    /// The function's bare name.
    pub function: String,
    /// Its file.
    pub file: Option<String>,
    /// Whether it is your own code.
    pub is_own: bool,
    /// How many calls it is inside. Its caller is the nearest row above it that is less deep.
    pub depth: u32,
    /// The idle time in it, with what it called.
    pub idle_ns: i64,
    /// The state that its thread was in for most of that time.
    pub state: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Call {
    /// The caller's index, which is lower than its own.
    caller: Option<usize>,
    function: String,
    file: Option<String>,
    is_own: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct IdleTree {
    /// Each has its time, with what it called.
    calls: Vec<(Call, i64, ByActivity)>,
    #[serde(skip)]
    indices: BTreeMap<Call, usize>,
}

impl IdleTree {
    fn index_of(&mut self, call: Call) -> usize {
        if self.indices.is_empty() {
            let known = self.calls.iter().map(|(call, ..)| call.clone());
            self.indices = known.zip(0..).collect();
        }
        *self.indices.entry(call).or_insert_with_key(|call| {
            self.calls.push((call.clone(), 0, ByActivity::default()));
            self.calls.len() - 1
        })
    }

    fn index_of_stack(
        &mut self,
        stacks: &HostStacks,
        stack: NodeId,
        known: &mut BTreeMap<NodeId, usize>,
    ) -> usize {
        if let Some(&index) = known.get(&stack) {
            return index;
        }
        let caller = stacks.node(stack).caller;
        let function = stacks.function_of(stack);
        let call = Call {
            caller: caller.map(|caller| self.index_of_stack(stacks, caller, known)),
            function: function.bare_name().into(),
            file: function.file.clone(),
            is_own: function.is_users(),
        };
        let index = self.index_of(call);
        known.insert(stack, index);
        index
    }

    fn min_ns(&self) -> i64 {
        let outermost = self.calls.iter().filter(|(call, ..)| call.caller.is_none());
        sum(outermost.map(|&(_, ns, _)| ns)) / MIN_SHARE_DIVISOR
    }
}

/// What stands for an activity, where that says more than the stack does.
fn name_of(activity: Activity, has_stack: bool) -> Option<&'static str> {
    match activity {
        Activity::Paused(PauseKind::Collection, _) => Some("(collecting garbage)"),
        Activity::Paused(PauseKind::Compile, _) => Some("(compiling)"),
        _ => (!has_stack).then_some("(no stack)"),
    }
}

impl ReportTable for IdleTree {
    type Rows = Vec<IdleTreeRow>;
    const KEEPS_ITS_ORDER: bool = true;

    fn of(Part { view, idle, .. }: &Part) -> Self {
        let mut whole = Self::default();
        if view.options.brief {
            return whole;
        }
        let mut known = BTreeMap::new();
        for charge in idle.totals_by_stack() {
            let stack = charge.stack;
            let mut index = stack.map(|it| whole.index_of_stack(&idle.stacks, it, &mut known));
            if let Some(name) = name_of(charge.activity, stack.is_some()) {
                index = Some(whole.index_of(Call {
                    caller: index,
                    function: name.into(),
                    file: None,
                    is_own: false,
                }));
            }
            while let Some((call, ns, by_state)) = index.map(|index| &mut whole.calls[index]) {
                add(ns, charge.ns);
                by_state.add(charge.activity, charge.ns);
                index = call.caller;
            }
        }
        // Merging drops the small calls.
        let mut tree = Self::default();
        tree.merge(whole);
        tree
    }

    fn merge(&mut self, other: Self) {
        let min_ns = other.min_ns();
        let mut new_indices = vec![0; other.calls.len()];
        for (old_index, (mut call, ns, by_state)) in other.calls.into_iter().enumerate() {
            // A caller has at least the time of what it calls, so it has not been dropped.
            if ns >= min_ns {
                call.caller = call.caller.map(|caller| new_indices[caller]);
                let index = self.index_of(call);
                new_indices[old_index] = index;
                add(&mut self.calls[index].1, ns);
                self.calls[index].2.merge(by_state);
            }
        }
    }

    fn into_rows(self, _: &mut Merged) -> Self::Rows {
        let min_ns = self.min_ns();
        let mut called = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for (index, (call, ns, _)) in self.calls.iter().enumerate() {
            if *ns >= min_ns {
                called.entry(call.caller).or_default().push(index);
            }
        }
        let mut rows = Vec::new();
        let mut upcoming = vec![(None, 0)];
        while let Some((index, depth)) = upcoming.pop() {
            let mut inside = called.remove(&index).unwrap_or_default();
            inside.sort_by_key(|&it| (self.calls[it].1, Reverse(&self.calls[it].0.function)));
            let inner_depth = depth + u32::from(index.is_some());
            upcoming.extend(inside.into_iter().map(|it| (Some(it), inner_depth)));
            if let Some((call, idle_ns, by_state)) = index.map(|index| self.calls[index].clone()) {
                rows.push(IdleTreeRow {
                    function: call.function,
                    file: call.file,
                    is_own: call.is_own,
                    depth,
                    idle_ns,
                    state: by_state.largest().into(),
                });
            }
        }
        rows
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        let mut section = Section::new("idle-tree", HOST).detail();
        if !rows.is_empty() {
            section.body.widget("idle_flame", move || rows);
        }
        vec![section]
    }
}
