//! The trace that is being assembled, and the state that all of a session's streams share.

use devprof_record::session::Snapshot;
use rustc_hash::FxHashMap;

use super::declarations;
use super::details::DetailsCache;
use super::endings::ProcessLife;
use super::losses::Losses;
use super::middle::Middle;
use super::replayed::Replayed;
use super::reported::Reported;
use super::windows::Windows;
use crate::clock::HostClock;
use crate::waits::Program;
use crate::{DetailsId, Device, Process, Trace, Track, allocator};

#[derive(PartialEq, Eq, Hash)]
struct ProcessKey {
    pid: u32,
    started: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct ThreadKey {
    process: u32,
    thread_id: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct DeviceKey {
    process: u32,
    index: u32,
    name: String,
}

/// The methods that return a `u32` return an index into the trace's list of processes, devices or
/// tracks.
pub(super) struct Builder {
    pub(super) trace: Trace,
    pub(super) clock: HostClock,
    pub(super) losses: Losses,
    /// Events that start outside these are left out, since writers notice the end of one only after
    /// a while.
    pub(super) windows: Windows,
    pub(super) reported: Reported,
    /// There is one for each stream that has replayed a graph.
    pub(super) replayed: Vec<Replayed>,
    /// There is one for each stream whose hooks record the waits of its queues.
    pub(super) programs: Vec<Program>,
    pub(super) details: DetailsCache,
    /// Writers may have removed events to make room.
    pub(super) is_pruned: bool,
    /// This is set if writers kept the beginning of the run, and removed only events after it.
    pub(super) middle: Option<Middle>,
    /// Before this time some threads' events have been removed, so those of the others must go too.
    /// It is `i64::MIN` if none have.
    pub(super) complete_from_ns: i64,
    pub(super) last_event_ns: i64,
    /// There is one for each process of the trace.
    pub(super) lives: Vec<ProcessLife>,
    /// The rows of device work that has no time.
    pub(super) untimed: Vec<u32>,
    host: Option<String>,
    processes: FxHashMap<ProcessKey, u32>,
    threads: FxHashMap<ThreadKey, u32>,
    devices: FxHashMap<DeviceKey, u32>,
}

impl Builder {
    pub(super) fn new(
        clock: HostClock,
        session: Option<&Snapshot>,
        losses: Losses,
        windows: Windows,
    ) -> Self {
        let middle = session.and_then(|session| Middle::of_session(session, &clock));
        let keeps_last = session.is_some_and(|session| session.keep_last.is_some());
        Self {
            trace: Trace::default(),
            clock,
            losses,
            windows,
            reported: Reported::default(),
            replayed: Vec::new(),
            programs: Vec::new(),
            details: DetailsCache::new(),
            is_pruned: middle.is_some() || keeps_last,
            middle,
            complete_from_ns: i64::MIN,
            last_event_ns: i64::MIN,
            lives: Vec::new(),
            untimed: Vec::new(),
            host: session.map(|session| session.host.clone()),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            devices: FxHashMap::default(),
        }
    }

    pub(super) fn mark_incomplete_before(&mut self, ns: i64) {
        self.complete_from_ns = self.complete_from_ns.max(ns);
    }

    /// Several copies of the recorder, and the programs before and after an `exec`, are one
    /// process.
    pub(super) fn process(&mut self, pid: u32, declared: Option<declarations::Process>) -> u32 {
        let started = declared.as_ref().map_or(0, |process| process.started);
        let index = *self
            .processes
            .entry(ProcessKey { pid, started })
            .or_insert_with(|| {
                self.trace.processes.push(Process {
                    host: self.host.clone(),
                    pid: Some(pid.into()),
                    ..Process::default()
                });
                self.lives.push(ProcessLife::UNKNOWN);
                self.trace.processes.len() as u32 - 1
            });
        if let Some(declared) = declared {
            let process = &mut self.trace.processes[index as usize];
            process.rank = declared.rank;
            process.name = non_empty(&declared.name);
        }
        index
    }

    /// Finds a process that the sampler saw. One that has no events of its own could not have
    /// recorded its exit, so it counts as having exited.
    pub(super) fn sampled_process(&mut self, pid: u32, started: u64, rank: Option<u32>) -> u32 {
        if let Some(&index) = self.processes.get(&ProcessKey { pid, started }) {
            return index;
        }
        let name = String::new();
        let declared = declarations::Process {
            started,
            rank,
            name,
        };
        let index = self.process(pid, Some(declared));
        self.lives[index as usize].has_exited = true;
        index
    }

    /// Returns a thread's track. The thread keeps the first name that is not empty.
    pub(super) fn thread(&mut self, process: u32, thread_id: u64, name: &str) -> u32 {
        let tracks = &mut self.trace.tracks;
        let index = *self
            .threads
            .entry(ThreadKey { process, thread_id })
            .or_insert_with(|| {
                tracks.push(Track {
                    process,
                    device: None,
                    number: Some(thread_id as i64),
                    name: None,
                });
                tracks.len() as u32 - 1
            });
        let track = &mut tracks[index as usize];
        if track.name.is_none() {
            track.name = non_empty(name);
        }
        index
    }

    pub(super) fn add_queue(
        &mut self,
        process: u32,
        device: u32,
        number: Option<u32>,
        name: &str,
    ) -> u32 {
        self.trace.tracks.push(Track {
            process,
            device: Some(device),
            number: number.map(i64::from),
            name: non_empty(name),
        });
        self.trace.tracks.len() as u32 - 1
    }

    /// Two APIs may each have a device 0. The second to appear then gets the next free number. One of
    /// PyTorch's allocators always gives way, so that a GPU has the number by which its program knows it.
    pub(super) fn device(&mut self, process: u32, index: u32, name: &str) -> u32 {
        let key = DeviceKey {
            process,
            index,
            name: name.to_owned(),
        };
        let devices = &mut self.trace.devices;
        *self.devices.entry(key).or_insert_with(|| {
            if !is_allocator(name) {
                move_allocator_away(devices, process, index);
            }
            devices.push(Device {
                process,
                index: first_free_index(devices, process, index),
                name: non_empty(name),
                ..Device::default()
            });
            devices.len() as u32 - 1
        })
    }

    #[inline]
    pub(super) fn decode_details(&mut self, encoded: &[u8]) -> DetailsId {
        self.details.decode(&mut self.trace, encoded)
    }
}

fn is_allocator(name: &str) -> bool {
    name.starts_with(allocator::DEVICE_PREFIX)
}

fn move_allocator_away(devices: &mut [Device], process: u32, index: u32) {
    let free_index = first_free_index(devices, process, index);
    for device in devices {
        if (device.process, device.index) == (process, index)
            && device.name.as_deref().is_some_and(is_allocator)
        {
            device.index = free_index;
        }
    }
}

fn first_free_index(devices: &[Device], process: u32, wanted: u32) -> u32 {
    for index in wanted..=u32::MAX {
        let is_taken = devices
            .iter()
            .any(|device| device.process == process && device.index == index);
        if !is_taken {
            return index;
        }
    }
    wanted
}

pub(super) fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
