//! Catches a running thread's registers and stack with a perf event. `perf_event_open(2)` describes
//! the ring and its records.
//!
//! The event is on only from the moment at which a sample is wanted until it has one. So the sample
//! belongs with the Python stack that was read just before, and the thread's context switches set
//! no timer in between. `PERF_EVENT_IOC_REFRESH` would switch it off sooner, but is avoided: with a
//! software clock, it hangs the whole machine on some releases of Linux 6.16 and 6.17.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::memory::{Registers, Snapshot};
use super::proc_file::Permit;

/// The event fires once the thread has run for this long.
pub(super) const DELAY: Duration = Duration::from_micros(100);
/// It fires this soon for a thread that may have its CPU for only a part of that time.
const QUICK_PERIOD_NS: u64 = 50_000;
/// An event that has not fired in time stays on at this slower pace, which costs the thread little.
const SLOW_PERIOD_NS: u64 = 500_000;
const STACK_BYTES: u32 = 32 << 10;
/// The ring has room for one sample.
const RING_BYTES: usize = 64 << 10;

/// The bits of `rbp`, `rsp` and `rip`, by the kernel's `perf_regs.h`.
#[cfg(target_arch = "x86_64")]
const REGISTER_MASK: u64 = 0b111 << 6;
/// The bits of `x29`, `lr`, `sp` and `pc`.
#[cfg(target_arch = "aarch64")]
const REGISTER_MASK: u64 = 0b1111 << 29;

pub(super) struct Event {
    file: File,
    mapping: MmapRaw,
    is_on: bool,
    period_ns: u64,
    _permit: Permit,
}

impl Event {
    /// Without `in_kernel`, which takes privileges, it does not fire during a system call.
    pub(super) fn open(thread_id: u32, in_kernel: bool, permit: Permit) -> io::Result<Self> {
        let mut attributes = perf_event_attr {
            size: size_of::<perf_event_attr>() as u32,
            type_: abi::PERF_TYPE_SOFTWARE,
            config: abi::PERF_COUNT_SW_CPU_CLOCK.into(),
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = DELAY.as_nanos() as u64;
        attributes.sample_type = (abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER).into();
        attributes.sample_regs_user = REGISTER_MASK;
        attributes.sample_stack_user = STACK_BYTES;
        attributes.set_disabled(1);
        attributes.set_exclude_kernel((!in_kernel).into());
        attributes.set_exclude_hv(1);
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised, and state their own size.
        let descriptor =
            unsafe { perf_event_open(&mut attributes, thread_id as i32, -1, -1, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        let length = page_bytes() + RING_BYTES.max(page_bytes());
        Ok(Self {
            mapping: MmapOptions::new().len(length).map_raw(&file)?,
            file,
            is_on: false,
            period_ns: DELAY.as_nanos() as u64,
            _permit: permit,
        })
    }

    /// Asks for a sample, unless one is awaited already.
    pub(super) fn switch_on(&mut self, is_quick: bool) {
        if self.is_on {
            return;
        }
        self.set_period(match is_quick {
            true => QUICK_PERIOD_NS,
            false => DELAY.as_nanos() as u64,
        });
        self.tail().store(self.head(), Ordering::Release);
        self.is_on = true;
        // SAFETY: the descriptor is a perf event's.
        unsafe { ioctls::ENABLE(self.file.as_raw_fd(), 0) };
    }

    pub(super) fn switch_off(&mut self) {
        if std::mem::take(&mut self.is_on) {
            // SAFETY: the descriptor is a perf event's.
            unsafe { ioctls::DISABLE(self.file.as_raw_fd(), 0) };
        }
    }

    /// Returns the sample that was asked for, if it has come, and then switches the event off.
    pub(super) fn take(&mut self) -> Option<Snapshot> {
        if !self.is_on {
            return None;
        }
        let snapshot = first_sample(&self.unread_records());
        if snapshot.is_some() {
            self.switch_off();
        } else {
            self.set_period(SLOW_PERIOD_NS);
        }
        snapshot
    }

    fn set_period(&mut self, period_ns: u64) {
        if std::mem::replace(&mut self.period_ns, period_ns) == period_ns {
            return;
        }
        // SAFETY: this request reads one number through the pointer that it is given.
        unsafe { ioctls::PERIOD(self.file.as_raw_fd(), &raw const period_ns as u64) };
    }

    fn control_word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned word in the first page, which is mapped.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }

    fn head(&self) -> u64 {
        let offset = std::mem::offset_of!(perf_event_mmap_page, data_head);
        self.control_word(offset).load(Ordering::Acquire)
    }

    fn tail(&self) -> &AtomicU64 {
        self.control_word(std::mem::offset_of!(perf_event_mmap_page, data_tail))
    }

    fn unread_records(&self) -> Vec<u8> {
        let ring_bytes = self.mapping.len() - page_bytes();
        let head = self.head();
        let tail = self.tail().load(Ordering::Relaxed);
        let length = (head.wrapping_sub(tail) as usize).min(ring_bytes);
        let start = tail as usize % ring_bytes;
        let before_wrap = length.min(ring_bytes - start);
        // SAFETY: both parts are inside the ring, and the kernel leaves them alone until the tail
        // has passed them.
        let records = unsafe {
            let ring = self.mapping.as_ptr().add(page_bytes());
            let first = std::slice::from_raw_parts(ring.add(start), before_wrap);
            [
                first,
                std::slice::from_raw_parts(ring, length - before_wrap),
            ]
            .concat()
        };
        self.tail().store(head, Ordering::Release);
        records
    }
}

fn page_bytes() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    let word = bytes.split_off(..size_of::<u64>())?;
    Some(u64::from_ne_bytes(word.try_into().ok()?))
}

fn first_sample(mut records: &[u8]) -> Option<Snapshot> {
    loop {
        // The header has the record's type in its lowest 32 bits, and its size in the highest 16.
        let header = take_word(&mut records)?;
        let body_bytes = ((header >> 48) as usize).checked_sub(size_of::<u64>())?;
        let body = records.split_off(..body_bytes)?;
        if header as u32 == abi::PERF_RECORD_SAMPLE {
            return parse_sample(body);
        }
    }
}

fn parse_sample(mut body: &[u8]) -> Option<Snapshot> {
    if take_word(&mut body)? != u64::from(abi::PERF_SAMPLE_REGS_ABI_64) {
        return None;
    }
    // The registers come in the order of their bits.
    let registers = Registers {
        frame_pointer: Some(take_word(&mut body)?),
        #[cfg(target_arch = "aarch64")]
        link: Some(take_word(&mut body)?),
        stack_pointer: take_word(&mut body)?,
        instruction: take_word(&mut body)?,
    };
    let reserved_bytes = take_word(&mut body)? as usize;
    let stack = body.split_off(..reserved_bytes)?;
    let used_bytes = take_word(&mut body)? as usize;
    let stack = stack.get(..used_bytes)?.to_vec();
    Some(Snapshot::of_running(registers, stack))
}
