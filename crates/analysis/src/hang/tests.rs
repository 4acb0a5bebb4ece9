//! Verdicts on made-up ranks, for what needs a GPU or is too rare to plant in a real job.

use devprof_trace::group_call::{CallState, GroupCall};

use super::call::Call;
use super::place::Frame;
use super::rank::{Rank, StuckWork};
use super::row::State;
use super::verdict;

const SECOND: i64 = 1_000_000_000;
const WORLD: &str = "0-3";

/// Four recorded ranks, each of which has made one all-reduce and has lived for a minute.
fn job() -> Vec<Rank> {
    let mut ranks = Vec::new();
    for number in 0..4 {
        let mut rank = Rank {
            number,
            has_all_calls: true,
            is_sampled: true,
            last_seen_ns: 60 * SECOND,
            ..Rank::default()
        };
        call(&mut rank, "all_reduce", WORLD, 1);
        ranks.push(rank);
    }
    ranks
}

/// The group is named after its members.
fn call<'a>(rank: &'a mut Rank, name: &str, members: &str, sequence: u64) -> &'a mut GroupCall {
    let facts = GroupCall {
        group: members.into(),
        members: members.into(),
        rank: rank.number,
        sequence,
        elements: Some(8),
        dtype: Some("Float".into()),
        ..GroupCall::default()
    };
    rank.calls.push(Call::new(name, SECOND, facts));
    &mut rank.calls.last_mut().unwrap().facts
}

/// A job in which all but rank 2 wait in a second all-reduce.
fn job_without_rank_2() -> Vec<Rank> {
    let mut ranks = job();
    for number in [0, 1, 3] {
        call(&mut ranks[number], "all_reduce", WORLD, 2);
    }
    ranks
}

fn blamed(ranks: &[Rank]) -> Option<(Vec<u32>, State)> {
    verdict(ranks, None).map(|hang| (hang.ranks, hang.last_seen[0].state))
}

#[test]
fn a_healthy_job_has_no_verdict_even_if_it_is_killed_between_calls() {
    assert_eq!(blamed(&job()), None);
    let mut ranks = job_without_rank_2();
    assert_eq!(blamed(&ranks), Some((vec![2], State::Late)));
    for signal in [None, Some(2), Some(9), Some(15)] {
        for rank in &mut ranks {
            rank.last_seen_ns = SECOND + SECOND / 2 + i64::from(rank.number) * 1_000_000;
            rank.has_ended = true;
            rank.signal = signal;
        }
        assert_eq!(blamed(&ranks), None, "{signal:?}");
    }
}

#[test]
fn a_rank_that_still_runs_ops_gets_longer() {
    let mut ranks = job_without_rank_2();
    for (seconds, expected) in [(10, None), (40, Some((vec![2], State::Late)))] {
        for rank in &mut ranks {
            rank.last_seen_ns = seconds * SECOND;
        }
        ranks[2].last_work_ns = seconds * SECOND;
        assert_eq!(blamed(&ranks), expected);
    }
}

#[test]
fn waits_are_followed_through_a_receive_and_two_groups() {
    let mut ranks = job();
    call(&mut ranks[0], "barrier", "0-1", 1);
    call(&mut ranks[1], "all_gather", "1-2", 1);
    call(&mut ranks[2], "c10d::recv_", WORLD, 1).peer = Some(3);
    assert_eq!(blamed(&ranks), Some((vec![3], State::Late)));
    let message = verdict(&ranks, None).unwrap().message;
    assert_eq!(
        message,
        "Rank 3 never joined rank 2's receive in group 0-3."
    );
}

#[test]
fn a_rank_that_sleeps_with_a_receive_posted_is_in_no_deadlock() {
    let mut ranks = job_without_rank_2();
    call(&mut ranks[2], "c10d::recv_", WORLD, 1).peer = Some(3);
    assert_eq!(blamed(&ranks), Some((vec![2, 3], State::Deadlock)));
    ranks[2].place.sleeps = true;
    assert_eq!(blamed(&ranks), Some((vec![2], State::Late)));
}

#[test]
fn ranks_that_time_out_in_a_deadlock_do_not_change_who_is_in_it() {
    let mut ranks = job_without_rank_2();
    call(&mut ranks[2], "all_reduce", "2-3", 1);
    ranks[0].calls[1].facts.state = CallState::Pending;
    ranks[0].has_ended = true;
    ranks[0].signal = Some(6);
    assert_eq!(blamed(&ranks), Some((vec![2, 3], State::Deadlock)));
}

#[test]
fn a_rank_that_was_not_recorded_is_not_blamed() {
    let mut ranks = job_without_rank_2();
    ranks.remove(2);
    assert_eq!(blamed(&ranks), None);
}

#[test]
fn a_rank_whose_kernel_hangs_is_blamed_though_its_host_has_joined() {
    let mut ranks = job();
    for rank in &mut ranks {
        call(rank, "all_reduce", WORLD, 2);
    }
    ranks[1].calls[0].at_ns = 0;
    ranks[1].stuck_work = Some(StuckWork {
        name: "spin".into(),
        launched_ns: SECOND / 2,
    });
    assert_eq!(blamed(&ranks), Some((vec![1], State::Kernel)));
    assert!(verdict(&ranks, None).unwrap().message.contains("`spin`"));
}

#[test]
fn a_device_that_never_started_a_call_is_blamed_in_dumps() {
    let mut ranks = job();
    for rank in &mut ranks {
        rank.is_dump = true;
        call(rank, "all_reduce", WORLD, 2).state = CallState::Started;
    }
    assert_eq!(blamed(&ranks), None);
    ranks[3].calls[1].facts.state = CallState::Pending;
    assert_eq!(blamed(&ranks), Some((vec![3], State::Kernel)));
}

#[test]
fn a_rank_that_is_stopped_or_killed_inside_a_call_is_blamed() {
    let mut ranks = job();
    for rank in &mut ranks {
        call(rank, "all_reduce", WORLD, 2).state = CallState::Pending;
    }
    assert_eq!(blamed(&ranks), Some((vec![], State::Waiting)));
    ranks[0].place.is_stopped = true;
    assert_eq!(blamed(&ranks), Some((vec![0], State::Stopped)));
    ranks[0].place.is_stopped = false;
    ranks[0].has_ended = true;
    ranks[0].signal = Some(9);
    assert_eq!(blamed(&ranks), Some((vec![0], State::Died)));
}

#[test]
fn a_waiter_that_timed_out_is_not_taken_for_the_culprit() {
    let mut ranks = job_without_rank_2();
    ranks[0].calls[1].facts.state = CallState::Pending;
    ranks[0].has_ended = true;
    ranks[0].signal = Some(6);
    ranks[0].last_seen_ns = 50 * SECOND;
    assert_eq!(blamed(&ranks), Some((vec![2], State::Late)));
}

#[test]
fn a_rank_that_is_slow_to_exit_has_still_exited() {
    let mut ranks = job_without_rank_2();
    ranks[2].has_ended = true;
    ranks[2].has_exited = true;
    assert_eq!(blamed(&ranks), Some((vec![2], State::Exited)));
}

#[test]
fn the_rank_whose_size_differs_is_blamed() {
    let mut ranks = job_without_rank_2();
    call(&mut ranks[2], "all_reduce", WORLD, 2).elements = Some(9);
    assert_eq!(blamed(&ranks), Some((vec![2], State::Mismatch)));
    let message = verdict(&ranks, None).unwrap().message;
    assert!(message.contains("rank 2 called all-reduce on 36 bytes"));
}

#[test]
fn only_the_last_attempt_of_a_restarted_job_counts() {
    let mut ranks = job_without_rank_2();
    ranks.extend(job().into_iter().map(|rank| Rank {
        first_seen_ns: 70 * SECOND,
        last_seen_ns: 90 * SECOND,
        ..rank
    }));
    assert_eq!(blamed(&ranks), None);
}

/// Ends each rank's process at this time, with no sign of why.
fn end_all(ranks: &mut [Rank], at_ns: i64) {
    for rank in ranks {
        rank.has_ended = true;
        rank.last_seen_ns = at_ns;
    }
}

#[test]
fn a_rank_that_ended_with_the_others_is_blamed_if_their_call_failed_for_lack_of_it() {
    let mut ranks = job_without_rank_2();
    end_all(&mut ranks, SECOND + SECOND / 100);
    assert_eq!(blamed(&ranks), None);
    ranks[0].last_call_ended_ns = Some(SECOND + SECOND / 200);
    assert_eq!(blamed(&ranks), Some((vec![2], State::Died)));

    ranks[2].was_interrupted = true;
    assert_eq!(blamed(&ranks), None);
    // Either of two ranks that are missing may only have been slow.
    ranks[2].was_interrupted = false;
    ranks[3].calls.pop();
    assert_eq!(blamed(&ranks), None);
}

#[test]
fn sizes_types_and_roots_must_agree_where_a_collective_needs_that() {
    let larger: fn(&mut GroupCall) = |call| call.elements = Some(9);
    let of_integers: fn(&mut GroupCall) = |call| call.dtype = Some("Int".into());
    let from_rank_1: fn(&mut GroupCall) = |call| call.root = Some(1);
    for (name, change, expected) in [
        ("_reduce_scatter_base", larger, Some("on 36 bytes")),
        ("_all_gather_base", larger, Some("on 36 bytes")),
        ("all_to_all", larger, None),
        ("all_reduce", of_integers, Some("on 32 bytes of Int")),
        ("broadcast", of_integers, None),
        ("broadcast", from_rank_1, Some("with rank 1 as its root")),
    ] {
        let mut ranks = job();
        for rank in &mut ranks {
            call(rank, name, WORLD, 2).root = (name == "broadcast").then_some(0);
        }
        change(&mut ranks[2].calls[1].facts);
        let Some(expected) = expected else {
            assert_eq!(blamed(&ranks), None, "{name}");
            continue;
        };
        assert_eq!(blamed(&ranks), Some((vec![2], State::Mismatch)), "{name}");
        let message = verdict(&ranks, None).unwrap().message;
        assert!(message.contains(expected), "{message}");
    }
}

/// Rank 2 joins the second all-reduce after 20 s, and the others leave it at `others_end_ns`.
fn job_with_rank_2_joining_late(others_end_ns: i64) -> Vec<Rank> {
    let mut ranks = job();
    for rank in &mut ranks {
        call(rank, "all_reduce", WORLD, 2);
        rank.last_call_ended_ns = Some(others_end_ns);
    }
    ranks[2].calls[1].at_ns = 20 * SECOND;
    ranks[2].last_call_ended_ns = Some(21 * SECOND);
    ranks[2].frames_before_last_call = vec![Frame {
        function: "load".into(),
        file: "train.py".into(),
        line: Some(5),
    }];
    ranks
}

#[test]
fn a_rank_that_joins_after_the_others_have_timed_out_is_blamed() {
    assert_eq!(blamed(&job_with_rank_2_joining_late(21 * SECOND)), None);
    let mut ranks = job_with_rank_2_joining_late(8 * SECOND);
    let hang = verdict(&ranks, None).unwrap();
    assert_eq!(
        hang.message,
        "Rank 2 joined all-reduce 2 of group 0-3 only after other ranks had given up on it; until \
         then, it was in `load`, train.py:5."
    );
    let states = Vec::from_iter(hang.last_seen.iter().map(|row| row.state));
    assert_eq!(states, [State::TooLate, State::Waiting]);

    ranks[2].earlier_calls_ended_ns = Some(19 * SECOND);
    assert_eq!(blamed(&ranks), Some((vec![], State::Waiting)));
    ranks[2].host = Some("a host whose clock is ahead".into());
    assert_eq!(blamed(&ranks), None);
}

#[test]
fn a_rank_whose_own_call_timed_out_is_not_blamed_for_missing_the_next() {
    let mut ranks = job();
    for rank in &mut ranks {
        call(rank, "broadcast", WORLD, 2);
        rank.last_call_ended_ns = Some(13 * SECOND);
    }
    call(&mut ranks[1], "barrier", WORLD, 3);
    end_all(&mut ranks, 13 * SECOND);
    let hang = verdict(&ranks, None).unwrap();
    assert!(hang.ranks.is_empty(), "{}", hang.message);
    assert!(
        hang.message
            .starts_with("Ranks 0, 2 and 3 gave up on broadcast 2")
    );
}
