//! Turns CUPTI's records into ours, one for one. Nothing is kept of a launch, so nothing can leak.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use devprof_record::clock::{self, Ticks};
use devprof_record::format::{Detail, Details, Direction, Kind};
use devprof_record::reported::{self, Event};
use devprof_record::{Device, Queue};
use rustc_hash::FxHashMap;

use super::abi::*;
use super::clock::Clock;
use super::cupti::Cupti;
use super::names::{self, Name, Names, Other};
use super::{dump, text};
use crate::lock;

/// The most waits to keep until their context's device is known.
const MOST_HOMELESS: usize = 1 << 16;
/// From CUDA 13.0 on, the header has the client free what a record of overhead points at.
const GIVES_DATA_AWAY: u32 = 130_000;

/// Set while a forced flush hands over records that are not complete.
pub(super) static IS_FORCED: AtomicBool = AtomicBool::new(false);
/// Set while only records from after the window are left.
pub(super) static IS_PAST: AtomicBool = AtomicBool::new(false);
/// The collector's thread, whose time costs the program nothing.
pub(super) static COLLECTOR: AtomicU32 = AtomicU32::new(u32::MAX);
static DECODER: LazyLock<Mutex<Decoder>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Decoder {
    names: Names,
    places: Places,
    homeless: Vec<Wait>,
    /// Of the buffer at hand.
    at: Ticks,
    times: Times,
    /// What its records point at is ours to free.
    owns_data: bool,
    unknown: u64,
}

#[derive(Default)]
struct Times {
    clock: Clock,
    is_forced: bool,
}

#[derive(Default)]
struct Places {
    devices: FxHashMap<u32, Arc<Device>>,
    device_of: FxHashMap<u32, u32>,
    queues: FxHashMap<(u32, u64), Queue>,
}

impl Places {
    fn device(&mut self, id: u32) -> &Arc<Device> {
        self.devices.entry(id).or_insert_with(|| Arc::new(Device::new(id, String::new())))
    }

    #[inline(always)]
    fn queue(&mut self, [device, context, stream]: [u32; 3]) -> &Queue {
        let key = (device, u64::from(context) << 32 | u64::from(stream));
        if !self.queues.contains_key(&key) {
            let queue = self.new_queue(device, context, stream);
            self.queues.insert(key, queue);
        }
        &self.queues[&key]
    }

    #[cold]
    fn new_queue(&mut self, device: u32, context: u32, stream: u32) -> Queue {
        self.device_of.insert(context, device);
        let stream = Some(stream).filter(|stream| *stream != CUPTI_SYNCHRONIZATION_INVALID_VALUE);
        let name =
            stream.map_or(format!("context {context}"), |id| format!("stream {id}, context {context}"));
        Queue::new(Arc::clone(self.device(device)), name).numbered(stream)
    }
}

/// A record of synchronisation, which names no device.
#[derive(Clone, Copy)]
struct Wait {
    what: u32,
    context: u32,
    stream: u32,
    correlation: u32,
    times: [u64; 2],
}

/// # Safety
/// The bytes must be a buffer that CUPTI has just handed over.
pub(super) unsafe fn buffer(cupti: &Cupti, start: *mut u8, used: usize, is_ours: bool) {
    // This takes a lock of CUPTI's, so it must not be asked under ours.
    let dropped = cupti.take_dropped();
    // SAFETY: the caller's promise.
    unsafe { dump::save(cupti, start, used) };
    let decoder = &mut *lock(&DECODER);
    (decoder.at, decoder.times.is_forced) = (clock::now(), IS_FORCED.load(Relaxed));
    decoder.owns_data = is_ours && cupti.version >= GIVES_DATA_AWAY;
    decoder.times.clock.sample(cupti);
    decoder.names.begin_buffer();
    let mut record = std::ptr::null();
    let result = loop {
        // SAFETY: the caller's promise; CUPTI knows each record's length, and gives only whole ones.
        match unsafe { (cupti.call.cuptiActivityGetNextRecord)(start, used, &mut record) } {
            // SAFETY: as above.
            CUPTI_SUCCESS => unsafe { decoder.take(cupti, record) },
            other => break other,
        }
    };
    static SAID: AtomicBool = AtomicBool::new(false);
    if result != CUPTI_ERROR_MAX_LIMIT_REACHED && !IS_PAST.load(Relaxed) && !SAID.swap(true, Relaxed) {
        devprof_record::gap(
            "CUPTI could not read one of its own records, so the rest of that buffer is lost",
        );
    }
    for wait in std::mem::take(&mut decoder.homeless) {
        decoder.wait(wait);
    }
    reported::unreported(dropped, std::mem::take(&mut decoder.unknown));
    let now = devprof_record::sys::steady_ns();
    decoder.places.devices.values().for_each(|device| reported::restate_memory(device, now));
}

pub(super) fn sample_clock(cupti: &Cupti) {
    lock(&DECODER).times.clock.sample(cupti);
}

/// After the last buffer. Waits whose device was never told are counted as dropped.
pub(super) fn settle() {
    let decoder = &mut *lock(&DECODER);
    reported::unreported(std::mem::take(&mut decoder.homeless).len() as u64, 0);
}

impl Times {
    /// Work that a forced flush finds with no end was still running. At any other time CUPTI failed to time it.
    #[inline]
    fn event<'a>(
        &mut self,
        kind: Kind,
        name: &'a Name,
        correlation: u32,
        [start, end]: [u64; 2],
    ) -> Event<'a> {
        let (start, length) = match (self.clock.steady(start), end.checked_sub(start)) {
            (start, _) if self.is_forced && (end == 0 || end == u64::MAX) => (start, None),
            (start @ 1.., Some(length)) => (start, Some(length)),
            _ => (0, Some(0)),
        };
        Event { kind, site: &name.site, name: &name.text, correlation, start, length }
    }
}

impl Decoder {
    #[inline]
    unsafe fn take(&mut self, cupti: &Cupti, record: *const u8) {
        // SAFETY: the kind says which struct it is, and names in it are C strings that CUPTI keeps.
        unsafe {
            match Activity::at(record).kind() {
                CUPTI_ACTIVITY_KIND_RUNTIME => {
                    self.call(cupti, CUPTI_CB_DOMAIN_RUNTIME_API, Call::at(record))
                }
                CUPTI_ACTIVITY_KIND_DRIVER => self.call(cupti, CUPTI_CB_DOMAIN_DRIVER_API, Call::at(record)),
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | CUPTI_ACTIVITY_KIND_KERNEL => {
                    self.kernel(Kernel::at(record))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => self.copy(Memcpy::at(record)),
                CUPTI_ACTIVITY_KIND_MEMCPY2 => self.peer_copy(PeerCopy::at(record)),
                CUPTI_ACTIVITY_KIND_MEMSET => self.fill(Memset::at(record)),
                CUPTI_ACTIVITY_KIND_MEMORY2 => self.memory(Memory::at(record)),
                CUPTI_ACTIVITY_KIND_OVERHEAD => {
                    self.overhead(Overhead::at(record));
                    if self.owns_data
                        && Overhead::at(record).what() == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL
                    {
                        libc::free(OverheadData::at(record).data().cast_mut().cast());
                    }
                }
                CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => {
                    let wait = Synchronization::at(record);
                    self.wait(Wait {
                        what: wait.what(),
                        context: wait.context(),
                        stream: wait.stream(),
                        correlation: wait.correlation(),
                        times: [wait.start(), wait.end()],
                    });
                }
                CUPTI_ACTIVITY_KIND_CONTEXT => {
                    let context = Context::at(record);
                    self.places.device_of.insert(context.id(), context.device());
                }
                CUPTI_ACTIVITY_KIND_DEVICE => {
                    let gpu = Gpu::at(record);
                    if let Some(name) = text(gpu.name()).filter(|_| gpu.is_visible() != 0) {
                        self.places.device(gpu.id()).rename(&name);
                    }
                }
                // CUPTI 12.0 sends these with the synchronisations, unasked.
                CUPTI_ACTIVITY_KIND_CUDA_EVENT => {}
                _ => self.unknown += 1,
            }
        }
    }

    #[inline]
    fn call(&mut self, cupti: &Cupti, domain: u32, call: Call) {
        let Some(name) = self.names.call(cupti, domain, call.id()) else { return };
        // A launch that failed rightly has no kernel.
        let correlation = if call.result() == 0 { call.correlation() } else { 0 };
        let times = [call.start(), call.end()];
        reported::call(self.at, call.thread(), self.times.event(Kind::Call, name, correlation, times));
    }

    #[inline]
    unsafe fn kernel(&mut self, kernel: Kernel) {
        let block = [kernel.block_x(), kernel.block_y(), kernel.block_z()].map(u64::from);
        let grid = [kernel.grid_x(), kernel.grid_y(), kernel.grid_z()].map(u64::from);
        let shared_bytes = u64::from(kernel.static_shared()) + u64::from(kernel.dynamic_shared());
        let mut details = Details::<64>::default();
        details.push(Detail::Threads { size: [0, 1, 2].map(|axis| grid[axis] * block[axis]) });
        details.push(Detail::Block { size: block });
        details.push(Detail::Resources { registers: kernel.registers().into(), shared_bytes });
        // SAFETY: the record's name is null or a C string.
        let name = unsafe { self.names.kernel(kernel.name()) };
        let event =
            self.times.event(Kind::Kernel, name, kernel.correlation(), [kernel.start(), kernel.end()]);
        let queue = self.places.queue([kernel.device(), kernel.context(), kernel.stream()]);
        reported::work(self.at, queue, event, details.as_bytes());
    }

    fn transfer(
        &mut self,
        what: Other,
        place: [u32; 3],
        correlation: u32,
        times: [u64; 2],
        facts: &[Detail],
    ) {
        let mut details = Details::<48>::default();
        facts.iter().for_each(|fact| details.push(*fact));
        if let Other::Copy { from, to, .. } = what {
            let has = |kind| [from, to].map(u32::from).contains(&kind);
            if has(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) || has(CUPTI_ACTIVITY_MEMORY_KIND_PINNED) {
                details.push(Detail::Pageable { pageable: has(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) });
            }
        }
        let event = self.times.event(Kind::Copy, self.names.other(what), correlation, times);
        reported::work(self.at, self.places.queue(place), event, details.as_bytes());
    }

    fn copy(&mut self, copy: Memcpy) {
        self.transfer(
            Other::Copy { kind: copy.copy_kind(), from: copy.source_kind(), to: copy.destination_kind() },
            [copy.device(), copy.context(), copy.stream()],
            copy.correlation(),
            [copy.start(), copy.end()],
            &[
                Detail::Direction { direction: names::copy(copy.copy_kind()).1 },
                Detail::Bytes { bytes: copy.bytes() },
            ],
        );
    }

    fn peer_copy(&mut self, copy: PeerCopy) {
        let kind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP as u8;
        self.transfer(
            Other::Copy { kind, from: copy.source_kind(), to: copy.destination_kind() },
            [copy.device(), copy.context(), copy.stream()],
            copy.correlation(),
            [copy.start(), copy.end()],
            &[
                Detail::Direction { direction: Direction::Peer },
                Detail::Bytes { bytes: copy.bytes() },
                Detail::Peers { from: copy.source(), to: copy.destination() },
            ],
        );
    }

    fn fill(&mut self, fill: Memset) {
        self.transfer(
            Other::Fill { memory: fill.memory_kind() },
            [fill.device(), fill.context(), fill.stream()],
            fill.correlation(),
            [fill.start(), fill.end()],
            &[Detail::Direction { direction: Direction::Fill }, Detail::Bytes { bytes: fill.bytes() }],
        );
    }

    /// The call that waited is an event too, so one with no time is no loss.
    fn wait(&mut self, wait: Wait) {
        let event = self.times.event(
            Kind::Wait,
            self.names.other(Other::Wait(wait.what)),
            wait.correlation,
            wait.times,
        );
        match self.places.device_of.get(&wait.context) {
            _ if event.start == 0 || event.length.is_none() => {}
            Some(&device) => {
                reported::work(self.at, self.places.queue([device, wait.context, wait.stream]), event, &[])
            }
            None if self.homeless.len() < MOST_HOMELESS => self.homeless.push(wait),
            None => reported::unreported(1, 0),
        }
    }

    fn memory(&mut self, memory: Memory) {
        let is_hosts = [CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PINNED]
            .contains(&memory.memory_kind());
        let is_free = match memory.operation() {
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => false,
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => true,
            _ => return self.unknown += 1,
        };
        if !is_hosts {
            let device = self.places.device(memory.device());
            reported::memory(
                self.at,
                device,
                memory.address(),
                is_free,
                memory.bytes(),
                self.times.clock.steady(memory.time()),
            );
        }
    }

    fn overhead(&mut self, overhead: Overhead) {
        let thread = if overhead.object() == CUPTI_ACTIVITY_OBJECT_THREAD { overhead.thread() } else { 0 };
        let name = self.names.other(Other::Overhead(overhead.what()));
        let event = self.times.event(Kind::Overhead, name, 0, [overhead.start(), overhead.end()]);
        if thread != COLLECTOR.load(Relaxed) && event.start != 0 && event.length.is_some() {
            reported::call(self.at, thread, event);
        }
    }
}
