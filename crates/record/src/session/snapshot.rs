//! Reads a session block without taking part in the session.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::layout::{Block, CLOSED, Ending, FILE, Shortage, Word, unpack_capture_ranges};
use crate::clock::{HostSample, Ticks};
use crate::format::VERSION;
use crate::settings::{CaptureRanges, KeepLast, Trigger};
use crate::sys::{self, ProcessId};

/// A session as it stood when it was read.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) uses_counter: bool,
    boot_id: String,
    pub host: String,
    pub command: String,
    /// The process whose descendants may join the session.
    pub(crate) owner: ProcessId,
    pub max_bytes: u64,
    pub keep_last: Option<KeepLast>,
    /// Events are kept if they start in this range of the steady clock.
    pub window: Range<u64>,
    /// The clocks at the start of the session.
    pub origin: HostSample,
    /// The wall clock at `origin`.
    pub origin_unix_ns: u64,
    /// The clocks at the end of the program.
    pub last_sample: Option<HostSample>,
    /// How many events found no room.
    pub dropped: u64,
    /// How many events were kept, but found no room for their ends.
    pub lost_ends: u64,
    /// The time of the latest lost end, if it is known.
    pub last_lost_end: Option<Ticks>,
    /// How many events were in the streams that were removed whole to make room.
    pub discarded: u64,
    /// The time of the latest discarded event.
    pub discarded_until: Ticks,
    /// If the middle of the run was removed: the reason, and when the head that was kept ends.
    pub middle_removed: Option<(Shortage, u64)>,
    /// Why a writer had to drop events, if one did.
    pub stall: Option<Shortage>,
    /// Whether the session was finished while processes were still running.
    pub is_closed: bool,
    pub ending: Option<Ending>,
    /// The id of the process that `devprof record` started, or 0.
    pub program: u32,
    pub capture_ranges: Option<CaptureRanges>,
}

/// Why a session block could not be read.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    Io(io::Error),
    #[error("its session file is damaged")]
    Damaged,
    /// The block has this later version of the format.
    #[error("it was started by a newer devprof; update the devprof crate")]
    Newer(u32),
}

impl Snapshot {
    /// Reads the session whose raw files are in `folder`.
    pub fn read(folder: &Path) -> Result<Self, SnapshotError> {
        let bytes = std::fs::read(folder.join(FILE)).map_err(SnapshotError::Io)?;
        let block = Block::from_bytes(bytes).ok_or(SnapshotError::Damaged)?;
        if block.version() > VERSION {
            return Err(SnapshotError::Newer(block.version()));
        }
        if block.get(Word::Checksum) != block.checksum() {
            return Err(SnapshotError::Damaged);
        }
        Ok(Self::decode(&block))
    }

    fn decode(block: &Block) -> Self {
        let texts = block.texts();
        let last_sample = block.sample(Word::LastSample);
        let last_lost_end = block.get(Word::LastLostEnd);
        let removal_cause = Shortage::unpack(block.get(Word::MiddleRemoved));
        let halt = block.get(Word::Halt);
        Self {
            uses_counter: block.get(Word::UsesCounter) != 0,
            boot_id: texts.boot_id,
            host: texts.host,
            command: texts.command,
            owner: ProcessId {
                pid: block.get(Word::OwnerPid) as u32,
                started: block.get(Word::OwnerStarted),
            },
            max_bytes: block.get(Word::MaxBytes),
            keep_last: keep_last(block),
            window: block.get(Word::WindowStart)..block.get(Word::WindowEnd),
            origin: block.sample(Word::OriginSample),
            origin_unix_ns: block.get(Word::OriginUnixNs),
            last_sample: (last_sample.after.0 != 0).then_some(last_sample),
            dropped: block.get(Word::Dropped),
            lost_ends: block.get(Word::LostEnds),
            last_lost_end: (last_lost_end != 0).then_some(Ticks(last_lost_end)),
            discarded: block.get(Word::Discarded),
            discarded_until: Ticks(block.get(Word::DiscardedUntil)),
            middle_removed: removal_cause.map(|cause| (cause, block.get(Word::HeadEnd))),
            stall: Shortage::unpack(block.get(Word::Stall)).or(Shortage::unpack(halt)),
            is_closed: halt == CLOSED,
            ending: Ending::unpack(block.get(Word::Ending)),
            program: block.get(Word::Program) as u32,
            capture_ranges: unpack_capture_ranges(block.get(Word::CaptureRanges)),
        }
    }

    /// Whether the session records only the windows that another command asks for.
    pub fn is_standby(&self) -> bool {
        self.capture_ranges
            .is_some_and(|ranges| ranges.trigger == Trigger::Standby)
    }

    /// Whether the session began on this machine since its last boot.
    pub fn is_on_this_machine(&self) -> bool {
        self.boot_id == sys::boot_id()
    }
}

fn keep_last(block: &Block) -> Option<KeepLast> {
    match (block.get(Word::KeepNs), block.get(Word::KeepBytes)) {
        (0, 0) => None,
        (0, bytes) => Some(KeepLast::Bytes(bytes)),
        (ns, _) => Some(KeepLast::Time(Duration::from_nanos(ns))),
    }
}

/// Whether the session in `folder` has not ended, and a living process still takes part in it.
pub fn is_running(folder: &Path) -> bool {
    sys::is_mapped(&folder.join(FILE))
        && Snapshot::read(folder).is_ok_and(|snapshot| snapshot.ending.is_none())
}
