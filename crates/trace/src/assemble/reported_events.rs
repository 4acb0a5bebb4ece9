//! Reads the events that CUPTI reported after the fact. Each has its own times, and they come in
//! any order.

use std::collections::BTreeMap;

use devprof_record::format::{FixedWidth, Record, SyncKind, take_graph_node};
use devprof_record::sys::steady_ns;
use devprof_text::duration;
use rustc_hash::FxHashMap;

use super::allocations::{Allocations, ReportedChange};
use super::context::{LOST_NAME, StreamContext};
use super::graph_nodes::RawScope;
use super::replayed::Replayed;
use crate::{
    CapturedScope, Correlation, Kind, Measured, NameId, Span, Stream, StreamSync, vocabulary,
};

/// A driver gives this time for one that it does not know.
const UNKNOWN_TIME: u64 = 0;
/// A driver gives this id to an event that is tied to no other.
const NO_CORRELATION: u32 = 0;

/// A reported span's kind and name, which follow from its site.
#[derive(Clone, Copy)]
struct SiteMeaning {
    kind: Kind,
    name: NameId,
}

/// Allocations before and after a removed middle are summed apart, since those between them are
/// missing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AllocationsKey {
    device: u32,
    is_after_head: bool,
}

/// What a stream last said of the records that its driver had not yet handed over.
#[derive(Default)]
struct Unflushed {
    stated_at_ns: i64,
    /// How often the driver is flushed. It is 0 once everything has been.
    period_ms: u32,
    /// The time from the trace's origin at which the driver began to hold records back, if it has.
    held_since_ns: Option<i64>,
}

#[derive(Default)]
pub(super) struct ReportedReader {
    meaning_of_site: FxHashMap<u32, SiteMeaning>,
    allocations: BTreeMap<AllocationsKey, Allocations>,
    unflushed: Unflushed,
    /// The row of each piece of work that a graph replayed, and its node.
    replayed_work: Vec<(u32, u64)>,
}

impl ReportedReader {
    /// Adds a record that was written at `written_ns`, and returns the row of its span if it has
    /// one.
    pub(super) fn add_record(
        &mut self,
        context: &mut StreamContext,
        written_ns: i64,
        record: Record,
    ) -> Option<u32> {
        if context.builder.windows.is_of_earlier_window(written_ns) {
            return None;
        }
        let clock = context.builder.clock;
        match record {
            Record::ReportedCall {
                start: FixedWidth(UNKNOWN_TIME),
                ..
            } => {
                context.builder.reported.dropped += u64::from(context.kept.contains(written_ns));
            }
            Record::ReportedCall {
                kind,
                site,
                thread,
                correlation,
                start,
                length,
            } => {
                let track = context.builder.thread(context.process, thread.0.into(), "");
                let meaning = self.meaning(context, kind, site);
                let mut span =
                    Span::new(track, meaning.kind, meaning.name, clock.steady(start.0), 0);
                set_length(&mut span, length);
                return push_span(context, span, correlation.0);
            }
            Record::ReportedWork {
                kind,
                site,
                queue,
                correlation,
                start,
                length,
                mut details,
            } => {
                let name = self.meaning(context, kind, site).name;
                let graph_node = take_graph_node(&mut details);
                let details = context.builder.decode_details(details);
                let is_timed = start.0 != UNKNOWN_TIME && length.is_some();
                let start_ns = if is_timed {
                    clock.steady(start.0)
                } else {
                    written_ns
                };
                let mut span = Span::new(context.queue(queue), kind, name, start_ns, 0);
                set_length(&mut span, length);
                span.details = details;
                // The driver times a stream's wait on the host.
                if kind != Kind::Wait {
                    span.measured = Measured::Device;
                }
                let row = push_span(context, span, correlation.0)?;
                if !is_timed {
                    context.builder.reported.without_time.push(row);
                }
                if let Some(node) = graph_node {
                    self.replayed_work.push((row, node));
                }
                return Some(row);
            }
            Record::ReportedMemory {
                device,
                buffer,
                is_free,
                bytes,
                time,
                net,
            } => {
                let time_ns = if time == UNKNOWN_TIME {
                    written_ns
                } else {
                    clock.steady(time)
                };
                let allocations = self.allocations_of(context, device, written_ns);
                allocations.add(ReportedChange {
                    time_ns,
                    buffer,
                    bytes: capped(bytes),
                    is_free,
                });
                allocations.state_net_bytes(written_ns, net);
            }
            Record::ReportedSync {
                kind,
                correlation,
                device,
                stream,
                event,
            } => {
                let stream = Stream {
                    device: context.device(device),
                    number: stream.into(),
                };
                let correlation = Correlation {
                    process: context.process,
                    id: correlation.into(),
                };
                let sync = describe_sync(kind, stream, event.into());
                context.builder.reported.syncs.add(correlation, sync);
            }
            Record::Unflushed { period_ms, held } if written_ns >= self.unflushed.stated_at_ns => {
                self.unflushed = Unflushed {
                    stated_at_ns: written_ns,
                    period_ms,
                    held_since_ns: held.map(|ns| clock.steady(ns) - clock.origin_ns),
                };
            }
            Record::Unreported { dropped, unknown }
                if written_ns >= context.builder.windows.time.start =>
            {
                let reported = &mut context.builder.reported;
                reported.dropped = reported.dropped.saturating_add(dropped);
                reported.unknown = reported.unknown.saturating_add(unknown);
            }
            _ => {}
        }
        None
    }

    /// Adds the stream's memory events to the trace, and says what the driver never handed over.
    pub(super) fn finish(self, context: &mut StreamContext, pid: u32) {
        let builder = &mut *context.builder;
        let mut gap = self.unflushed.describe_gap(pid);
        if builder.windows.saved.is_some() && context.is_running {
            let end_ns = builder.windows.time.end - builder.clock.origin_ns;
            let waited_ns = builder.clock.steady(steady_ns()) - builder.windows.time.end;
            gap.take_if(|_| self.unflushed.is_only_after(end_ns, waited_ns));
            builder.reported.withholds_records |= gap.is_some();
        }
        let trace = &mut builder.trace;
        if let Some(gap) = gap {
            trace.capture.gaps.push(gap);
        }
        let is_traced_from_start =
            context.kept.contains(i64::MIN) && context.declarations.late_attachments.is_empty();
        for (key, allocations) in self.allocations {
            allocations.finish(trace, key.device, &context.kept, is_traced_from_start);
        }
        if !self.replayed_work.is_empty() {
            add_replayed(context, self.replayed_work);
        }
    }

    /// A driver reports kernels by their symbols, and does not say which calls wait.
    fn meaning(&mut self, context: &mut StreamContext, kind: Kind, site: u32) -> SiteMeaning {
        *self.meaning_of_site.entry(site).or_insert_with(|| {
            let declared = context.site(site);
            let names = &mut context.builder.trace.names;
            let text = declared
                .map_or(LOST_NAME, |site| &names[site.name])
                .to_owned();
            match kind {
                Kind::Kernel => SiteMeaning {
                    kind,
                    name: names.intern(&vocabulary::demangled(&text)),
                },
                Kind::Call => SiteMeaning {
                    kind: vocabulary::kind_of_call(&text),
                    name: names.intern(vocabulary::unversioned(&text)),
                },
                _ => SiteMeaning {
                    kind,
                    name: names.intern(&text),
                },
            }
        })
    }

    fn allocations_of(
        &mut self,
        context: &mut StreamContext,
        device_id: u32,
        written_ns: i64,
    ) -> &mut Allocations {
        let device = context.device(device_id);
        let middle = context.builder.middle.as_ref();
        let is_after_head = middle.is_some_and(|middle| written_ns >= middle.start_ns);
        self.allocations
            .entry(AllocationsKey {
                device,
                is_after_head,
            })
            .or_default()
    }
}

fn describe_sync(kind: SyncKind, stream: Stream, event: u64) -> StreamSync {
    match kind {
        SyncKind::EventRecord => StreamSync::EventRecord { stream, event },
        SyncKind::StreamWaitEvent => StreamSync::StreamWaitEvent {
            stream,
            event: Some(event),
        },
        SyncKind::EventSync => StreamSync::EventSync { event },
        SyncKind::StreamSync => StreamSync::StreamSync { stream },
        SyncKind::ContextSync => StreamSync::DeviceSync {
            device: stream.device,
        },
    }
}

/// Hands a stream's graphs to the builder, which marks their work once that has its launches.
fn add_replayed(context: &mut StreamContext, work: Vec<(u32, u64)>) {
    let mut nodes = std::mem::take(&mut context.declarations.graph_nodes);
    let mut scopes = FxHashMap::default();
    for raw in std::mem::take(&mut nodes.scopes) {
        scopes.insert(raw.id, describe_scope(context, &raw));
    }
    let has_attached_late = !context.declarations.late_attachments.is_empty();
    context.builder.replayed.push(Replayed {
        work,
        nodes,
        scopes,
        may_have_missed_captures: context.builder.windows.attach_late() || has_attached_late,
    });
}

fn describe_scope(context: &mut StreamContext, raw: &RawScope) -> CapturedScope {
    let details = context.builder.decode_details(&raw.encoded_details);
    let (kind, description) = if context.builder.details.is_nvtx(details) {
        context.describe_nvtx_range(&raw.name, details)
    } else {
        (raw.kind, context.describe(raw.site, &raw.name, details))
    };
    CapturedScope {
        // Parents come first, so that not even a damaged file has a loop.
        parent: (raw.parent < raw.id).then_some(raw.parent),
        kind,
        name: description.name,
        details: description.details,
    }
}

/// Limits a length or a size, so that a damaged one cannot overflow a sum.
#[inline]
fn capped(value: u64) -> i64 {
    const MAX_VALUE: u64 = 1 << 58;
    value.min(MAX_VALUE) as i64
}

/// An event that had not ended has no length.
#[inline]
fn set_length(span: &mut Span, length: Option<u64>) {
    span.duration = capped(length.unwrap_or(0));
    span.unfinished = length.is_none();
}

/// Adds a span even if it is outside the window, since work is kept or left out with its launch,
/// which may come later.
fn push_span(context: &mut StreamContext, span: Span, correlation_id: u32) -> Option<u32> {
    let builder = &mut *context.builder;
    let row = builder.trace.spans.push(span)?;
    if correlation_id != NO_CORRELATION {
        let correlation = Correlation {
            process: context.process,
            id: correlation_id.into(),
        };
        let is_on_device = builder.trace.tracks[span.track as usize].device.is_some();
        builder.reported.links.add(correlation, row, is_on_device);
    }
    if !context.kept.contains(span.start) {
        builder.reported.outside_window.push(row);
    }
    Some(row)
}

impl Unflushed {
    /// Whether a living process has handed over all records up to `end_ns`, which counts from the
    /// trace's origin and was `waited_ns` ago.
    fn is_only_after(&self, end_ns: i64, waited_ns: i64) -> bool {
        const NS_PER_MS: i64 = 1_000_000;
        const FLUSHES_TO_WAIT: i64 = 3;
        match self.held_since_ns {
            Some(held_since_ns) => held_since_ns > end_ns,
            // A flush that leaves nothing behind writes no record, so only time can tell of it.
            None => waited_ns > FLUSHES_TO_WAIT * i64::from(self.period_ms) * NS_PER_MS,
        }
    }

    fn describe_gap(&self, pid: u32) -> Option<String> {
        const NS_PER_MS: f64 = 1e6;
        if self.period_ms == 0 {
            return None;
        }
        if let Some(ns) = self.held_since_ns {
            let since = duration(ns as f64);
            return Some(format!(
                "process {pid}'s CUDA activity from {since} on may be missing: there was no last \
                 flush, and CUPTI withholds a buffer while any work in it is unfinished. If a \
                 kernel hung, `--sync --log-start ops` names it"
            ));
        }
        let period = duration(f64::from(self.period_ms) * NS_PER_MS);
        Some(format!(
            "the last {period} of process {pid}'s CUDA activity may be missing: CUPTI is flushed \
             that often, and there was no last flush"
        ))
    }
}
