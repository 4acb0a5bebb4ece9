//! Owns a queue family's timestamp queries, and the host-visible pages that results are copied to.
//!
//! Both are lent in slabs of one size, which go back to the family when they are dropped.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex, Once};

use ash::vk::{self, MemoryPropertyFlags};

use super::calibrate::Calibration;
use super::untimed::Untimed;
use crate::locks::lock;

/// The number of timestamps in a slab.
pub(super) const SLAB_LEN: u32 = 64;
pub(super) const TIMESTAMP_BYTES: u64 = size_of::<u64>() as u64;
const SLAB_BYTES: u64 = TIMESTAMP_BYTES * SLAB_LEN as u64;
const SLABS_PER_QUERY_POOL: u32 = 64;
const SLABS_PER_ALLOCATION: u64 = 1024;

/// How a family's timestamps reach the host.
#[derive(Clone, Copy)]
pub(super) enum Readback {
    Impossible(Untimed),
    /// The queue resets the queries, and copies their results to a page. Asking the driver for them
    /// would stall the program on some drivers, such as lavapipe.
    ByQueue,
    /// A transfer-only queue can do neither. The host resets the queries with this function, and
    /// asks the driver for their results.
    ByHost(vk::PFN_vkResetQueryPool),
}

pub(super) fn can_copy_queries(family: &vk::QueueFamilyProperties) -> bool {
    let flags = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
    family.queue_flags.intersects(flags)
}

/// Where a slab's timestamps are.
#[derive(Clone, Copy)]
pub(super) enum Location {
    Queries {
        pool: vk::QueryPool,
        first: u32,
    },
    Page {
        buffer: vk::Buffer,
        offset: u64,
        /// Where the page is mapped on the host.
        address: usize,
    },
}

/// Room for [`SLAB_LEN`] timestamps.
pub(super) struct Slab {
    family: Arc<Family>,
    pub(super) location: Location,
}

/// The first `used` timestamps of a slab.
#[derive(Clone)]
pub(super) struct Timestamps {
    pub(super) slab: Arc<Slab>,
    pub(super) used: u32,
}

impl Slab {
    /// Returns the contents of a page. Queries have no memory that the host can read.
    pub(super) fn words(&self) -> &[AtomicU64] {
        let Location::Page { address, .. } = self.location else {
            return &[];
        };
        // SAFETY: the memory stays mapped until its device is destroyed, and no slab is read later.
        unsafe { std::slice::from_raw_parts(address as *const AtomicU64, SLAB_LEN as usize) }
    }

    /// Whether the device has set the 32-bit flag at the start of this page.
    pub(super) fn is_flag_set(&self) -> bool {
        let first_word = self.words().first();
        first_word.is_some_and(|word| word.load(Acquire) as u32 != 0)
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        let mut store = lock(&self.family.store);
        match self.location {
            Location::Queries { .. } => store.free_queries.push(self.location),
            Location::Page { .. } => store.free_pages.push(self.location),
        }
    }
}

pub(super) struct Family {
    pub(super) api: Arc<ash::Device>,
    pub(super) index: u32,
    pub(super) readback: Readback,
    pub(super) calibration: Calibration,
    /// The memory types that pages may have, the fastest for the host to read first.
    memory_types: Vec<u32>,
    store: Mutex<Store>,
    warned: Once,
}

#[derive(Default)]
struct Store {
    query_pools: Vec<vk::QueryPool>,
    allocations: Vec<Allocation>,
    free_queries: Vec<Location>,
    free_pages: Vec<Location>,
}

/// A mapped buffer that is divided into pages.
struct Allocation {
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
}

impl Family {
    pub(super) fn new(
        api: Arc<ash::Device>,
        index: u32,
        readback: Readback,
        calibration: Calibration,
        memory: &vk::PhysicalDeviceMemoryProperties,
    ) -> Self {
        Self {
            api,
            index,
            readback,
            calibration,
            memory_types: readable_memory_types(memory),
            store: Mutex::default(),
            warned: Once::new(),
        }
    }

    /// Warns that work of this family is not timed. Only the first reason is reported.
    pub(super) fn warn(&self, reason: Untimed) {
        // This is usual just as a window opens, and a warning would stay in every later window.
        // Such work inside a window is still counted among its losses.
        if matches!(reason, Untimed::StandingBy) {
            return;
        }
        self.warned.call_once(|| {
            devprof_record::warn(&format!(
                "work on a Vulkan queue of family {} is counted and not timed: {reason}",
                self.index
            ));
        });
    }

    pub(super) fn lend_queries(self: &Arc<Self>) -> Option<Slab> {
        let mut store = lock(&self.store);
        if store.free_queries.is_empty() {
            self.add_query_pool(&mut store);
        }
        self.lend(&mut store.free_queries)
    }

    /// Lends a page whose flag is clear.
    pub(super) fn lend_page(self: &Arc<Self>) -> Option<Slab> {
        let mut store = lock(&self.store);
        if store.free_pages.is_empty() {
            self.add_pages(&mut store);
        }
        let page = self.lend(&mut store.free_pages)?;
        page.words()[0].store(0, Relaxed);
        Some(page)
    }

    fn lend(self: &Arc<Self>, free: &mut Vec<Location>) -> Option<Slab> {
        let Some(location) = free.pop() else {
            self.warn(Untimed::OutOfMemory);
            return None;
        };
        Some(Slab {
            family: Arc::clone(self),
            location,
        })
    }

    fn add_query_pool(&self, store: &mut Store) {
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(SLAB_LEN * SLABS_PER_QUERY_POOL);
        // SAFETY: the device is alive.
        let Ok(pool) = (unsafe { self.api.create_query_pool(&info, None) }) else {
            return;
        };
        store.query_pools.push(pool);
        for slab in (0..SLABS_PER_QUERY_POOL).rev() {
            let first = slab * SLAB_LEN;
            store.free_queries.push(Location::Queries { pool, first });
        }
    }

    fn add_pages(&self, store: &mut Store) {
        let info = vk::BufferCreateInfo::default()
            .size(SLAB_BYTES * SLABS_PER_ALLOCATION)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the device is alive.
        let Ok(buffer) = (unsafe { self.api.create_buffer(&info, None) }) else {
            return;
        };
        // SAFETY: the buffer is new, and only the layer knows it.
        let memory = unsafe { self.allocate_for(buffer) };
        // SAFETY: the memory was allocated for this buffer.
        let start = memory.and_then(|memory| unsafe { self.bind_and_map(buffer, memory) });
        let allocation = Allocation {
            buffer,
            memory: memory.unwrap_or_default(),
        };
        let Some(start) = start else {
            // SAFETY: nothing has used the buffer.
            unsafe { self.free(allocation) };
            return;
        };

        store.allocations.push(allocation);
        for slab in (0..SLABS_PER_ALLOCATION).rev() {
            let offset = slab * SLAB_BYTES;
            store.free_pages.push(Location::Page {
                buffer,
                offset,
                address: start + offset as usize,
            });
        }
    }

    unsafe fn allocate_for(&self, buffer: vk::Buffer) -> Option<vk::DeviceMemory> {
        // SAFETY: the buffer is alive.
        let requirements = unsafe { self.api.get_buffer_memory_requirements(buffer) };
        for &index in &self.memory_types {
            if requirements.memory_type_bits & (1 << index) == 0 {
                continue;
            }
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(requirements.size)
                .memory_type_index(index);
            // SAFETY: the device is alive, and has this memory type.
            if let Ok(memory) = unsafe { self.api.allocate_memory(&info, None) } {
                return Some(memory);
            }
        }
        None
    }

    /// Returns the address at which the buffer is mapped.
    unsafe fn bind_and_map(&self, buffer: vk::Buffer, memory: vk::DeviceMemory) -> Option<usize> {
        let flags = vk::MemoryMapFlags::empty();
        // SAFETY: the memory is host-visible, suits the buffer, and is not yet bound or mapped.
        unsafe {
            self.api.bind_buffer_memory(buffer, memory, 0).ok()?;
            let start = self.api.map_memory(memory, 0, vk::WHOLE_SIZE, flags).ok()?;
            Some(start as usize)
        }
    }

    unsafe fn free(&self, allocation: Allocation) {
        // SAFETY: the objects are the layer's, and are idle. The memory may be null.
        unsafe {
            self.api.destroy_buffer(allocation.buffer, None);
            self.api.free_memory(allocation.memory, None);
        }
    }

    /// Destroys all queries and pages. The device must not be using any slab.
    pub(super) unsafe fn destroy(&self) {
        let store = std::mem::take(&mut *lock(&self.store));
        // SAFETY: the objects are the layer's, and are idle.
        unsafe {
            for pool in store.query_pools {
                self.api.destroy_query_pool(pool, None);
            }
            for allocation in store.allocations {
                self.free(allocation);
            }
        }
    }
}

/// Returns the memory types in which the host sees the device's writes at once, the fastest first.
fn readable_memory_types(memory: &vk::PhysicalDeviceMemoryProperties) -> Vec<u32> {
    let required = MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT;
    // A type with any other flag needs a feature that the program may not have enabled.
    let allowed = required | MemoryPropertyFlags::DEVICE_LOCAL | MemoryPropertyFlags::HOST_CACHED;
    let flags_of = |index: u32| memory.memory_types[index as usize].property_flags;

    let mut types: Vec<u32> = (0..memory.memory_type_count).collect();
    types.retain(|&index| flags_of(index).contains(required) && allowed.contains(flags_of(index)));
    types.sort_by_key(|&index| {
        let is_uncached = !flags_of(index).contains(MemoryPropertyFlags::HOST_CACHED);
        let is_on_device = flags_of(index).contains(MemoryPropertyFlags::DEVICE_LOCAL);
        (is_uncached, is_on_device)
    });
    types
}
