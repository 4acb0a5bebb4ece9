//! Measures what sampling the host costs, beside py-spy and torch.profiler's `with_stack`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{
    NEEDS_TOOLS, devprof, execute, on_one_core, project, report, script, torch_python_path,
};
use crate::rounds::{Candidate, compare, print_figure};

const LOOP_ROUNDS: usize = 21;
const LAUNCH_ROUNDS: usize = 151;
const LAUNCHES: u64 = 50_000;
const BUSY_SECONDS: usize = 60;
/// Eight threads give this many samples in an hour, at the default rate.
const SAMPLES_IN_AN_HOUR: f64 = 8.0 * 100.0 * 3600.0;

pub(crate) fn run() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    python_loop(folder)?;
    launches(folder)?;
    busy_threads(folder)
}

fn record(folder: &Path, options: &[&str]) -> Result<Command> {
    let mut command = devprof()?;
    command.args(["record", "-q", "--force", "-o"]);
    command.arg(folder.join("trace")).args(options).arg("--");
    Ok(command)
}

fn py_spy(folder: &Path, options: &[&str]) -> Command {
    let mut command = Command::new("sh");
    // py-spy prints to the program's stdout, and fails now and then as the program ends.
    command.args(["-c", r#""$@" | grep -x '[0-9][0-9]*'"#, "sh"]);
    command.arg(project("target/test-tools/venv/bin/py-spy"));
    command.args(["record", "--format", "raw", "-o"]);
    command
        .arg(folder.join("py-spy.txt"))
        .args(options)
        .arg("--");
    command
}

/// `profiler` is the command that the loop runs under.
fn loop_ms(mut profiler: Command, arguments: &[&str]) -> Result<f64> {
    profiler.arg(torch_python_path());
    profiler
        .arg(script("with_samples.py"))
        .arg("loop")
        .args(arguments);
    Ok(execute(&mut profiler)?.number()? / 1e6)
}

fn python_loop(folder: &Path) -> Result<()> {
    let alone = || Command::new("env");
    let candidates = vec![
        Candidate::new("alone", || loop_ms(alone(), &[])),
        Candidate::new("devprof record", || loop_ms(record(folder, &[])?, &[])),
        Candidate::new("py-spy record", || loop_ms(py_spy(folder, &[]), &[])),
        Candidate::new("py-spy record --nonblocking", || {
            loop_ms(py_spy(folder, &["--nonblocking"]), &[])
        }),
        Candidate::new("torch.profiler, with_stack", || {
            loop_ms(alone(), &["profiled"])
        }),
    ];
    println!(" a loop of Python, 30 frames deep (target: 1.02 ×)");
    compare(LOOP_ROUNDS, "ms", candidates)?;

    let mut in_pairs = record(folder, &[])?;
    in_pairs
        .arg(torch_python_path())
        .arg(script("with_samples.py"))
        .arg("pairs");
    let ratio = execute(&mut in_pairs)?.number()?;
    print_figure(
        "devprof record, stopped and continued in turn",
        ratio,
        3,
        "×",
    );
    Ok(())
}

fn launches(folder: &Path) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.arg(project("crates/cli/tests/programs/launches.c"));
    cc.args(["-O2", "-lOpenCL", "-o", "launches"]);
    execute(cc.current_dir(folder)).context(NEEDS_TOOLS)?;

    let launch_us = |options: &[&str]| {
        // Unpinned, PoCL's threads make the time vary by far more than is to be measured.
        let mut command = record(folder, options)?;
        let pinning = on_one_core();
        command.arg(pinning.get_program()).args(pinning.get_args());
        command.arg(folder.join("launches"));
        command.args([&LAUNCHES.to_string(), "100", "0"]);
        Ok(execute(command.env("HOME", folder))?.number()? / 1000.0 / LAUNCHES as f64)
    };
    let candidates = vec![
        Candidate::new("devprof record --sample-rate 0", || {
            launch_us(&["--sample-rate", "0"])
        }),
        Candidate::new("devprof record", || launch_us(&[])),
    ];
    println!(" an OpenCL launch (target: 1.02 ×)");
    compare(LAUNCH_ROUNDS, "µs", candidates)
}

fn busy_threads(folder: &Path) -> Result<()> {
    // With every core busy, the default rate would fall, and too few stacks would be seen.
    let mut command = record(folder, &["--sample-rate", "1000"])?;
    command
        .arg(torch_python_path())
        .arg(script("with_samples.py"));
    command.args(["threads", &BUSY_SECONDS.to_string()]);
    let [memory_kib @ .., raw_bytes] = execute(&mut command)?.numbers::<{ BUSY_SECONDS + 1 }>()?;

    let trace = folder.join("trace");
    let samples = report(&trace)?["capture"]["samples"].as_f64();
    let samples = samples.context("the report has no count of samples")?;
    let mut stored_bytes = 0;
    for table in ["samples", "stacks"] {
        stored_bytes += fs::metadata(trace.join(table).join("0.parquet"))?.len();
    }
    let in_an_hour = |bytes: f64| bytes / samples * SAMPLES_IN_AN_HOUR / 1e6;
    println!(" eight busy threads, {samples} samples (target: 50 MB an hour)");
    print_figure(
        "raw files, scaled to an hour",
        in_an_hour(raw_bytes),
        1,
        "MB",
    );
    print_figure(
        "tables, scaled to an hour",
        in_an_hour(stored_bytes as f64),
        1,
        "MB",
    );
    for second in [BUSY_SECONDS / 3, BUSY_SECONDS] {
        let title = format!("devprof's memory after {second} s");
        print_figure(&title, memory_kib[second - 1] / 1024.0, 1, "MiB");
    }
    Ok(())
}
