//! The named pipe through which a program's hooks tell `devprof record` of their pauses.
//!
//! Every Python process has these hooks. If they wrote to lanes, each would count as recording, and
//! devprof would wait for any daemon among them, or report its `_exit` as a crash.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::format::host_record::{HostRecord, NoBlock, PauseKind, block_of, take_block};
use crate::launcher::Launcher;
use crate::sys::{self, ProcessId};

/// The variable that gives a program the pipe's path.
pub const VARIABLE: &str = "DEVPROF_PAUSES";

/// A pause of the calling thread, which has just ended.
pub struct Pause<'a> {
    pub kind: PauseKind,
    pub start_ns: u64,
    pub end_ns: u64,
    pub name: &'a str,
    pub reason: &'a str,
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
}

/// Sends a pause, and never waits. It is lost if devprof is gone.
pub fn send(pipe: &Path, pause: &Pause) {
    let _errno = sys::KeepErrno::new();
    let process = ProcessId::current();
    let mut records = Vec::new();
    // The texts are cut so that the message fits in one write, which no other can come between.
    let record = HostRecord::Pause {
        pid: process.pid,
        started: process.started,
        rank: Launcher::from_environment().rank,
        thread_id: sys::thread_id(),
        kind: pause.kind,
        start_ns: pause.start_ns,
        length_ns: pause.end_ns.saturating_sub(pause.start_ns),
        name: cut(pause.name, libc::PIPE_BUF / 8),
        reason: cut(pause.reason, libc::PIPE_BUF / 4),
        function: cut(pause.function, libc::PIPE_BUF / 8),
        file: cut(pause.file, libc::PIPE_BUF / 3),
        line: pause.line,
    };
    record.append_to(&mut records);
    // A pipe that is also open for reading cannot raise SIGPIPE.
    let mut options = File::options();
    options.read(true).write(true);
    if let Ok(mut pipe) = options.custom_flags(libc::O_NONBLOCK).open(pipe) {
        let _ = pipe.write(&block_of(&records));
    }
}

fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Whether this is a pipe that nobody reads, as one is whose devprof was killed.
pub fn is_abandoned(pipe: &Path) -> bool {
    let mut options = File::options();
    options
        .write(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW);
    let outcome = options.open(pipe);
    outcome.is_err_and(|error| error.raw_os_error() == Some(libc::ENXIO))
}

/// The end of the pipe that devprof holds.
pub struct Receiver(File);

impl Receiver {
    pub fn create(path: &Path) -> io::Result<Self> {
        let c_path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a C string.
        if unsafe { libc::mkfifo(c_path.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        File::options().read(true).write(true).open(path).map(Self)
    }

    /// Passes on each pause as it arrives, until [`stop`](Self::stop) is called.
    pub fn receive(&self, mut take: impl FnMut(HostRecord)) {
        let mut unread = Vec::new();
        let mut buffer = [0; libc::PIPE_BUF];
        loop {
            match (&self.0).read(&mut buffer) {
                Ok(count) => unread.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) => return,
            }
            let mut rest = &unread[..];
            loop {
                match take_block(&mut rest) {
                    Ok([]) | Err(NoBlock::Damaged) => return,
                    Ok(mut records) => match HostRecord::take(&mut records) {
                        Some(pause @ HostRecord::Pause { .. }) => take(pause),
                        _ => return,
                    },
                    Err(NoBlock::Incomplete) => break,
                }
            }
            unread = rest.to_vec();
        }
    }

    /// Makes [`receive`](Self::receive) return, once it has passed on what was sent before.
    pub fn stop(&self) {
        let _ = (&self.0).write(&block_of(&[]));
    }
}
