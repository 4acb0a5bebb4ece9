//! The figures of one device's memory.

use devprof_table::Row;
use devprof_trace::allocator;
use serde::{Deserialize, Serialize};

use crate::memory::{Failure, Growth, Saving};
use crate::owner::Owner;

/// The memory that each process used on each device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct MemoryRow {
    /// The device's number within its process.
    #[column(unit = Id)]
    pub device: u32,
    /// The device's model, or the allocator's name.
    pub name: Option<String>,
    #[serde(flatten)]
    pub owner: Owner,
    /// The most memory that was in use.
    pub peak_bytes: u64,
    /// When the peak was reached.
    #[column(short = "at")]
    pub peak_at_ns: i64,
    /// What is still in use at the end of the trace or the window.
    pub unfreed_bytes: u64,
    /// How many buffers were allocated.
    pub allocations: u64,
    /// The size of all those buffers.
    pub allocated_bytes: u64,
    /// How many buffers were freed.
    pub frees: u64,
    /// What was in use at the peak, with the largest first. The rows add up to the peak.
    #[column(rows)]
    pub live_at_peak: Vec<LiveRow>,
    /// The same by role, for PyTorch's allocators. A snapshot needs stacks for it.
    #[column(rows)]
    pub by_role: Vec<PartRow>,
    /// The same by file and line, if the trace has those.
    #[column(rows)]
    pub by_line: Vec<PartRow>,
    /// The same by module, if the trace has those.
    #[column(rows)]
    pub by_module: Vec<PartRow>,
    /// The most that PyTorch's caching allocator held of the device, in use or not.
    #[column(label = "most reserved")]
    pub peak_reserved_bytes: Option<u64>,
    /// What it held at the peak.
    pub reserved_at_peak_bytes: Option<u64>,
    /// What was free at the peak inside segments that were partly in use, and so could not be given
    /// back. Only a snapshot without expandable segments says.
    pub fragmented_bytes: Option<u64>,
    /// What grows with each step, if anything does.
    #[column(nested)]
    pub growth: Option<Growth>,
    /// The last allocation that failed, if any did.
    #[column(nested)]
    pub out_of_memory: Option<Failure>,
    /// The changes to the model that would lower the peak.
    #[column(rows)]
    pub savings: Vec<Saving>,
}

/// The buffers that were in use at the peak, by where they were allocated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct LiveRow {
    /// The outermost op that was running on any thread as they were allocated, or else the
    /// innermost range. Older memory is `(before the trace)`.
    pub made_in: Option<String>,
    /// The innermost file and line of the user's own code.
    pub source: Option<String>,
    /// The class of the innermost module. A snapshot has no classes, so there it is the module's file
    /// and the line that calls it.
    pub module: Option<String>,
    /// For PyTorch's allocators, one of `parameters`, `gradients`, `optimizer_state`, `activations`,
    /// `temporaries` and `other`.
    pub role: Option<String>,
    /// How many buffers there are, which is unknown if their allocation is not in the trace.
    pub buffers: Option<u64>,
    /// Their size in all.
    pub bytes: u64,
}

/// The buffers that were in use at the peak, for one role, line or module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct PartRow {
    /// The role, the line or the module. It is null for the buffers that have none.
    pub name: Option<String>,
    /// How many buffers there are, if that is known.
    pub buffers: Option<u64>,
    /// Their size in all.
    pub bytes: u64,
    /// Their share of the peak.
    pub share: f64,
}

impl MemoryRow {
    /// Whether it is one of PyTorch's allocators, and not a driver's.
    pub(crate) fn is_of_allocator(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        name.starts_with(allocator::DEVICE_PREFIX)
    }

    /// Whether it is PyTorch's allocator of the host's memory.
    pub(crate) fn is_of_host(&self) -> bool {
        self.name == Some(allocator::device_name("cpu"))
    }

    /// Adds the row of a later period of the same device.
    pub(super) fn add_period(&mut self, later: Self) {
        self.unfreed_bytes = later.unfreed_bytes;
        self.allocations += later.allocations;
        self.allocated_bytes = self.allocated_bytes.saturating_add(later.allocated_bytes);
        self.frees += later.frees;
        self.peak_reserved_bytes = self.peak_reserved_bytes.max(later.peak_reserved_bytes);
        self.growth = later.growth.or(self.growth.take());
        self.out_of_memory = later.out_of_memory.or(self.out_of_memory.take());
        if later.peak_bytes > self.peak_bytes {
            self.peak_bytes = later.peak_bytes;
            self.peak_at_ns = later.peak_at_ns;
            self.live_at_peak = later.live_at_peak;
            self.by_role = later.by_role;
            self.by_line = later.by_line;
            self.by_module = later.by_module;
            self.reserved_at_peak_bytes = later.reserved_at_peak_bytes;
            self.fragmented_bytes = later.fragmented_bytes;
            self.savings = later.savings;
        }
    }
}
