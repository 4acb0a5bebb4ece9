//! After the program: the tables, and the summary.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use devprof_analysis::{Options, Summary};
use devprof_record::folder::{MANIFEST, PARTS, RAW};
use devprof_record::launcher::Launcher;
use devprof_record::session::Session;
use devprof_trace::{Kind, Part};

use super::unseen::Unseen;
use crate::output::{self, quoted};

const SUMMARY_ROWS: usize = 8;

/// A path as short as it can be from here.
pub(crate) fn shown(path: &Path) -> PathBuf {
    let inside = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    match inside {
        Some(inside) if inside.as_os_str().is_empty() => ".".into(),
        inside => inside.unwrap_or(path).into(),
    }
}

pub(crate) fn conclude(session: Session, unseen: &Unseen, quiet: bool) -> Result<()> {
    let (part, path) = (Part::new(session.trace(), session.part()), quoted(shown(session.trace())));
    drop(session);
    let mut trace = part.load()?;
    trace.capture.world_size = Launcher::from_environment().world_size;
    trace.capture.gaps.extend(unseen.hooked.taken.iter().cloned());
    if trace.tracks.iter().all(|track| track.device.is_none()) {
        let capture = &trace.capture;
        let events = trace.spans.len() + trace.memory.len() + trace.counters.len();
        let is_cudas = |name: &str| {
            name.starts_with("cuda")
                || name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        let met_cuda = capture
            .gaps
            .iter()
            .any(|gap| ["CUDA", "CUPTI", "capture range"].iter().any(|word| gap.contains(word)))
            || (0..trace.spans.len())
                .any(|row| trace.spans.kind[row] == Kind::Call && is_cudas(trace.name_of(row)));
        let warnings = unseen.warnings(events > 0 || capture.dropped > 0 || capture.discarded > 0, met_cuda);
        trace.capture.warnings.extend(warnings);
    }
    let options = Options { brief: true, ..Options::default() };
    let (stored, report) = rayon::join(
        || part.store(&trace),
        || (!quiet).then(|| Summary::of(&trace, &options).into_report(&options)),
    );
    if let Some(report) = report {
        let style = output::style_for(&std::io::stderr(), SUMMARY_ROWS);
        output::to_stderr(&format!("\n{}\n", devprof_render::summary(&report, style)));
        output::say(&format!("for more, run `devprof report {path}`"));
    }
    // The process is about to end.
    std::mem::forget(trace);
    stored.with_context(|| {
        format!("the trace is kept in its raw form, which `devprof finish {path}` converts later")
    })
}

/// Removes what was made for a program that never started, and nothing of any other rank's.
pub(crate) fn abandon(session: &Session) {
    let trace = session.trace();
    let _ = fs::remove_dir_all(session.folder());
    if fs::remove_dir(trace.join(RAW)).is_ok() && !trace.join(PARTS).exists() {
        let _ = fs::remove_file(trace.join(MANIFEST)).and_then(|()| fs::remove_dir(trace));
    }
}
