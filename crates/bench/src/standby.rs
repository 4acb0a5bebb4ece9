//! Measures what waiting for a window costs a program, as a ratio to the same program unrecorded.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{
    NEEDS_TOOLS, devprof, execute, on_one_core, project, script, torch_python_path,
};
use crate::llm::llama_bench;
use crate::rounds::{median, median_ratio, print_row};

const TORCH_ROUNDS: usize = 31;
const TORCH_OPS: &str = "300000";
const TOKEN_ROUNDS: usize = 41;
const MODEL: &str = "layers=30 width=576 inner=1536 heads=9 kv=3 vocabulary=49152 tied=1 type=Q8_0";
const LAUNCH_ROUNDS: usize = 101;
const LAUNCHES: u32 = 50_000;

pub(crate) fn run() -> Result<()> {
    let temporary = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = temporary.path();
    println!(" under `devprof record --standby`, against unrecorded (target: 1.01 ×)");
    torch_op(folder)?;
    llama_token(folder)?;
    opencl_launch(folder)?;
    vulkan_dispatch(folder)
}

/// One program that is timed alone and while devprof stands by.
struct Case<'a> {
    title: &'a str,
    unit: &'a str,
    rounds: usize,
    options: &'a [&'a str],
    program: Command,
}

impl Case<'_> {
    /// `measure` runs a command, and returns the time that it states.
    fn compare(&self, folder: &Path, measure: impl Fn(&mut Command) -> Result<f64>) -> Result<()> {
        let mut alone = Vec::new();
        let mut waiting = Vec::new();
        // Round 0 only warms the caches.
        for round in 0..=self.rounds {
            let mut turns = [(false, &mut alone), (true, &mut waiting)];
            turns.rotate_left(round % 2);
            for (stands_by, times) in turns {
                let time = measure(&mut self.command(folder, stands_by)?)?;
                if round > 0 {
                    times.push(time);
                }
            }
        }
        let ratio = median_ratio(&waiting, &alone);
        let result = format!("{:>9.2} {} {ratio:>8.3} ×", median(alone), self.unit);
        print_row(self.title, &result);
        Ok(())
    }

    fn command(&self, folder: &Path, stands_by: bool) -> Result<Command> {
        let mut command = Command::new("env");
        if stands_by {
            command = devprof()?;
            command.args(["record", "--standby", "-q", "--force", "-o", "trace"]);
            command.args(self.options).arg("--");
        }
        command.arg(self.program.get_program());
        command.args(self.program.get_args()).current_dir(folder);
        Ok(command)
    }
}

fn torch_op(folder: &Path) -> Result<()> {
    let mut program = Command::new(torch_python_path());
    program.arg(script("with_torch.py")).arg(TORCH_OPS);
    let case = Case {
        title: "a small PyTorch op, with --api torch",
        unit: "µs",
        rounds: TORCH_ROUNDS,
        options: &["--api", "torch"],
        program,
    };
    case.compare(folder, |command| {
        let [op_ns, _, _] = execute(command)?.numbers()?;
        Ok(op_ns / 1000.0)
    })
}

fn llama_token(folder: &Path) -> Result<()> {
    let Some(path) = llama_bench::find() else {
        return Ok(());
    };
    let model = folder.join("model.gguf");
    llama_bench::make_model(&model, MODEL)?;
    let mut program = Command::new(path);
    program.arg("-m").arg(model);
    program.args(["-p", "0", "-r", "1", "-n", "48"]);
    let case = Case {
        title: "a token of a 135M model in llama.cpp",
        unit: "ms",
        rounds: TOKEN_ROUNDS,
        options: &[],
        program,
    };
    case.compare(folder, |command| {
        Ok(1e3 / llama_bench::tokens_per_s(command)?[0])
    })
}

fn opencl_launch(folder: &Path) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.arg(project("crates/cli/tests/programs/launches.c"));
    cc.args(["-O2", "-lOpenCL", "-o", "launches"]);
    execute(cc.current_dir(folder)).context(NEEDS_TOOLS)?;
    compare_launches(folder, "a tiny OpenCL launch", "./launches")
}

fn vulkan_dispatch(folder: &Path) -> Result<()> {
    let mut build = Command::new(project("crates/cli/tests/vulkan/build"));
    execute(build.arg(folder)).context(NEEDS_TOOLS)?;
    compare_launches(folder, "a tiny Vulkan dispatch", "./dispatches")
}

/// Both programs take a count, the size of a batch and a 0, and print their nanoseconds.
fn compare_launches(folder: &Path, title: &str, path: &str) -> Result<()> {
    // Unpinned, the driver's threads make the time vary by far more than is to be measured.
    let mut program = on_one_core();
    program.args([path, &LAUNCHES.to_string(), "100", "0"]);
    let case = Case {
        title,
        unit: "µs",
        rounds: LAUNCH_ROUNDS,
        options: &[],
        program,
    };
    case.compare(folder, |command| {
        let total_ns = execute(command.env("HOME", folder))?.number()?;
        Ok(total_ns / 1000.0 / f64::from(LAUNCHES))
    })
}
