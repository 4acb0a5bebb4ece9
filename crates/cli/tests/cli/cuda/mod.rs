//! Tests of recording CUDA and NVTX. The driver and CUPTI are stand-ins, and NVTX is real.

mod failures;
mod graphs;
mod headers;
mod nvtx;
mod records;
mod replay;
mod standby;
mod windows;

use serde_json::{Value, json};

use crate::support::*;

fn cuda() -> Needed<Sandbox> {
    Sandbox::new().with_cuda("13.0")
}

/// Returns the command that runs `tests/cuda/program.c` with these actions.
fn program(actions: &str) -> Vec<&str> {
    ["program"]
        .into_iter()
        .chain(actions.split_whitespace())
        .collect()
}

fn warnings(report: &Value) -> &Value {
    &report["capture"]["warnings"]
}

/// Returns each kernel's name and count, sorted by name.
fn kernels(report: &Value) -> Vec<(&str, i64)> {
    let mut all: Vec<_> = rows(report, "kernels")
        .iter()
        .map(|row| (row["name"].as_str().unwrap(), number(&row["count"])))
        .collect();
    all.sort_unstable();
    all
}

#[track_caller]
fn assert_whole(report: &Value) {
    assert_has(
        &report["capture"],
        json!({"complete": true, "dropped": 0, "repaired": 0}),
    );
}
