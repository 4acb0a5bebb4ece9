//! One rank's call of a collective, a send or a receive.

use devprof_trace::group_call::{CallState, GroupCall};
use devprof_trace::{element_bytes, rank_list};
use serde::{Deserialize, Serialize};

use crate::collective_names::{CollectiveKind, kind_named};

/// A shorter wait at the end of a recording is one that any healthy job may be caught in.
pub(super) const MIN_WAIT_NS: i64 = 2_000_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) kind: CollectiveKind,
    pub(super) is_send: bool,
    pub(super) at_ns: i64,
    pub(super) facts: GroupCall,
    /// Where it was made, as an index into its rank's `call_sites`.
    pub(super) site: Option<usize>,
}

impl Call {
    pub(super) fn new(name: &str, at_ns: i64, facts: GroupCall) -> Self {
        // NCCL's barrier is called `all_reduce_barrier`, and does pair with an all-reduce.
        let kind = kind_named(name);
        Self {
            kind,
            is_send: kind == CollectiveKind::SendRecv && name.contains("send"),
            at_ns,
            facts,
            site: None,
        }
    }

    pub(super) fn is_between_two(&self) -> bool {
        self.kind == CollectiveKind::SendRecv
    }

    pub(super) fn receives_from_anyone(&self) -> bool {
        self.is_between_two() && self.facts.peer.is_none()
    }

    pub(super) fn is_only_a_number(&self) -> bool {
        self.kind == CollectiveKind::Unknown && self.facts.state == CallState::Completed
    }

    pub(super) fn is_known_unfinished(&self) -> bool {
        matches!(self.facts.state, CallState::Pending | CallState::Started)
    }

    /// Whether no rank can finish it before all have joined. A broadcast's root, for one, can.
    pub(super) fn needs_everyone(&self) -> bool {
        use CollectiveKind::*;
        matches!(
            self.kind,
            AllReduce | AllGather | ReduceScatter | AllToAll | Barrier
        )
    }

    /// Its size, if that must be the same on all ranks.
    pub(super) fn common_bytes(&self) -> Option<u64> {
        use CollectiveKind::*;
        if !matches!(
            self.kind,
            AllReduce | AllGather | Broadcast | Reduce | ReduceScatter
        ) {
            return None;
        }
        let element_size = element_bytes(self.facts.dtype.as_deref()?)?;
        self.facts.elements?.checked_mul(element_size)
    }

    /// Its type, if that must be the same on all ranks. A call that only copies needs just the bytes.
    pub(super) fn common_dtype(&self) -> Option<&str> {
        use CollectiveKind::*;
        let reduces = matches!(self.kind, AllReduce | Reduce | ReduceScatter);
        self.facts.dtype.as_deref().filter(|_| reduces)
    }

    /// The rank of its root in the whole job.
    pub(super) fn root_rank(&self) -> Option<u32> {
        let position = self.facts.root? as usize;
        rank_list::read(&self.facts.members)?.get(position).copied()
    }

    pub(super) fn kind_in_words(&self) -> &'static str {
        match self.kind {
            CollectiveKind::AllGather => "all-gather",
            CollectiveKind::AllReduce => "all-reduce",
            CollectiveKind::AllToAll => "all-to-all",
            CollectiveKind::Barrier => "barrier",
            CollectiveKind::Broadcast => "broadcast",
            CollectiveKind::Gather => "gather",
            CollectiveKind::Reduce => "reduce",
            CollectiveKind::ReduceScatter => "reduce-scatter",
            CollectiveKind::Scatter => "scatter",
            CollectiveKind::SendRecv if self.is_send => "send",
            CollectiveKind::SendRecv => "receive",
            CollectiveKind::Unknown => "collective",
        }
    }

    pub(super) fn group_in_words(&self) -> String {
        let group = &self.facts.group;
        match &self.facts.purpose {
            Some(purpose) => format!("group {group} ({purpose})"),
            None => format!("group {group}"),
        }
    }

    /// Gives a text such as `all-reduce 22 of group 0`.
    pub(super) fn in_words(&self) -> String {
        self.in_words_with(&self.group_in_words())
    }

    /// Leaves out the group's description, which is too long for a table.
    pub(super) fn in_brief(&self) -> String {
        self.in_words_with(&format!("group {}", self.facts.group))
    }

    fn in_words_with(&self, group: &str) -> String {
        let kind = self.kind_in_words();
        if self.is_between_two() {
            return format!("a {kind} in {group}");
        }
        format!("{kind} {} of {group}", self.facts.sequence)
    }
}
