//! Tests of charging the kernels of replayed graphs to the scopes in which they were captured.

use std::fs;

use devprof_trace::{Kind, Part, Trace};

use super::*;
use crate::graphs::paths_of_replayed_work;

/// This captures two kernels and a copy inside ranges, and a last kernel outside any.
const CAPTURE: &str = "push start-up begin-capture push layer push norm launch a 0 pop \
                       push idle pop push matmul launch b 0 copy pop pop launch c 0 end-capture pop";
const PATHS: [&str; 4] = ["layer/norm", "layer/matmul", "layer/matmul", ""];
/// This has the same form as [`CAPTURE`], and other ranges.
const RECAPTURE: &str = "begin-capture push new launch d 0 launch e 0 pop copy \
                         push last launch f 0 pop end-capture";
const NEW_PATHS: [&str; 4] = ["new", "new", "", "last"];

fn stored(sandbox: &Sandbox) -> Trace {
    Part::new(&sandbox.path("trace"), 0).load().unwrap()
}

/// Returns the scopes of each piece of replayed work, and the report.
fn record(sandbox: &Sandbox, options: &[&str], actions: &str) -> (Vec<String>, Value) {
    let (_, report) = sandbox.record(options, &program(actions));
    (paths_of_replayed_work(&stored(sandbox)), report)
}

#[test]
fn each_replay_has_the_ranges_that_began_inside_its_capture() {
    for late in ["0", "1"] {
        let sandbox = needs!(cuda()).with("STAND_IN_LATE", late);
        let actions = format!("{CAPTURE} push making instantiate pop replay 3 sync");
        let (paths, report) = record(&sandbox, &[], &actions);
        assert_eq!(paths, PATHS.repeat(3));
        assert_whole(&report);
        assert_eq!(warnings(&report), &json!([]));
        assert_eq!(stored(&sandbox).captured.len(), 3);
        // Each run has two kernels of 10 µs and a copy of 3 µs. The capture itself launched nothing.
        assert_eq!(row(&report, "ranges", "layer")["device_ns"], 3 * 23_000);
    }
}

#[test]
fn the_raw_records_of_graphs_still_open() {
    let trace = stored(&crate::folder::with_fixture("v1-raw-graphs"));
    assert_eq!(
        paths_of_replayed_work(&trace),
        ["layer/norm", "layer", "new", "new"]
    );
}

#[test]
fn nodes_keep_their_scopes_in_clones() {
    let actions = format!("{CAPTURE} clone instantiate replay 1 clone instantiate replay 1 sync");
    let (paths, _) = record(&needs!(cuda()), &[], &actions);
    assert_eq!(paths, PATHS.repeat(2));
}

#[test]
fn an_update_changes_the_scopes_of_later_launches_only_if_it_succeeds() {
    let actions = format!(
        "{CAPTURE} instantiate {RECAPTURE} failed-update replay 1 sync update sleep 1 replay 1 sync"
    );
    let (paths, report) = record(&needs!(cuda()), &[], &actions);
    assert_eq!(paths, [PATHS, NEW_PATHS].concat());
    assert_eq!(warnings(&report), &json!([]));
}

#[test]
fn a_child_graph_has_no_scopes_and_the_report_says_so() {
    let actions = format!("{CAPTURE} embed instantiate replay 2 sync");
    let (paths, report) = record(&needs!(cuda()), &[], &actions);
    assert_eq!(paths, [""; 8]);
    assert_says(warnings(&report), &["in 2 graph launches", "a child graph"]);
}

#[test]
fn the_ranges_of_emit_nvtx_are_captured_as_ops() {
    let sandbox = needs!(cuda());
    let mut words = program("begin-capture push");
    words.push("aten::mm, op_id = 9, sizes = [[2, 3], [3, 4]]");
    words.extend("launch a 0 pop end-capture instantiate replay 1 sync".split(' '));
    sandbox.record(&[], &words);
    let trace = stored(&sandbox);
    assert_eq!(paths_of_replayed_work(&trace), ["aten::mm[2, 3]"]);
    assert_eq!(trace.captured[0].kind, Kind::Op);
}

#[test]
fn a_capture_before_cuda_profiler_start_is_seen() {
    let actions = format!("{CAPTURE} instantiate replay 1 start replay 2 sync stop");
    let (paths, report) = record(
        &needs!(cuda()),
        &["--capture-range", "cudaProfilerApi"],
        &actions,
    );
    assert_eq!(paths, PATHS.repeat(2));
    assert_whole(&report);
}

#[test]
fn a_capture_before_cupti_is_attached_is_reported_as_unseen() {
    let actions = format!("{CAPTURE} instantiate push serve replay 2 sync pop");
    let (paths, report) = record(&needs!(cuda()), &["--nvtx-capture", "serve"], &actions);
    assert_eq!(paths, [""; 8]);
    assert_says(
        warnings(&report),
        &["in 2 graph launches", "did not see the capture"],
    );
}

#[test]
fn cupti_stays_between_ranges_once_it_has_seen_a_graph() {
    let actions = format!(
        "push serve {CAPTURE} instantiate pop until attached sleep 100 {RECAPTURE} update \
         push serve replay 1 sync pop"
    );
    let options = ["--nvtx-capture", "serve", "--capture-range-end", "repeat"];
    let (paths, _) = record(&needs!(cuda()), &options, &actions);
    assert_eq!(paths, NEW_PATHS);
}

#[test]
fn scopes_outlast_the_events_that_make_room() {
    let actions =
        format!("flood 300000 {CAPTURE} instantiate flood 600000 sync sleep 300 replay 2 sync");
    for options in [["--keep-last", "2MB"], ["--max-size", "4MB"]] {
        let sandbox = needs!(cuda());
        let (paths, report) = record(&sandbox, &options, &actions);
        assert!(
            !names(&report, "api_calls").contains(&"cudaStreamBeginCapture"),
            "{options:?}"
        );
        assert_eq!(paths, PATHS.repeat(2), "{options:?}");
    }
}

#[test]
fn endless_captures_take_only_their_share_of_the_room() {
    let sandbox = needs!(cuda());
    let long_name = "x".repeat(4000);
    let wasteful = format!("begin-capture push {long_name} launch a 0 pop end-capture ").repeat(80);
    let actions = format!(
        "{CAPTURE} instantiate {wasteful} replay 1 sync {RECAPTURE} update sleep 1 replay 1 sync"
    );
    let (paths, report) = record(&sandbox, &["--max-size", "2MB"], &actions);
    assert_eq!(paths, [PATHS, [""; 4]].concat());
    assert_says(
        warnings(&report),
        &["more graphs than there is room for", "in 1 graph launch,"],
    );
}

#[test]
fn pytorch_gives_the_op_module_shape_and_line_even_before_the_window() {
    let python = needs!(torch());
    let script = project("crates/cli/tests/programs/graph.py");
    let text = fs::read_to_string(&script).unwrap();
    let line = text
        .lines()
        .position(|line| line.contains("The kernel's line"))
        .unwrap() as u32
        + 1;
    let hooks = ["--torch", "modules,lines"];
    for (window, states) in [
        (&[][..], "tracing\ntracing\n"),
        (&["--nvtx-capture", "serve"], "detached\nattached\n"),
    ] {
        let sandbox = needs!(crate::torch::sandbox().with_cuda("13.0"));
        let (ran, report) = sandbox.record(&[&hooks, window].concat(), &[&python, &script]);
        assert_eq!(ran.stdout, states);
        assert_whole(&report);

        assert_eq!(
            row(&report, "ops", "test::project")["device_ns"],
            4 * 10_000
        );
        assert_eq!(
            row(&report, "modules", "Projection")["device_ns"],
            4 * 10_000
        );

        let trace = stored(&sandbox);
        let expected = [
            "Sequential/0 (Projection)/test::project[4, 8]",
            "Sequential/2 (Projection)/test::project[32]",
        ];
        assert_eq!(paths_of_replayed_work(&trace), expected.repeat(2));
        let op = trace.captured.iter().find(|scope| scope.kind == Kind::Op);
        let details = &trace.details[op.unwrap().details as usize];
        assert_eq!(trace.names.text(details.file), Some(script.clone()));
        assert_eq!(details.line, Some(line));
    }
}
