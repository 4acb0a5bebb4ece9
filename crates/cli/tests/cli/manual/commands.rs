//! Runs the commands that the manual shows without their output, in `sh` blocks.
//!
//! They name files and programs that stand for the reader's own, so each of those gets a stand-in.

use std::fs;

use super::pages::{pages, without_comment};
use crate::properties::random_trace;
use crate::support::*;

/// Commands with these words take a Mac, the network, other machines or a minute, or never end.
/// Only their arguments are checked here. Other tests run them as far as that is possible.
const ONLY_PARSED: [&str; 9] = [
    "devprof window",
    "--pid 4242",
    "--signposts",
    "--gputrace",
    "hf:",
    "--hosts",
    "--engine",
    "devprof view",
    "probe --disk",
];

const TRACES: [&str; 14] = [
    "trace.json",
    "TRACE",
    "before",
    "after",
    "before.json.gz",
    "after.json.gz",
    "main-1.devprof",
    "main-2.devprof",
    "branch-1.devprof",
    "trace.pt.trace.json.gz",
    "logs/rank.json",
    "trace.json.zst",
    "replay.json.gz",
    "capture.json.gz",
];

/// This stands in for `srun`, `torchrun` and `ssh`. It skips their arguments, and runs the command.
const LAUNCHER: &str = r#"#!/bin/sh
while [ "$1" != devprof -a "$1" != cat ]; do shift; done
exec "$@"
"#;

#[test]
fn they_run() {
    let sandbox = needs!(with_stand_ins());
    let mut count = 0;
    for page in pages() {
        let lines = page.blocks("sh").into_iter().flat_map(str::lines);
        for line in lines.map(without_comment).filter(|line| is_runnable(line)) {
            let command = quick_form(line);
            let script = format!("PATH=$PWD/bin:$PATH; rm -rf job.devprof; {command}");
            let ran = sandbox.run(&["sh", "-c", &script]);
            let page = page.name();
            assert!(ran.status.success(), "{line} in {page}: {}", ran.stderr);
            count += 1;
        }
    }
    assert!(count > 40, "only {count} commands were found");
}

/// A synopsis is not runnable, and the script for a GPU machine has a test of its own.
fn is_runnable(line: &str) -> bool {
    line.contains("devprof ") && !line.contains("TRACE...") && !line.contains("check.py")
}

fn quick_form(line: &str) -> String {
    if ONLY_PARSED.iter().any(|words| line.contains(words)) {
        return line.replace(" -- ", " --help -- ") + " --help";
    }
    if line.starts_with("devprof tune examples") {
        // A few candidates show as much as all of them do.
        return format!("{line} --budget 3");
    }
    line.into()
}

fn with_stand_ins() -> Needed<Sandbox> {
    let sandbox = Driver::Pocl.sandbox()?;
    write_traces(&sandbox);
    let profile = fs::read(project("crates/cli/tests/fixtures/v1-probed.json")).unwrap();
    for name in ["machine.json", "group.json", "a.json", "b.json"] {
        sandbox.write(name, &profile);
    }

    let llama_bench = tool(&project("target/test-tools/llama-9222/bin/llama-bench"))?;
    let llama_cli = format!("#!/bin/sh\nexec {llama_bench} -m m.gguf -p 8 -n 4 -r 1");
    sandbox.write("bin/llama-cli", llama_cli);
    for name in ["bin/srun", "bin/torchrun", "bin/ssh"] {
        sandbox.write(name, LAUNCHER);
    }

    let program = c_program("known")?;
    let examples = project("examples");
    let python = python("gguf")?;
    let make_model = project("crates/cli/tests/programs/make_model.py");
    let make_snapshot = project("crates/bench/large_snapshot.py");
    sandbox.shell(&format!(
        "chmod +x bin/*
         ln -s {DEVPROF} bin/devprof
         for name in my_program solver bin/python; do ln -s {program} $name; done
         cp -r {examples} .
         cp examples/matmul/* .
         cp c.toml big.toml
         for name in snapshot before after; do {python} {make_snapshot} $name.pickle 2; done
         {python} {make_model} m.gguf"
    ));
    Ok(sandbox.with("GITHUB_STEP_SUMMARY", "summary.md"))
}

fn write_traces(sandbox: &Sandbox) {
    let trace = random_trace(1, None).text();
    for name in TRACES {
        sandbox.write(name, &trace);
    }
    // The manual cuts steps 10 and 11 of rank 3 out of this one.
    let rank_3 = random_trace(1, Some(3)).text();
    sandbox.write("huge.json.gz", rank_3.replace("Step#", "Step#1"));
}
