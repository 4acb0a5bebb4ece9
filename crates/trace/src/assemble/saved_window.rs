//! Assembles a stretch of a running session as a trace of its own, for `devprof window`.

use std::io;
use std::ops::Range;
use std::path::Path;

use devprof_record::clock::Ticks;
use devprof_record::read;
use devprof_record::session::{self, Snapshot};
use devprof_record::settings::KeepLast;
use devprof_text::{counted, duration};

use super::builder::Builder;
use super::declarations::Declarations;
use super::endings::Kills;
use super::finish::finish;
use super::losses::Losses;
use super::session::{prepare, read_events_and_samples};
use super::windows::SavedWindow;
use crate::{Error, Trace};

/// The stretch to assemble. Its times are on the steady clock.
pub struct WindowRequest {
    /// An event is kept if it starts in this time.
    pub time: Range<u64>,
    /// When a session that stands by was switched on. Earlier records are of other windows.
    pub opened_ns: Option<u64>,
    /// The session as it was when the window began, if that is known. Its losses are not the window's.
    pub session_before: Option<Snapshot>,
    /// Whether it is a loss if its start has been discarded. A window of the past can only have what
    /// was kept, unless it is there to show a certain step.
    pub must_be_whole: bool,
}

pub struct AssembledWindow {
    pub trace: Trace,
    /// Whether all work that began in the window has ended and been handed over. If not, a later
    /// attempt may find more.
    pub is_settled: bool,
}

/// `folder` holds the session's raw files.
pub fn assemble_window(folder: &Path, request: &WindowRequest) -> Result<AssembledWindow, Error> {
    let is_running = session::is_running(folder);
    let streams = read::streams(folder).map_err(Error::reading(folder))?;
    let whole = Snapshot::read(folder).map_err(|cause| Error::damaged(folder, cause))?;
    let session = narrowed(&whole, request);
    let (mut builder, declarations) =
        prepare(&streams, Some(&session)).map_err(Error::reading(folder))?;
    let time = builder.clock.steady(request.time.start)..builder.clock.steady(request.time.end);
    builder.windows.saved = Some(SavedWindow {
        opened_ns: request.opened_ns.map(|ns| builder.clock.steady(ns)),
    });
    builder.losses.is_discarding_intended = true;
    let kills = Kills::read(folder);
    read_events_and_samples(
        &mut builder,
        folder,
        &streams,
        declarations,
        Some(&session),
        &kills,
    )?;

    let start_ns = explain_missing_start(&mut builder, &time, request);
    let has_cut_spans = cut_open_host_spans(&mut builder, time.end);
    let is_withheld = builder.reported.withholds_records;
    let mut trace = finish(builder, Some(&session), is_running, &kills);
    trace.capture.origin_ns = start_ns;
    trace.capture.kept_from_ns = trace.capture.kept_from_ns.max(Some(start_ns));
    trace.capture.kept_to_ns = Some(time.end);
    explain_missing_samples(&mut trace, start_ns..time.end);

    let has_running_work = (0..trace.spans.len()).any(|row| is_open_in_living_process(&trace, row));
    Ok(AssembledWindow {
        is_settled: !(has_cut_spans || is_withheld || has_running_work),
        trace,
    })
}

/// Describes the session as if `--delay` and `--duration` had selected the window.
fn narrowed(whole: &Snapshot, request: &WindowRequest) -> Snapshot {
    let mut session = whole.clone();
    session.window = request.time.clone();
    session.capture_ranges = None;
    // A limit in time would count back from the latest event, which is past the window.
    session.keep_last = Some(KeepLast::Bytes(whole.max_bytes));
    if let Some(before) = &request.session_before {
        session.dropped = session.dropped.saturating_sub(before.dropped);
        session.lost_ends = session.lost_ends.saturating_sub(before.lost_ends);
    }
    session
}

/// Says so if the window's first events have made room for later ones, and returns the time from
/// which it is whole.
fn explain_missing_start(builder: &mut Builder, time: &Range<i64>, request: &WindowRequest) -> i64 {
    if builder.complete_from_ns <= time.start {
        builder.complete_from_ns = i64::MIN;
        return time.start;
    }
    let start_ns = builder.complete_from_ns.min(time.end);
    let text = format!(
        "the first {} of the window had already been discarded to make room; record with a \
         larger {}",
        duration((start_ns - time.start) as f64),
        match request.opened_ns {
            Some(_) => "--max-size",
            None => "--keep-last or --max-size",
        }
    );
    let capture = &mut builder.trace.capture;
    match request.must_be_whole {
        true => capture.gaps.push(text),
        false => capture.warnings.push(text),
    }
    start_ns
}

/// The sampler ends with `devprof record`, and `--keep-last` discards its files apart from the events.
fn explain_missing_samples(trace: &mut Trace, time: Range<i64>) {
    const MIN_MISSING_NS: i64 = 250_000_000;
    let first_ns = trace.samples.iter().map(|it| it.start_ns).min();
    let last_ns = trace.samples.iter().map(|it| it.end_ns()).max();
    let Some((first_ns, last_ns)) = first_ns.zip(last_ns) else {
        return;
    };
    for (edge, missing_ns) in [
        ("first", first_ns - time.start),
        ("last", time.end - last_ns),
    ] {
        if missing_ns >= MIN_MISSING_NS {
            trace.capture.warnings.push(format!(
                "the {edge} {} of the window has no samples of the host",
                duration(missing_ns as f64)
            ));
        }
    }
}

/// A span of a living thread that outlasts the window is no hang, so it ends with the window.
/// Returns whether there was any.
fn cut_open_host_spans(builder: &mut Builder, end_ns: i64) -> bool {
    let trace = &mut builder.trace;
    let mut count = 0;
    for row in 0..trace.spans.len() {
        let is_in_window = builder.windows.time.contains(&trace.spans.start[row]);
        if is_open_in_living_process(trace, row)
            && is_in_window
            && trace.track_of(row).device.is_none()
        {
            trace.spans.unfinished[row] = false;
            trace.spans.duration[row] = end_ns - trace.spans.start[row];
            count += 1;
        }
    }
    if count > 0 {
        let spans = counted(count, "span was", "spans were");
        trace.capture.warnings.push(format!(
            "{spans} still open when the window was saved; such a span is cut at the window's end"
        ));
    }
    count > 0
}

fn is_open_in_living_process(trace: &Trace, row: usize) -> bool {
    trace.spans.unfinished[row] && !trace.processes[trace.track_of(row).process as usize].has_ended
}

/// Lists the living processes that use CUDA, and have not begun to trace it since `opened`, which is
/// a reading of the host's counter.
pub fn processes_not_yet_tracing(folder: &Path, opened: Ticks) -> io::Result<Vec<u32>> {
    let mut pids = Vec::new();
    for stream in read::streams(folder)? {
        if !stream.running {
            continue;
        }
        let declarations = Declarations::read(&stream.names, &mut Losses::default())?;
        // A process that cannot trace has said why, and is not waited for.
        let can_trace = declarations.gaps.is_empty();
        let attachment = declarations.last_attachment;
        if can_trace && attachment.is_some_and(|at| at < opened) {
            pids.push(stream.pid);
        }
    }
    Ok(pids)
}
