//! Assembles a whole session, from its folder of raw files.

use std::io;
use std::path::Path;

use devprof_record::session::{self, Snapshot, SnapshotError};
use devprof_record::settings::KeepLast;
use devprof_record::{format, read, sys};

use super::builder::Builder;
use super::declarations::Declarations;
use super::endings::{Kills, note_endings};
use super::finish::finish;
use super::losses::Losses;
use super::samples::add_samples;
use super::stream::read_stream;
use super::windows::Windows;
use crate::clock::HostClock;
use crate::{Error, Trace};

/// A span takes at least about this much of a raw file, which tells how many rows to make room for.
const RAW_BYTES_PER_SPAN: u64 = 16;

pub(crate) fn assemble(folder: &Path) -> Result<Trace, Error> {
    let is_running = session::is_running(folder);
    let streams = read::streams(folder).map_err(Error::reading(folder))?;
    let session = read_session(folder)?;
    let (mut builder, declarations) =
        prepare(&streams, session.as_ref()).map_err(Error::reading(folder))?;
    let session = session.as_ref();
    builder.losses.is_discarding_intended = session.is_some_and(Snapshot::is_standby);
    let kills = Kills::read(folder);
    read_events_and_samples(
        &mut builder,
        folder,
        &streams,
        declarations,
        session,
        &kills,
    )?;
    Ok(finish(builder, session, is_running, &kills))
}

/// Does all that lies between [`prepare`] and [`finish`].
pub(super) fn read_events_and_samples(
    builder: &mut Builder,
    folder: &Path,
    streams: &[read::Stream],
    declarations: Vec<Declarations>,
    session: Option<&Snapshot>,
    kills: &Kills,
) -> Result<(), Error> {
    let lanes = streams.iter().flat_map(|stream| &stream.lanes);
    let raw_bytes: u64 = lanes.map(read::Lane::bytes).sum();
    builder
        .trace
        .spans
        .reserve((raw_bytes / RAW_BYTES_PER_SPAN) as usize);
    for (stream, declarations) in streams.iter().zip(declarations) {
        read_stream(builder, stream, declarations).map_err(Error::reading(folder))?;
    }

    if let Some(session) = session {
        apply_keep_last(builder, session);
        extend_lives(builder, session, streams);
    }
    add_samples(builder, folder, session).map_err(Error::reading(folder))?;
    note_endings(&mut builder.trace, &builder.lives, streams, session, kills);
    Ok(())
}

/// Returns `None` if the session file is missing or damaged, since the events can be read without
/// it.
fn read_session(folder: &Path) -> Result<Option<Snapshot>, Error> {
    match Snapshot::read(folder) {
        Ok(session) => Ok(Some(session)),
        Err(SnapshotError::Newer(found)) => Err(Error::Newer {
            path: folder.to_owned(),
            found,
            known: format::VERSION,
        }),
        Err(SnapshotError::Io(cause)) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::reading(folder)(cause))
        }
        Err(_) => Ok(None),
    }
}

/// Reads what each stream declares, and makes a builder with the host's clock fitted.
pub(super) fn prepare(
    streams: &[read::Stream],
    session: Option<&Snapshot>,
) -> io::Result<(Builder, Vec<Declarations>)> {
    let mut losses = Losses::default();
    let mut declarations = Vec::new();
    for stream in streams {
        declarations.push(Declarations::read(&stream.names, &mut losses)?);
    }
    let clock = fit_host_clock(&declarations, session);
    let pids = streams.iter().map(|stream| stream.pid);
    let windows = Windows::new(&clock, session, pids.zip(&declarations));
    Ok((Builder::new(clock, session, losses, windows), declarations))
}

fn fit_host_clock(declarations: &[Declarations], session: Option<&Snapshot>) -> HostClock {
    let mut samples = Vec::new();
    for of_stream in declarations {
        samples.extend_from_slice(&of_stream.host_samples);
    }
    let Some(session) = session else {
        // Only the session file ties the counter to the wall clock, so without it times count from
        // 0.
        let origin = samples.first().copied().unwrap_or_default();
        return HostClock::fit(origin, 0, samples);
    };
    if let Some(last_sample) = session.last_sample {
        samples.push(last_sample);
    }
    HostClock::fit(session.origin, session.origin_unix_ns, samples)
}

/// Moves the time from which the trace is complete past whatever `--keep-last` removed or was to
/// remove.
fn apply_keep_last(builder: &mut Builder, session: &Snapshot) {
    const MAX_KEPT_NS: u128 = 1 << 62;
    if let Some(KeepLast::Time(time)) = session.keep_last {
        let kept_ns = time.as_nanos().min(MAX_KEPT_NS) as i64;
        builder.mark_incomplete_before(builder.last_event_ns.saturating_sub(kept_ns));
    }
    if session.discarded > 0 {
        let last_seen_ns = builder.lives.iter().map(|life| life.last_seen_ns).max();
        let last_seen_ns = last_seen_ns.unwrap_or(builder.clock.origin_ns);
        let discarded_until_ns = builder.clock.ns(session.discarded_until);
        builder.mark_incomplete_before(discarded_until_ns.min(last_seen_ns));
    }
}

/// Notes the processes that are known to have lived past their last records.
///
/// A hung thread writes nothing, so its open spans would otherwise seem short.
fn extend_lives(builder: &mut Builder, session: &Snapshot, streams: &[read::Stream]) {
    let mut survivors = Vec::new();
    let alive_at_ns = if session.ending.is_some() {
        let Some(last_sample) = session.last_sample else {
            return;
        };
        survivors.push(session.program);
        builder.clock.ns(last_sample.before)
    } else if session.is_on_this_machine() {
        let running = streams.iter().filter(|stream| stream.running);
        survivors.extend(running.map(|stream| stream.pid));
        builder.clock.steady(sys::steady_ns())
    } else {
        return;
    };
    for (process, life) in builder.trace.processes.iter().zip(&mut builder.lives) {
        if !life.has_exited && survivors.iter().any(|&pid| process.pid == Some(pid.into())) {
            life.last_seen_ns = life.last_seen_ns.max(alive_at_ns);
        }
    }
}
