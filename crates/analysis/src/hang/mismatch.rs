//! Finds the first collective for which the ranks of a group made different calls.

use std::collections::BTreeMap;

use devprof_text::count;
use devprof_trace::group_call::CallState;

use super::call::Call;
use super::job::{Channel, Job};
use crate::collective_names::CollectiveKind;

/// The calls that have one number, in sets of those that agree. The largest set is first.
pub(super) struct Mismatch<'a>(pub(super) Vec<Vec<&'a Call>>);

impl<'a> Mismatch<'a> {
    pub(super) fn find(job: &Job<'a>) -> Option<Self> {
        let channels = job.channels.iter().filter(|it| !it.ranks.is_empty());
        let all = channels.filter_map(|channel| Self::in_channel(job, channel));
        all.min_by_key(|mismatch| mismatch.0[0][0].at_ns)
    }

    fn in_channel(job: &Job, channel: &Channel<'a>) -> Option<Self> {
        let mut by_number = BTreeMap::<u64, Vec<&Call>>::new();
        for calls in channel.calls.values() {
            // Calls that were coalesced share a number, and the first stands for all.
            for same in calls.chunk_by(|a, b| a.facts.sequence == b.facts.sequence) {
                let call = same[0];
                if !call.is_between_two() && call.kind != CollectiveKind::Unknown {
                    by_number.entry(call.facts.sequence).or_default().push(call);
                }
            }
        }
        let unsettled = by_number
            .into_values()
            .filter(|calls| !has_passed(job, channel, calls));
        unsettled.map(agreeing_sets).find(|it| it.0.len() > 1)
    }

    /// Says what the ranks of one set called. The type is named only where that differs.
    pub(super) fn call_in_words(&self, call: &Call) -> String {
        let mut text = call.kind_in_words().to_owned();
        if let Some(bytes) = call.common_bytes() {
            text += &format!(" on {} bytes", count(bytes));
        }
        let mut dtypes = self.0.iter().filter_map(|set| set[0].common_dtype());
        if let Some(dtype) = call.common_dtype()
            && dtypes.any(|other| other != dtype)
        {
            text += &format!(" of {dtype}");
        }
        if let Some(root) = call.root_rank() {
            text += &format!(" with rank {root} as its root");
        }
        text
    }

    /// The ranks that differ from most. If no call is the most common, all are to blame.
    pub(super) fn odd_calls(&self) -> impl Iterator<Item = &'a Call> {
        let has_majority = self.0[0].len() > self.0[1].len();
        self.0[usize::from(has_majority)..]
            .iter()
            .flatten()
            .copied()
    }
}

/// Whether the job got past these calls, so that any difference between them did no harm.
fn has_passed(job: &Job, channel: &Channel, calls: &[&Call]) -> bool {
    calls.iter().all(|call| match call.facts.state {
        CallState::Completed => true,
        CallState::Pending | CallState::Started => false,
        CallState::Called => {
            let rank = job.ranks.get(&call.facts.rank);
            let is_over = rank.is_some_and(|rank| rank.is_dump || rank.has_exited);
            is_over && channel.reached_by_all > call.facts.sequence
        }
    })
}

fn agreeing_sets(calls: Vec<&Call>) -> Mismatch<'_> {
    let has_sizes = calls.iter().all(|call| call.common_bytes().is_some());
    let has_roots = calls.iter().all(|call| call.facts.root.is_some());
    let mut by_signature = BTreeMap::<_, Vec<&Call>>::new();
    for call in calls {
        let signature = (
            call.kind,
            call.common_bytes().filter(|_| has_sizes),
            call.common_dtype().filter(|_| has_sizes),
            call.facts.root.filter(|_| has_roots),
        );
        by_signature.entry(signature).or_default().push(call);
    }
    let mut sets: Vec<_> = by_signature.into_values().collect();
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    Mismatch(sets)
}
