//! A real job of three Gloo ranks under `torch.multiprocessing`, of which rank 1 goes wrong.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

/// With this list, no preloaded library sees how a child ended.
const OPTIONS: [&str; 2] = ["--api", "torch,python"];

fn start(python: &str, fault: &str) -> (Sandbox, Running) {
    let sandbox = crate::torch::sandbox().with("GLOO_SOCKET_IFNAME", "lo");
    let script = project("crates/cli/tests/programs/spawned_job.py");
    let running = sandbox.start_recording(&OPTIONS, &[python, &script, fault]);
    (sandbox, running)
}

fn verdict_on_ended_job(python: &str, fault: &str) -> Value {
    let (sandbox, mut running) = start(python, fault);
    running.wait();
    sandbox.report(&["trace"])["hang"].take()
}

/// Waits until the job has come to its fault, and has a verdict that `is_wanted` accepts.
fn verdict_on_running_job(python: &str, fault: &str, is_wanted: fn(&Value) -> bool) -> Value {
    let (sandbox, _running) = start(python, fault);
    wait_until(|| {
        std::thread::sleep(Duration::from_millis(500));
        let ran = sandbox.devprof(&["report", "--json", "trace"]);
        let hang = ran.status.success().then(|| ran.json()["hang"].take())?;
        is_wanted(&hang).then_some(hang)
    })
}

#[track_caller]
fn assert_blames_rank_1(hang: &Value, state: &str, phrases: &[&str]) {
    assert_eq!(hang["ranks"], json!([1]), "{hang:#}");
    assert_eq!(hang["last_seen"][0]["state"], state, "{hang:#}");
    assert_says(&hang["message"], phrases);
}

#[test]
fn ranks_that_simply_finish_have_no_verdict() {
    assert_eq!(verdict_on_ended_job(&needs!(torch()), "none"), Value::Null);
}

#[test]
fn a_killed_rank_is_named_though_the_others_are_terminated_at_once() {
    let hang = verdict_on_ended_job(&needs!(torch()), "killed");
    assert_blames_rank_1(&hang, "died", &["signal 9", "never joined all-reduce 4"]);
}

#[test]
fn a_rank_that_raises_is_named() {
    let hang = verdict_on_ended_job(&needs!(torch()), "raises");
    assert_blames_rank_1(&hang, "exited", &["never joined all-reduce 4"]);
}

#[test]
fn a_rank_that_wakes_after_the_timeout_is_named_with_where_it_was() {
    let hang = verdict_on_ended_job(&needs!(torch()), "oversleeps");
    assert_blames_rank_1(&hang, "too_late", &["all-reduce 4", "`wait_for_file`"]);
}

#[test]
fn a_different_root_or_size_is_a_mismatch() {
    let python = needs!(torch());
    for (fault, phrase) in [
        ("root", "rank 1 called broadcast on 32 bytes with rank 2"),
        ("size", "rank 1 called reduce-scatter on 192 bytes"),
    ] {
        let hang = verdict_on_running_job(&python, fault, |hang| {
            hang["ranks"] == json!([1]) && hang["last_seen"][0]["state"] == "mismatch"
        });
        assert_says(&hang["message"], &[phrase]);
    }
}

#[test]
fn a_rank_that_receives_from_any_source_is_waiting() {
    let hang = verdict_on_running_job(&needs!(torch()), "listens", |hang| {
        hang["collective"]["sequence"] == 4
    });
    assert_blames_rank_1(&hang, "late", &["`wait_for_file`"]);
    let mut others = rows(&hang, "last_seen").iter().skip(1);
    assert!(others.all(|row| row["state"] == "waiting"), "{hang:#}");
}
