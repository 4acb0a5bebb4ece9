//! Removes the oldest events of a session to make room, whichever process wrote them.
//!
//! With `--keep-last` any event may go. Otherwise only those in the tail of the run may (see
//! [`crate::room`]). Writers do this themselves, so that it goes on if `devprof record` is killed.
//! A stream's metadata lane stays for as long as any of its events do. The reader counts a lane's
//! removed events from the id of the first one that was kept.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use crate::clock::Ticks;
use crate::format::file_name::FileName;
use crate::format::{METADATA_LANE, Records};
use crate::session::Session;
use crate::settings::KeepLast;
use crate::{read, sys};

/// Pruning leaves the room divided by this free, so that most writes need not list the folder.
const HEADROOM_DIVISOR: u64 = 16;
const MAX_NS_TO_MAKE_STREAM: u64 = 10_000_000_000;

/// Files that can be removed together: one log, or a whole stream whose process has exited.
struct Candidate<'a> {
    modified: SystemTime,
    files: &'a [FileName],
}

/// Removes what is too old, and then enough to leave room for `needed_bytes` more.
pub(super) fn prune(session: &Session, needed_bytes: u64) {
    let keep_last = session.config.keep_last;
    let max_bytes = session.max_kept_bytes();
    let target_bytes = max_bytes - max_bytes / HEADROOM_DIVISOR;
    let has_room = || session.used_bytes().saturating_add(needed_bytes) <= target_bytes;
    if keep_last.is_none() && (has_room() || !session.removes_old_events()) {
        return;
    }

    let files = FileName::list(session.folder()).unwrap_or_default();
    for candidate in oldest_first(session, &files) {
        if !is_expired(keep_last, candidate.modified) && has_room() {
            break;
        }
        session.note_removal();
        for name in candidate.files {
            remove(session, name);
        }
    }
}

/// Removes all events that can be, from a session that keeps only its latest.
pub fn discard_events(session: &Session) {
    let files = FileName::list(session.folder()).unwrap_or_default();
    for candidate in oldest_first(session, &files) {
        for name in candidate.files {
            remove(session, name);
        }
    }
}

fn oldest_first<'a>(session: &Session, files: &'a [FileName]) -> Vec<Candidate<'a>> {
    let mut groups = Vec::new();
    for stream in files.chunk_by(|a, b| a.stream == b.stream) {
        for name in stream {
            if is_removable_log(session, name) {
                groups.push(std::slice::from_ref(name));
            }
        }
        if is_removable_stream(session, stream) {
            groups.push(stream);
        }
    }
    let mut candidates = Vec::new();
    for files in groups {
        if let Some(modified) = last_modified(session.folder(), files) {
            candidates.push(Candidate { modified, files });
        }
    }
    candidates.sort_by_key(|candidate| candidate.modified);
    candidates
}

fn is_removable_log(session: &Session, name: &FileName) -> bool {
    let is_event_log = name.lane != METADATA_LANE && name.log.is_some();
    is_event_log && (session.config.keep_last.is_some() || name.is_tail_log())
}

fn is_removable_stream(session: &Session, stream: &[FileName]) -> bool {
    let [anchor, other_files @ ..] = stream else {
        return false;
    };
    // A stream with only one file may be one that is being made, and is not locked yet. But between
    // the windows of a session that stands by, no stream gets more.
    let age_ns = sys::steady_ns().saturating_sub(anchor.stream.began_ns);
    let has_stood_by = session.config.is_standby() && age_ns > MAX_NS_TO_MAKE_STREAM;
    if other_files.is_empty() && !has_stood_by {
        return false;
    }
    let is_in_tail = anchor.stream.began_ns >= session.head_end().unwrap_or(0);
    anchor.is_anchor() && is_in_tail && has_exited(anchor, session.folder())
}

fn has_exited(anchor: &FileName, folder: &Path) -> bool {
    // Some file systems have no locks, so the process id must be gone too. Only Linux can tell.
    !sys::is_mapped(&anchor.path(folder))
        && cfg!(target_os = "linux")
        && sys::ProcessStatus::of(anchor.stream.pid).is_none()
}

fn last_modified(folder: &Path, files: &[FileName]) -> Option<SystemTime> {
    files
        .iter()
        .filter_map(|name| fs::metadata(name.path(folder)).ok()?.modified().ok())
        .max()
}

fn is_expired(keep_last: Option<KeepLast>, modified: SystemTime) -> bool {
    match keep_last {
        Some(KeepLast::Time(kept)) => modified.elapsed().is_ok_and(|age| age > kept),
        _ => false,
    }
}

fn remove(session: &Session, name: &FileName) {
    let path = name.path(session.folder());
    let Ok(metadata) = fs::metadata(&path) else {
        return;
    };
    // Once a lane's live chunk is gone, no reader can tell how many events the lane had.
    let live_chunk = if name.log.is_none() && name.lane != METADATA_LANE {
        read::copy_live_chunk(&path)
    } else {
        None
    };
    // If several writers prune at once, only the one whose removal succeeds does the counting.
    if fs::remove_file(&path).is_err() {
        return;
    }
    session.release(metadata.len());
    if let Some(chunk) = live_chunk {
        let mut records = Records::new(&chunk.body, chunk.header.first_event);
        let latest = records.by_ref().map(|entry| entry.at).max();
        session.count_discarded(records.next_event().number(), latest.unwrap_or(Ticks(0)));
    }
}
