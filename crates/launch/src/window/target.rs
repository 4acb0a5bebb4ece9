//! The running recording that a window is taken from, and who may ask it.

use std::fs::{File, TryLockError};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use chrono::{DateTime, Utc};
use devprof_record::folder::{self, WINDOW_LOCK};
use devprof_record::read;
use devprof_record::session::{self, Session, Snapshot, SnapshotError};
use devprof_record::settings::KeepLast;
use devprof_record::sys::steady_ns;
use devprof_trace::{Folder, WindowRequest};

use super::error::WindowError;

/// At its end, `record` waits this long for a window to be saved. That command may have been stopped.
const MAX_WAIT_FOR_WINDOW: Duration = Duration::from_secs(60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// One session of the recording, which is one rank's if each has a `devprof record` of its own.
pub(super) struct RunningPart {
    pub(super) number: u32,
    pub(super) raw_folder: PathBuf,
    /// The session as it was when it was found.
    pub(super) session: Snapshot,
}

impl RunningPart {
    /// Describes a time that is over, in a part that keeps its latest events.
    pub(super) fn past_window(&self, time: Range<u64>) -> WindowRequest {
        WindowRequest {
            time: time.start.max(self.session.window.start).min(time.end)..time.end,
            opened_ns: None,
            session_before: None,
            must_be_whole: false,
        }
    }

    /// A `record` that was killed cannot say that its program has ended. The program's id may be of
    /// another container, so no process may still be recording either.
    fn has_lost_its_program(&self) -> bool {
        let streams = || read::streams(&self.raw_folder);
        is_gone(self.session.program) && streams().is_ok_and(|all| !all.iter().any(|it| it.running))
    }
}

#[cfg(unix)]
fn is_gone(pid: u32) -> bool {
    // SAFETY: signal 0 only checks that the process exists.
    let status = unsafe { libc::kill(pid as libc::pid_t, 0) };
    status != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

#[cfg(not(unix))]
fn is_gone(_pid: u32) -> bool {
    false
}

pub(super) struct Target {
    pub(super) folder: PathBuf,
    /// Those that run on this machine, in order. There is at least one.
    pub(super) parts: Vec<RunningPart>,
    /// How many more run on other machines.
    pub(super) remote_parts: usize,
    locks: Vec<File>,
}

impl Target {
    pub(super) fn find(trace: &Path) -> Result<Self, WindowError> {
        require_same_user(trace, trace)?;
        Folder::open(trace)?;
        let mut target = Self {
            folder: trace.to_owned(),
            parts: Vec::new(),
            remote_parts: 0,
            locks: Vec::new(),
        };
        for number in folder::unfinished_parts(trace) {
            target.add_part(number)?;
        }
        if !target.parts.is_empty() {
            Ok(target)
        } else if target.remote_parts > 0 {
            Err(WindowError::OtherMachine(target.folder))
        } else {
            Err(WindowError::Ended(target.folder))
        }
    }

    fn add_part(&mut self, number: u32) -> Result<(), WindowError> {
        let raw_folder = folder::raw_part(&self.folder, number);
        require_same_user(&self.folder, &raw_folder)?;
        let session = match Snapshot::read(&raw_folder) {
            Ok(session) => session,
            // The part is being made or removed.
            Err(SnapshotError::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(());
            }
            Err(cause) => return Err(self.unreachable(io::Error::other(cause))),
        };
        if !session.is_on_this_machine() {
            self.remote_parts += usize::from(session.ending.is_none());
        } else if session::is_running(&raw_folder) {
            if !allows_windows(&session) {
                return Err(WindowError::NotForWindows(self.folder.clone()));
            }
            self.parts.push(RunningPart {
                number,
                raw_folder,
                session,
            });
        }
        Ok(())
    }

    pub(super) fn unreachable(&self, cause: io::Error) -> WindowError {
        let folder = self.folder.clone();
        match cause.kind() {
            io::ErrorKind::NotFound => WindowError::Ended(folder),
            _ => WindowError::Unreachable { folder, cause },
        }
    }

    pub(super) fn stands_by(&self) -> bool {
        self.parts.iter().any(|part| part.session.is_standby())
    }

    /// How far back the events of all parts reach, if a time limits that.
    pub(super) fn kept_time(&self) -> Option<Duration> {
        let times = self.parts.iter().map(|part| match part.session.keep_last {
            Some(KeepLast::Time(time)) => Some(time),
            _ => None,
        });
        times.flatten().min()
    }

    /// Whether the program of any part has ended by now. Its `record` then waits for the window.
    pub(super) fn has_ended(&self) -> bool {
        self.parts.iter().any(|part| {
            let session = Snapshot::read(&part.raw_folder);
            session.is_ok_and(|session| session.ending.is_some()) || part.has_lost_its_program()
        })
    }

    /// Writes a time on the steady clock as a date, by which it can be found in the program's log.
    pub(super) fn wall_time(&self, ns: u64) -> String {
        let time = SystemTime::now() - Duration::from_nanos(steady_ns().saturating_sub(ns));
        DateTime::<Utc>::from(time).format("%F %T UTC").to_string()
    }

    /// Keeps `record` from removing the raw files, and a part that stands by from giving another
    /// window. The system releases the locks however this process ends.
    pub(super) fn lock(&mut self) -> Result<(), WindowError> {
        for part in &self.parts {
            let file = open_lock(&part.raw_folder).map_err(|cause| self.unreachable(cause))?;
            let outcome = if part.session.is_standby() {
                file.try_lock()
            } else {
                file.try_lock_shared()
            };
            // Some cluster file systems have no locks, which is no reason to refuse.
            if matches!(outcome, Err(TryLockError::WouldBlock)) {
                return Err(WindowError::Busy(self.folder.clone()));
            }
            self.locks.push(file);
        }
        Ok(())
    }
}

fn allows_windows(session: &Snapshot) -> bool {
    let records_without_pause = session.capture_ranges.is_none() && session.window.end == u64::MAX;
    session.is_standby() || (session.keep_last.is_some() && records_without_pause)
}

/// Another user could hold a lock that they can open, and so block every window.
fn open_lock(raw_folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(raw_folder.join(WINDOW_LOCK))
}

/// The permissions of the session's files are what keeps others out. This check explains it, and
/// also keeps root from leaving files that the program's user cannot remove.
#[cfg(unix)]
fn require_same_user(trace: &Path, path: &Path) -> Result<(), WindowError> {
    use std::os::unix::fs::MetadataExt;

    let Ok(metadata) = path.metadata() else {
        return Ok(());
    };
    // A user may record into a folder of someone else's, so that counts only if it cannot be read.
    let is_decisive = path != trace || (metadata.is_dir() && path.read_dir().is_err());
    // SAFETY: the call has no arguments, and cannot fail.
    if is_decisive && metadata.uid() != unsafe { libc::geteuid() } {
        return Err(WindowError::OtherUser {
            folder: trace.to_owned(),
            owner: metadata.uid(),
        });
    }
    Ok(())
}

/// Here the permissions of the session's files decide alone.
#[cfg(not(unix))]
fn require_same_user(_trace: &Path, _path: &Path) -> Result<(), WindowError> {
    Ok(())
}

/// Lets only this user write to the session's block and its folder, whatever the umask allows.
pub(crate) fn keep_others_out(_session: &Session) {
    #[cfg(unix)]
    for path in [_session.folder(), &_session.block_path()] {
        use std::os::unix::fs::PermissionsExt;

        const WRITABLE_BY_OTHERS: u32 = 0o022;
        if let Ok(metadata) = path.metadata() {
            let mode = metadata.permissions().mode() & !WRITABLE_BY_OTHERS;
            // A file system without permissions refuses this, and has nothing to protect with.
            let _ = std::fs::set_permissions(path, PermissionsExt::from_mode(mode));
        }
    }
}

/// Waits until any window that is being taken from this ended session is saved.
pub(crate) fn wait_for_windows(session: &Session) {
    let path = session.folder().join(WINDOW_LOCK);
    let Ok(lock) = File::options().write(true).open(path) else {
        return;
    };
    let began = Instant::now();
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
        && began.elapsed() < MAX_WAIT_FOR_WINDOW
    {
        thread::sleep(LOCK_RETRY_INTERVAL);
    }
}
