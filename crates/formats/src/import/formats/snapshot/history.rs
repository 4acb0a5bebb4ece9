//! Replays one device's history into memory events.
//!
//! A history may begin long after the program did. What was in use by then follows from the buffers
//! that it frees, or that are there at its end, without its having allocated them.

use devprof_text::counted;
use devprof_trace::{CounterTrack, Details, Kind, MemoryEvent, Span, StackId, allocator};
use rustc_hash::FxHashMap;

use super::annotations::THREAD_ID;
use super::records::{Action, Entry, NO_TIME};
use super::segments::{Buffer, FinalState, Segments};
use super::stacks::StackIds;
use crate::import::builder::Builder;

pub(super) struct History<'a> {
    pub(super) entries: &'a [Entry],
    /// The indices of this device's entries, in their order.
    pub(super) order: &'a [u32],
    pub(super) stacks: &'a StackIds,
    pub(super) state: FinalState,
}

/// What a first pass over a history shows.
#[derive(Default)]
struct Survey {
    earlier: Vec<Buffer>,
    /// How many entries lead up to the peak.
    entries_to_peak: usize,
    /// How often the history disagrees with itself or with the final state.
    contradictions: u64,
}

impl History<'_> {
    fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        let indices = self.order.iter();
        indices.map(|&index| &self.entries[index as usize])
    }

    pub(super) fn add_to(&self, builder: &mut Builder, process: u32, index: u32) {
        if self.order.is_empty() && self.state.segments.is_empty() {
            return;
        }
        let survey = self.survey();
        self.warn(builder, &survey);
        let device = builder.device(process, index);
        let name = allocator::device_name(&format!("device {index}"));
        builder.trace.devices[device as usize].name = Some(name.clone());
        let events = survey.earlier.len() + self.order.len();
        builder.trace.memory.reserve(events);

        let first_us = self.iter().map(|it| it.time_us).find(|&us| us != NO_TIME);
        // What has no time is put after the annotations, since a time of 0 beside theirs is dropped.
        let time_ns = first_us.map_or_else(|| builder.latest_end(), |us| us.saturating_mul(1000));
        let (segments, reserved_bytes) = self.first_segments();
        let mut replay = Replay {
            builder,
            process,
            device,
            name,
            is_expandable: self.state.is_expandable,
            time_ns,
            live: FxHashMap::default(),
            live_bytes: 0,
            segments,
            reserved_bytes,
        };
        replay.begin(&survey.earlier);
        if survey.entries_to_peak == 0 {
            replay.state_fragmentation();
        }
        for (entry, count) in self.iter().zip(1..) {
            replay.apply(entry, self.stacks.get(entry.stack));
            if count == survey.entries_to_peak {
                replay.state_fragmentation();
            }
        }
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        // An address whose buffer has been freed has `None`.
        let mut sizes = FxHashMap::<u64, Option<u64>>::default();
        let mut net_bytes = 0i128;
        let mut highest_net_bytes = 0;
        for (entry, count) in self.iter().zip(1..) {
            let size = match entry.action {
                Action::Allocate => Some(entry.bytes),
                Action::Free => None,
                _ => continue,
            };
            let before = sizes.insert(entry.address, size);
            let freed = match (before, size) {
                (None, None) => {
                    survey.earlier.push(Buffer {
                        address: entry.address,
                        bytes: entry.bytes,
                        stack: None,
                    });
                    Some(entry.bytes)
                }
                (Some(None), None) | (Some(Some(_)), Some(_)) => {
                    survey.contradictions += 1;
                    before.flatten()
                }
                _ => before.flatten(),
            };
            net_bytes += i128::from(size.unwrap_or(0)) - i128::from(freed.unwrap_or(0));
            if net_bytes > highest_net_bytes {
                highest_net_bytes = net_bytes;
                survey.entries_to_peak = count;
            }
        }
        for &buffer in &self.state.buffers {
            match sizes.insert(buffer.address, None) {
                None => survey.earlier.push(buffer),
                Some(None) => survey.contradictions += 1,
                Some(Some(_)) => {}
            }
        }
        survey.contradictions += sizes.values().flatten().count() as u64;
        survey
    }

    /// The segments when the history began, and their size in all.
    fn first_segments(&self) -> (Segments, u64) {
        let mut segments = self.state.segments.clone();
        let mut bytes = segments.values().copied().fold(0, u64::saturating_add);
        for entry in self.iter().rev() {
            if entry.action == Action::Reserve {
                segments.remove(&entry.address);
                bytes = bytes.saturating_sub(entry.bytes);
            } else if entry.action == Action::Release {
                segments.insert(entry.address, entry.bytes);
                bytes = bytes.saturating_add(entry.bytes);
            }
        }
        (segments, bytes)
    }

    fn warn(&self, builder: &mut Builder, survey: &Survey) {
        if survey.contradictions > 0 {
            builder.add_gap(format!(
                "the snapshot's history does not account for {}, so the peak may be wrong; dump \
                 it before the history is turned off, and skip no action",
                counted(survey.contradictions, "buffer", "buffers")
            ));
        }
        if self.order.is_empty() {
            let warning = "the snapshot has no history, so its peak is only what was in use when \
                           it was taken; call torch.cuda.memory._record_memory_history() first";
            builder.add_warning(warning.into());
        } else if self.iter().all(|entry| entry.time_us == NO_TIME) {
            let warning = "the snapshot has no times, so each of its entries is shown as 1 µs";
            builder.add_warning(warning.into());
        }
        if self.lacks_stacks(survey) {
            let warning = "the snapshot has no stacks, which roles, lines and modules need; call \
                           torch.cuda.memory._record_memory_history(context=\"all\") first";
            builder.add_warning(warning.into());
        }
    }

    /// Older buffers count only if the history allocates none.
    fn lacks_stacks(&self, survey: &Survey) -> bool {
        let mut allocations = self
            .iter()
            .filter(|it| it.action == Action::Allocate)
            .peekable();
        if allocations.peek().is_some() {
            return allocations.all(|entry| self.stacks.get(entry.stack).is_none());
        }
        !survey.earlier.is_empty() && survey.earlier.iter().all(|buffer| buffer.stack.is_none())
    }
}

/// One device at one moment of its history.
struct Replay<'a> {
    builder: &'a mut Builder,
    process: u32,
    device: u32,
    name: String,
    is_expandable: bool,
    time_ns: i64,
    /// The size of each buffer in use, by its address.
    live: FxHashMap<u64, u64>,
    live_bytes: u64,
    segments: Segments,
    reserved_bytes: u64,
}

impl Replay<'_> {
    fn begin(&mut self, earlier: &[Buffer]) {
        let sizes = earlier.iter().map(|buffer| buffer.bytes);
        self.live_bytes = sizes.fold(0, u64::saturating_add);
        // A device with nothing in use has a row all the same.
        self.add_event(0, 0, None, false);
        for buffer in earlier {
            self.live.insert(buffer.address, buffer.bytes);
            self.add_event(buffer.address, buffer.bytes as i64, buffer.stack, true);
        }
        self.state_reserved();
    }

    fn apply(&mut self, entry: &Entry, stack: Option<StackId>) {
        // The order of the entries is certain, and their times must not change it.
        self.time_ns = match entry.time_us {
            NO_TIME => self.time_ns.saturating_add(1000),
            time_us => self.time_ns.max(time_us.saturating_mul(1000)),
        };
        match entry.action {
            Action::Allocate => {
                self.free(entry.address, None);
                self.live.insert(entry.address, entry.bytes);
                self.live_bytes = self.live_bytes.saturating_add(entry.bytes);
                self.add_event(entry.address, entry.bytes as i64, stack, false);
            }
            Action::Free => self.free(entry.address, stack),
            Action::Reserve => {
                self.segments.insert(entry.address, entry.bytes);
                self.reserved_bytes = self.reserved_bytes.saturating_add(entry.bytes);
                self.state_reserved();
            }
            Action::Release => {
                self.segments.remove(&entry.address);
                self.reserved_bytes = self.reserved_bytes.saturating_sub(entry.bytes);
                self.state_reserved();
            }
            Action::OutOfMemory => self.add_failure(entry, stack),
        }
    }

    fn free(&mut self, address: u64, stack: Option<StackId>) {
        if let Some(bytes) = self.live.remove(&address) {
            self.live_bytes = self.live_bytes.saturating_sub(bytes);
            self.add_event(address, -(bytes as i64), stack, false);
        }
    }

    fn add_event(&mut self, buffer: u64, bytes: i64, stack: Option<StackId>, is_earlier: bool) {
        self.builder.trace.memory.push(MemoryEvent {
            time_ns: self.time_ns,
            device: self.device,
            buffer,
            bytes,
            live_bytes: self.live_bytes,
            stack,
            is_earlier,
        });
    }

    fn state_reserved(&mut self) {
        self.add_sample(allocator::RESERVED, self.reserved_bytes);
    }

    /// States how much is free inside segments that are partly in use, which cannot be given back.
    fn state_fragmentation(&mut self) {
        if self.is_expandable {
            return;
        }
        let mut free_by_segment = FxHashMap::<u64, u64>::default();
        for (&address, &bytes) in &self.live {
            let segment = self.segments.range(..=address).next_back();
            let Some((&start, &size)) = segment.filter(|(start, size)| address - **start < **size)
            else {
                // The segments are not those of this history, so any figure would be wrong.
                return;
            };
            let free = free_by_segment.entry(start).or_insert(size);
            *free = free.saturating_sub(bytes);
        }
        let bytes = free_by_segment.into_values().fold(0, u64::saturating_add);
        self.add_sample(allocator::FRAGMENTED, bytes);
    }

    fn add_sample(&mut self, what: &str, bytes: u64) {
        let counter = CounterTrack {
            process: self.process,
            device: Some(self.device),
            name: self.builder.name(&allocator::event_name(what, &self.name)),
            unit: Some(self.builder.name("bytes")),
        };
        let trace = &mut self.builder.trace;
        trace.add_counter_sample(counter, self.time_ns, bytes as f64);
    }

    fn add_failure(&mut self, entry: &Entry, stack: Option<StackId>) {
        let mut details = Details {
            stack,
            ..Details::default()
        };
        for (key, value) in [
            (allocator::REQUESTED_BYTES, entry.bytes),
            (allocator::ALLOCATED_BYTES, self.live_bytes),
            (allocator::RESERVED_BYTES, self.reserved_bytes),
            (allocator::DEVICE_FREE_BYTES, entry.address),
            (allocator::IS_EXPANDABLE, self.is_expandable.into()),
        ] {
            details.set(&mut self.builder.trace.names, key, value);
        }
        let thread = self.builder.thread(self.process, THREAD_ID);
        let name = allocator::event_name(allocator::OUT_OF_MEMORY, &self.name);
        let name = self.builder.name(&name);
        let mut span = Span::new(thread, Kind::Instant, name, self.time_ns, 0);
        span.details = self.builder.details(details);
        self.builder.push(span, None);
    }
}
