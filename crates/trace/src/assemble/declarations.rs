//! Reads a stream's metadata lane, which declares the names, devices, queues and clocks that its
//! events refer to by id.

use std::io;
use std::ops::Range;

use devprof_record::clock::{HostSample, Ticks};
use devprof_record::format::{Record, SampleSource};
use devprof_record::read::Lane;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::graph_nodes::GraphNodes;
use super::losses::Losses;
use crate::DeviceProperties;
use crate::clock::Counter;

/// A clock that is said to have a rate outside this range is damaged.
const PLAUSIBLE_NS_PER_TICK: Range<f64> = 1e-6..1e12;

#[derive(Default)]
pub(super) struct Declarations {
    pub(super) process: Option<Process>,
    pub(super) sites: IndexMap<u32, Site>,
    pub(super) devices: FxHashMap<u32, Device>,
    pub(super) queues: FxHashMap<u32, Queue>,
    /// For a queue's id, its number in its API, such as a CUDA stream id.
    pub(super) queue_numbers: FxHashMap<u32, u32>,
    /// For the id of each queue whose waits are recorded, whether it is in order.
    pub(super) queue_orders: FxHashMap<u32, bool>,
    pub(super) clocks: FxHashMap<u32, Clock>,
    pub(super) host_samples: Vec<HostSample>,
    pub(super) thread_names: Vec<ThreadName>,
    pub(super) warnings: Vec<String>,
    pub(super) gaps: Vec<String>,
    pub(super) capture_range_starts: Vec<Ticks>,
    pub(super) capture_range_ends: Vec<Ticks>,
    /// When the process last said that it has a device for CUPTI to trace, or has begun to trace it.
    pub(super) last_attachment: Option<Ticks>,
    /// When tracing of the device began, each time that this was after the window had opened.
    pub(super) late_attachments: Vec<Ticks>,
    pub(super) graph_nodes: GraphNodes,
    /// How many lanes the stream has made.
    pub(super) lane_count: usize,
    pub(super) has_exited: bool,
    pub(super) is_worker: bool,
    pub(super) last_record: Option<Ticks>,
}

pub(super) struct Process {
    /// This tells apart two processes that have had the same pid.
    pub(super) started: u64,
    pub(super) rank: Option<u32>,
    pub(super) name: String,
}

/// The name and details that all spans of one place in the program share.
pub(super) struct Site {
    pub(super) name: String,
    pub(super) encoded_details: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Device {
    pub(super) index: u32,
    pub(super) name: String,
    pub(super) properties: Option<DeviceProperties>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) device_id: u32,
    pub(super) name: String,
}

pub(super) struct ThreadName {
    pub(super) thread_id: u64,
    pub(super) name: String,
}

pub(super) struct Clock {
    pub(super) counter: Counter,
    /// The clock belongs to the host, and not to a device.
    pub(super) is_host_clock: bool,
    pub(super) samples: Vec<ClockSample>,
}

/// A clock read `ticks` at some moment between two readings of the host's counter.
pub(super) struct ClockSample {
    pub(super) source: SampleSource,
    pub(super) before: Ticks,
    pub(super) ticks: u64,
    pub(super) after: Ticks,
}

impl Declarations {
    pub(super) fn read(lane: &Lane, losses: &mut Losses) -> io::Result<Self> {
        let mut declarations = Self::default();
        let gaps = lane.read(|records| {
            for entry in records {
                declarations.last_record = Some(entry.at);
                declarations.add(entry.at, entry.record);
            }
        })?;
        losses.damaged += gaps.damaged;
        Ok(declarations)
    }

    fn add(&mut self, time: Ticks, record: Record) {
        match record {
            Record::Process {
                started,
                rank,
                name,
                ..
            } => {
                let name = name.into();
                self.process = Some(Process {
                    started,
                    rank,
                    name,
                });
            }
            Record::Site { id, name, details } => {
                self.sites.entry(id).or_insert(Site {
                    name: name.into(),
                    encoded_details: details.into(),
                });
            }
            Record::LongName { site, offset, text } => {
                // After a lost piece, the later ones would make a wrong name.
                if let Some(site) = self.sites.get_mut(&site)
                    && site.name.len() == offset as usize
                {
                    site.name.push_str(text);
                }
            }
            Record::Device { id, index, name } => {
                let device = self.devices.entry(id).or_default();
                device.index = index;
                device.name = name.into();
            }
            Record::DeviceProperties {
                device,
                multiprocessors,
                memory_bytes,
                compute_major,
                compute_minor,
            } => {
                self.devices.entry(device).or_default().properties = Some(DeviceProperties {
                    multiprocessors: Some(multiprocessors),
                    memory_bytes: Some(memory_bytes),
                    compute_major: Some(compute_major),
                    compute_minor: Some(compute_minor),
                });
            }
            Record::Queue { id, device, name } => {
                let queue = Queue {
                    device_id: device,
                    name: name.into(),
                };
                self.queues.insert(id, queue);
            }
            Record::QueueNumber { queue, number } => {
                self.queue_numbers.insert(queue, number);
            }
            Record::QueueOrder { queue, is_in_order } => {
                self.queue_orders.insert(queue, is_in_order);
            }
            Record::Clock {
                id,
                device,
                ns_per_tick,
                bits,
                resolution,
            } if PLAUSIBLE_NS_PER_TICK.contains(&ns_per_tick) => {
                let counter = Counter {
                    ns_per_tick,
                    bits: bits.clamp(1, u64::BITS),
                    resolution,
                };
                self.clocks.entry(id).or_insert(Clock {
                    counter,
                    is_host_clock: device == 0,
                    samples: Vec::new(),
                });
            }
            Record::DeviceSample {
                clock,
                source,
                before,
                ticks,
                after,
            } => {
                if let Some(clock) = self.clocks.get_mut(&clock) {
                    clock.samples.push(ClockSample {
                        source,
                        before,
                        ticks,
                        after,
                    });
                }
            }
            Record::HostSample { sample } => self.host_samples.push(sample),
            Record::ThreadName { id, name } => self.thread_names.push(ThreadName {
                thread_id: id,
                name: name.into(),
            }),
            Record::CaptureRange { begins: true } => self.capture_range_starts.push(time),
            Record::CaptureRange { begins: false } => self.capture_range_ends.push(time),
            Record::Attached { is_late } => {
                self.last_attachment = Some(time);
                if is_late {
                    self.late_attachments.push(time);
                }
            }
            Record::Warning { text } => self.warnings.push(text.into()),
            Record::Gap { text } => self.gaps.push(text.into()),
            Record::Exit {} => self.has_exited = true,
            Record::Worker {} => self.is_worker = true,
            Record::Lane { .. } => self.lane_count += 1,
            _ => self.graph_nodes.add(time, record),
        }
    }
}
