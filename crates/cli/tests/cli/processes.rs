//! `record` and the process tree: forks, signals, exit statuses and streams.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGINT, SIGQUIT, SIGTERM};
use serde_json::json;

use crate::support::*;

#[test]
fn forked_children_neither_lose_nor_repeat_events() {
    let (_, supervised) = Sandbox::new().record(&[], &[workload(), "fork"]);
    let sandbox = Sandbox::new().with("DEVPROF_OUTPUT", "trace");
    sandbox.run(&[workload(), "fork"]).ok();
    for report in [supervised, sandbox.report(&["trace"])] {
        let counts = ["before", "across", "child", "parent", "after exec"]
            .map(|name| &row(&report, "ranges", name)["count"]);
        assert_eq!(json!(counts), json!([100, 1, 15_000, 5000, 1]));
        assert_has(
            &report["capture"],
            json!({"complete": true, "processes": 4, "repaired": 0}),
        );
    }
}

#[test]
fn each_opencl_process_of_a_script_has_its_own_device_row() {
    let sandbox = needs!(Driver::Pocl.sandbox());
    let known = needs!(c_program("known"));
    let script = format!("{known}; cd /; {known} & {known}; wait");
    let (_, report) = sandbox.record(&[], &["sh", "-c", &script]);
    assert_eq!(rows(&report, "devices").len(), 3);
    assert_eq!(row(&report, "kernels", "add_one")["count"], json!(120));
    let one = sandbox.report(&["trace", "--pid", &report["devices"][1]["pid"].to_string()]);
    assert_eq!(row(&one, "kernels", "add_one")["count"], 40);
}

#[test]
fn a_process_that_is_left_behind_is_waited_for() {
    let script = format!("(sleep 0.5; {} names late) &", workload());
    let (_, report) = Sandbox::new().record(&[], &["sh", "-c", &script]);
    assert_eq!(names(&report, "ranges"), vec!["late"]);
    assert_eq!(report["capture"]["complete"], json!(true));
}

#[test]
fn a_leftover_process_that_never_records_is_left_running() {
    let sandbox = Sandbox::new();
    let (ran, report) = sandbox.record(&[], &["sh", "-c", "sleep 120 & echo $!"]);
    let pid = ran.stdout.trim().parse().unwrap();
    assert!(std::path::Path::new(&format!("/proc/{pid}")).exists());
    signal(pid, SIGTERM);
    assert_says(&report["capture"]["warnings"], &["--wait-all"]);
}

#[test]
fn a_signal_reaches_the_program_once_and_the_summary_prints() {
    let program = needs!(c_program("signals"));
    for (number, to_group) in [
        (SIGINT, true),
        (SIGINT, false),
        (SIGTERM, true),
        (SIGTERM, false),
        (SIGQUIT, true),
        (SIGQUIT, false),
    ] {
        let sandbox = Sandbox::new();
        let mut running = sandbox.start_recording(&[], &[program]);
        running.program();
        let target = if to_group {
            -running.pid()
        } else {
            running.pid()
        };
        signal(target, number);
        let ran = running.wait();
        assert_eq!(
            ran.status.code(),
            Some(11),
            "signal {number}, to the group: {to_group}"
        );
        assert_says(&ran.stderr, &["nothing was captured"]);
    }
}

#[test]
fn two_quick_signals_to_the_group_arrive_as_two() {
    let sandbox = Sandbox::new();
    let program = needs!(c_program("signals"));
    let mut running = sandbox.start_recording(&[], &[program]);
    running.program();
    for number in [SIGTERM, SIGINT] {
        signal(-running.pid(), number);
    }
    assert_eq!(running.wait().status.code(), Some(12));
}

#[test]
fn a_kill_under_a_wrapper_that_succeeds_is_mentioned() {
    let sandbox = Sandbox::new();
    let mut running =
        sandbox.start_recording(&[], &["sh", "-c", &format!("{} endless; true", workload())]);
    let pid = running.program();
    wait_until(|| (running.stdout().lines().count() > 1).then_some(()));
    signal(pid, libc::SIGKILL);
    assert_says(&running.wait().ok().stderr, &["1 process ended abruptly"]);
}

#[test]
fn record_ends_as_its_program_did() {
    let sandbox = Sandbox::new();
    let exited = sandbox
        .start_recording(&[], &["sh", "-c", "exit 37"])
        .wait();
    assert_eq!(exited.status.code(), Some(37));
    let mut running = sandbox.start_recording(&[], &[workload(), "hang"]);
    running.program();
    signal(-running.pid(), SIGINT);
    let ran = running.wait();
    assert_eq!(ran.status.signal(), Some(SIGINT));
    assert_says(&ran.stderr, &["signal 2", "stuck", "50,000"]);
}

#[test]
fn the_program_keeps_its_streams_and_ignored_signals() {
    let script = format!(
        "trap '' HUP PIPE; echo in | \
         {DEVPROF} record --quiet sh -c 'cat; kill -HUP $$; kill -PIPE $$; echo err >&2'"
    );
    let ran = Sandbox::new().run(&["sh", "-c", &script]).ok();
    assert_eq!(ran.stdout.as_str(), "in\n");
    assert_eq!(ran.stderr.as_str(), "err\n");
}

#[test]
fn a_program_that_cannot_run_leaves_nothing_and_removes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.record(&[], &[workload(), "names", "kept"]);
    sandbox
        .start_recording(&[], &["no-such-program"])
        .wait()
        .refused(&["no-such-program", "PATH"]);
    assert_eq!(names(&sandbox.report(&["trace"]), "ranges"), ["kept"]);

    sandbox
        .run(&["sh", "-c", "echo '#!/no/such/shell' > script"])
        .ok();
    sandbox
        .devprof(&["record", "./script"])
        .refused(&["chmod +x"]);
    sandbox.run(&["chmod", "+x", "script"]).ok();
    sandbox
        .devprof(&["record", "./script"])
        .refused(&["interpreter"]);
    assert!(!sandbox.path("script.devprof").exists());
}

#[test]
fn an_empty_run_says_what_was_looked_for() {
    let (ran, report) = Sandbox::new().record(&[], &["true"]);
    assert_says(&ran.stderr, &["nothing was captured", "OpenCL"]);
    assert_says(&report["capture"]["warnings"], &["nothing was captured"]);
}

/// The library is an empty stand-in with ROCm's name.
#[test]
fn a_rocm_program_gets_the_rocprofv3_command() {
    let sandbox = Sandbox::new();
    needs!(tool("cc"));
    let build = "echo 'int hip(void) { return 0; }' | cc -xc -shared -fPIC -o libamdhip64.so.6 - \
                 && echo 'int hip(void); int main(void) { return hip(); }' \
                 | cc -xc - -o app -L. -l:libamdhip64.so.6 -Wl,-rpath,$PWD";
    sandbox.run(&["sh", "-c", build]).ok();
    let (linked, _) = sandbox.record(&[], &["./app", "two words"]);
    assert_says(
        &linked.stderr,
        &["rocprofv3 --runtime-trace --output-format json -- ./app 'two words'"],
    );
    let (loaded, _) = sandbox.record(
        &[],
        &["sh", "-c", "LD_PRELOAD=./libamdhip64.so.6 sleep 2; true"],
    );
    assert_says(&loaded.stderr, &["uses ROCm", "rocprofv3"]);
}

#[test]
fn many_threads_and_many_brief_processes_lose_nothing() {
    let script = format!(
        "{0} spans 20000 64; for i in $(seq 100); do {0} names brief & {0} names brief; done; wait",
        workload()
    );
    let (_, report) = Sandbox::new().record(&[], &["sh", "-c", &script]);
    assert_has(
        &report["capture"],
        json!({"complete": true, "events": 64 * 20_000 + 200, "processes": 201}),
    );
}
