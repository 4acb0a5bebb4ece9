//! Explaining idle time from what other profilers' traces hold.

use serde_json::json;

use super::{finding, function};
use crate::support::*;

#[test]
fn timesformer_waits_for_its_preprocessing() {
    let report = Sandbox::new().report(&[&needs!(kineto("h100-timesformer"))]);
    let first = &report["findings"][0];
    assert_eq!(finding(&report, "host_function", "→ preprocess"), first);
    assert_from_user(first, "run_on_input");
    // The gap before the first copy lasts 218 ms, all of it in that call.
    assert_eq!(
        number(&function(&report, "preprocess")["idle_ns"]) / 10_000_000,
        21
    );
    assert!(!rules(&report).contains(&"low_utilisation"));
}

#[track_caller]
fn assert_from_user(finding: &serde_json::Value, name: &str) {
    assert_has(finding, json!({"function": name}));
    assert!(finding["source"].is_string(), "{finding:#}");
}

#[test]
fn sglang_waits_for_one_copy() {
    let report = Sandbox::new().report(&[&needs!(kineto("mi300-sglang-graph"))]);
    let words = "in one gap. Most of that is in copy_ → ";
    assert_from_user(
        finding(&report, "host_function", words),
        "populate_from_forward_batch",
    );
    assert_eq!(rules(&report), ["host_function"]);
    assert_eq!(
        number(&function(&report, "copy_")["idle_ns"]) / 10_000_000,
        46
    );
}

#[test]
fn xlas_host_events_are_causes() {
    let report = Sandbox::new().report(&[&needs!(corpus("traces/xplane/mi300-conv.xplane.pb"))]);
    finding(
        &report,
        "host_function",
        "for PjitFunction(forward_3d_conv)",
    );
}

/// The real export has no gap of any length, so its graphs are moved, and the time before them
/// is filled with a call of the OS runtime and with CPU samples.
#[test]
fn nsight_systems_calls_and_samples_are_causes() {
    let sandbox = Sandbox::new();
    let original = std::fs::read(needs!(corpus("traces/nsys/graph.sqlite"))).unwrap();
    sandbox.write("gap.sqlite", original);
    let database = rusqlite::Connection::open(sandbox.path("gap.sqlite")).unwrap();
    let script = "
        CREATE TEMP TABLE last AS SELECT min(start) AS at, globalTid AS thread
            FROM CUPTI_ACTIVITY_KIND_RUNTIME WHERE correlationId IN
                (SELECT correlationId FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
        DELETE FROM OSRT_API WHERE end > (SELECT at FROM last);
        UPDATE CUPTI_ACTIVITY_KIND_RUNTIME SET start = start + 1e8, end = end + 1e8
            WHERE start >= (SELECT at FROM last);
        UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = start + 1e8, end = end + 1e8
            WHERE start >= (SELECT at FROM last);
        UPDATE CUPTI_ACTIVITY_KIND_GRAPH_TRACE SET start = start + 1e8, end = end + 1e8
            WHERE start >= (SELECT at FROM last);
        DELETE FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION WHERE end > (SELECT at FROM last);
        INSERT INTO StringIds VALUES (9001, 'fread'), (9002, 'load_batch'), (9003, '/app/train'),
            (9004, '_Z6decodei');
        INSERT INTO OSRT_API SELECT at, at + 6e7, 0, thread, 9001, 0, 0, 9000, 0 FROM last;
        INSERT INTO OSRT_CALLCHAINS (id, symbol, module, stackDepth)
            VALUES (9000, 9001, 9003, 0), (9000, 9002, 9003, 1);
        CREATE TABLE COMPOSITE_EVENTS AS
            WITH RECURSIVE n(id) AS (SELECT 0 UNION SELECT id + 1 FROM n WHERE id < 39)
            SELECT id, at + 60000000 + id * 1000000 AS start, thread AS globalTid, 1 AS cpuCycles
            FROM n, last;
        CREATE TABLE SAMPLING_CALLCHAINS AS
            SELECT id, 9004 AS symbol, 9003 AS module, 0 AS stackDepth FROM COMPOSITE_EVENTS;";
    database.execute_batch(script).unwrap();
    drop(database);

    let report = sandbox.report(&["gap.sqlite"]);
    assert_has(
        function(&report, "load_batch"),
        json!({"io_ns": 60_000_000}),
    );
    finding(
        &report,
        "blocking_io",
        "60.0 ms for load_batch, in one gap. Most of that is in fread",
    );
    finding(&report, "host_function", "40.0 ms for decode");
}
