//! Records one enqueued command. This is the launch path, which every `clEnqueue*` hook takes.

use std::ptr::null_mut;

use devprof_record::clock::{self, Ticks};
use devprof_record::format::{Detail, Details, Direction, EventId, Kind, Route};
use devprof_record::{Name, Order};
use opencl_sys::*;

use super::backlog::Pending;
use super::collect::{Cause, collect};
use super::order::{WaitList, api_event};
use super::queue::{CachedQueue, Queue};
use super::span::SpanName;
use super::{calibrate, poll, sync};
use crate::guard::guarded;

/// Describes what a command does on the device.
pub(super) struct Work {
    pub(super) kind: Kind,
    /// The name of a kernel. Other commands are named after their API function.
    pub(super) name: Option<&'static SpanName>,
    pub(super) details: Details<64>,
    /// A kernel's sizes join the details only once this struct has stopped moving, because copying
    /// bytes that were just written one by one stalls the CPU.
    pub(super) global_size: Option<[u64; 3]>,
    pub(super) local_size: Option<[u64; 3]>,
    pub(super) is_blocking: bool,
}

impl Work {
    #[inline]
    pub(super) fn new(kind: Kind, blocking: cl_bool) -> Self {
        Self {
            kind,
            name: None,
            details: Details::default(),
            global_size: None,
            local_size: None,
            is_blocking: blocking != CL_FALSE,
        }
    }

    /// Describes a copy or a fill. OpenCL does not say whether the device or the CPU carries it
    /// out, so it has no route.
    #[inline]
    pub(super) fn copy(direction: Direction, bytes: Option<usize>, blocking: cl_bool) -> Self {
        Self::transfer(direction, bytes, blocking, None)
    }

    /// Describes a map, an unmap or a migration, which moves nothing where memory is shared.
    #[inline]
    pub(super) fn mapping(direction: Direction, bytes: Option<usize>, blocking: cl_bool) -> Self {
        Self::transfer(direction, bytes, blocking, Some(Route::Mapped))
    }

    #[inline]
    fn transfer(
        direction: Direction,
        bytes: Option<usize>,
        blocking: cl_bool,
        route: Option<Route>,
    ) -> Self {
        let mut work = Self::new(Kind::Copy, blocking);
        work.details.push(Detail::Copy {
            direction,
            blocking: work.is_blocking,
            route,
        });
        if let Some(bytes) = bytes {
            let bytes = bytes as u64;
            work.details.push(Detail::Bytes { bytes });
        }
        work
    }

    #[inline(always)]
    fn add_sizes_to_details(&mut self) {
        if let Some(size) = self.global_size {
            self.details.push(Detail::Threads { size });
        }
        if let Some(size) = self.local_size {
            self.details.push(Detail::Block { size });
        }
    }
}

/// The host's side of an enqueue call.
///
/// Reading the clock costs more than writing a record. So the two readings around the call serve
/// for the host span, the launch and the clock sample alike.
struct HostCall {
    span: EventId,
    before: Ticks,
    is_clock_sample: bool,
    /// This is `None` if the command is not to be recorded.
    queue: Option<CachedQueue>,
}

impl HostCall {
    #[inline(always)]
    unsafe fn begin(function: &'static SpanName, queue: cl_command_queue, work: &Work) -> Self {
        let queue = if devprof_record::is_enabled() {
            // SAFETY: the handle is the program's.
            unsafe { CachedQueue::of(queue) }
        } else {
            None
        };
        if queue.is_some() {
            let name = work.name.unwrap_or(function);
            devprof_record::log_start(work.kind, name.text, work.details.as_bytes());
        }

        let mut before = clock::now();
        let is_clock_sample = match &queue {
            Some(queue) => calibrate::sample_if_due(queue, before).is_some(),
            None => false,
        };
        if is_clock_sample {
            before = clock::now_in_order();
        }

        let kind = if work.is_blocking {
            Kind::Wait
        } else {
            Kind::Call
        };
        Self {
            span: devprof_record::begin_site_at(kind, &function.site, function.text, before),
            before,
            is_clock_sample,
            queue,
        }
    }

    /// Ends the host span, and returns when that was.
    #[inline(always)]
    fn end(&self) -> Ticks {
        let after = if self.is_clock_sample {
            clock::now_in_order()
        } else {
            clock::now()
        };
        guarded(|| devprof_record::end_at(self.span, after));
        after
    }
}

/// Enqueues a command and records it.
///
/// `forward` makes the real call. It is given the place for the command's event, which is
/// `event_out` unless the program asked for no event.
#[inline(always)]
pub(super) unsafe fn enqueue(
    function: &'static SpanName,
    queue: cl_command_queue,
    wait_list: WaitList,
    event_out: *mut cl_event,
    describe: impl FnOnce() -> Work,
    forward: impl FnOnce(*mut cl_event) -> cl_int,
) -> cl_int {
    // A command is described even outside the recorded window, since an unmap inside the window
    // needs to know its map.
    let mut described = guarded(describe);
    let Some(work) = &mut described else {
        return forward(event_out);
    };
    // A blocking command is still the moment to collect what an earlier window launched.
    if !work.is_blocking && guarded(devprof_record::is_enabled) != Some(true) {
        return forward(event_out);
    }
    work.add_sizes_to_details();
    // SAFETY: the handle is the program's.
    let Some(call) = guarded(|| unsafe { HostCall::begin(function, queue, work) }) else {
        return forward(event_out);
    };

    let program_has_event = !event_out.is_null();
    let mut hidden_event = null_mut();
    let event_place = if !program_has_event && call.queue.is_some() {
        &raw mut hidden_event
    } else {
        event_out
    };
    let status = forward(event_place);
    let after = call.end();
    if status != CL_SUCCESS {
        return status;
    }

    guarded(|| {
        // SAFETY: the call has succeeded, so the place holds an event unless it is null.
        let event = unsafe { event_place.as_ref() }
            .copied()
            .unwrap_or(null_mut());
        if let Some(queue) = call.queue
            && !event.is_null()
        {
            let order = Order {
                call: call.span,
                at: after,
            };
            // SAFETY: the call has succeeded.
            unsafe { wait_list.record(order, &queue) };
            let name = work.name.unwrap_or(function);
            let id = devprof_record::launch(
                after,
                call.span,
                work.kind,
                &queue.recorded,
                Name::Fixed(&name.site, name.text),
                work.details.as_bytes(),
            );
            // Nothing can wait for an event that the program does not have.
            if program_has_event {
                order.signal(&queue.recorded, api_event(event));
            }
            let pending = Pending {
                event: event as usize,
                id,
                before: call.before,
                after,
                is_clock_sample: call.is_clock_sample,
            };
            // SAFETY: the event has just been created.
            unsafe { keep_event(&queue, pending, work, program_has_event) };
        }
        if work.is_blocking {
            collect(Cause::Waited(&[event]));
        }
    });
    status
}

/// Puts a new event in the queue's backlog, with a reference of the layer's own.
#[inline(always)]
unsafe fn keep_event(queue: &Queue, pending: Pending, work: &Work, program_has_event: bool) {
    let event = pending.event as cl_event;
    // SAFETY: the event is alive, and is released here only if the program has no handle to it.
    unsafe {
        let has_waited =
            devprof_record::is_sync() && !work.is_blocking && sync::wait_if_safe(event);
        if pending.id != EventId::NONE {
            if program_has_event {
                forward!(clRetainEvent(event));
            }
            poll::track(queue, pending);
        } else if !program_has_event {
            forward!(clReleaseEvent(event));
        }
        if has_waited {
            collect(Cause::Waited(&[event]));
        }
    }
}

/// Defines hooks for `clEnqueue*` functions of the usual form.
///
/// Each lists the parameters between the queue and the wait list. Its body gives the [`Work`].
macro_rules! command_hooks {
    ($(fn $function:ident($($argument:ident: $type:ty),* $(,)?) $work:block)*) => {$(
        unsafe extern "C" fn $function(
            queue: cl_command_queue,
            $($argument: $type,)*
            wait_count: cl_uint,
            wait_list: *const cl_event,
            event: *mut cl_event,
        ) -> cl_int {
            // SAFETY: the program's arguments are forwarded unchanged, except for the event.
            unsafe {
                $crate::opencl::enqueue::enqueue(
                    span_name!($function),
                    queue,
                    $crate::opencl::order::WaitList::new(wait_count, wait_list),
                    event,
                    || $work,
                    |event| forward!($function(queue, $($argument,)* wait_count, wait_list, event)),
                )
            }
        }
    )*};
}
