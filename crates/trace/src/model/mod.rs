//! What a program did, whoever recorded it. Times are nanoseconds since the Unix epoch.

mod append;
mod details;
mod names;
mod spans;

pub use details::{Details, DetailsId, Tensor, element_bytes, is_library, plain_dtype};
pub use names::{NameId, Names};
use serde::{Deserialize, Serialize};
pub(crate) use spans::reserve;
pub use spans::{Measured, NO_SPAN, Span, Spans};

/// One part of a run: a rank's process tree, or another profiler's file.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub capture: Capture,
    pub names: Names,
    /// The first is empty.
    pub details: Vec<Details>,
    pub processes: Vec<Process>,
    pub devices: Vec<Device>,
    pub tracks: Vec<Track>,
    pub spans: Spans,
    pub memory: Vec<MemoryEvent>,
    pub counters: Vec<CounterSample>,
}

impl Default for Trace {
    fn default() -> Self {
        Self {
            capture: Capture::default(),
            names: Names::default(),
            details: vec![Details::default()],
            processes: Vec::new(),
            devices: Vec::new(),
            tracks: Vec::new(),
            spans: Spans::default(),
            memory: Vec::new(),
            counters: Vec::new(),
        }
    }
}

impl Trace {
    pub fn details_of(&self, row: usize) -> &Details {
        &self.details[self.spans.details[row] as usize]
    }

    pub fn name_of(&self, row: usize) -> &str {
        &self.names[self.spans.name[row]]
    }

    pub fn track_of(&self, row: usize) -> &Track {
        &self.tracks[self.spans.track[row] as usize]
    }
}

/// How the trace came about, and what it lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capture {
    pub command: Option<String>,
    /// When recording began: the zero of times that people read and type.
    pub origin_ns: i64,
    /// Where only a stretch of the run was kept: its ends. Spans may reach past them, but not what was inside.
    pub kept_from_ns: Option<i64>,
    pub kept_to_ns: Option<i64>,
    /// How many ranks the whole run had.
    pub world_size: Option<u32>,
    /// How many cycles of one process's profiler were joined into it, or 0. Each has its own copy of the process.
    #[serde(skip_serializing_if = "is_zero")]
    pub cycles: u32,
    /// Events that were sent and are not here, for lack of room or through damage.
    pub dropped: u64,
    /// Events that keep-last removed.
    pub discarded: u64,
    /// Events that were mended, and stray records that were passed over.
    pub repaired: u64,
    /// Device work that failed, or whose time was never given.
    pub untimed: u64,
    /// Each reason why something is known to be missing.
    pub gaps: Vec<String>,
    pub warnings: Vec<String>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub host: Option<String>,
    pub pid: Option<i64>,
    pub rank: Option<u32>,
    pub name: Option<String>,
}

/// A device as one process uses it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub process: u32,
    /// Its number within the process.
    pub index: u32,
    pub name: Option<String>,
    /// How far its times may be from their true place on the host's timeline, if we fitted its clock.
    pub clock_uncertainty_ns: Option<i64>,
    /// How much faster than its stated rate its clock ran, against the host's.
    pub clock_drift_ppm: Option<f64>,
}

/// A host thread, or a device's queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    pub process: u32,
    /// `None` for a thread.
    pub device: Option<u32>,
    /// The system's id of the thread, or the API's of the queue.
    pub number: Option<i64>,
    pub name: Option<String>,
}

/// An allocation, a free (negative `bytes`), or with 0 bytes just a statement of `live_bytes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryEvent {
    pub time_ns: i64,
    pub device: u32,
    pub buffer: u64,
    pub bytes: i64,
    /// The device's total afterwards, which includes allocations from before the trace.
    pub live_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterSample {
    pub time_ns: i64,
    pub process: u32,
    pub name: NameId,
    pub value: f64,
}
