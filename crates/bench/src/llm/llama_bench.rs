//! Making models with random weights, and running `llama-bench` on them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::{execute, project, python};

/// Finds `llama-bench`, or else says that the benchmark is left out.
pub(crate) fn find() -> Option<PathBuf> {
    let path = which::which("llama-bench").ok();
    if path.is_none() {
        println!(" left out: llama-bench is not on PATH");
    }
    path
}

/// Writes a model through the `gguf` package, so that it shares no code with the calibration's
/// models. `shape` has the arguments of `make_model.py`.
pub(crate) fn make_model(path: &Path, shape: &str) -> Result<()> {
    let mut command = python();
    command.arg(project("crates/cli/tests/programs/make_model.py"));
    command.arg(path).arg("words=0").args(shape.split(' '));
    execute(&mut command)?;
    // Otherwise the file would still be going to the disk while it is timed.
    File::open(path)?.sync_all()?;
    Ok(())
}

/// Runs a `llama-bench` command, and returns the speed of each of its tests.
pub(crate) fn tokens_per_s(command: &mut Command) -> Result<Vec<f64>> {
    let output = execute(command.args(["-o", "jsonl"]))?.stdout;
    let mut speeds = Vec::new();
    for line in output.lines() {
        let test: Value = serde_json::from_str(line)?;
        speeds.push(
            test["avg_ts"]
                .as_f64()
                .context("llama-bench gave no speed")?,
        );
    }
    Ok(speeds)
}
