//! Tests of who may ask for a window and when, and of windows of OpenCL and Vulkan programs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};

use super::*;

/// It prints its id, and waits to be stopped.
const IDLE: [&str; 3] = [
    "sh",
    "-c",
    "echo $$; until [ -e stop ]; do sleep 0.05; done",
];

fn start_idle(sandbox: &Sandbox, options: &[&str]) -> Running {
    let mut server = sandbox.start_recording(options, &IDLE);
    server.program();
    server
}

fn window(sandbox: &Sandbox, flags: &str) -> Ran {
    let mut words = vec!["window", "trace"];
    words.extend(flags.split_whitespace());
    sandbox.devprof(&words)
}

#[test]
fn a_recording_that_cannot_give_the_window_says_why() {
    for (options, flags, phrases) in [
        ("", "--next 1s", ["not started for windows", "--standby"]),
        ("--standby", "--last 1s", ["keeps no recent", "--keep-last"]),
        ("--standby", "--next 0s", ["no length", "such as 10s"]),
        (
            "--standby",
            "--next 1s -o .",
            ["already exists", "new or empty"],
        ),
        ("--standby", "", ["--next", "--last"]),
        (
            "--keep-last 5s",
            "--last 6s",
            ["keeps only its last", "--keep-last"],
        ),
    ] {
        let sandbox = Sandbox::new();
        let options: Vec<_> = options.split_whitespace().collect();
        let mut server = start_idle(&sandbox, &options);
        window(&sandbox, flags).refused(&phrases);
        stop(&sandbox, &mut server);
        window(&sandbox, "--next 1s").refused(&["has ended"]);
        assert!(!sandbox.path("trace-window.devprof").exists());
    }
    let sandbox = Sandbox::new();
    window(&sandbox, "--next 1s").refused(&["cannot read trace"]);
    let both = ["--standby", "--keep-last", "5s"];
    let ran = sandbox.start_recording(&both, &["true"]).wait();
    ran.refused(&["cannot be used with"]);
}

#[test]
fn one_window_is_taken_at_a_time_and_each_gets_a_name_of_its_own() {
    let sandbox = Sandbox::new();
    let mut server = start_idle(&sandbox, &["--standby"]);
    window_around(&sandbox, "first", || {
        window(&sandbox, "--next 1s").refused(&["already being taken"]);
    });
    for name in ["trace-window.devprof", "trace-window-2.devprof"] {
        let ran = window(&sandbox, "--next 100ms").ok();
        assert_says(&ran.stdout, &[name]);
        assert_says(&ran.stderr, &["no op, range or kernel began"]);
        let capture = &complete_report(&sandbox, name)["capture"];
        assert_has(
            capture,
            json!({"kept_from_ns": 0, "kept_to_ns": 100_000_000}),
        );
    }
    stop(&sandbox, &mut server);
    let own = complete_report(&sandbox, "trace");
    assert_says(&own["capture"]["warnings"], &["no events of its own"]);
}

#[test]
fn only_the_same_user_can_ask() {
    const NOBODY: u32 = 65534;
    let sandbox = Sandbox::new();
    let script = format!("umask 0; exec {DEVPROF} record --standby -o trace -- \"$@\"");
    let mut server = sandbox.start(&[&["sh", "-c", &script, "sh"], &IDLE[..]].concat());
    server.program();
    window(&sandbox, "--next 1ms").ok();
    for (name, mode) in [("", 0o755), ("session", 0o644), ("window.lock", 0o600)] {
        let metadata = fs::metadata(sandbox.path("trace/raw/0").join(name)).unwrap();
        assert_eq!(metadata.permissions().mode() & 0o777, mode, "{name}");
    }

    let given_away = chown(sandbox.path("trace/raw/0"), Some(NOBODY), None);
    needs!(given_away.map_err(|_| "the right to give a folder to another user".to_owned()));
    window(&sandbox, "--next 1s").refused(&["another user", "65534"]);
    stop(&sandbox, &mut server);
}

fn raw_bytes(sandbox: &Sandbox) -> u64 {
    let files = fs::read_dir(sandbox.path("trace/raw/0")).unwrap().flatten();
    files
        .flat_map(|file| file.metadata())
        .map(|it| it.len())
        .sum()
}

#[test]
fn windows_of_a_busy_opencl_program_are_complete_and_leave_no_events_on_disk() {
    /// The live chunks of a few threads take less than this.
    const MAX_RAW_BYTES: u64 = 1 << 20;
    let sandbox = needs!(Driver::Pocl.sandbox());
    let program = needs!(c_program("launches"));
    let _server = sandbox.start_recording(&["--standby"], &[program, "2000000000", "100", "100"]);
    wait_for_file(&sandbox, "trace/raw/0/session");
    let mut busy_windows = 0;
    wait_until(|| {
        let name = window(&sandbox, "--next 1s").ok().stdout;
        let report = complete_report(&sandbox, name.trim());
        // The first windows may be over before the kernel has been compiled.
        if total(&report, "kernels", "count") > 1000 {
            assert_eq!(names(&report, "kernels"), ["add_one"]);
            assert!(report["devices"][0]["name"].is_string());
            busy_windows += 1;
        }
        assert!(raw_bytes(&sandbox) < MAX_RAW_BYTES);
        (busy_windows == 3).then_some(())
    });
}

#[test]
fn a_window_that_outgrows_the_room_keeps_its_end_and_says_so() {
    let program = needs!(c_program("launches"));
    for (options, flags, is_complete) in [
        (
            &["--standby", "--max-size", "300kB"][..],
            "--next 2s",
            false,
        ),
        (&["--keep-last", "20MB"], "--last 1h", true),
    ] {
        let sandbox = needs!(Driver::Pocl.sandbox());
        let _server = sandbox.start_recording(options, &[program, "2000000000", "100", "100"]);
        wait_for_file(&sandbox, "trace/raw/0/session");
        let report = wait_until(|| {
            let name = window(&sandbox, flags).ok().stdout;
            let report = sandbox.report(&[name.trim()]);
            let is_cut = report["capture"]["warnings"]
                .to_string()
                .contains("discarded to make room");
            (is_cut && total(&report, "kernels", "count") > 0).then_some(report)
        });
        assert_has(
            &report["capture"],
            json!({"complete": is_complete, "dropped": 0, "repaired": 0}),
        );
    }
}

#[test]
fn windows_of_a_busy_vulkan_program_have_device_times() {
    let sandbox = needs!(lavapipe());
    let folder = needs!(vulkan_programs());
    let script = format!("cd {folder}; exec ./dispatches 2000000000 100 0");
    let _server = sandbox.start_recording(&["--standby"], &["sh", "-c", &script]);
    wait_for_file(&sandbox, "trace/raw/0/session");
    let mut busy_windows = 0;
    wait_until(|| {
        let name = window(&sandbox, "--next 500ms").ok().stdout;
        let report = complete_report(&sandbox, name.trim());
        busy_windows += i32::from(total(&report, "kernels", "total_ns") > 0);
        (busy_windows == 2).then_some(())
    });
}

#[test]
fn a_window_ends_with_its_program_though_record_was_killed() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.start_recording(&["--standby"], &IDLE);
    let program = server.program();
    let mut command = begin_window(&sandbox, "window");
    signal(server.pid(), libc::SIGKILL);
    signal(program, libc::SIGKILL);
    assert_says(&command.wait().ok().stderr, &["the program has ended"]);
}
