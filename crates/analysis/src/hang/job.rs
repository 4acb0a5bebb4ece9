//! Lines up the calls of all ranks, in each process group and between each two ranks.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use devprof_trace::group_call::CallState;
use devprof_trace::rank_list;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::rank::{Rank, SIGINT, SIGTERM};

/// PyTorch's description of the group of all ranks.
const DEFAULT_GROUP: &str = "default_pg";
const MAX_INFERRED_RANKS: u32 = 1 << 20;
/// The ranks of a job that is killed as a whole are last seen within this time of each other.
const SAME_END_NS: i64 = 500_000_000;

/// An index into [`Job::channels`].
pub(super) type ChannelId = usize;

/// One sequence of calls that several ranks must all make: a group's collectives, or the transfers
/// from one rank to another.
pub(super) struct Channel<'a> {
    /// It is empty if the ranks are unknown.
    pub(super) ranks: Rc<[u32]>,
    /// Its ranks were inferred from the dumps that are there, so it may have more.
    pub(super) is_inferred: bool,
    pub(super) calls: BTreeMap<u32, Vec<&'a Call>>,
    /// The highest number that some rank has completed.
    pub(super) completed: u64,
    /// The highest number that every rank of which this is known has reached.
    pub(super) reached_by_all: u64,
}

impl<'a> Channel<'a> {
    pub(super) fn calls_of(&self, rank: u32) -> &[&'a Call] {
        self.calls.get(&rank).map_or(&[], Vec::as_slice)
    }

    /// Where a dump has only a number for a group, that may be the number of a send or a receive.
    /// It is, if no other rank has made such a call, and it is then forgotten.
    fn find_completed(&mut self) {
        let calls = self.calls.values().flatten();
        let entries = calls.filter(|call| !call.is_only_a_number());
        let highest = entries.map(|call| call.facts.sequence).max().unwrap_or(0);
        for calls in self.calls.values_mut() {
            calls.retain(|call| call.facts.sequence <= highest);
        }
        let calls = self.calls.values().flatten();
        let completed = calls.filter(|call| call.facts.state == CallState::Completed);
        self.completed = completed.map(|it| it.facts.sequence).max().unwrap_or(0);
    }
}

/// A call, with the channel that it is in.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub(super) call: &'a Call,
    pub(super) channel: ChannelId,
}

pub(super) struct Job<'a> {
    pub(super) ranks: BTreeMap<u32, &'a Rank>,
    pub(super) channels: Vec<Channel<'a>>,
    /// Each rank's calls, in order.
    pub(super) calls: BTreeMap<u32, Vec<Placed<'a>>>,
    pub(super) is_dumps: bool,
    pub(super) without_dumps: BTreeSet<u32>,
    last_seen_ns: i64,
    ranks_by_signal: BTreeMap<u32, usize>,
    /// The ranks that alone were missing from a collective that has failed.
    missed_in_failures: BTreeSet<u32>,
}

impl<'a> Job<'a> {
    /// Returns `None` if the ranks are not those of one job.
    pub(super) fn new(all: &'a [Rank]) -> Option<Self> {
        let ranks = latest_attempt(all)?;
        let mut ranks_by_signal = BTreeMap::new();
        for signal in ranks.values().filter_map(|rank| rank.signal) {
            *ranks_by_signal.entry(signal).or_default() += 1;
        }
        let mut job = Self {
            is_dumps: ranks.values().all(|rank| rank.is_dump),
            last_seen_ns: ranks.values().map(|rank| rank.last_seen_ns).max()?,
            without_dumps: BTreeSet::new(),
            ranks_by_signal,
            missed_in_failures: BTreeSet::new(),
            ranks,
            channels: Vec::new(),
            calls: BTreeMap::new(),
        };
        job.sort_calls_into_channels();
        if job.is_dumps {
            job.infer_unlisted_ranks();
            let ranks = job.channels.iter().flat_map(|it| it.ranks.iter().copied());
            job.without_dumps = ranks.filter(|it| !job.ranks.contains_key(it)).collect();
        }
        job.missed_in_failures = job.find_missed_in_failures();
        for id in 0..job.channels.len() {
            job.channels[id].find_completed();
            let channel = &job.channels[id];
            let known = channel.ranks.iter().filter_map(|&it| job.reached(id, it));
            job.channels[id].reached_by_all = known.min().unwrap_or(u64::MAX);
        }
        Some(job)
    }

    fn sort_calls_into_channels(&mut self) {
        let mut members_of = FxHashMap::<&str, Rc<[u32]>>::default();
        let mut ids = FxHashMap::default();
        for (&number, &rank) in &self.ranks {
            let placed = self.calls.entry(number).or_default();
            for call in &rank.calls {
                let facts = &call.facts;
                let members = members_of
                    .entry(&facts.members)
                    .or_insert_with(|| rank_list::read(&facts.members).unwrap_or_default().into());
                let pair = call.is_between_two().then(|| pair_of(call, members));
                // Groups that were split from one may have the same name.
                let id = *ids
                    .entry((&facts.group, &facts.members, pair.clone()))
                    .or_insert(self.channels.len());
                if id == self.channels.len() {
                    self.channels.push(Channel {
                        ranks: pair.map_or_else(|| Rc::clone(members), Rc::from),
                        is_inferred: false,
                        calls: BTreeMap::new(),
                        completed: 0,
                        reached_by_all: 0,
                    });
                }
                let channel = &mut self.channels[id];
                channel.calls.entry(number).or_default().push(call);
                placed.push(Placed { call, channel: id });
            }
        }
    }

    /// Gloo's dumps do not list a group's ranks. The default group has all, and any other has at
    /// least those that have called in it.
    fn infer_unlisted_ranks(&mut self) {
        let sizes = self
            .ranks
            .values()
            .map(|it| it.world_size.max(it.number.checked_add(1)));
        let world_size = sizes.max().flatten().unwrap_or(0).min(MAX_INFERRED_RANKS);
        let world: Rc<[u32]> = (0..world_size).collect();
        for channel in self.channels.iter_mut().filter(|it| it.ranks.is_empty()) {
            let mut calls = channel.calls.values().flatten();
            if calls.clone().any(|call| call.is_between_two()) {
                continue;
            }
            if calls.any(|call| call.facts.purpose.as_deref() == Some(DEFAULT_GROUP)) {
                channel.ranks = Rc::clone(&world);
            } else {
                channel.ranks = channel.calls.keys().copied().collect();
                channel.is_inferred = true;
            }
        }
    }

    /// A collective that has ended without a rank that it needs has failed, as Gloo's do as soon as
    /// that rank's process is gone. If it lacks several, the others may only have been slow.
    fn find_missed_in_failures(&self) -> BTreeSet<u32> {
        let mut ended = BTreeSet::new();
        for rank in self.ranks.values() {
            if let Some(last) = self.calls[&rank.number].last()
                && last.call.needs_everyone()
                && rank.last_call_ended_ns.is_some()
            {
                ended.insert((last.channel, last.call.facts.sequence));
            }
        }
        let mut missed = BTreeSet::new();
        for (id, sequence) in ended {
            let members = self.channels[id].ranks.iter().copied();
            let absent = members.filter(|&it| self.last_called(id, it) < Some(sequence));
            if let [only] = Vec::from_iter(absent)[..] {
                missed.insert(only);
            }
        }
        missed
    }

    /// The number of a rank's latest call in a channel, which is 0 if it has made none.
    pub(super) fn last_called(&self, id: ChannelId, number: u32) -> Option<u64> {
        let rank = self.ranks.get(&number)?;
        let calls = self.channels[id].calls_of(number);
        match calls.iter().map(|call| call.facts.sequence).max() {
            None if !rank.has_all_calls => None,
            latest => Some(latest.unwrap_or(0)),
        }
    }

    /// The number of the latest call in which a rank can do its part.
    fn reached(&self, id: ChannelId, number: u32) -> Option<u64> {
        let channel = &self.channels[id];
        let rank = self.ranks.get(&number)?;
        // A receive from any rank is counted in no pair, so the sender would seem to be ahead.
        let is_pair = channel.calls.values().flatten().next()?.is_between_two();
        if is_pair && rank.calls.iter().any(Call::receives_from_anyone) {
            return None;
        }
        let mut calls = channel.calls_of(number).iter();
        match calls.find(|call| self.is_frozen_in(rank, call)) {
            Some(call) => Some(call.facts.sequence.saturating_sub(1)),
            None => self.last_called(id, number),
        }
    }

    /// Whether a rank has made a call, and cannot do its part in it.
    pub(super) fn is_frozen_in(&self, rank: &Rank, call: &Call) -> bool {
        let stuck_work = rank.stuck_work.as_ref();
        let is_behind_kernel = stuck_work.is_some_and(|work| work.launched_ns <= call.at_ns);
        let cannot_run = rank.place.is_stopped || self.has_left_early(rank);
        is_behind_kernel || cannot_run && call.is_known_unfinished()
    }

    /// Whether a rank ended by itself, and not because the user or a launcher ended the whole job.
    pub(super) fn has_left_early(&self, rank: &Rank) -> bool {
        if !rank.has_ended || rank.signal == Some(SIGINT) {
            return false;
        }
        let outlived_by_ns = self.last_seen_ns.saturating_sub(rank.last_seen_ns);
        let has_own_signal = rank.signal.is_some_and(|signal| {
            signal != SIGTERM && self.ranks_by_signal[&signal] * 2 <= self.ranks.len()
        });
        let was_outlived = rank.is_sampled && outlived_by_ns > SAME_END_NS;
        let was_missed = self.missed_in_failures.contains(&rank.number) && !rank.was_interrupted;
        rank.has_exited || has_own_signal || was_outlived || was_missed
    }
}

/// The sender and the receiver, or nothing if either is unknown.
fn pair_of(call: &Call, members: &[u32]) -> Vec<u32> {
    let peer = call.facts.peer.and_then(|peer| members.get(peer as usize));
    match peer {
        Some(&peer) if peer == call.facts.rank => Vec::new(),
        Some(&peer) if call.is_send => vec![call.facts.rank, peer],
        Some(&peer) => vec![peer, call.facts.rank],
        None => Vec::new(),
    }
}

/// A launcher may have started the job several times, and only the last attempt can be stuck.
fn latest_attempt(all: &[Rank]) -> Option<BTreeMap<u32, &Rank>> {
    let mut by_start: Vec<&Rank> = all.iter().collect();
    by_start.sort_by_key(|rank| rank.first_seen_ns);
    let mut ranks = BTreeMap::new();
    for rank in by_start {
        let Some(&earlier) = ranks.get(&rank.number) else {
            ranks.insert(rank.number, rank);
            continue;
        };
        let earlier: &Rank = earlier;
        if earlier.last_seen_ns > rank.first_seen_ns {
            return None;
        }
        ranks = BTreeMap::from([(rank.number, rank)]);
    }
    Some(ranks)
}
