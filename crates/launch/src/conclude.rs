//! After the program has ended: converting its raw files to tables, and printing the summary.
//!
//! This takes several times the memory of the raw files, and a process that runs out of memory is
//! killed. The work is therefore done in a child process, so that `devprof record` survives to exit
//! with the program's status.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;

use devprof_analysis::{Options, Report, Summary};
use devprof_console::{say, short_path, stderr_style, to_stderr};
use devprof_record::folder::{self, MANIFEST, PARTS, RAW};
use devprof_record::launcher::Launcher;
use devprof_record::room;
use devprof_record::session::Session;
use devprof_trace::{Part, Trace};
use serde::{Deserialize, Serialize};

use crate::empty_trace::{self, RunFacts};
use crate::own_process;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "conclude-recording";
const SUMMARY_ROWS: usize = 8;

/// What the parent sends to the child's stdin.
#[derive(Serialize, Deserialize)]
struct Job {
    /// This is not a `PathBuf`, because serde refuses a path that is not UTF-8.
    trace_folder: OsString,
    part: u32,
    raw_bytes: u64,
    /// A process that devprof did not start has none.
    facts: Option<RunFacts>,
    quiet: bool,
}

impl Job {
    fn part(&self) -> Part {
        Part::new(self.trace_folder.as_ref(), self.part)
    }

    fn short_path(&self) -> String {
        short_path(self.trace_folder.as_ref())
    }
}

/// Finishes the trace and prints the summary. If that fails, it tells the user how to do so later.
pub(crate) fn run(session: Arc<Session>, facts: Option<RunFacts>, quiet: bool) {
    let job = Job {
        trace_folder: session.trace().into(),
        part: session.part(),
        raw_bytes: session.used_bytes(),
        facts,
        quiet,
    };
    drop(session);
    match run_in_child(&job) {
        Ok(status) if status.success() => {}
        Ok(status) => {
            let cause = format!("most likely for lack of memory ({status})");
            explain_failure(&job, &cause, "where there is more memory");
        }
        Err(error) => {
            let cause = format!("as no process could be started for it ({error})");
            explain_failure(&job, &cause, "later");
        }
    }
}

fn run_in_child(job: &Job) -> io::Result<ExitStatus> {
    own_process::start_with_request(COMMAND, job)?.wait()
}

fn explain_failure(job: &Job, cause: &str, when_to_retry: &str) {
    let path = job.short_path();
    if job.part().is_finished() {
        say(&format!(
            "the trace is saved, but its summary failed, {cause}; run `devprof report {path}` \
             {when_to_retry}"
        ));
    } else {
        say(&format!(
            "the trace could not be finished, {cause}. It is kept whole in its raw form; run \
             `devprof finish {path}` {when_to_retry}"
        ));
    }
}

/// The child's side of the work. It exits with success if the parent has nothing to add.
pub fn serve() -> serde_json::Result<ExitCode> {
    let job: Job = serde_json::from_reader(io::stdin().lock())?;
    let trace = match job.part().load() {
        Ok(trace) => trace,
        Err(error) if is_out_of_memory(&error) => return Ok(ExitCode::FAILURE),
        Err(error) => {
            say(&format!("error: {error}"));
            return Ok(ExitCode::SUCCESS);
        }
    };
    if let Err(error) = store_and_summarise(&job, trace) {
        say(&format!(
            "error: the trace is kept in its raw form, which `devprof finish {}` converts later: \
             {error}",
            job.short_path()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Reading a file is the one place where a failed allocation is an error and not an abort.
fn is_out_of_memory(error: &devprof_trace::Error) -> bool {
    match error {
        devprof_trace::Error::Read { cause, .. } => cause.kind() == io::ErrorKind::OutOfMemory,
        _ => false,
    }
}

#[derive(Debug, thiserror::Error)]
enum StoreError {
    #[error("the disk is nearly full, and its free space is left to the program")]
    DiskNearlyFull,
    #[error(transparent)]
    Write(#[from] devprof_trace::Error),
}

fn store_and_summarise(job: &Job, mut trace: Trace) -> Result<(), StoreError> {
    trace.capture.world_size = Launcher::from_environment().world_size;
    if let Some(facts) = &job.facts {
        trace.capture.gaps.extend_from_slice(&facts.hooks.gaps);
        let hints = empty_trace::explain(&trace, facts);
        trace.capture.warnings.extend(hints);
    }

    let (stored, report) = rayon::join(
        || store(job, &trace),
        || (!job.quiet).then(|| brief_report(&trace)),
    );
    if let Some(report) = report {
        let summary = devprof_render::text(&report.brief_document(), stderr_style(SUMMARY_ROWS));
        to_stderr(&format!("\n{summary}\n"));
        say(&format!(
            "for more, run `devprof report {}`",
            job.short_path()
        ));
    }
    // The process is about to end, and freeing a large trace takes time.
    std::mem::forget(trace);
    stored
}

fn store(job: &Job, trace: &Trace) -> Result<(), StoreError> {
    // The tables are written before the raw files are removed, and are seldom larger than those.
    // Other ranks may still need the free space.
    let part = job.part();
    if !room::can_spare(part.folder(), job.raw_bytes) {
        return Err(StoreError::DiskNearlyFull);
    }
    Ok(part.store(trace)?)
}

fn brief_report(trace: &Trace) -> Report {
    let options = Options {
        brief: true,
        ..Options::default()
    };
    Summary::of(trace, &options).into_report(&options)
}

/// Removes what was made for a program that never started. Other ranks' files are left alone.
pub(crate) fn abandon(session: &Session) {
    let trace = session.trace();
    let _ = folder::remove_raw(session.folder());
    let was_last_rank = fs::remove_dir(trace.join(RAW)).is_ok() && !trace.join(PARTS).exists();
    if was_last_rank && fs::remove_file(trace.join(MANIFEST)).is_ok() {
        let _ = fs::remove_dir(trace);
    }
}
