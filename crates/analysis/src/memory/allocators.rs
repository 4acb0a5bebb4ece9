//! What a trace says of one of PyTorch's allocators, besides its buffers.

use devprof_machine::Machine;
use devprof_trace::{CounterSample, Kind, allocator};

use super::stretch::Stretch;

/// A device whose buffers are tensors. Those of any other may be pools, which have no one role.
#[derive(Clone, Copy)]
pub(crate) struct Allocator<'a> {
    pub(super) stretch: &'a Stretch<'a>,
    name: &'a str,
}

impl<'a> Allocator<'a> {
    pub(crate) fn of(stretch: &'a Stretch<'a>) -> Option<Self> {
        let name = stretch.device().name.as_deref()?;
        name.starts_with(allocator::DEVICE_PREFIX)
            .then_some(Self { stretch, name })
    }

    /// Whether the trace shows what made the buffers, by their stacks or by the ops around them. Older
    /// buffers count only if it allocates none.
    pub(crate) fn has_roles(self) -> bool {
        let events = &self.stretch.events;
        let allocates = events.iter().any(|it| it.bytes > 0 && !it.is_earlier);
        let mut telling = (events.iter()).filter(|it| it.bytes > 0 && it.is_earlier != allocates);
        self.stretch.view.trace.spans.kind.contains(&Kind::Op)
            || telling.any(|event| event.stack.is_some())
    }

    /// A recording on a GPU has the sizes of blocks, where a snapshot has those that were asked for.
    pub(super) fn counts_cuda_blocks(self) -> bool {
        self.name.starts_with(&allocator::device_name("cuda:"))
    }

    pub(super) fn event_name(self, what: &str) -> String {
        allocator::event_name(what, self.name)
    }

    fn samples(self, what: &str) -> impl Iterator<Item = &'a CounterSample> {
        let view = self.stretch.view;
        let name = view.trace.names.find(&self.event_name(what));
        let process = self.stretch.device().process;
        let period = &view.periods[self.stretch.period];
        view.trace.counters.iter().filter(move |sample| {
            let counter = view.trace.counter_of(sample);
            Some(counter.name) == name
                && counter.process == process
                && period.claims.contains(&sample.time_ns)
        })
    }

    pub(crate) fn reserved_at(self, ns: i64) -> Option<u64> {
        let samples = self.samples(allocator::RESERVED);
        let last = samples.take_while(|sample| sample.time_ns <= ns).last();
        last.map(|sample| sample.value as u64)
    }

    /// The most that was reserved in the selected time.
    pub(crate) fn most_reserved(self) -> Option<u64> {
        let window = self.stretch.window();
        let samples = self.samples(allocator::RESERVED);
        let selected = samples.filter(|sample| window.contains(&sample.time_ns));
        let most = selected.map(|sample| sample.value as u64).max();
        most.max(self.reserved_at(window.start))
    }

    /// It is known only at the peak of a whole snapshot.
    pub(crate) fn fragmented_at(self, ns: i64) -> Option<u64> {
        let mut samples = self.samples(allocator::FRAGMENTED);
        Some(samples.find(|sample| sample.time_ns == ns)?.value as u64)
    }

    /// The size of the device's memory, from what the user chose or else from the driver.
    pub(crate) fn capacity(self) -> Option<u64> {
        let view = self.stretch.view;
        let allocates_on = self.name.strip_prefix(allocator::DEVICE_PREFIX)?;
        let chosen = match &view.options.machine {
            Some(Machine::Spec(spec)) => spec.memory_bytes,
            Some(Machine::System(system)) if allocates_on != "cpu" => match &system.groups[..] {
                [only] => only.memory_bytes,
                _ => None,
            },
            _ => None,
        };
        chosen.or_else(|| {
            let index: u32 = allocates_on.strip_prefix("cuda:")?.parse().ok()?;
            let process = self.stretch.device().process;
            let devices = view.trace.devices.iter();
            devices
                .filter(|device| device.process == process && device.index == index)
                .find_map(|device| device.memory_bytes)
        })
    }
}
