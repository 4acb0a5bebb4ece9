//! Appends to the sampler's files, and removes old ones to keep them within their share of the room.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::file_name::{SAMPLES_SUFFIX, samples_path};
use crate::session::Session;
use crate::settings::KeepLast;
use crate::{folder, sys};

/// Samples may take the session's room divided by this.
const SHARE_DIVISOR: u64 = 8;
/// That share is split among at least this many files.
const MIN_FILES_IN_SHARE: u64 = 4;
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Lists the sampler's files in a session's folder, each with its number, oldest first.
pub fn list(raw_folder: &Path) -> Vec<(u32, PathBuf)> {
    let numbers = folder::numbered(raw_folder, SAMPLES_SUFFIX).into_iter();
    numbers
        .map(|number| (number, samples_path(raw_folder, number)))
        .collect()
}

#[derive(Clone, Copy)]
struct FileFacts {
    number: u32,
    bytes: u64,
    began_ns: u64,
    written_ns: u64,
}

impl FileFacts {
    fn new(number: u32) -> Self {
        let now = sys::steady_ns();
        Self {
            number,
            bytes: 0,
            began_ns: now,
            written_ns: now,
        }
    }
}

pub(super) struct Files {
    session: Arc<Session>,
    current: FileFacts,
    /// The oldest comes first.
    earlier: VecDeque<FileFacts>,
}

impl Files {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self {
            session,
            current: FileFacts::new(0),
            earlier: VecDeque::new(),
        }
    }

    /// Appends a block to the current file, and returns whether there was room for it.
    pub(super) fn append(&mut self, block: &[u8]) -> bool {
        let bytes = block.len() as u64;
        self.session.check_disk_if_due();
        while self.used_bytes() + bytes > self.share() || self.session.reserve(bytes).is_err() {
            if !self.remove_oldest() {
                return false;
            }
        }
        let path = samples_path(self.session.folder(), self.current.number);
        let outcome = sys::check_file_limit(self.current.bytes + bytes)
            .and_then(|()| File::options().create(true).append(true).open(path))
            .and_then(|mut file| file.write_all(block));
        if outcome.is_err() {
            self.session.release(bytes);
            return false;
        }
        self.current.bytes += bytes;
        self.current.written_ns = sys::steady_ns();
        true
    }

    pub(super) fn is_current_full(&self) -> bool {
        let max_bytes = MAX_FILE_BYTES.min(self.share() / MIN_FILES_IN_SHARE);
        let age_ns = self.current.written_ns - self.current.began_ns;
        self.current.bytes >= max_bytes || age_ns > self.kept_ns() / MIN_FILES_IN_SHARE
    }

    /// Begins the next file. If records were lost, a number is skipped, which tells the reader.
    pub(super) fn begin_next(&mut self, has_lost_records: bool) {
        let next = FileFacts::new(self.current.number + 1 + u32::from(has_lost_records));
        if self.current.bytes > 0 {
            self.earlier.push_back(self.current);
        }
        self.current = next;
        while let Some(oldest) = self.earlier.front()
            && next.began_ns - oldest.written_ns > self.kept_ns()
        {
            self.remove_oldest();
        }
    }

    /// Removes all files, and begins a new one.
    pub(super) fn remove_all(&mut self) {
        self.begin_next(false);
        while self.remove_oldest() {}
    }

    fn share(&self) -> u64 {
        self.session.max_kept_bytes() / SHARE_DIVISOR
    }

    fn used_bytes(&self) -> u64 {
        self.current.bytes + self.earlier.iter().map(|file| file.bytes).sum::<u64>()
    }

    fn kept_ns(&self) -> u64 {
        match self.session.config.keep_last {
            Some(KeepLast::Time(time)) => time.as_nanos().try_into().unwrap_or(u64::MAX),
            _ => u64::MAX,
        }
    }

    /// Removes a file, and returns whether there was one to remove. The first file has the
    /// beginning of the run, so it stays unless `--keep-last` was given.
    fn remove_oldest(&mut self) -> bool {
        let index = usize::from(self.session.config.keep_last.is_none());
        let Some(file) = self.earlier.remove(index) else {
            return false;
        };
        let _ = fs::remove_file(samples_path(self.session.folder(), file.number));
        self.session.release(file.bytes);
        true
    }
}
