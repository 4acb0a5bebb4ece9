//! Exports the functions that the hooks inside PyTorch call.
//!
//! A function that begins a span returns its id, or 0 if nothing was recorded.

use std::ffi::c_char;

use devprof_record::format::{
    Detail, Details, Direction, EventId, JOB_RANK, JOINED_JOB, Kind, LEFT_JOB, OPTIMIZER_IS_NEW,
    OPTIMIZER_NUMBER, OPTIMIZER_STEP,
};
use devprof_record::{Name, settings};

use super::description::{self, string_at};
use super::memory;
use super::ops::Op;
use crate::graph_scopes::{self, Scope};
use crate::guard::guarded;

/// Begins an op, or a range that the user has marked. `sequence` is autograd's number for the op,
/// or negative if it has none.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_torch_begin(
    is_range: bool,
    name: *const c_char,
    words: *const usize,
    word_count: usize,
    sequence: i64,
) -> u64 {
    let is_capturing = graph_scopes::is_capturing();
    if !is_capturing && !devprof_record::is_enabled() {
        return EventId::NONE.into();
    }
    let kind = if is_range { Kind::Range } else { Kind::Op };
    // SAFETY: the hook gives a C string, and a description of that many words.
    let span = guarded(|| unsafe {
        let words = std::slice::from_raw_parts(words, word_count);
        let span = begin_span(kind, name, words, u32::try_from(sequence).ok());
        // While a graph is captured, an op is a scope even if its span is outside the window.
        if is_capturing {
            return graph_scopes::begin(span, scope_of(kind, name, words));
        }
        span
    });
    span.unwrap_or(EventId::NONE).into()
}

/// `name` must be a C string, and `words` a valid description.
#[inline(always)]
unsafe fn begin_span(
    kind: Kind,
    name: *const c_char,
    words: &[usize],
    sequence: Option<u32>,
) -> EventId {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        let Some(op) = Op::intern(name, words) else {
            let name = string_at(name as usize);
            let details = description::decode(sequence, words);
            return devprof_record::begin(kind, Name::Inline(&name), details.as_bytes());
        };
        let Some(number) = sequence else {
            return devprof_record::begin_site(kind, &op.site, &op.name);
        };
        let mut details = Details::<8>::default();
        details.push(Detail::Sequence { number });
        devprof_record::begin(kind, Name::Fixed(&op.site, &op.name), details.as_bytes())
    }
}

/// `name` must be a C string, and `words` a valid description.
#[cold]
unsafe fn scope_of(kind: Kind, name: *const c_char, words: &[usize]) -> Scope {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        match Op::intern(name, words) {
            Some(op) => Scope {
                kind,
                site: Some(&op.site),
                name: (&*op.name).into(),
                details: Vec::new(),
            },
            None => Scope {
                kind,
                site: None,
                name: string_at(name as usize).into_owned().into(),
                details: description::decode(None, words).as_bytes().to_vec(),
            },
        }
    }
}

/// Ends what any of these functions has begun.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_end(span: u64) {
    guarded(|| graph_scopes::end(span.into()));
}

/// The hook calls this once, as it is installed.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_installed() {
    graph_scopes::note_hook();
}

#[unsafe(no_mangle)]
extern "C" fn devprof_torch_stands_by() -> bool {
    guarded(devprof_record::trigger).flatten() == Some(settings::Trigger::Standby)
}

/// While a recording stands by, the hook's callback is on only for as long as this is true.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_wants_ops() -> bool {
    graph_scopes::is_capturing() || !devprof_record::is_between_windows()
}

/// Attaches CUPTI if the window has not yet done so, since only it can number a graph's nodes.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_will_capture_graph() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    guarded(crate::cuda::watch_graphs);
}

#[unsafe(no_mangle)]
extern "C" fn devprof_torch_begin_first_step() {
    guarded(|| devprof_record::begin(Kind::Step, Name::Inline(OPTIMIZER_STEP), &[]));
}

/// Marks a step of the optimizer with this number. `is_new` says that the optimizer was created
/// after the previous call of this function.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_optimizer_stepped(number: u64, is_new: bool) {
    guarded(|| {
        let mut details = Details::<64>::default();
        details.push(Detail::Attribute {
            key: OPTIMIZER_NUMBER,
            value: number,
        });
        if is_new {
            details.push(Detail::Attribute {
                key: OPTIMIZER_IS_NEW,
                value: 1,
            });
        }
        devprof_record::begin(Kind::Step, Name::Inline(OPTIMIZER_STEP), details.as_bytes());
    });
}

/// Marks that this process has joined a job, so that it is known even if it joins no collective.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_joined_job(rank: u64) {
    guarded(|| {
        let mut details = Details::<32>::default();
        details.push(Detail::Attribute {
            key: JOB_RANK,
            value: rank,
        });
        devprof_record::begin(Kind::Instant, Name::Inline(JOINED_JOB), details.as_bytes());
    });
}

/// Marks that this rank is ending by itself, and not by a signal.
#[unsafe(no_mangle)]
extern "C" fn devprof_torch_left_job() {
    guarded(|| {
        devprof_record::begin(Kind::Instant, Name::Inline(LEFT_JOB), &[]);
    });
}

/// Begins a copy. `from` and `to` are the addresses of PyTorch's names for the two devices.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_torch_copy(from: usize, to: usize, bytes: u64, blocking: bool) -> u64 {
    let span = guarded(|| {
        // SAFETY: the hook gives two C strings.
        let direction = unsafe { copy_direction(&string_at(from), &string_at(to)) }?;
        let mut details = Details::<32>::default();
        details.push(Detail::Copy {
            direction,
            blocking,
            route: None,
        });
        details.push(Detail::Bytes { bytes });
        Some(devprof_record::begin(
            Kind::Copy,
            Name::Inline("copy"),
            details.as_bytes(),
        ))
    });
    span.flatten().unwrap_or(EventId::NONE).into()
}

/// Returns `None` for a copy that moves nothing between devices, or that CUPTI records already.
fn copy_direction(from: &str, to: &str) -> Option<Direction> {
    let involves_cuda = from.starts_with("cuda") || to.starts_with("cuda");
    if involves_cuda && std::env::var_os(settings::CUDA_INJECTION).is_some() {
        return None;
    }
    match (from, to) {
        _ if from == to => None,
        ("meta", _) | (_, "meta") => None,
        ("cpu", _) => Some(Direction::HostToDevice),
        (_, "cpu") => Some(Direction::DeviceToHost),
        _ => Some(Direction::Peer),
    }
}

/// Records an allocation, or a free if `bytes` is negative.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_torch_memory(
    device_name: usize,
    buffer: u64,
    bytes: i64,
    reserved_bytes: u64,
) {
    // SAFETY: the hook gives a C string.
    guarded(|| unsafe { memory::record(device_name, buffer, bytes, reserved_bytes) });
}

/// Records that an allocation failed, with the allocator's totals at that moment.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_torch_out_of_memory(
    device_name: usize,
    requested_bytes: u64,
    allocated_bytes: u64,
    reserved_bytes: u64,
) {
    guarded(|| {
        // SAFETY: the hook gives a C string.
        let device_name = unsafe { string_at(device_name) };
        memory::record_failure(
            &device_name,
            requested_bytes,
            allocated_bytes,
            reserved_bytes,
        );
    });
}

/// Prints a message. A warning is also stored for the report.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_torch_say(message: usize, is_warning: bool) {
    // SAFETY: the hook gives a C string.
    let message = unsafe { string_at(message) };
    guarded(|| {
        devprof_record::print_notice(&message);
        if is_warning {
            devprof_record::warn(&message);
        }
    });
}
