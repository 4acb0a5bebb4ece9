//! Creates or joins a session, and updates its block. [`crate::room`] has the methods that manage
//! disk space.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::layout::{self, BLOCK_BYTES, Block, CLOSED, Ending, FILE, NO_WINDOW, Texts, Word};
use super::snapshot::{Snapshot, SnapshotError};
use crate::clock::{self, HostSample, Ticks};
use crate::format::file_name::FileName;
use crate::settings::{CaptureRanges, KeepLast, Limits, Trigger};
use crate::sys::{self, Mapping, ProcessId};

/// A session that this process takes part in.
pub struct Session {
    folder: PathBuf,
    block: Mapping,
    /// The block as it was when this process joined. Use only the fields that never change.
    pub(crate) config: Snapshot,
    /// Whether this process created the session.
    pub(crate) is_new: bool,
}

impl Session {
    /// Creates a session in `folder`, which fails if one is there already.
    pub(crate) fn create(
        folder: &Path,
        limits: &Limits,
        owner: ProcessId,
        command: &str,
    ) -> io::Result<Self> {
        let block = initial_block(limits, owner, command);
        // This mapping keeps the file locked until `join` has made the one that lasts.
        let _first_mapping = Mapping::create(&folder.join(FILE), block.as_bytes(), BLOCK_BYTES)?;
        Ok(Self {
            is_new: true,
            ..Self::join(folder)?
        })
    }

    /// Joins the session in `folder`, and switches this process to the session's clock.
    pub(crate) fn join(folder: &Path) -> io::Result<Self> {
        let config = Snapshot::read(folder).map_err(|error| match error {
            SnapshotError::Io(error) => error,
            error => io::Error::other(error),
        })?;
        if !config.is_on_this_machine() {
            return Err(io::Error::other(
                "it was started on another machine; put `devprof record` after the job launcher, \
                not before it",
            ));
        }
        clock::use_counter(config.uses_counter);
        // The program may change its working directory.
        let folder = std::path::absolute(folder)?;
        Ok(Self {
            block: Mapping::open(&folder.join(FILE), BLOCK_BYTES)?,
            folder,
            config,
            is_new: false,
        })
    }

    /// The folder of raw files, which is `TRACE/raw/PART`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The trace folder that this session is a part of.
    pub fn trace(&self) -> &Path {
        let trace = self.folder.parent().and_then(Path::parent);
        trace.unwrap_or(&self.folder)
    }

    /// The session's number among the parts of its trace.
    pub fn part(&self) -> u32 {
        let name = self.folder.file_name().unwrap_or_default();
        name.to_string_lossy().parse().unwrap_or(0)
    }

    /// The file of the block, which only those who may write to it can change.
    pub fn block_path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    pub(crate) fn word(&self, word: Word) -> &AtomicU64 {
        self.block.word(word as usize)
    }

    /// The ticks from the start of the session to `now`.
    pub(crate) fn age_ticks(&self, now: Ticks) -> u64 {
        now.0.saturating_sub(self.config.origin.after.0)
    }

    /// Stores the id of the process that `devprof record` started.
    pub fn set_program(&self, pid: u32) {
        self.word(Word::Program).store(pid.into(), Relaxed);
    }

    /// Asks each process for the records of the work that it has not finished.
    pub fn note_hang(&self) {
        self.word(Word::HangsNoticed).fetch_add(1, Relaxed);
    }

    /// Limits the recording to capture ranges. Call it before any other process joins.
    pub fn set_capture_ranges(&self, ranges: CaptureRanges) {
        let word = layout::pack_capture_ranges(ranges);
        self.word(Word::CaptureRanges).store(word, Relaxed);
    }

    /// Counts that this process `begins` a capture range, or else ends one.
    pub(crate) fn count_range_edge(&self, begins: bool) {
        let processes = self.word(Word::ProcessesInRange);
        if begins {
            processes.fetch_add(1, Relaxed);
        } else {
            processes.fetch_sub(1, Relaxed);
        }
    }

    /// The window of a session that stands by counts as a range.
    pub(crate) fn is_any_process_in_range(&self) -> bool {
        self.word(Word::ProcessesInRange).load(Relaxed) > 0 || self.has_open_window()
    }

    /// Whether the session records only the windows that another command asks for.
    fn is_standby(&self) -> bool {
        let ranges = layout::unpack_capture_ranges(self.word(Word::CaptureRanges).load(Relaxed));
        ranges.is_some_and(|ranges| ranges.trigger == Trigger::Standby)
    }

    /// Whether the session stands by, and has no window open.
    pub fn is_between_windows(&self) -> bool {
        self.close_abandoned_window();
        self.is_standby() && !self.has_open_window()
    }

    /// This does not read the clock, so an abandoned window still counts as open.
    #[inline]
    fn has_open_window(&self) -> bool {
        self.word(Word::LeaseEnd).load(Relaxed) != NO_WINDOW
    }

    pub(crate) fn close_abandoned_window(&self) {
        let lease = self.word(Word::LeaseEnd);
        let end_ns = lease.load(Relaxed);
        if end_ns != NO_WINDOW && sys::steady_ns() >= end_ns {
            // If this fails, the lease has just been renewed.
            let _ = lease.compare_exchange(end_ns, NO_WINDOW, Relaxed, Relaxed);
        }
    }

    /// Stores how the program ended, or with `None` that it is recording again.
    pub fn set_ending(&self, ending: Option<Ending>) {
        let sample = layout::sample_words(HostSample::take());
        for (offset, value) in sample.into_iter().enumerate() {
            let index = Word::LastSample as usize + offset;
            self.block.word(index).store(value, Relaxed);
        }
        let word = ending.map_or(0, Ending::pack);
        self.word(Word::Ending).store(word, Relaxed);
    }

    /// Stops every process from recording more.
    pub fn close(&self) {
        self.word(Word::Halt).store(CLOSED, Relaxed);
    }

    /// The stretch of the steady clock that `--delay` and `--duration` select.
    pub fn time_window(&self) -> Range<u64> {
        self.config.window.clone()
    }

    /// Whether only capture ranges are recorded, and no process is in one.
    pub fn awaits_capture_range(&self) -> bool {
        let ranges = layout::unpack_capture_ranges(self.word(Word::CaptureRanges).load(Relaxed));
        ranges.is_some() && !self.is_any_process_in_range()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.word(Word::Halt).load(Relaxed) == CLOSED
    }

    /// Returns, for each stream so far, whether its process is still running.
    pub fn streams(&self) -> Vec<bool> {
        let files = FileName::list(&self.folder).unwrap_or_default();
        files
            .iter()
            .filter(|name| name.is_anchor())
            .map(|anchor| sys::is_mapped(&anchor.path(&self.folder)))
            .collect()
    }

    /// Counts an event that found no room.
    pub(crate) fn count_dropped(&self) {
        self.word(Word::Dropped).fetch_add(1, Relaxed);
    }

    /// Counts an end that found no room, of an event that was kept.
    pub(crate) fn count_lost_end(&self, at: Ticks) {
        self.word(Word::LastLostEnd).fetch_max(at.0, Relaxed);
        self.word(Word::LostEnds).fetch_add(1, Relaxed);
    }

    /// Counts the events of a lane that was removed whole. The latest was at `until`.
    pub(crate) fn count_discarded(&self, events: u64, until: Ticks) {
        self.word(Word::Discarded).fetch_add(events, Relaxed);
        self.word(Word::DiscardedUntil).fetch_max(until.0, Relaxed);
    }
}

/// Chooses the host clock, and builds the block of a session that starts now.
fn initial_block(limits: &Limits, owner: ProcessId, command: &str) -> Block {
    let uses_counter = clock::counter_is_steady();
    clock::use_counter(uses_counter);
    let origin = HostSample::take();
    let origin_unix_ns = sys::unix_ns();
    let window_start = origin.ns.saturating_add(nanoseconds(limits.delay));
    let window_end = window_start.saturating_add(limits.duration.map_or(u64::MAX, nanoseconds));

    let mut block = Block::new(Texts {
        boot_id: sys::boot_id(),
        host: sys::host_name(),
        command: command.into(),
    });
    block.set(Word::UsesCounter, uses_counter.into());
    block.set(Word::MaxBytes, limits.max_bytes);
    match limits.keep_last {
        Some(KeepLast::Time(time)) => block.set(Word::KeepNs, nanoseconds(time)),
        Some(KeepLast::Bytes(bytes)) => block.set(Word::KeepBytes, bytes),
        None => {}
    }
    block.set(Word::WindowStart, window_start);
    block.set(Word::WindowEnd, window_end);
    block.set(Word::OwnerPid, owner.pid.into());
    block.set(Word::OwnerStarted, owner.started);
    block.set(Word::OriginUnixNs, origin_unix_ns);
    block.set_sample(Word::OriginSample, origin);
    block.set(Word::UsedBytes, BLOCK_BYTES as u64);
    block.set(Word::Checksum, block.checksum());
    block
}

fn nanoseconds(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}
