//! Flight-recorder dumps: real ones from NCCL jobs, and made-up ones for what those lack.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Copies a real job's dumps into `dumps`, without those of some ranks.
fn real_dumps(job: &str, left_out: &[u32]) -> Needed<Sandbox> {
    let folder = corpus(&format!("traces/flight-recorder/{job}"))?;
    let sandbox = Sandbox::new();
    for rank in (0..16).filter(|rank| !left_out.contains(rank)) {
        let bytes = fs::read(format!("{folder}/_dump_{rank}")).unwrap();
        sandbox.write(&format!("dumps/_dump_{rank}"), bytes);
    }
    Ok(sandbox)
}

fn hang_in(sandbox: &Sandbox) -> Value {
    sandbox.report(&["dumps"])["hang"].take()
}

#[test]
fn the_ranks_that_held_the_gil_are_named() {
    let sandbox = needs!(real_dumps("held-gil", &[]));
    let text = sandbox.devprof(&["report", "dumps"]).ok().stdout;
    assert_says(&text, &["Ranks 9 and 14 never joined all-to-all 45265"]);
    assert!(!text.contains("different runs"), "{text}");
    let hang = hang_in(&sandbox);
    assert_eq!(hang["ranks"], json!([9, 14]));
    assert_has(
        &hang["collective"],
        json!({"kind": "all_to_all", "sequence": 45265, "group": "72"}),
    );
    assert_has(
        &hang["last_seen"][0],
        json!({"ranks": [9, 14], "state": "late"}),
    );
    sandbox
        .devprof(&["export", "dumps", "-o", "stored.devprof"])
        .ok();
    assert_eq!(sandbox.report(&["stored.devprof"])["hang"], hang);
}

#[test]
fn the_ranks_whose_gpus_failed_are_named() {
    let hang = hang_in(&needs!(real_dumps("gpu-error", &[])));
    assert_eq!(hang["ranks"], json!([12, 14]));
    assert_eq!(hang["last_seen"][0]["state"], "kernel");
}

#[test]
fn a_culprit_whose_dump_is_missing_or_empty_is_still_named() {
    for (job, culprits) in [("held-gil", [9, 14]), ("gpu-error", [12, 14])] {
        for lost in [&culprits[..1], &culprits[1..], &culprits] {
            let sandbox = needs!(real_dumps(job, lost));
            assert_eq!(
                hang_in(&sandbox)["ranks"],
                json!(culprits),
                "{job} {lost:?}"
            );
            for rank in lost {
                sandbox.write(&format!("dumps/_dump_{rank}"), "");
            }
            assert_eq!(
                hang_in(&sandbox)["ranks"],
                json!(culprits),
                "{job} {lost:?}"
            );
        }
    }
}

#[test]
fn a_healthy_rank_is_not_blamed_for_losing_its_dump() {
    for (job, culprits) in [("held-gil", [9, 14]), ("gpu-error", [12, 14])] {
        for lost in (0..16).filter(|rank| !culprits.contains(rank)) {
            let hang = hang_in(&needs!(real_dumps(job, &[lost])));
            assert_eq!(hang["ranks"], json!(culprits), "{job} without {lost}");
            assert_says(&hang["message"], &[&format!("no dump of rank {lost}")]);
        }
    }
}

#[test]
fn one_ranks_dump_blames_nobody() {
    let sandbox = needs!(real_dumps("held-gil", &[]));
    let report = sandbox.report(&["dumps/_dump_8"]);
    assert_eq!(report["hang"], Value::Null);
    assert_says(
        &report["capture"]["warnings"],
        &["rank 8 is in all-to-all 45265", "dumps are missing"],
    );
}

fn entry(name: &str, [sequence, transfer]: [u64; 2], state: &str) -> Value {
    json!({
        "profiling_name": format!("nccl:{name}"), "process_group": ["0", "default_pg"], "pg_id": 0,
        "collective_seq_id": sequence, "p2p_seq_id": transfer, "state": state,
        "retired": state == "completed", "time_created_ns": 1_750_000_000_000_000_000u64,
        "input_sizes": [[4]], "input_dtypes": ["Float"],
    })
}

/// Makes a dump for each of three ranks. `status` is the group's last enqueued and completed call.
fn made_up(entries: [Vec<Value>; 3], status: [u64; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    let [enqueued, completed] = status.map(|number| number.to_string());
    for (rank, entries) in entries.into_iter().enumerate() {
        let dump = json!({
            "version": "2.4", "entries": entries,
            "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2]"}},
            "pg_status": {"0": {
                "last_enqueued_collective": enqueued, "last_completed_collective": completed,
            }},
        });
        sandbox.write(&format!("dumps/rank{rank}.json"), dump.to_string());
    }
    sandbox
}

#[test]
fn a_batch_of_transfers_has_the_state_of_its_last_entry() {
    let batch = |name, state| {
        vec![
            entry(name, [0, 1], "scheduled"),
            entry("coalesced", [0, 1], state),
        ]
    };
    let healthy = made_up([batch("send 0->2", "completed"), vec![], vec![]], [2, 0]);
    assert_eq!(hang_in(&healthy), Value::Null);
    let stuck = made_up([batch("recv 0<-2", "scheduled"), vec![], vec![]], [1, 0]);
    assert_eq!(hang_in(&stuck)["ranks"], json!([2]));
    // A dump of the active entries keeps those of batches that have completed.
    let left_over = vec![entry("send 0->2", [0, 1], "scheduled")];
    assert_eq!(
        hang_in(&made_up([left_over, vec![], vec![]], [1, 1])),
        Value::Null
    );
}

#[test]
fn a_count_of_transfers_is_not_taken_for_one_of_collectives() {
    let waiting = vec![entry("all_reduce", [5, 900], "scheduled")];
    let sandbox = made_up([waiting.clone(), vec![], waiting], [5, 900]);
    assert_eq!(hang_in(&sandbox)["ranks"], json!([1]));
}

#[test]
fn dumps_that_were_taken_at_different_times_blame_nobody() {
    let done = |sequence| entry("all_reduce", [sequence, 0], "completed");
    let latest = vec![done(1), done(2), entry("all_reduce", [3, 0], "scheduled")];
    let sandbox = made_up([latest.clone(), vec![done(1)], latest], [3, 2]);
    assert_eq!(hang_in(&sandbox), Value::Null);
}

#[test]
fn a_different_call_is_named_with_its_line() {
    let usual = vec![entry("all_reduce", [7, 0], "scheduled")];
    let mut odd = entry("broadcast", [7, 0], "scheduled");
    odd["frames"] = json!([
        {"name": "broadcast", "filename": "/v/site-packages/torch/c10d.py", "line": 1},
        {"name": "save", "filename": "/home/a/train.py", "line": 40},
    ]);
    let hang = hang_in(&made_up([usual.clone(), usual, vec![odd]], [7, 6]));
    assert_eq!(hang["ranks"], json!([2]));
    assert_has(
        &hang["last_seen"][0],
        json!({"state": "mismatch", "function": "save", "line": 40}),
    );
}

#[test]
fn bad_dumps_are_refused_with_a_remedy() {
    let waiting = vec![entry("all_reduce", [1, 0], "scheduled")];
    let sandbox = made_up([waiting, vec![], vec![]], [1, 0]);
    let good = fs::read_to_string(sandbox.path("dumps/rank0.json")).unwrap();
    for (name, text, phrase) in [
        ("dump", good.clone(), "end each file's name with its rank"),
        ("dump_4711", good.clone(), "another rank than the 4711"),
        ("nccl_trace_rank_0", String::new(), "is an empty dump"),
        ("dump_0", good[..good.len() - 9].into(), "cut short"),
        ("dump_0", good.replace("2.4", "3.0"), "version 3"),
        (
            "dump_0",
            good.replace("process_group", "x"),
            "lacks its name",
        ),
    ] {
        sandbox.write(name, text);
        sandbox.devprof(&["report", name]).refused(&[phrase]);
    }
}

#[test]
fn dumps_without_a_verdict_say_what_they_show() {
    for (state, completed, phrase) in [
        ("completed", 4, "no call is unfinished"),
        ("scheduled", 3, "all 3 ranks are in all-reduce 4"),
    ] {
        let entries = [(); 3].map(|()| vec![entry("all_reduce", [4, 0], state)]);
        let report = made_up(entries, [4, completed]).report(&["dumps"]);
        assert_eq!(report["hang"], Value::Null);
        assert_says(&report["capture"]["warnings"], &[phrase]);
    }
}

#[test]
fn names_that_end_in_another_number_than_the_rank_get_a_hint() {
    let entries = [(); 3].map(|()| vec![entry("all_reduce", [1, 0], "scheduled")]);
    let sandbox = made_up(entries, [1, 0]);
    for rank in 0..3 {
        let dump = fs::read(sandbox.path(&format!("dumps/rank{rank}.json"))).unwrap();
        sandbox.write(&format!("renamed/rank{rank}_node1.json"), dump);
    }
    let ran = sandbox.devprof(&["report", "renamed"]);
    ran.refused(&["both taken for rank 1", "end each name with its rank"]);
}
