//! Runs the benchmarks: `scripts/bench [NAME...]`. `docs/benchmarks.md` has their methods and results.

mod command;
mod cupti;
mod dispatches;
mod finish;
mod hang;
mod import;
mod large_trace;
mod launches;
mod llm;
mod page;
mod probe;
mod python;
mod rounds;
mod sampling;
mod search;
mod snapshot;
mod spans;
mod standby;
mod torch;
mod tuning;
mod whatif;

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

type Benchmark = fn() -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("spans", spans::run),
    ("launches", launches::run),
    ("dispatches", dispatches::run),
    ("cupti", cupti::run),
    ("torch", torch::run),
    ("python", python::run),
    ("sampling", sampling::run),
    ("standby", standby::run),
    ("finish", finish::run),
    ("import", import::run),
    ("snapshot", snapshot::run),
    ("hang", hang::run),
    ("page", page::run),
    ("pairs", whatif::pairs::run),
    ("hardware", whatif::hardware::run),
    ("replay", whatif::speed::run),
    ("tuning", tuning::run),
    ("search", search::run),
    ("probe", probe::run),
    ("sheets", llm::sheets::run),
    ("models", llm::models::run),
    ("plan", llm::plan::run),
    ("ggml", llm::ggml::run),
];

fn main() -> Result<ExitCode> {
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    // This program is also the command under test, and the program that the command records.
    match words.first().map(String::as_str) {
        Some(command::AS_DEVPROF) => return Ok(devprof_cli::run(std::env::args_os().skip(1))),
        Some(devprof_cli::WORKER | devprof_cli::PROBE_WORKER | devprof_cli::CONCLUDE) => {
            return Ok(devprof_cli::run(std::env::args_os()));
        }
        Some(finish::AS_WORKLOAD) => finish::workload(&words[1]),
        _ => run_named(&words)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the benchmarks that are named, or all of them if none is.
fn run_named(names: &[String]) -> Result<()> {
    let known: Vec<_> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    for name in names {
        ensure!(
            known.contains(&name.as_str()),
            "there is no benchmark `{name}`; choose among {}",
            known.join(", ")
        );
    }
    let mut chosen = BENCHMARKS.to_vec();
    if !names.is_empty() {
        chosen.retain(|(name, _)| names.iter().any(|wanted| wanted == name));
    }
    if let [(name, run)] = chosen[..] {
        println!("\n{name}");
        return run();
    }
    // Linux starts a child's peak memory at its parent's peak. Each benchmark therefore gets a process of its
    // own, so that the commands it measures are not charged with what an earlier benchmark allocated.
    for (name, _) in chosen {
        let status = Command::new(std::env::current_exe()?).arg(name).status()?;
        ensure!(status.success(), "the benchmark `{name}` failed");
    }
    Ok(())
}
