//! The sampler itself: what it reads, what it survives, and what it leaves alone.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{function, program};
use crate::support::*;

/// The Pythons that `scripts/install-test-tools` installs.
const VERSIONS: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
const SPIN_AND_NAP: &str = "
import time
def spin():
    end = time.monotonic() + 1
    while time.monotonic() < end: pass
def nap(): time.sleep(1)
spin(); nap()
";

/// Each stack of the trace in `trace`, as its Python frames from the innermost out.
fn python_stacks(sandbox: &Sandbox) -> Needed<BTreeSet<Vec<String>>> {
    let script = "
import duckdb, json
table = duckdb.sql(\"select id, caller, function, file, line from 'trace/stacks/*.parquet'\")
frames = {row[0]: row[1:] for row in table.fetchall()}
def path(stack):
    caller, function, file, line = frames[stack]
    own = [f'{function} {file}:{line}'] if (file or '').endswith('.py') else []
    return own + ([] if caller is None else path(caller))
used = duckdb.sql(\"select stack from 'trace/samples/*.parquet' where stack is not null\")
print(json.dumps([path(stack) for (stack,) in used.fetchall()]))
";
    let stacks = sandbox.run(&[&python("duckdb")?, "-c", script]).json();
    Ok(serde_json::from_value(stacks).unwrap())
}

fn frames_by_py_spy(thread: &Value) -> Vec<String> {
    let text = |frame: &Value, key: &str| frame[key].as_str().unwrap().to_owned();
    let frames = rows(thread, "frames").iter();
    frames
        .map(|it| {
            format!(
                "{} {}:{}",
                text(it, "name"),
                text(it, "filename"),
                it["line"]
            )
        })
        .collect()
}

/// Waits for the process id that a program prints once it is ready.
fn printed_pid(running: &Running) -> String {
    wait_until(|| Some(running.stdout().strip_suffix('\n')?.to_owned()))
}

fn sample_for_a_while() {
    std::thread::sleep(std::time::Duration::from_secs(2));
}

#[test]
fn py_spy_agrees_on_the_stacks_of_every_python() {
    let py_spy = needs!(tool(&test_tool("venv/bin/py-spy")));
    for version in VERSIONS {
        let python = needs!(tool(&test_tool(&format!("python-{version}/bin/python"))));
        let sandbox = Sandbox::new();
        let mut running = sandbox.start_recording(&[], &[&python, &program("two_threads.py")]);
        let pid = printed_pid(&running);
        sample_for_a_while();
        let theirs = sandbox
            .run(&[&py_spy, "dump", "--json", "--pid", &pid])
            .json();
        sandbox.write("stop", "");
        running.wait().ok();

        let ours = needs!(python_stacks(&sandbox));
        let theirs: Vec<_> = theirs
            .as_array()
            .unwrap()
            .iter()
            .map(frames_by_py_spy)
            .collect();
        assert_eq!(theirs.len(), 2);
        for stack in theirs {
            assert!(
                ours.contains(&stack),
                "{version}: {stack:#?} is not in {ours:#?}"
            );
        }
    }
}

#[test]
fn every_python_shows_who_holds_the_gil_and_times_its_collections() {
    let script = "
import gc, os, threading, time
def hog():
    while True: sum(range(100))
def want():
    end = time.monotonic() + 1.5
    while time.monotonic() < end: os.stat('.')
garbage = [[] for _ in range(300_000)]
gc.collect()
threading.Thread(target=hog, daemon=True).start()
want()
";
    for version in VERSIONS {
        let python = needs!(tool(&test_tool(&format!("python-{version}/bin/python"))));
        let sandbox = Sandbox::new();
        sandbox.write("hog.py", script);
        let (_, report) = sandbox.record(&[], &[&python, "hog.py"]);
        super::finding(&report, "gil_contention", "held it, in hog (hog.py:4)");
        assert_eq!(row(&report, "pauses", "generation 2")["kind"], "collection");
    }
}

/// `prefix` is the command that the program, and then devprof, run under.
fn assert_unharmed(sandbox: &Sandbox, prefix: &[&str], devprof: &str) -> Needed<()> {
    let python = tool("/usr/bin/python3")?;
    sandbox.write(
        "restless.py",
        std::fs::read(program("restless.py")).unwrap(),
    );
    let alone = sandbox
        .run(&[prefix, &[&python, "restless.py"]].concat())
        .ok();
    let record = [
        devprof,
        "record",
        "-o",
        "trace",
        "--",
        &python,
        "restless.py",
    ];
    let recorded = sandbox.run(&[prefix, &record].concat()).ok();
    assert_eq!(recorded.stdout, alone.stdout);
    assert!(!recorded.stderr.contains("panic"), "{}", recorded.stderr);

    let report = sandbox.report(&["trace"]);
    assert_eq!(report["capture"]["complete"], true);
    // It has kept up, and follows a deep stack to its end.
    assert!(number(&function(&report, "afterwards")["idle_ns"]) > 0);
    assert!(number(&function(&report, "recurse")["idle_ns"]) > 0);
    Ok(())
}

#[test]
fn forks_threads_and_deep_stacks_leave_the_program_as_it_was() {
    needs!(assert_unharmed(&Sandbox::new(), &[], DEVPROF));
}

/// Makes a sandbox that `nobody` can use, with a copy of devprof. Returns the words that run a
/// command as that user, which are none if the tests are not run by root.
fn for_ordinary_user(sandbox: Sandbox) -> Needed<(Sandbox, Vec<&'static str>)> {
    let sandbox = apart(sandbox);
    let everyone = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(sandbox.path(""), everyone).unwrap();
    std::fs::copy(DEVPROF, sandbox.path("devprof")).unwrap();
    if sandbox.run(&["id", "-u"]).ok().stdout != "0\n" {
        return Ok((sandbox, Vec::new()));
    }
    tool("setpriv")?;
    Ok((
        sandbox,
        vec![
            "setpriv",
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
        ],
    ))
}

#[test]
fn the_same_holds_for_an_ordinary_user() {
    let (sandbox, as_user) = needs!(for_ordinary_user(Sandbox::new()));
    needs!(assert_unharmed(&sandbox, &as_user, "./devprof"));
}

#[test]
fn an_ordinary_user_gets_native_stacks_and_is_told_why_another_users_process_has_none() {
    let (sandbox, as_user) = needs!(for_ordinary_user(Sandbox::new()));
    let script =
        "import zlib, os\nnoise = os.urandom(1 << 20)\nfor _ in range(40): zlib.compress(noise)";
    let record = [
        "./devprof",
        "record",
        "-o",
        "trace",
        "--",
        &needs!(tool("/usr/bin/python3")),
        "-c",
        script,
    ];
    sandbox.run(&[&as_user[..], &record].concat()).ok();
    assert!(number(&function(&sandbox.report(&["trace"]), "deflate")["running_ns"]) > 0);

    let attach = [
        "./devprof",
        "record",
        "-o",
        "of-init",
        "--pid",
        "1",
        "--duration",
        "500ms",
    ];
    let ran = sandbox.run(&[&as_user[..], &attach].concat()).ok();
    assert_says(&ran.stderr, &["has no Python stacks", "cannot be read"]);
}

#[test]
fn a_refused_source_is_named_and_the_others_go_on() {
    let python = needs!(tool("python3"));
    let record = [
        DEVPROF, "record", "--force", "-o", "trace", "--", &python, "spin.py",
    ];
    let sandbox = Sandbox::new();
    sandbox.write("spin.py", SPIN_AND_NAP);
    let without = |source| {
        let sandboxed = [c_program("sandboxed")?, source];
        sandbox.run(&[&sandboxed[..], &record].concat()).ok();
        Needed::Ok(sandbox.report(&["trace"]))
    };

    let report = needs!(without("perf"));
    assert_says(
        &report["capture"]["warnings"],
        &["no native stacks", "--cap-add PERFMON"],
    );
    assert!(number(&function(&report, "spin")["running_ns"]) > 0);
    assert!(number(&function(&report, "nap")["asleep_ns"]) > 900_000_000);

    // The memory is then read through `/proc`.
    let report = needs!(without("memory"));
    assert!(number(&function(&report, "nap")["asleep_ns"]) > 900_000_000);
}

#[test]
fn samples_survive_the_death_of_the_program_and_of_devprof() {
    let python = needs!(tool("python3"));
    for kills_devprof in [false, true] {
        let sandbox = Sandbox::new();
        let mut running = sandbox.start_recording(&[], &[&python, &program("two_threads.py")]);
        let pid = printed_pid(&running).parse().unwrap();
        sample_for_a_while();
        if kills_devprof {
            signal(running.pid(), libc::SIGKILL);
        }
        signal(pid, libc::SIGKILL);
        running.wait();
        let report = sandbox.report(&["trace"]);
        assert!(number(&function(&report, "inner")["asleep_ns"]) > 1_000_000_000);
    }
}

#[test]
fn a_running_process_is_sampled_and_goes_on() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.start(&[&needs!(tool("python3")), &program("two_threads.py")]);
    let pid = printed_pid(&running);
    sandbox
        .devprof(&["record", "--pid", &pid, "--duration", "1s"])
        .ok();
    let report = sandbox.report(&["two_threads.devprof"]);
    assert!(number(&function(&report, "inner")["asleep_ns"]) > 0);
    assert_eq!(report["capture"]["complete"], true);

    let mut until_interrupted = sandbox.start(&[DEVPROF, "record", "-o", "b", "--pid", &pid]);
    wait_until(|| {
        until_interrupted
            .stderr()
            .contains("Ctrl-C stops")
            .then_some(())
    });
    signal(until_interrupted.pid(), libc::SIGINT);
    until_interrupted.wait().ok();

    let mut until_the_end = sandbox.start(&[DEVPROF, "record", "-o", "c", "--pid", &pid]);
    wait_until(|| {
        until_the_end
            .stderr()
            .contains("Ctrl-C stops")
            .then_some(())
    });
    sandbox.write("stop", "");
    running.wait().ok();
    until_the_end.wait().ok();
    let ended = sandbox.devprof(&["record", "--pid", &pid]);
    ended.refused(&["no program is running as process"]);
    sandbox
        .devprof(&["record", "--pid", "1", "--", "true"])
        .refused(&["cannot be used with"]);
}

#[test]
fn only_the_selected_time_is_sampled_and_a_rate_of_0_samples_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("spin.py", SPIN_AND_NAP);
    let words = [&needs!(tool("python3")), "spin.py"];
    let (_, report) = sandbox.record(&["--sample-rate", "0"], &words);
    assert_eq!(report["capture"]["samples"], 0);
    for options in [["--delay", "1500ms"], ["--keep-last", "500ms"]] {
        let (_, report) = sandbox.record(&options, &words);
        assert!(number(&function(&report, "nap")["idle_ns"]) > 0);
        assert!(number(&function(&report, "<module>")["idle_ns"]) < 1_500_000_000);
    }
}

#[test]
fn samples_keep_to_their_share_of_the_room_and_keep_both_ends() {
    let script = "
import time
def fill(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        name = f'f{time.monotonic_ns()}_' + 'x' * 200
        exec(f'def {name}(): sum(range(100_000))\\n{name}()')
def first(): fill(0.5)
def last(): time.sleep(0.5)
first(); fill(3); last()
";
    let sandbox = Sandbox::new();
    sandbox.write("fill.py", script);
    let options = ["--max-size", "256KB", "--sample-rate", "1000"];
    let (_, report) = sandbox.record(&options, &[&needs!(tool("python3")), "fill.py"]);
    assert_says(
        &report["capture"]["warnings"],
        &["some samples of the host are missing"],
    );
    for name in ["first", "last"] {
        assert!(number(&function(&report, name)["idle_ns"]) > 0);
    }
}

#[test]
fn the_child_of_a_thread_that_has_ended_is_sampled() {
    const SCRIPT: &str = "
import subprocess, sys, threading, time
start = lambda: subprocess.Popen([sys.executable, 'spin.py'])
time.sleep(0.5)
threading.Timer(0.2, start).start()
time.sleep(3)
";
    let sandbox = Sandbox::new();
    sandbox.write("spin.py", SPIN_AND_NAP);
    let (_, report) = sandbox.record(&[], &[&needs!(tool("python3")), "-c", SCRIPT]);
    assert!(number(&function(&report, "spin")["idle_ns"]) > 500_000_000);
}

#[test]
fn with_no_device_the_time_around_the_arithmetic_is_charged_too() {
    const SCRIPT: &str = "
import time, numpy
def prepare(): time.sleep(1)
def save(): time.sleep(1)
prepare()
end = time.monotonic() + 1
while time.monotonic() < end: numpy.ones((500, 500)) @ numpy.ones((500, 500))
save()
";
    let (_, report) = Sandbox::new().record(&[], &[&needs!(python("numpy")), "-c", SCRIPT]);
    for name in ["prepare", "save"] {
        assert!(number(&function(&report, name)["asleep_ns"]) > 800_000_000);
    }
}

#[test]
fn a_pipe_that_a_killed_recording_left_is_removed_by_the_next() {
    let sandbox = Sandbox::new();
    let script = "mkdir -p tmp/devprof-pauses-old; mkfifo tmp/devprof-pauses-old/pipe; \
                  touch -d '1 hour ago' tmp/devprof-pauses-old; \
                  TMPDIR=$PWD/tmp $0 record -q -o trace -- true; ls tmp";
    assert_eq!(sandbox.run(&["sh", "-c", script, DEVPROF]).ok().stdout, "");
}
