//! The bytes of the session block, and how its values are packed into words.
//!
//! ```text
//!     0 | "DPSN", version                                     |
//!     8 | the little-endian words that `Word` lists           |
//!   512 | boot id, host name and command, each ended by a NUL |
//!  4096
//! ```

use std::io;

use crate::clock::{HostSample, Ticks};
use crate::format::{VERSION, WORD_BYTES};
use crate::settings::{CaptureRanges, Trigger};

/// The name of the block's file in a session's folder.
pub(crate) const FILE: &str = "session";
pub(super) const BLOCK_BYTES: usize = 4096;
const MAGIC: &[u8; 4] = b"DPSN";
const TEXT_OFFSET: usize = 512;

/// The value of [`Word::Halt`] once the session is closed. No [`Shortage`] has this tag.
pub(super) const CLOSED: u64 = pack(3, 0);

/// The value of [`Word::LeaseEnd`] while no window is open.
pub(super) const NO_WINDOW: u64 = 0;

/// The index of each word of the block. Times are on the steady clock unless they are in ticks.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// Whether the host clock is the processor's counter.
    UsesCounter = 1,
    MaxBytes,
    /// The limit of `--keep-last` is in this word if it is a time, or else in the next.
    KeepNs,
    KeepBytes,
    WindowStart,
    WindowEnd,
    OwnerPid,
    OwnerStarted,
    OriginUnixNs,
    /// The [`HostSample`] at the start of the session, which takes three words.
    OriginSample,
    /// The CRC-32 of the earlier words and the text, none of which change.
    Checksum = 13,
    /// The [`HostSample`] at the end of the program, which takes three words.
    LastSample,
    UsedBytes = 17,
    Dropped,
    LostEnds,
    Discarded,
    /// The time of the latest discarded event, in ticks.
    DiscardedUntil,
    /// It is [`CLOSED`], or the [`Shortage`] at which a recorder of version 0.1 stopped.
    Halt,
    Ending,
    /// The id of the process that `devprof record` started.
    Program,
    CaptureRanges,
    /// How many processes are inside a capture range.
    ProcessesInRange,
    /// The size that the disk's free space allows, or 0 if that is unknown.
    DiskLimit,
    NextDiskCheck,
    /// When the head of the run ended, or 0 while it lasts.
    HeadEnd,
    /// The bytes that were used when the head ended.
    HeadBytes,
    /// The [`Shortage`] for which events after the head were removed.
    MiddleRemoved,
    /// The first [`Shortage`] that kept a writer from writing.
    Stall,
    /// The time of the latest lost end, in ticks.
    LastLostEnd,
    /// By how much all live chunks together have been enlarged.
    GrownBytes,
    /// Until when the window of a session that stands by is open, or 0 if none is.
    LeaseEnd,
    /// When the sampler of such a session last waited for a window, with all its samples written.
    SamplerIdleAt,
    /// When it last became ready to sample a window.
    SamplerReadyAt,
    /// How often `--watch-hang` has found that nothing progresses.
    HangsNoticed,
}

/// Packs an enum into one word: its tag in the high half, and its value in the low half.
const fn pack(tag: u32, value: u32) -> u64 {
    (tag as u64) << 32 | value as u64
}

fn tag_of(word: u64) -> u32 {
    (word >> 32) as u32
}

/// How the recorded program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// It exited with this status.
    Exited(i32),
    /// It was killed by this signal.
    Signalled(i32),
    /// It ended its own recording, by stopping it or by exiting.
    Stopped,
}

impl Ending {
    pub(super) fn pack(self) -> u64 {
        match self {
            Self::Exited(status) => pack(1, status as u32),
            Self::Signalled(signal) => pack(2, signal as u32),
            Self::Stopped => pack(3, 0),
        }
    }

    pub(super) fn unpack(word: u64) -> Option<Self> {
        match tag_of(word) {
            1 => Some(Self::Exited(word as i32)),
            2 => Some(Self::Signalled(word as i32)),
            3 => Some(Self::Stopped),
            _ => None,
        }
    }
}

/// Why events could not be kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    /// The session has reached its size cap.
    SizeCap,
    /// The session has used its share of a disk that is nearly full.
    LowDisk,
    /// A write failed with this error number, or with 0 at a limit such as `ulimit -f`.
    WriteFailed(i32),
}

impl From<io::Error> for Shortage {
    fn from(error: io::Error) -> Self {
        Self::WriteFailed(error.raw_os_error().unwrap_or(0))
    }
}

impl Shortage {
    pub(crate) fn pack(self) -> u64 {
        match self {
            Self::SizeCap => pack(1, 0),
            Self::WriteFailed(errno) => pack(2, errno as u32),
            Self::LowDisk => pack(4, 0),
        }
    }

    pub(crate) fn unpack(word: u64) -> Option<Self> {
        match tag_of(word) {
            1 => Some(Self::SizeCap),
            2 => Some(Self::WriteFailed(word as i32)),
            4 => Some(Self::LowDisk),
            _ => None,
        }
    }
}

pub(super) fn pack_capture_ranges(ranges: CaptureRanges) -> u64 {
    pack(ranges.trigger as u32, ranges.max_count)
}

pub(super) fn unpack_capture_ranges(word: u64) -> Option<CaptureRanges> {
    let trigger = [
        Trigger::CudaProfiler,
        Trigger::Nvtx,
        Trigger::Api,
        Trigger::Standby,
    ]
    .into_iter()
    .find(|trigger| *trigger as u32 == tag_of(word))?;
    Some(CaptureRanges {
        trigger,
        max_count: word as u32,
    })
}

/// The three words of a sample, in the order in which they are stored.
pub(super) fn sample_words(sample: HostSample) -> [u64; 3] {
    [sample.before.0, sample.ns, sample.after.0]
}

/// The strings at the end of the block.
pub(super) struct Texts {
    pub(super) boot_id: String,
    pub(super) host: String,
    /// It comes last, so that it is the one to be cut if the block is too small.
    pub(super) command: String,
}

/// A private copy of the block, which is being built or has been read.
pub(super) struct Block(Vec<u8>);

impl Block {
    /// Makes a block whose words are all zero.
    pub(super) fn new(texts: Texts) -> Self {
        let mut bytes = [*MAGIC, VERSION.to_le_bytes()].concat();
        bytes.resize(TEXT_OFFSET, 0);
        let text = [texts.boot_id, texts.host, texts.command].join("\0");
        bytes.extend(text.bytes());
        bytes.resize(BLOCK_BYTES, 0);
        Self(bytes)
    }

    /// Returns `None` unless the bytes have the size and the magic number of a block.
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        (bytes.len() == BLOCK_BYTES && bytes.starts_with(MAGIC)).then_some(Self(bytes))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn version(&self) -> u32 {
        (self.word_at(0) >> 32) as u32
    }

    pub(super) fn get(&self, word: Word) -> u64 {
        self.word_at(word as usize)
    }

    pub(super) fn set(&mut self, word: Word, value: u64) {
        self.set_word_at(word as usize, value);
    }

    pub(super) fn sample(&self, first: Word) -> HostSample {
        let first = first as usize;
        HostSample {
            before: Ticks(self.word_at(first)),
            ns: self.word_at(first + 1),
            after: Ticks(self.word_at(first + 2)),
        }
    }

    pub(super) fn set_sample(&mut self, first: Word, sample: HostSample) {
        for (offset, value) in sample_words(sample).into_iter().enumerate() {
            self.set_word_at(first as usize + offset, value);
        }
    }

    pub(super) fn texts(&self) -> Texts {
        let mut texts = self.0[TEXT_OFFSET..].split(|&byte| byte == 0);
        let mut next_text = || String::from_utf8_lossy(texts.next().unwrap_or_default()).into();
        Texts {
            boot_id: next_text(),
            host: next_text(),
            command: next_text(),
        }
    }

    /// The value that [`Word::Checksum`] should have.
    pub(super) fn checksum(&self) -> u64 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.0[..Word::Checksum as usize * WORD_BYTES]);
        hasher.update(&self.0[TEXT_OFFSET..]);
        hasher.finalize().into()
    }

    fn word_at(&self, index: usize) -> u64 {
        let (words, _) = self.0.as_chunks();
        u64::from_le_bytes(words[index])
    }

    fn set_word_at(&mut self, index: usize, value: u64) {
        let (words, _) = self.0.as_chunks_mut();
        words[index] = value.to_le_bytes();
    }
}
