//! Predicts real changes from a recording of the program before each, and then makes them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::list::{Pair, Program, SEEN, UNSEEN};
use super::{figure, what_if};
use crate::command::{NEEDS_TOOLS, devprof, execute, python_path, rows, script, torch_python_path};
use crate::rounds::{mean, repeat};

/// How many recordings of each program are predicted from. Every one counts.
const ROUNDS: usize = 3;

/// One prediction, and what came of the change. The times are a mean step's, in milliseconds.
struct Round {
    before: f64,
    /// The machine's speed drifts, so this is the mean of the runs on either side of the recording.
    after: f64,
    /// How far the second of those two runs is from the first, as a share. No prediction can know that.
    noise: f64,
    predicted: f64,
    low: f64,
    high: f64,
    /// The time before, less the findings' bounds.
    subtracted: f64,
}

impl Round {
    fn error(&self) -> f64 {
        self.predicted / self.after - 1.0
    }

    fn error_of_subtracting(&self) -> f64 {
        self.subtracted / self.after - 1.0
    }

    fn is_in_range(&self) -> bool {
        (self.low..=self.high).contains(&self.after)
    }
}

pub(crate) fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!(" a step in ms (targets: a mean error of 10%, and 9 in 10 inside the range)");
    println!(
        "  {:<50} {:>7} {:>7} {:>9} {:>15} {:>7} {:>12}",
        "", "before", "after", "predicted", "range", "error", "subtracting"
    );
    let mut all = Vec::new();
    for (title, pairs) in [("seen pairs", SEEN), ("unseen pairs", UNSEEN)] {
        let first = all.len();
        for pair in pairs {
            for round in measure(folder.path(), pair).context(pair.name)? {
                print_round(pair.name, &round);
                all.push(round);
            }
        }
        print_summary(title, &all[first..]);
    }
    print_summary("all pairs", &all);
    Ok(())
}

fn print_round(name: &str, round: &Round) {
    let outside = if round.is_in_range() { "" } else { "*" };
    println!(
        "  {name:<50} {:>7.1} {:>7.1} {:>9.1} {:>15} {:>+6.1}% {:>+11.1}%",
        round.before,
        round.after,
        round.predicted,
        format!("{outside}{:.1} to {:.1}", round.low, round.high),
        100.0 * round.error(),
        100.0 * round.error_of_subtracting()
    );
}

fn print_summary(title: &str, rounds: &[Round]) {
    let percent = |share: fn(&Round) -> f64| 100.0 * mean(rounds.iter().map(|it| share(it).abs()));
    println!(
        " {} predictions of {title}: a mean error of {:.1}%, against {:.1}% for subtracting; {} inside \
         the range; two runs of one program differ by {:.1}%",
        rounds.len(),
        percent(Round::error),
        percent(Round::error_of_subtracting),
        rounds.iter().filter(|round| round.is_in_range()).count(),
        percent(|round| round.noise)
    );
}

fn measure(folder: &Path, pair: &Pair) -> Result<Vec<Round>> {
    let before = folder.join("before");
    let mut earlier_ns = changed_step_ns(folder, pair)?;
    repeat(ROUNDS, || {
        record(folder, pair.program, pair.before, &before)?;
        let later_ns = changed_step_ns(folder, pair)?;
        let after_ns = [std::mem::replace(&mut earlier_ns, later_ns), later_ns];
        predict(pair, &before, after_ns)
    })
}

fn step_flags(pair: &Pair) -> &'static [&'static str] {
    match pair.program {
        Program::Torch(_) => &[],
        Program::OpenCl(_) | Program::Vulkan => &["--step-name", "step"],
    }
}

/// Runs the program with its change.
fn changed_step_ns(folder: &Path, pair: &Pair) -> Result<f64> {
    let after = folder.join("after");
    let settings = format!("{} {}", pair.before, pair.after);
    record(folder, pair.program, &settings, &after)?;
    figure(&what_if(&after, step_flags(pair))?, "measured_ns")
}

fn predict(pair: &Pair, before: &Path, after_ns: [f64; 2]) -> Result<Round> {
    let steps = step_flags(pair);
    let question: Vec<&str> = pair.question.split(' ').collect();
    let answer = what_if(before, &[steps, &question].concat())?;
    let mut report = devprof()?;
    let report = execute(report.args(["report", "--json"]).args(steps).arg(before))?.json()?;
    let before_ns = figure(&answer, "measured_ns")?;
    Ok(Round {
        before: before_ns / 1e6,
        after: mean(after_ns) / 1e6,
        noise: after_ns[1] / after_ns[0] - 1.0,
        predicted: figure(&answer, "predicted_ns")? / 1e6,
        low: figure(&answer, "low_ns")? / 1e6,
        high: figure(&answer, "high_ns")? / 1e6,
        subtracted: (before_ns - bound_ns(pair, &report, &answer)?).max(0.0) / 1e6,
    })
}

/// What a user would expect a step to gain, from the report alone.
fn bound_ns(pair: &Pair, report: &Value, answer: &Value) -> Result<f64> {
    let mut of_kernels_ns = 0.0;
    if answer["measured_device_ns"].is_number() {
        of_kernels_ns =
            figure(answer, "measured_device_ns")? - figure(answer, "predicted_device_ns")?;
    }
    let mut total_ns = 0.0;
    for (rule, share) in pair.bounds {
        if let Some(finding) = rows(&report["findings"])
            .iter()
            .find(|it| it["rule"] == *rule)
        {
            total_ns += share * figure(finding, "cost_ns")?;
        }
    }
    Ok(of_kernels_ns + total_ns / figure(answer, "steps")?)
}

fn record(folder: &Path, program: Program, settings: &str, trace: &Path) -> Result<()> {
    let mut command = devprof()?;
    command.args(["record", "-q", "--force", "-o"]).arg(trace);
    match program {
        Program::OpenCl(threads) => {
            command.env("POCL_MAX_PTHREAD_COUNT", threads.to_string());
            command
                .arg(python_path())
                .arg(script("pair_on_device.py"))
                .arg("opencl");
        }
        Program::Vulkan => {
            command.env("LP_NUM_THREADS", "1");
            command
                .arg(python_path())
                .arg(script("pair_on_device.py"))
                .arg("vulkan");
        }
        Program::Torch(ranks) => add_torch(&mut command, ranks),
    }
    execute(command.args(settings.split(' ')).current_dir(folder)).context(NEEDS_TOOLS)?;
    Ok(())
}

fn add_torch(command: &mut Command, ranks: u32) {
    const EACH_RANK: &str = r#"rm -f store
        for rank in $(seq 0 $((WORLD_SIZE - 1))); do RANK=$rank "$@" & done; wait"#;
    command.args(["--api", "torch", "--"]);
    if ranks > 1 {
        command.env("WORLD_SIZE", ranks.to_string());
        command.env("GLOO_SOCKET_IFNAME", "lo");
        command.args(["sh", "-c", EACH_RANK, "sh"]);
    }
    command
        .arg(torch_python_path())
        .arg(script("pair_in_torch.py"));
}
