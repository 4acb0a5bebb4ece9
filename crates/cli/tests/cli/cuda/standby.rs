//! Tests of windows that are taken from a running CUDA program.

use std::fs;

use super::*;
use crate::standby::{ask, begin_window, complete_report, stop, window_around};

/// Returns actions that answer a request by doing `work`.
fn request(number: u32, work: &str) -> String {
    format!("await ask-{number} {work} touch answered-{number} ")
}

#[test]
fn cupti_is_attached_only_for_each_window_and_work_that_outlasts_one_is_waited_for() {
    let sandbox = needs!(cuda());
    let actions = [
        request(0, "state launch before 0"),
        request(1, "state push in launch first 1500 pop"),
        request(2, "until detached launch between 0"),
        request(3, "launch second 1 launch second 1 sync"),
    ];
    let actions = actions.concat() + "await stop until detached";
    let mut server = sandbox.start_recording(&["--standby"], &program(&actions));
    ask(&sandbox, 0);
    let first = window_around(&sandbox, "first", || ask(&sandbox, 1));
    ask(&sandbox, 2);
    let second = window_around(&sandbox, "second", || ask(&sandbox, 3));
    assert_eq!(stop(&sandbox, &mut server).stdout, "detached\ntracing\n");

    assert_eq!(kernels(&first), [("first", 1)]);
    assert_eq!(row(&first, "ranges", "in")["device_ns"], 1_500_001_000);
    assert_eq!(kernels(&second), [("second", 2)]);
    assert!(second["devices"][0]["name"].is_string());
    assert_eq!(second["devices"][0]["name"], first["devices"][0]["name"]);
    sandbox.devprof(&["whatif", "second"]).ok();
}

#[test]
fn the_program_stops_collecting_even_if_the_command_and_record_are_killed() {
    let sandbox = needs!(cuda());
    let actions = [
        request(0, "pid"),
        request(1, "state launch lost 0"),
        request(2, "until detached"),
        request(3, "launch kept 0 sync"),
    ];
    let actions = actions.concat() + "await stop";
    let mut record = sandbox.start_recording(&["--standby"], &program(&actions));
    ask(&sandbox, 0);
    let server = record.program();
    let mut killed = begin_window(&sandbox, "killed");
    ask(&sandbox, 1);
    signal(killed.pid(), libc::SIGKILL);
    signal(record.pid(), libc::SIGKILL);
    killed.wait();
    ask(&sandbox, 2);

    let report = window_around(&sandbox, "later", || ask(&sandbox, 3));
    assert_eq!(kernels(&report), [("kept", 1)]);
    assert_says(&record.stdout(), &["tracing"]);
    sandbox.write("stop", "");
    wait_for_death(server);
}

#[test]
fn a_window_is_saved_if_the_program_ends_inside_it() {
    let sandbox = needs!(cuda());
    let actions = request(0, "") + &request(1, "launch last 0 sync");
    let mut server = sandbox.start_recording(&["--standby"], &program(&actions));
    ask(&sandbox, 0);
    let mut command = begin_window(&sandbox, "end");
    ask(&sandbox, 1);
    assert_says(&command.wait().ok().stderr, &["the program has ended"]);
    server.wait().ok();
    assert_eq!(kernels(&complete_report(&sandbox, "end")), [("last", 1)]);
}

#[test]
fn ranks_with_recorders_of_their_own_are_in_one_window() {
    let sandbox = needs!(cuda()).with("DEVPROF_RUN_ID", "job");
    let script = format!(
        "for rank in 0 1; do
             RANK=$rank {DEVPROF} record --standby -o trace -- program \
                 await ask-0 touch answered-$rank await ask-2 launch of-$rank 0 sync \
                 touch answered-$((rank + 2)) await stop &
         done; wait"
    );
    let mut job = sandbox.start(&["sh", "-c", &script]);
    ask(&sandbox, 0);
    ask(&sandbox, 1);
    let report = window_around(&sandbox, "both", || {
        ask(&sandbox, 2);
        ask(&sandbox, 3);
    });
    stop(&sandbox, &mut job);
    assert_eq!(kernels(&report), [("of-0", 1), ("of-1", 1)]);
    let devices = rows(&report, "devices").iter();
    assert_eq!(
        Vec::from_iter(devices.map(|row| number(&row["rank"]))),
        [0, 1]
    );
}

#[test]
fn the_last_seconds_are_saved_as_often_as_wanted_while_cupti_goes_on() {
    let sandbox = needs!(cuda());
    let actions = request(0, "launch old 0 sync sleep 4500 launch recent 0 sync")
        + &request(1, "state launch latest 0 sync")
        + "await stop";
    let mut server = sandbox.start_recording(&["--keep-last", "1min"], &program(&actions));
    let last = |time: &str, output: &str| {
        sandbox
            .devprof(&["window", "trace", "--last", time, "-o", output])
            .ok();
        complete_report(&sandbox, output)
    };
    ask(&sandbox, 0);
    assert_eq!(kernels(&last("4s", "short")), [("recent", 1)]);
    ask(&sandbox, 1);
    let all = [("latest", 1), ("old", 1), ("recent", 1)];
    assert_eq!(kernels(&last("1min", "long")), all);
    assert_eq!(stop(&sandbox, &mut server).stdout, "tracing\n");
    assert_eq!(kernels(&sandbox.report(&["trace"])), all);
}

#[test]
fn a_graph_that_pytorch_captured_while_standing_by_has_its_ops_in_each_window() {
    let python = needs!(torch());
    let sandbox = needs!(crate::torch::sandbox().with_cuda("13.0"));
    let script = fs::read_to_string(project("crates/cli/tests/programs/graph.py")).unwrap();
    let serving = [0, 1, 2].map(|number| request(number, "replay 2 sync"));
    let serving = serving.concat() + "await stop";
    sandbox.write(
        "serve.py",
        script.replace("push serve replay 2 sync pop", &serving),
    );
    let options = ["--standby", "--api", "torch"];
    let mut server = sandbox.start_recording(&options, &[&python, "serve.py"]);
    ask(&sandbox, 0);
    for (number, output) in [(1, "first"), (2, "second")] {
        let report = window_around(&sandbox, output, || ask(&sandbox, number));
        let op = row(&report, "ops", "test::project");
        assert_eq!(op["device_ns"], 4 * 10_000);
    }
    assert_eq!(stop(&sandbox, &mut server).stdout, "detached\nattached\n");
}
