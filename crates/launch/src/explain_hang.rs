//! Syncs a stalled program's trace to disk, and prints the verdict on it.
//!
//! This is done in a child process, so that running out of memory on a large trace cannot end the
//! `devprof record` that supervises the program.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use devprof_analysis::{Options, Report, Summary};
use devprof_console::{say, short_path, stderr_style, to_stderr};
use devprof_record::folder::{self, MANIFEST, RAW};
use devprof_text::duration;
use devprof_trace::Folder;
use serde::{Deserialize, Serialize};

use crate::own_process;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "explain-hang";
const ROWS: usize = 15;

/// What the parent sends to the child's stdin.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    /// This is not a `PathBuf`, because serde refuses a path that is not UTF-8.
    pub(crate) trace_folder: OsString,
    pub(crate) part: u32,
    pub(crate) stalled: Duration,
    /// Without this, the part is only synced.
    pub(crate) wants_verdict: bool,
}

pub(crate) fn run(request: &Request) {
    if let Err(cause) = run_in_child(request) {
        say(&format!(
            "warning: the program makes no progress, and no process could be started to say why \
             ({cause}); run `devprof report {}`",
            short_path(request.trace_folder.as_ref())
        ));
    }
}

fn run_in_child(request: &Request) -> io::Result<()> {
    let mut child = own_process::start_with_request(COMMAND, request)?;
    // The supervisor takes the child for an orphan of the program's, and may reap it first.
    let _ = child.wait();
    Ok(())
}

/// The child's side of the work.
pub fn serve() -> serde_json::Result<ExitCode> {
    let request: Request = serde_json::from_reader(io::stdin().lock())?;
    let trace = Path::new(&request.trace_folder);
    let path = short_path(trace);
    if let Err(cause) = sync(trace, request.part) {
        say(&format!(
            "warning: {path} could not be synced to disk ({cause}); copy it before the machine is \
             reset"
        ));
    }
    if !request.wants_verdict {
        return Ok(ExitCode::SUCCESS);
    }
    let stalled = duration(request.stalled.as_nanos() as f64);
    say(&format!("nothing has progressed for {stalled}"));
    match report_on(trace, request.stalled) {
        Ok(report) => print_verdict(&report),
        Err(error) => say(&format!("error: {error}")),
    }
    say(&format!(
        "the program goes on; for more, run `devprof report {path}`"
    ));
    Ok(ExitCode::SUCCESS)
}

fn sync(trace: &Path, part: u32) -> io::Result<()> {
    let raw = folder::raw_part(trace, part);
    for entry in raw.read_dir()? {
        // Windows syncs only a file that is open for writing.
        match File::options().append(true).open(entry?.path()) {
            Ok(file) => file.sync_data()?,
            // It has been removed to make room.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    // Not every system can sync a folder.
    for path in [raw, trace.join(RAW), trace.join(MANIFEST), trace.into()] {
        let _ = File::open(path).and_then(|file| file.sync_all());
    }
    Ok(())
}

fn report_on(trace: &Path, stalled: Duration) -> Result<Report, devprof_trace::Error> {
    let options = Options {
        brief: true,
        stalled_ns: stalled.as_nanos().try_into().ok(),
        ..Options::default()
    };
    let mut summary = Summary::default();
    for part in Folder::open(trace)?.parts()? {
        summary = summary.merge(Summary::of(&part.load()?, &options));
    }
    Ok(summary.into_report(&options))
}

/// A program that is not a job of PyTorch's has no verdict, but its open spans say where it is.
fn print_verdict(report: &Report) {
    let section = match report.hang {
        Some(_) => "hang",
        None => "unfinished",
    };
    let text = devprof_render::text(&report.document(&[section.into()]), stderr_style(ROWS));
    to_stderr(&format!("\n{text}\n"));
}
