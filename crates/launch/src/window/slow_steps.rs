//! The thread behind `--save-slow-steps`, which saves a window around each step that takes too long.
//!
//! The window is assembled in a child process, so that running out of memory cannot end the
//! `devprof record` that supervises the program.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use devprof_console::{say, short_path};
use devprof_record::session::Session;
use devprof_record::sys::steady_ns;
use devprof_text::{counted, duration, quoted};
use devprof_trace::{StepFollower, WindowRequest};
use serde::{Deserialize, Serialize};

use super::error::WindowError;
use super::output::Output;
use super::target::{RunningPart, Target};
use crate::own_process;
use crate::watch_thread::{WatchThread, WatchedProgram};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "save-slow-step";
const LOOK_PERIOD: Duration = Duration::from_millis(500);
/// A window has this much on each side of its step, so that it has usual steps to compare with.
const MARGIN_NS: u64 = 2_000_000_000;
/// Without `--keep-last`, this is kept beyond ten times the limit.
const SPARE_KEPT_TIME: Duration = Duration::from_secs(30);
const KEPT_LIMITS: u32 = 10;

/// The options `--save-slow-steps`, `--step-name` and `--max-saves`.
#[derive(Clone)]
pub struct SlowStepOptions {
    /// A step that takes longer than this is saved.
    pub limit: Duration,
    /// If it is given, the steps are the ranges whose names begin with it.
    pub step_name: Option<String>,
    pub max_saves: u32,
}

impl SlowStepOptions {
    /// How much of the run to keep if the user has not said.
    pub(crate) fn default_kept_time(&self) -> Duration {
        SPARE_KEPT_TIME.saturating_add(self.limit.saturating_mul(KEPT_LIMITS))
    }
}

/// Dropping the thread saves any slow step that is left.
pub(crate) fn watch_slow_steps(
    session: &Session,
    options: &SlowStepOptions,
) -> Option<WatchThread> {
    let trace = session.trace().to_owned();
    let part = session.part();
    let options = options.clone();
    let started = WatchThread::start("slow steps", move |program| {
        let watch = Watch {
            trace,
            part,
            options,
            program,
            followers: BTreeMap::new(),
            saves: 0,
            saved_until_ns: 0,
            has_seen_step: false,
        };
        watch.run();
    });
    if let Err(cause) = &started {
        say(&format!(
            "warning: --save-slow-steps is off, as no thread could be started ({cause}); \
             `devprof window --last` still works"
        ));
    }
    started.ok()
}

struct Watch {
    trace: PathBuf,
    part: u32,
    options: SlowStepOptions,
    program: WatchedProgram,
    /// There is one for each part, if this `record` is the one that watches.
    followers: BTreeMap<u32, StepFollower>,
    saves: u32,
    /// A slow step that ended before this time is in a window already.
    saved_until_ns: u64,
    has_seen_step: bool,
}

impl Watch {
    fn run(mut self) {
        let mut is_running = true;
        while is_running {
            is_running = self.program.runs_after(LOOK_PERIOD);
            for step in self.new_slow_steps() {
                if step.end > self.saved_until_ns {
                    self.save(step);
                }
                if self.saves >= self.options.max_saves {
                    let windows = counted(self.saves.into(), "window", "windows");
                    say(&format!(
                        "no more slow steps are saved after {windows}; --max-saves raises that limit"
                    ));
                    return;
                }
            }
        }
        if !self.has_seen_step && !self.followers.is_empty() {
            say(
                "warning: --save-slow-steps saw no step; add `--api torch` for a PyTorch \
                 optimizer's steps, or name a range with --step-name",
            );
        }
    }

    /// Each rank may have a `devprof record` of its own. The first on each machine watches for all.
    fn new_slow_steps(&mut self) -> Vec<Range<u64>> {
        let Ok(target) = Target::find(&self.trace) else {
            return Vec::new();
        };
        if target.parts[0].number != self.part {
            // Should this rank take over, the slow steps so far have been saved by the first.
            self.saved_until_ns = steady_ns();
            return Vec::new();
        }
        let mut steps = Vec::new();
        for part in &target.parts {
            let follower = self.followers.entry(part.number).or_insert_with(|| {
                StepFollower::new(&part.raw_folder, self.options.step_name.as_deref())
            });
            steps.extend(follower.look().unwrap_or_default());
        }
        self.has_seen_step |= !steps.is_empty();
        steps.retain(|step| length_of(step) > self.options.limit);
        steps.sort_by_key(|step| step.end);
        steps
    }

    fn save(&mut self, step: Range<u64>) {
        let planned_end_ns = step.end + MARGIN_NS;
        self.program
            .runs_after(length_of(&(steady_ns()..planned_end_ns)));
        self.saved_until_ns = planned_end_ns.min(steady_ns());
        self.saves += 1;
        let request = Request {
            trace_folder: self.trace.clone().into(),
            time: step.start.saturating_sub(MARGIN_NS)..self.saved_until_ns,
            step_time: length_of(&step),
            step_name: self.options.step_name.clone(),
        };
        // The supervisor takes the child for an orphan of the program's, and may reap it first.
        match own_process::start_with_request(COMMAND, &request) {
            Ok(mut child) => drop(child.wait()),
            Err(cause) => say(&format!(
                "warning: a slow step was not saved, as no process could be started ({cause})"
            )),
        }
    }
}

fn length_of(time: &Range<u64>) -> Duration {
    Duration::from_nanos(time.end.saturating_sub(time.start))
}

/// What the parent sends to the child's stdin.
#[derive(Serialize, Deserialize)]
struct Request {
    /// This is not a `PathBuf`, because serde refuses a path that is not UTF-8.
    trace_folder: OsString,
    /// The window, on the steady clock.
    time: Range<u64>,
    step_time: Duration,
    step_name: Option<String>,
}

/// The child's side of the work.
pub fn serve() -> serde_json::Result<ExitCode> {
    let request: Request = serde_json::from_reader(io::stdin().lock())?;
    let step_time = duration(request.step_time.as_nanos() as f64);
    let flags = request
        .step_name
        .map(|name| format!(" --step-name {}", quoted(name)));
    let flags = flags.unwrap_or_default();
    match save(request.trace_folder.as_ref(), request.time, &step_time) {
        Ok(folder) => say(&format!(
            "a step took {step_time}; to see why, run `devprof report {}{flags}`",
            short_path(&folder)
        )),
        Err(error) => say(&format!(
            "warning: a step took {step_time}, and could not be saved: {error}"
        )),
    }
    Ok(ExitCode::SUCCESS)
}

fn save(trace: &Path, time: Range<u64>, step_time: &str) -> Result<PathBuf, WindowError> {
    let mut target = Target::find(trace)?;
    target.lock()?;
    let mut output = Output::beside(trace, "slow-step")?;
    let note = format!(
        "this window was saved around a step that took {step_time}, and begins at {}",
        target.wall_time(time.start)
    );
    let request_of = |part: &RunningPart| WindowRequest {
        must_be_whole: true,
        ..part.past_window(time.clone())
    };
    output.write(&target, request_of, Some(&note))?;
    Ok(output.folder.clone())
}
