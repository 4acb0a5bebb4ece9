//! Follows the waits to the ranks that wait for nobody, and decides whether they amount to a hang.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use devprof_trace::group_call::CallState;

use super::call::{Call, MIN_WAIT_NS};
use super::job::Job;
use super::rank::{Rank, SIGTERM};
use super::row::State;
use super::timeouts::Timeouts;
use super::waits::{Reason, Wait, Waits};

/// A rank that still runs ops, as it does to evaluate a model, may keep the others waiting longer.
const MIN_WAIT_FOR_BUSY_RANK_NS: i64 = 30_000_000_000;
/// Ranks that end within this time of each other did not end because of each other.
const TOGETHER_NS: i64 = 200_000_000;

pub(super) struct Culprit<'a> {
    pub(super) rank: u32,
    pub(super) state: State,
    /// The call that it holds up, or for a deadlock the one that it waits in.
    pub(super) call: &'a Call,
    /// Whether it has made that call itself.
    pub(super) has_joined: bool,
}

pub(super) struct Blame<'a, 'b> {
    pub(super) job: &'b Job<'a>,
    pub(super) waits: &'b Waits<'a>,
    pub(super) timeouts: &'b Timeouts<'a>,
    pub(super) min_wait_ns: i64,
}

impl<'a, 'b> Blame<'a, 'b> {
    pub(super) fn culprits(&self) -> Vec<Culprit<'a>> {
        let awaited = self.waits.awaited_by(&self.waiters());
        let mut culprits: Vec<_> = awaited.iter().filter_map(|&it| self.culprit(it)).collect();
        self.keep_first_to_end(&mut culprits);
        culprits.retain(|culprit| self.has_lasted(culprit));
        culprits.extend(self.culprits_without_dumps(&awaited, &culprits));
        let too_late = self.timeouts.too_late.iter();
        culprits.extend(too_late.map(|(&rank, &call)| Culprit {
            rank,
            state: State::TooLate,
            call,
            has_joined: true,
        }));
        if culprits.is_empty() {
            return self.deadlock();
        }
        culprits
    }

    fn waiters(&self) -> BTreeSet<u32> {
        let all = self.waits.of_rank.keys().copied();
        all.filter(|&it| self.waits.waits_for_another(it)).collect()
    }

    /// Describes an awaited rank, if it waits for nobody.
    fn culprit(&self, number: u32) -> Option<Culprit<'a>> {
        let rank = *self.job.ranks.get(&number)?;
        if let Some(call) = self.waits.overtaken.get(&number) {
            return Some(Culprit {
                rank: number,
                state: State::Kernel,
                call,
                has_joined: true,
            });
        }
        let is_in_timeout = self.timeouts.gave_up.contains_key(&number)
            || self.timeouts.too_late.contains_key(&number);
        if is_in_timeout || self.waits.waits_for_another(number) {
            return None;
        }
        let wait = self.main_wait_for(number)?;
        let mut own_waits = self.waits.of_waiter(number);
        let is_frozen = own_waits.any(|it| it.awaited.get(&number) == Some(&Reason::Frozen));
        let state = self.state_of(rank, wait.placed.call, is_frozen);
        // It is in a call that all have joined, so any rank in that call may be at fault.
        let is_in_call = self.waits.unfinished.contains_key(&number) && !is_frozen;
        let is_in_doubt = match state {
            State::Late => is_in_call || self.may_have_failed(rank),
            State::Kernel => is_in_call || self.may_wait_unseen(rank),
            _ => false,
        };
        (!is_in_doubt).then_some(Culprit {
            rank: number,
            state,
            call: wait.placed.call,
            has_joined: wait.awaited[&number] != Reason::Absent,
        })
    }

    fn state_of(&self, rank: &Rank, call: &Call, is_frozen: bool) -> State {
        // One that was killed only after a long wait was late first.
        let ended_soon = rank.last_seen_ns.saturating_sub(call.at_ns) < MIN_WAIT_NS;
        if self.job.has_left_early(rank) && (ended_soon || is_frozen || rank.has_exited) {
            return match rank.has_exited {
                true => State::Exited,
                false => State::Died,
            };
        }
        if rank.place.is_stopped {
            State::Stopped
        } else if is_frozen || rank.waits_for_device() {
            State::Kernel
        } else {
            State::Late
        }
    }

    /// Whether a rank's last call may have failed because a rank that left no dump had died.
    fn may_have_failed(&self, rank: &Rank) -> bool {
        let missing = &self.job.without_dumps;
        let Some(last) = self.job.calls[&rank.number].last() else {
            return false;
        };
        let channel = &self.job.channels[last.channel];
        let mut calls = channel.calls.values().flatten();
        !missing.is_empty()
            && last.call.facts.state == CallState::Called
            && (channel.is_inferred || channel.ranks.iter().any(|it| missing.contains(it)))
            && calls.all(|call| call.facts.sequence <= last.call.facts.sequence)
    }

    /// Whether a rank's device may be waiting for a rank of which nothing is known.
    fn may_wait_unseen(&self, rank: &Rank) -> bool {
        let calls = &self.job.calls[&rank.number];
        let channels: BTreeSet<_> = calls.iter().map(|placed| placed.channel).collect();
        let has_unknown_rank = channels.into_iter().any(|id| {
            let ranks = &self.job.channels[id].ranks;
            ranks.is_empty() || (ranks.iter()).any(|&it| self.job.last_called(id, it).is_none())
        });
        has_unknown_rank && !rank.is_dump && rank.stuck_work.is_none()
    }

    /// Of the calls that a rank holds up, this is the one with the most waiters.
    fn main_wait_for(&self, rank: u32) -> Option<&'b Wait<'a>> {
        let held = (self.waits.all.iter()).filter(|wait| wait.awaited.contains_key(&rank));
        held.min_by_key(|wait| {
            let call = wait.placed.call;
            let waiters = Reverse(wait.waiters.len());
            (call.is_between_two(), wait.awaited[&rank], waiters)
        })
    }

    /// When a rank dies, its peers fail or are ended by their launcher. They are not to blame.
    fn keep_first_to_end(&self, culprits: &mut Vec<Culprit>) {
        let ended = culprits.iter().filter(|it| has_ended(it));
        let ranks = ended.map(|culprit| self.job.ranks[&culprit.rank]);
        let Some(first) = ranks.min_by_key(|rank| end_for_ordering(rank)) else {
            return;
        };
        culprits.retain(|culprit| {
            let rank = self.job.ranks[&culprit.rank];
            let is_together = rank.last_seen_ns.saturating_sub(first.last_seen_ns) < TOGETHER_NS;
            let is_alike = rank.signal == first.signal && (is_together || has_crashed(rank));
            is_alike || !rank.has_ended
        });
    }

    fn has_lasted(&self, culprit: &Culprit) -> bool {
        let rank = self.job.ranks[&culprit.rank];
        // A program may well end with a receive posted that nothing will answer.
        let is_harmless = culprit.state == State::Exited && culprit.call.is_between_two();
        if self.job.is_dumps || has_ended(culprit) && !is_harmless {
            return true;
        }
        let is_busy = rank.is_sampled
            && rank.last_seen_ns.saturating_sub(rank.last_work_ns) < self.min_wait_ns
            && !has_ended(culprit);
        let needed_ns = match is_busy {
            true => MIN_WAIT_FOR_BUSY_RANK_NS,
            false => self.min_wait_ns,
        };
        let held = (self.waits.all.iter()).filter(|wait| wait.awaited.contains_key(&rank.number));
        let mut waiters = held.flat_map(|wait| &wait.waiters);
        waiters.any(|&waiter| self.waited_ns(waiter) >= needed_ns)
    }

    /// How long a recorded rank has gone without making a call.
    pub(super) fn waited_ns(&self, number: u32) -> i64 {
        let rank = self.job.ranks[&number];
        let last_call_ns = rank.calls.last().map_or(i64::MAX, |call| call.at_ns);
        rank.last_seen_ns.saturating_sub(last_call_ns)
    }

    /// A rank that has died writes no dump. But a healthy rank's dump can be lost too, so one is
    /// blamed only for a wait that the ranks in `proven` do not explain.
    fn culprits_without_dumps(
        &self,
        awaited: &BTreeSet<u32>,
        proven: &[Culprit],
    ) -> Vec<Culprit<'a>> {
        if self.job.without_dumps.len() > self.job.ranks.len() {
            return Vec::new();
        }
        let proven: BTreeSet<u32> = proven.iter().map(|culprit| culprit.rank).collect();
        let missing = awaited.iter().filter(|it| !self.job.ranks.contains_key(it));
        let blamed = missing.filter(|&&rank| self.is_needed_to_explain(rank, &proven));
        let culprits = blamed.filter_map(|&rank| {
            Some(Culprit {
                rank,
                state: State::NoDump,
                call: self.main_wait_for(rank)?.placed.call,
                has_joined: false,
            })
        });
        culprits.collect()
    }

    /// Whether some rank's first unfinished call lacks `missing`, and that rank shares an unfinished
    /// collective with it in which no proven culprit has a part.
    fn is_needed_to_explain(&self, missing: u32, proven: &BTreeSet<u32>) -> bool {
        self.waiters().into_iter().any(|waiter| {
            let first = self.waits.of_waiter(waiter).next();
            if !first.is_some_and(|wait| wait.awaited.contains_key(&missing)) {
                return false;
            }
            let unfinished = self.waits.unfinished[&waiter].iter();
            let collectives = unfinished.filter(|placed| !placed.call.is_between_two());
            let mut groups = collectives.map(|placed| &self.job.channels[placed.channel].ranks);
            proven.is_empty()
                || groups
                    .any(|it| it.contains(&missing) && !it.iter().any(|it| proven.contains(it)))
        })
    }

    /// Finds ranks that wait for each other in a circle. If most of them wait in one call, the
    /// others have skipped it.
    fn deadlock(&self) -> Vec<Culprit<'a>> {
        let mut circle = self.waiters();
        loop {
            let awaited = self.waits.missed_by(&circle);
            let count = circle.len();
            circle.retain(|rank| awaited.contains(rank));
            if circle.len() == count {
                break;
            }
        }
        let is_closed = self.waits.missed_by(&circle) == circle;
        let has_lasted = (circle.iter()).all(|&rank| self.waited_ns(rank) >= self.min_wait_ns);
        if !is_closed || !self.job.is_dumps && !has_lasted {
            return Vec::new();
        }
        let sleepers: Vec<_> = circle.iter().filter_map(|&it| self.sleeper(it)).collect();
        if !sleepers.is_empty() {
            return sleepers;
        }
        let mut by_wait = BTreeMap::<usize, Vec<u32>>::new();
        for &rank in &circle {
            let indices = self.waits.of_rank[&rank].iter();
            let mut held = indices.filter(|&&index| self.waits.all[index].holds_up(rank));
            if let Some(&index) = held.next_back() {
                by_wait.entry(index).or_default().push(rank);
            }
        }
        by_wait.retain(|_, ranks| ranks.len() * 2 <= circle.len());
        let mut culprits = Vec::new();
        for (index, ranks) in by_wait {
            culprits.extend(ranks.into_iter().map(|rank| Culprit {
                rank,
                state: State::Deadlock,
                call: self.waits.all[index].placed.call,
                has_joined: true,
            }));
        }
        culprits
    }

    /// Describes a rank that has only posted transfers, and sleeps instead of waiting for them.
    fn sleeper(&self, number: u32) -> Option<Culprit<'a>> {
        let rank = self.job.ranks[&number];
        let mut own_waits = self.waits.of_waiter(number);
        let only_transfers = own_waits.all(|wait| wait.placed.call.is_between_two());
        if !only_transfers || !rank.place.sleeps || rank.waits_for_device() {
            return None;
        }
        Some(Culprit {
            rank: number,
            state: State::Late,
            call: self.main_wait_for(number)?.placed.call,
            has_joined: false,
        })
    }

    /// The call with the most waiters among those that have lasted, for a hang with no culprit.
    pub(super) fn stuck_call(&self) -> Option<&'b Wait<'a>> {
        let stuck = self
            .waits
            .all
            .iter()
            .filter(|wait| match self.job.is_dumps {
                // A dump of a healthy job has calls that everyone has joined and nobody has finished.
                true => wait
                    .awaited
                    .values()
                    .any(|&reason| reason == Reason::Absent),
                false => wait.awaited.is_empty() && self.is_stuck_in(wait),
            });
        stuck.min_by_key(|wait| Reverse(wait.waiters.len()))
    }

    /// A large collective on a slow network takes seconds, so it gets as long as a busy rank.
    fn is_stuck_in(&self, wait: &Wait) -> bool {
        let mut waiters = wait.waiters.iter();
        // A rank that serves the others may listen for as long as it likes.
        !wait.placed.call.receives_from_anyone()
            && waiters.all(|&rank| self.waited_ns(rank) >= MIN_WAIT_FOR_BUSY_RANK_NS)
    }
}

fn has_ended(culprit: &Culprit) -> bool {
    matches!(culprit.state, State::Died | State::Exited)
}

fn has_crashed(rank: &Rank) -> bool {
    rank.signal.is_some_and(|signal| signal != SIGTERM)
}

/// The sampler may find a crashed rank gone in the same round as those that it took with it.
fn end_for_ordering(rank: &Rank) -> i64 {
    match has_crashed(rank) {
        true => rank.last_seen_ns.saturating_sub(TOGETHER_NS),
        false => rank.last_seen_ns,
    }
}
