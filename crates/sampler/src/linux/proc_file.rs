//! Reads the small files of `/proc` again and again. Opening one costs more than reading it, so they
//! are kept open as far as descriptors can be spared.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sampler keeps at most this share of the process's descriptors open.
const DESCRIPTOR_DIVISOR: u64 = 2;
/// This holds any of the files that are read in this way.
const MAX_BYTES: usize = 1024;

static KEPT_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);
static MAX_KEPT_DESCRIPTORS: LazyLock<u64> = LazyLock::new(|| {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call only writes to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur / DESCRIPTOR_DIVISOR
});

/// The right to keep one descriptor open.
pub(super) struct Permit(());

impl Permit {
    /// A running thread's perf event cannot do without one, so files get only half of them.
    fn for_file() -> Option<Self> {
        Self::up_to(*MAX_KEPT_DESCRIPTORS / 2)
    }

    pub(super) fn for_event() -> Option<Self> {
        Self::up_to(*MAX_KEPT_DESCRIPTORS)
    }

    fn up_to(max: u64) -> Option<Self> {
        let add_one = |kept: u64| (kept < max).then_some(kept + 1);
        let outcome = KEPT_DESCRIPTORS.fetch_update(Relaxed, Relaxed, add_one);
        outcome.ok().map(|_| Self(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        KEPT_DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}

pub(super) struct ProcFile {
    path: PathBuf,
    kept: Option<(File, Permit)>,
}

impl ProcFile {
    pub(super) fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            kept: None,
        }
    }

    /// Reads the file as it is now. Text that `parse` refuses gives `InvalidData`.
    pub(super) fn read<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        let mut buffer = [0; MAX_BYTES];
        let length = match &self.kept {
            Some((file, _)) => file.read_at(&mut buffer, 0)?,
            None => {
                let file = File::open(&self.path)?;
                let length = file.read_at(&mut buffer, 0)?;
                self.kept = Permit::for_file().map(|permit| (file, permit));
                length
            }
        };
        let text = String::from_utf8_lossy(&buffer[..length]);
        parse(&text).ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(super) fn close(&mut self) {
        self.kept = None;
    }
}

/// Finds the number after a key, in a file that has one pair on each line.
pub(super) fn value_of(text: &str, key: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(key))?;
    line.split_whitespace().next_back()?.parse().ok()
}
