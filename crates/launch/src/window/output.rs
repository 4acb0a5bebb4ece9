//! Makes the trace folder of a window, and writes the window into it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use devprof_record::folder::{self, MANIFEST};
use devprof_record::room;
use devprof_trace::{Part, Trace, WindowRequest, assemble_window};

use super::error::WindowError;
use super::target::{RunningPart, Target};

/// Drivers hand over their records in this time, unless work is still running.
const FIRST_PAUSE: Duration = Duration::from_millis(350);
/// Work that began in the window gets about this long to end.
const MAX_WAIT_FOR_WORK: Duration = Duration::from_secs(5);
/// A span takes at most about this much of the tables.
const BYTES_PER_SPAN: u64 = 16;

/// What was written.
pub(super) struct Saved {
    pub(super) has_spans: bool,
    /// When the window begins, on the steady clock.
    pub(super) start_ns: u64,
}

/// Dropping it before it is written leaves nothing behind.
pub(super) struct Output {
    pub(super) folder: PathBuf,
    is_new: bool,
    is_written: bool,
}

impl Output {
    /// Takes the folder that the user chose, which must be new or empty.
    pub(super) fn at(folder: &Path) -> Result<Self, WindowError> {
        let is_new = !folder.exists();
        if is_new {
            fs::create_dir_all(folder).map_err(|cause| refused(folder, cause))?;
        } else if !folder.read_dir().is_ok_and(|mut it| it.next().is_none()) {
            return Err(WindowError::OutputTaken(folder.to_owned()));
        }
        Ok(Self {
            folder: folder.to_owned(),
            is_new,
            is_written: false,
        })
    }

    /// Makes `NAME-SUFFIX.devprof` beside the recording `NAME.devprof`, or the next free name.
    pub(super) fn beside(recording: &Path, suffix: &str) -> Result<Self, WindowError> {
        // A path such as `.` has no name of its own.
        let recording = fs::canonicalize(recording).map_err(|cause| refused(recording, cause))?;
        let mut name = recording.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{suffix}.devprof"));
        let first = recording.with_file_name(name);
        for folder in folder::alternatives(&first) {
            match fs::create_dir(&folder) {
                Ok(()) => {
                    return Ok(Self {
                        folder,
                        is_new: true,
                        is_written: false,
                    });
                }
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(refused(&folder, cause)),
            }
        }
        Err(WindowError::OutputTaken(first))
    }

    /// Writes a window that has just ended, with `note` among its warnings.
    pub(super) fn write(
        &mut self,
        target: &Target,
        request_of: impl Fn(&RunningPart) -> WindowRequest,
        note: Option<&str>,
    ) -> Result<Saved, WindowError> {
        thread::sleep(FIRST_PAUSE);
        let deadline = Instant::now() + MAX_WAIT_FOR_WORK;
        let mut saved = Saved {
            has_spans: false,
            start_ns: request_of(&target.parts[0]).time.start,
        };
        for part in &target.parts {
            let mut trace = assemble_once_settled(part, &request_of(part), deadline)?;
            trace.capture.warnings.extend(note.map(String::from));
            let spans = trace.spans.len() as u64;
            if !room::can_spare(&self.folder, spans * BYTES_PER_SPAN) {
                return Err(WindowError::DiskNearlyFull(self.folder.clone()));
            }
            Part::new(&self.folder, part.number).store(&trace)?;
            saved.has_spans |= spans > 0;
        }
        // The manifest comes last, so that a window which lacks some ranks is never taken for a trace.
        fs::write(self.folder.join(MANIFEST), folder::manifest(None))
            .map_err(|cause| refused(&self.folder, cause))?;
        self.is_written = true;
        Ok(saved)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_written {
            return;
        }
        let _ = folder::clear(&self.folder);
        if self.is_new {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

fn refused(folder: &Path, cause: io::Error) -> WindowError {
    WindowError::OutputRefused {
        folder: folder.to_owned(),
        cause,
    }
}

fn assemble_once_settled(
    part: &RunningPart,
    request: &WindowRequest,
    deadline: Instant,
) -> Result<Trace, WindowError> {
    let mut pause = FIRST_PAUSE;
    loop {
        let window = assemble_window(&part.raw_folder, request)?;
        let time_left = deadline.saturating_duration_since(Instant::now());
        if window.is_settled || time_left.is_zero() {
            return Ok(window.trace);
        }
        drop(window);
        thread::sleep(pause.min(time_left));
        pause *= 2;
    }
}
