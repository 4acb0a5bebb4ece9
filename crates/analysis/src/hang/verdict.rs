//! Puts the verdict on a hang into words and rows.

use std::collections::BTreeMap;

use devprof_text::{count, counted, simplify_symbol};
use devprof_trace::rank_list;

use super::blame::{Blame, Culprit};
use super::call::{Call, MIN_WAIT_NS};
use super::job::Job;
use super::mismatch::Mismatch;
use super::place::Frame;
use super::rank::Rank;
use super::row::{HangRow, HeldCall, LastSeen, State};
use super::timeouts::Timeouts;
use super::waits::Waits;
use crate::labels::{listed, time};

/// The message words this many sets of ranks, and the rows have the rest.
const MAX_SENTENCES: usize = 4;
const MAX_LISTED_RUNS: usize = 8;

/// `stalled_ns` is given if the job is known to have made no progress for that long.
pub(crate) fn verdict(ranks: &[Rank], stalled_ns: Option<i64>) -> Option<HangRow> {
    let job = Job::new(ranks)?;
    let waits = Waits::of(&job);
    let blame = Blame {
        job: &job,
        waits: &waits,
        timeouts: &Timeouts::of(&job, &waits),
        // The samples end a little before the moment at which the stall was measured.
        min_wait_ns: stalled_ns.map_or(MIN_WAIT_NS, |ns| MIN_WAIT_NS.min(ns / 2)),
    };
    if let Some(mismatch) = Mismatch::find(&job) {
        return Some(of_mismatch(&blame, &mismatch));
    }
    let culprits = blame.culprits();
    if !culprits.is_empty() {
        return Some(of_culprits(&blame, &culprits));
    }
    if let Some(hang) = of_unexplained_timeout(&blame) {
        return Some(hang);
    }
    let (message, call) = match blame.stuck_call() {
        Some(wait) => {
            let waiters = ranks_in_words(&wait.waiters);
            let call = wait.placed.call;
            let message = format!(
                "{waiters} cannot finish {}, and the trace does not show which rank is at fault.",
                call.in_words()
            );
            (capitalised(&message), Some(call))
        }
        None if stalled_ns.is_some() => ("No rank is known to hold up another.".into(), None),
        None => return None,
    };
    Some(row(&blame, &[], message, call))
}

fn of_unexplained_timeout(blame: &Blame) -> Option<HangRow> {
    let gave_up = &blame.timeouts.gave_up;
    let first = gave_up.values().min_by_key(|call| call.at_ns)?;
    let call = first.in_words();
    let in_that_call = gave_up.iter().filter(|(_, it)| it.in_words() == call);
    let who = ranks_in_words(&Vec::from_iter(in_that_call.map(|(&rank, _)| rank)));
    let message =
        format!("{who} gave up on {call}, and the trace does not show which rank is at fault.");
    Some(row(blame, &[], capitalised(&message), Some(first)))
}

fn of_mismatch(blame: &Blame, mismatch: &Mismatch) -> HangRow {
    let odd_ones = mismatch.odd_calls().map(|call| Culprit {
        rank: call.facts.rank,
        state: State::Mismatch,
        call,
        has_joined: true,
    });
    let culprits: Vec<_> = odd_ones.collect();
    let usual = mismatch.0[0][0];
    let sets = mismatch.0.iter().rev();
    let parts = sets.take(MAX_SENTENCES).map(|calls| {
        let call = calls[0];
        let ranks: Vec<u32> = calls.iter().map(|call| call.facts.rank).collect();
        let text = format!(
            "{} called {}",
            ranks_in_words(&ranks),
            mismatch.call_in_words(call)
        );
        let rank = blame.job.ranks.get(&call.facts.rank);
        match rank.and_then(|rank| rank.frames(Some(call)).first()) {
            Some(frame) => format!("{text} (last seen in {})", frame.in_words()),
            None => text,
        }
    });
    let message = format!(
        "The ranks disagree on collective {} of {}: {}.",
        usual.facts.sequence,
        usual.group_in_words(),
        parts.collect::<Vec<_>>().join("; ")
    );
    row(blame, &culprits, message, Some(usual))
}

fn of_culprits(blame: &Blame, culprits: &[Culprit]) -> HangRow {
    let mut alike = BTreeMap::<_, Vec<&Culprit>>::new();
    for culprit in culprits {
        let frames = frames_of_culprit(blame.job, culprit);
        let key = (culprit.state, culprit.call.in_words(), frames);
        alike.entry(key).or_default().push(culprit);
    }
    let sets = alike.values().take(MAX_SENTENCES);
    let mut sentences: Vec<_> = sets.map(|set| sentence(blame, set)).collect();
    if alike.len() > MAX_SENTENCES {
        let all = counted(culprits.len() as u64, "rank is", "ranks are");
        sentences.push(format!("In all, {all} to blame."));
    }
    if culprits.iter().any(|it| it.state == State::Deadlock) {
        sentences
            .push("This is a deadlock: the ranks make their calls in different orders.".into());
    }
    let call = alike.values().next().map(|set| set[0].call);
    row(blame, culprits, sentences.join(" "), call)
}

/// Words what some ranks that are alike have done, and where they are.
fn sentence(blame: &Blame, set: &[&Culprit]) -> String {
    let culprit = set[0];
    let numbers: Vec<u32> = set.iter().map(|culprit| culprit.rank).collect();
    let who = capitalised(&ranks_in_words(&numbers));
    let call = match culprit.call.is_between_two() && culprit.state != State::Deadlock {
        true => format!(
            "rank {}'s {}",
            culprit.call.facts.rank,
            transfer(culprit.call)
        ),
        false => culprit.call.in_words(),
    };
    let Some(rank) = blame.job.ranks.get(&culprit.rank) else {
        let them = if set.len() == 1 {
            "that rank"
        } else {
            "those ranks"
        };
        return format!("{who} left no dump, and {call} is waiting for {them}.");
    };
    let held = match culprit.has_joined {
        true => format!("never finished {call}"),
        false => format!("never joined {call}"),
    };
    let what = match (culprit.state, rank.signal) {
        (State::Died, Some(signal)) => format!("died of signal {signal}, and {held}"),
        (State::Died, None) => format!("ended, and {held}"),
        (State::Exited, _) => format!("exited, and {held}"),
        (State::Stopped, _) => format!("got a signal to stop, and {held}"),
        (State::Kernel, _) => format!("{}, and {held}", device_trouble(blame, rank)),
        (State::Deadlock, _) => format!("entered {call}, which lacks a rank that waits elsewhere"),
        (State::TooLate, _) => format!("joined {call} only after other ranks had given up on it"),
        _ => held,
    };
    let subject = if set.len() == 1 { "it" } else { "each" };
    let there_ns = shortest_stay(blame.job, &numbers).filter(|_| !has_left(culprit.state));
    let whereabouts = match (frames_of_culprit(blame.job, culprit).first(), there_ns) {
        (None, _) => String::new(),
        (Some(frame), _) if culprit.state == State::TooLate => {
            format!("; until then, {subject} was in {}", frame.in_words())
        }
        (Some(frame), Some(ns)) => {
            let place = frame.in_words();
            format!("; {subject} has been in {place}, for {}", time(ns))
        }
        (Some(frame), None) => format!("; {subject} was last seen in {}", frame.in_words()),
    };
    format!("{who} {what}{whereabouts}.")
}

/// Whether a rank in this state is no longer at the line that is given for it.
fn has_left(state: State) -> bool {
    matches!(state, State::Died | State::Exited | State::TooLate)
}

fn transfer(call: &Call) -> String {
    format!("{} in {}", call.kind_in_words(), call.group_in_words())
}

fn device_trouble(blame: &Blame, rank: &Rank) -> String {
    if let Some(work) = &rank.stuck_work {
        return format!(
            "got stuck in `{}` on the device",
            simplify_symbol(&work.name)
        );
    }
    if blame.waits.overtaken.contains_key(&rank.number) {
        return "fell behind on a device that has hung or failed".into();
    }
    "got stuck in earlier work on the device".into()
}

fn frames_of_culprit<'a>(job: &Job<'a>, culprit: &Culprit) -> &'a [Frame] {
    if culprit.state == State::TooLate {
        return &job.ranks[&culprit.rank].frames_before_last_call;
    }
    // The call may be that of a rank which waits for it.
    let own_call = Some(culprit.call).filter(|call| call.facts.rank == culprit.rank);
    frames_of(job, culprit.rank, own_call)
}

fn frames_of<'a>(job: &Job<'a>, rank: u32, call: Option<&Call>) -> &'a [Frame] {
    job.ranks.get(&rank).map_or(&[], |rank| rank.frames(call))
}

fn shortest_stay(job: &Job, ranks: &[u32]) -> Option<i64> {
    let stays = ranks.iter().map(|rank| job.ranks.get(rank)?.place.there_ns);
    stays.min().flatten()
}

fn row(blame: &Blame, culprits: &[Culprit], mut message: String, call: Option<&Call>) -> HangRow {
    let mut ranks: Vec<u32> = culprits.iter().map(|culprit| culprit.rank).collect();
    ranks.sort_unstable();
    let mut unseen = Vec::from_iter(blame.job.without_dumps.iter().copied());
    unseen.retain(|rank| ranks.binary_search(rank).is_err());
    if !unseen.is_empty() {
        let who = ranks_in_words(&unseen);
        message += &format!(" There is no dump of {who}, which may also be at fault.");
    }
    HangRow {
        ranks,
        message,
        collective: call.map(held_call),
        last_seen: last_seen(blame, culprits),
    }
}

fn held_call(call: &Call) -> HeldCall {
    let facts = &call.facts;
    HeldCall {
        kind: call.kind,
        sequence: (facts.sequence > 0).then_some(facts.sequence),
        group: facts.group.clone(),
        group_description: facts.purpose.clone(),
        group_ranks: rank_list::read(&facts.members).unwrap_or_default(),
    }
}

fn last_seen(blame: &Blame, culprits: &[Culprit]) -> Vec<LastSeen> {
    let job = blame.job;
    let mut seen = BTreeMap::new();
    for &rank in job.ranks.keys() {
        let given_up = blame.timeouts.gave_up.get(&rank).copied();
        let call = blame.waits.call_waited_in(rank).or(given_up);
        let state = call.map_or(State::Elsewhere, |_| State::Waiting);
        let frames = frames_of(job, rank, call);
        seen.insert(rank, (state, call.map(Call::in_brief), frames));
    }
    for culprit in culprits {
        let call = Some(culprit.call.in_brief());
        let frames = frames_of_culprit(job, culprit);
        seen.insert(culprit.rank, (culprit.state, call, frames));
    }
    let mut alike = BTreeMap::<_, Vec<u32>>::new();
    for (rank, key) in seen {
        alike.entry(key).or_default().push(rank);
    }
    let mut rows = Vec::new();
    for ((state, call, frames), ranks) in alike {
        let innermost = frames.first();
        rows.push(LastSeen {
            state,
            call,
            function: innermost.map(|frame| frame.function.clone()),
            file: innermost.map(|frame| frame.file.clone()),
            line: innermost.and_then(|frame| frame.line),
            there_ns: shortest_stay(job, &ranks).filter(|_| !has_left(state)),
            stack: frames.iter().map(Frame::in_words).collect(),
            ranks,
        });
    }
    rows.sort_by_key(|row| (row.state, row.ranks[0]));
    rows
}

/// Gives a text such as `rank 2` or `ranks 0-3, 5 and 6`. The ranks must be in order.
pub(crate) fn ranks_in_words(ranks: &[u32]) -> String {
    let mut parts = Vec::new();
    for run in ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
        match run {
            [first, _, .., last] => parts.push(format!("{first}-{last}")),
            short => parts.extend(short.iter().map(u32::to_string)),
        }
    }
    if parts.len() > MAX_LISTED_RUNS {
        parts.truncate(MAX_LISTED_RUNS);
        parts.push(format!("others ({} in all)", count(ranks.len() as u64)));
    }
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    format!("{noun} {}", listed(&parts))
}

fn capitalised(text: &str) -> String {
    let mut text = text.to_owned();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
