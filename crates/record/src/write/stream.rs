//! A stream: everything that one copy of the recorder writes into one session.
//!
//! It has a lane for each thread, and the *metadata lane*, which all threads share under a lock.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::lane::{Lane, Room};
use super::lock::lock;
use super::state::{AFTER_WINDOW, SESSION_CLOSED, State};
use super::worker;
use crate::clock::{self, HostSample};
use crate::format::file_name::{FileName, StreamId};
use crate::format::{EventId, METADATA_LANE, Record};
use crate::launcher::Launcher;
use crate::session::{Session, Shortage};
use crate::sys::{self, ProcessId};

/// The longest time between two samples of the host clock, which is about 6 s at 3 GHz.
const MAX_SAMPLE_PERIOD_TICKS: u64 = 1 << 34;

/// It is never reset, so that an event id from an earlier recording, or from before a fork, can be
/// recognised by its lane.
static NEXT_LANE: AtomicU32 = AtomicU32::new(METADATA_LANE + 1);

pub(super) struct Stream {
    pub(super) session: Arc<Session>,
    pub(super) generation: u32,
    /// Whether recording begins only some time after the start of the run.
    starts_late: bool,
    id: StreamId,
    first_lane: u32,
    metadata: Mutex<Lane>,
    /// The lanes of threads that have exited. Reusing them makes the number of files grow with the
    /// threads that are alive, and not with all that were ever made.
    spare_lanes: Mutex<Vec<Lane>>,
    next_sample_ticks: AtomicU64,
    lost_metadata: AtomicU64,
    pub(super) graph_room: GraphRoom,
}

/// How much of its share of the room a stream has spent on the nodes of graphs.
#[derive(Default)]
pub(super) struct GraphRoom {
    pub(super) used_bytes: AtomicU64,
    pub(super) is_full: AtomicBool,
    pub(super) has_missed_update: AtomicBool,
}

impl Stream {
    pub(super) fn create(session: &Arc<Session>, generation: u32) -> Result<Self, Shortage> {
        let process = ProcessId::current();
        let id = StreamId {
            began_ns: sys::steady_ns(),
            pid: process.pid,
        };
        let config = &session.config;
        let stream = Self {
            session: Arc::clone(session),
            generation,
            starts_late: config.capture_ranges.is_some() || config.window.start > config.origin.ns,
            id,
            first_lane: NEXT_LANE.load(Relaxed),
            metadata: Mutex::new(Lane::create(session, id, METADATA_LANE)?),
            spare_lanes: Mutex::default(),
            next_sample_ticks: AtomicU64::new(0),
            lost_metadata: AtomicU64::new(0),
            graph_room: GraphRoom::default(),
        };
        stream.describe_process(process);
        stream.sample_host_clock();
        Ok(stream)
    }

    fn describe_process(&self, process: ProcessId) {
        let program = std::env::current_exe().unwrap_or_default();
        self.write_metadata(&Record::Process {
            pid: process.pid,
            started: process.started,
            rank: Launcher::from_environment().rank,
            name: &program.file_name().unwrap_or_default().to_string_lossy(),
        });
        if worker::is_worker() {
            self.write_metadata(&Record::Worker {});
        }
    }

    /// Returns a lane for the calling thread, which must hold the lock of the process's recording.
    pub(super) fn take_lane(&self) -> Result<Lane, Shortage> {
        let spare = lock(&self.spare_lanes).pop();
        let mut lane = match spare {
            Some(lane) => lane,
            None => self.create_lane()?,
        };
        lane.assign_to_current_thread();
        Ok(lane)
    }

    fn create_lane(&self) -> Result<Lane, Shortage> {
        // The caller's lock keeps other threads from taking the same number.
        let number = NEXT_LANE.load(Relaxed);
        if number >= EventId::MAX_LANES {
            return Err(Shortage::WriteFailed(0));
        }
        let lane = Lane::create(&self.session, self.id, number)?;
        NEXT_LANE.fetch_add(1, Relaxed);
        self.write_metadata(&Record::Lane { number });
        Ok(lane)
    }

    /// Takes back the lane of a thread that is exiting.
    pub(super) fn give_back(&self, lane: Lane) {
        lock(&self.spare_lanes).push(lane);
    }

    /// Whether the event `id` was written to this stream.
    pub(super) fn contains(&self, id: EventId) -> bool {
        id.lane() >= self.first_lane
    }

    pub(super) fn write_metadata(&self, record: &Record) {
        let written = lock(&self.metadata).append(record, None, Room::WithReserve);
        if written.is_none() {
            self.lost_metadata.fetch_add(1, Relaxed);
        }
    }

    /// How many metadata records have found no room.
    pub(super) fn lost_metadata(&self) -> u64 {
        self.lost_metadata.load(Relaxed)
    }

    /// Whether the trace may lack events from before now, which were not recorded or are removed.
    #[inline]
    pub(super) fn may_lack_earlier_events(&self) -> bool {
        self.starts_late || self.session.removes_old_events()
    }

    /// Stores a sample of the host clock. The older the session is, the better its samples fix the
    /// clock's rate, and the longer the next one can wait.
    pub(super) fn sample_host_clock(&self) {
        let sample = HostSample::take();
        let period = (self.session.age_ticks(sample.after) / 2).min(MAX_SAMPLE_PERIOD_TICKS);
        let next = sample.after.0.saturating_add(period);
        self.next_sample_ticks.store(next, Relaxed);
        self.write_metadata(&Record::HostSample { sample });
    }

    /// Checks for the end of the window and of the session, and samples the host clock if that is
    /// due. Writers call this in passing, since the recorder has no thread of its own.
    #[cold]
    pub(super) fn do_periodic_work(&self) {
        self.session.close_abandoned_window();
        if sys::steady_ns() >= self.session.config.window.end {
            State::set_flags(self.generation, AFTER_WINDOW);
        }
        if self.session.is_closed() {
            State::set_flags(self.generation, SESSION_CLOSED);
        } else if clock::now().0 >= self.next_sample_ticks.load(Relaxed) {
            self.sample_host_clock();
        }
    }

    /// Waits until the stream's files and the session block are on the disk itself.
    pub(super) fn sync_to_disk(&self) -> io::Result<()> {
        let folder = self.session.folder();
        for name in FileName::list(folder)? {
            if name.stream == self.id {
                sync_file(&name.path(folder))?;
            }
        }
        sync_file(&self.session.block_path())
    }
}

fn sync_file(path: &Path) -> io::Result<()> {
    match File::options().write(true).open(path) {
        Ok(file) => file.sync_data(),
        // The file was removed to make room after it was listed.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
