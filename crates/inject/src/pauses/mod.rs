//! Times Python's garbage collections, and passes on the compiles that the hooks in Python time.
//!
//! The collector's callback is native for safety as well as speed. Python runs signal handlers in
//! whatever bytecode comes next, and ignores what a callback raises. So a callback in Python would
//! swallow a Ctrl-C that came during a collection.
//!
//! The hooks and this library come from the same build, so these functions may change freely.

mod cpython;

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cpython::{Api, Method, Object};
use devprof_record::format::host_record::PauseKind;
use devprof_record::pause_pipe::{self, Pause};
use devprof_record::sys::steady_ns;

use crate::guard::guarded;

/// Reporting a pause takes some tens of microseconds, so a shorter one is left to the samples.
const MIN_PAUSE_NS: u64 = 500_000;

/// Only one collection runs at a time.
static COLLECTION_START_NS: AtomicU64 = AtomicU64::new(0);
static ON_COLLECTION: Method = Method::new(c"devprof_on_collection", on_collection);

/// Returns a new function for `gc.callbacks`, or null if this is not CPython.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_collection_callback() -> *mut Object {
    match Api::get() {
        // SAFETY: the hook calls this with the GIL held.
        Some(api) => unsafe { api.new_function(&ON_COLLECTION) },
        None => null_mut(),
    }
}

/// Python calls this with the phase, `start` or `stop`, and a dictionary of facts.
unsafe extern "C" fn on_collection(_: *mut Object, arguments: *mut Object) -> *mut Object {
    let Some(api) = Api::get() else {
        return null_mut();
    };
    let now_ns = steady_ns();
    // SAFETY: Python holds the GIL, and gives a tuple.
    unsafe {
        if api.has_text_at(arguments, 0, c"start") {
            COLLECTION_START_NS.store(now_ns, Relaxed);
        } else if let start_ns @ 1.. = COLLECTION_START_NS.swap(0, Relaxed)
            && now_ns - start_ns >= MIN_PAUSE_NS
        {
            let generation = api.number_in_dictionary_at(arguments, 1, c"generation");
            let name = format!("generation {}", generation.unwrap_or(0));
            guarded(|| send(api, PauseKind::Collection, start_ns..now_ns, &name, ""));
        }
        api.no_result()
    }
}

/// Reports a compile that took `length_ns` and has just ended. `reason` may be empty.
#[unsafe(no_mangle)]
unsafe extern "C" fn devprof_compiled(length_ns: u64, name: *const c_char, reason: *const c_char) {
    let end_ns = steady_ns();
    let Some(api) = Api::get().filter(|_| length_ns >= MIN_PAUSE_NS) else {
        return;
    };
    // SAFETY: the hook gives two C strings, and holds the GIL.
    guarded(|| unsafe {
        let name = CStr::from_ptr(name).to_string_lossy();
        // A guard's text can hold any value of the program.
        let reason = devprof_text::mask_secrets(&CStr::from_ptr(reason).to_string_lossy());
        let time = end_ns.saturating_sub(length_ns)..end_ns;
        send(api, PauseKind::Compile, time, &name, &reason);
    });
}

/// The caller must hold the GIL.
unsafe fn send(api: &Api, kind: PauseKind, time: std::ops::Range<u64>, name: &str, reason: &str) {
    let Some(pipe) = std::env::var_os(pause_pipe::VARIABLE) else {
        return;
    };
    // SAFETY: the caller holds the GIL.
    let frame = unsafe { api.innermost_user_frame() }.unwrap_or_default();
    let pause = Pause {
        kind,
        start_ns: time.start,
        end_ns: time.end,
        name,
        reason,
        function: &frame.function,
        file: &frame.file,
        line: frame.line,
    };
    pause_pipe::send(Path::new(&pipe), &pause);
}
