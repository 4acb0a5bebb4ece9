//! Finds ranks that gave up waiting in their last collective, and those that joined it after that.
//!
//! Gloo ends a call that has timed out like any other, so only the times give it away.

use std::collections::BTreeMap;

use super::call::{Call, MIN_WAIT_NS};
use super::job::{Job, Placed};
use super::rank::Rank;
use super::waits::Waits;

/// Each rank is given with its own call.
#[derive(Default)]
pub(super) struct Timeouts<'a> {
    pub(super) gave_up: BTreeMap<u32, &'a Call>,
    pub(super) too_late: BTreeMap<u32, &'a Call>,
}

/// A rank with its last call.
struct LastCall<'a> {
    rank: &'a Rank,
    placed: Placed<'a>,
}

impl<'a> Timeouts<'a> {
    pub(super) fn of(job: &Job<'a>, waits: &Waits) -> Self {
        let last_calls = job.ranks.values().filter_map(|&rank| {
            let placed = *job.calls[&rank.number].last()?;
            Some(LastCall { rank, placed })
        });
        let last_calls = Vec::from_iter(last_calls);
        let mut timeouts = Self::default();
        for waiter in &last_calls {
            let Some(ended_ns) = waiter.end_of_long_wait() else {
                continue;
            };
            let mut has_given_up = waiter.was_its_last_act(waits, ended_ns);
            for late in last_calls.iter().filter(|it| it.follows(waiter, ended_ns)) {
                has_given_up = true;
                // One that was held in an earlier call until then could not have come in time.
                if late.rank.earlier_calls_ended_ns < Some(ended_ns) {
                    timeouts.too_late.insert(late.rank.number, late.placed.call);
                }
            }
            if has_given_up {
                timeouts
                    .gave_up
                    .insert(waiter.rank.number, waiter.placed.call);
            }
        }
        timeouts
    }
}

impl LastCall<'_> {
    fn end_of_long_wait(&self) -> Option<i64> {
        let ended_ns = self.rank.last_call_ended_ns?;
        (ended_ns.saturating_sub(self.placed.call.at_ns) >= MIN_WAIT_NS).then_some(ended_ns)
    }

    /// Whether this is the same collective as `waiter`'s, and was joined only after that had ended.
    /// The clocks of two hosts may disagree by any amount, so they prove nothing.
    fn follows(&self, waiter: &Self, ended_ns: i64) -> bool {
        let call = self.placed.call;
        call.at_ns > ended_ns
            && call.needs_everyone()
            && self.placed.channel == waiter.placed.channel
            && call.facts.sequence == waiter.placed.call.facts.sequence
            && self.rank.host == waiter.rank.host
    }

    /// Whether the rank was held in this call while others waited for it, and then ran no more ops
    /// and ended.
    fn was_its_last_act(&self, waits: &Waits, ended_ns: i64) -> bool {
        let rank = self.rank;
        let mut held = (waits.all.iter()).filter(|wait| wait.awaited.contains_key(&rank.number));
        rank.has_ended
            && rank.signal.is_none()
            && rank.last_work_ns <= ended_ns
            && held.any(|wait| ended_ns.saturating_sub(wait.placed.call.at_ns) >= MIN_WAIT_NS)
    }
}
