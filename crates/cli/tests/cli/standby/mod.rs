//! Tests of `record --standby`, `devprof window` and `record --save-slow-steps`.
//!
//! A test's server answers request N once the file `ask-N` exists, and then makes `answered-N`. It
//! ends when it has no request and the file `stop` exists.

mod asking;
mod pytorch;

use serde_json::{Value, json};

use crate::support::*;

fn wait_for_file(sandbox: &Sandbox, name: &str) {
    wait_until(|| sandbox.path(name).exists().then_some(()));
}

/// Sends a request, and waits for its answer.
pub(crate) fn ask(sandbox: &Sandbox, number: u32) {
    sandbox.write(&format!("ask-{number}"), "");
    wait_for_file(sandbox, &format!("answered-{number}"));
}

#[track_caller]
pub(crate) fn stop(sandbox: &Sandbox, server: &mut Running) -> Ran {
    sandbox.write("stop", "");
    server.wait().ok()
}

/// Begins a window of the recording `trace` that lasts until it is ended.
#[track_caller]
pub(crate) fn begin_window(sandbox: &Sandbox, output: &str) -> Running {
    let command = sandbox.start(&[DEVPROF, "window", "trace", "--next", "1h", "-o", output]);
    wait_until(|| {
        let stderr = command.stderr();
        assert!(!stderr.contains("error"), "{stderr}");
        stderr.contains("taking a window").then_some(())
    });
    command
}

/// Takes a window while `action` runs, ends it with Ctrl-C, and returns its complete report.
#[track_caller]
pub(crate) fn window_around(sandbox: &Sandbox, output: &str, action: impl FnOnce()) -> Value {
    let mut command = begin_window(sandbox, output);
    action();
    signal(command.pid(), libc::SIGINT);
    assert_eq!(command.wait().ok().stdout, format!("{output}\n"));
    complete_report(sandbox, output)
}

#[track_caller]
pub(crate) fn complete_report(sandbox: &Sandbox, window: &str) -> Value {
    assert!(!sandbox.path(window).join("raw").exists());
    let report = sandbox.report(&[window]);
    let capture = &report["capture"];
    assert_eq!(capture["complete"], true, "{capture:#}");
    assert_has(capture, json!({"dropped": 0, "repaired": 0}));
    report
}
