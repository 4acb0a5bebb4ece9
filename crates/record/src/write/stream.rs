//! What this copy of the recorder writes into one session.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::lane::Lane;
use super::process::lock;
use super::state::{HALTED, LATE, State};
use crate::clock::{self, HostSample};
use crate::format::file_name::FileName;
use crate::format::{EventId, Record};
use crate::launcher::Launcher;
use crate::session::{Halt, Session};
use crate::sys::{self, ProcessId};

/// Never reset, so that an id left from an earlier recording, or from before a fork, is known as stale.
static NEXT_LANE: AtomicU32 = AtomicU32::new(1);

pub(super) struct Stream {
    pub(super) session: Arc<Session>,
    pub(super) generation: u32,
    /// Whether the start of the run may be missing from what is kept.
    pub(super) is_partial: bool,
    id: (u64, u32),
    first_lane: u32,
    names: Mutex<Lane>,
    /// Lanes whose threads have ended, so that files grow with the threads alive and not with all ever made.
    spare: Mutex<Vec<Lane>>,
    next_sample: AtomicU64,
}

impl Stream {
    pub(super) fn create(session: &Arc<Session>, generation: u32) -> Result<Self, Halt> {
        let ProcessId { pid, started } = ProcessId::current();
        let (id, fixed) = ((sys::steady_ns(), pid), &session.fixed);
        let stream = Self {
            session: Arc::clone(session),
            generation,
            is_partial: fixed.keep_last.is_some()
                || fixed.capture_ranges.is_some()
                || fixed.window.start > fixed.origin.ns,
            id,
            first_lane: NEXT_LANE.load(Relaxed),
            names: Mutex::new(Lane::create(session, id, 0)?),
            spare: Mutex::default(),
            next_sample: AtomicU64::new(0),
        };
        let program = std::env::current_exe().unwrap_or_default();
        let name = &program.file_name().unwrap_or_default().to_string_lossy();
        stream.write(&Record::Process { pid, started, rank: Launcher::from_environment().rank, name });
        stream.sample_host();
        Ok(stream)
    }

    /// A lane for the calling thread.
    pub(super) fn take_lane(&self) -> Result<Lane, Halt> {
        let spare = lock(&self.spare).pop();
        let mut lane = match spare {
            Some(lane) => lane,
            None if NEXT_LANE.load(Relaxed) >= EventId::LANES => return Err(Halt::WriteFailed(0)),
            None => {
                let lane = Lane::create(&self.session, self.id, NEXT_LANE.load(Relaxed))?;
                // The caller holds the process's lock.
                self.write(&Record::Lane { number: NEXT_LANE.fetch_add(1, Relaxed) });
                lane
            }
        };
        lane.adopt();
        Ok(lane)
    }

    pub(super) fn give_back(&self, lane: Lane) {
        lock(&self.spare).push(lane);
    }

    pub(super) fn owns(&self, id: EventId) -> bool {
        id.lane() >= self.first_lane
    }

    /// Writes to lane 0.
    pub(super) fn write(&self, record: &Record) {
        lock(&self.names).append(record, None, true);
    }

    pub(super) fn sample_host(&self) {
        let sample = HostSample::take();
        let age = sample.after.0.saturating_sub(self.session.fixed.origin.after.0);
        self.next_sample.store(sample.after.0.saturating_add((age / 2).min(1 << 34)), Relaxed);
        self.write(&Record::HostSample { sample });
    }

    /// The periodic work, which writers do in passing since the recorder has no thread of its own.
    #[cold]
    pub(super) fn tick(&self) {
        if sys::steady_ns() >= self.session.fixed.window.end {
            State::change(self.generation, LATE, 0);
        }
        if self.session.halted().is_some() {
            State::change(self.generation, HALTED, 0);
        } else if clock::now().0 >= self.next_sample.load(Relaxed) {
            self.sample_host();
        }
    }

    /// Waits until the stream's files are on the disk itself.
    pub(super) fn sync(&self) -> io::Result<()> {
        let folder = self.session.folder();
        let own = FileName::list(folder)?.into_iter().filter(|name| name.stream == self.id);
        for path in own.map(|name| name.path(folder)).chain([self.session.file()]) {
            match File::options().write(true).open(path) {
                // Keep-last has removed it since the listing.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => file?.sync_data()?,
            }
        }
        Ok(())
    }
}
