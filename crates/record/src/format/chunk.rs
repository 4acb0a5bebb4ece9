//! The header of a chunk: five little-endian words.
//!
//! ```text
//!  0 | "DPCK", version      |
//!  1 | sequence in its lane |
//!  2 | id of first event    |
//!  3 | committed bytes      |  with the header; stored after each record, with release ordering
//!  4 | CRC-32               |  of all the other bytes; set only in a log
//! ```

use super::{EventId, VERSION};

pub(crate) const MAGIC: &[u8; 4] = b"DPCK";
pub(crate) const SEQUENCE: usize = 1;
pub(crate) const FIRST_EVENT: usize = 2;
pub(crate) const COMMITTED: usize = 3;
pub(crate) const CHECKSUM: usize = 4;
pub(crate) const HEADER_BYTES: usize = 40;

/// A lane starts this small, so that quiet threads and short processes take little disk.
pub(crate) const MIN_BYTES: usize = 16 << 10;
/// Large enough to spread the cost of a write thinly, and small enough to stay in the processor's cache.
pub(crate) const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    pub(crate) sequence: u64,
    pub(crate) first_event: EventId,
    pub(crate) committed: usize,
    pub(crate) checksum: u64,
}

impl Header {
    pub(crate) fn empty(lane: u32) -> Vec<u8> {
        let words = [0, EventId::new(lane, 0).0, HEADER_BYTES as u64, 0];
        [*MAGIC, VERSION.to_le_bytes()]
            .concat()
            .into_iter()
            .chain(words.into_iter().flat_map(u64::to_le_bytes))
            .collect()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let (words, _) = bytes.get(..HEADER_BYTES)?.as_chunks::<8>();
        let word = |index: usize| u64::from_le_bytes(words[index]);
        let committed = usize::try_from(word(COMMITTED)).ok()?;
        let known = words[0][..4] == *MAGIC && words[0][4..] == VERSION.to_le_bytes();
        (known && (HEADER_BYTES..=MAX_BYTES).contains(&committed)).then(|| Self {
            sequence: word(SEQUENCE),
            first_event: EventId(word(FIRST_EVENT)),
            committed,
            checksum: word(CHECKSUM),
        })
    }
}

/// The checksum of a whole chunk, header included.
pub(crate) fn checksum(chunk: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&chunk[..CHECKSUM * 8]);
    hasher.update(&chunk[HEADER_BYTES..]);
    hasher.finalize().into()
}
