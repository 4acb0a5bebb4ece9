//! ggml, and so llama.cpp: the functions that the preloaded library, `preload.c`, hands on to this one.
//!
//! Each takes at most five words, which are passed on untouched. A C++ exception may pass through them.

mod copy;
mod describe;
mod graph;
mod library;
mod resolve;

pub(crate) use graph::labelled;
use resolve::{Call, Hook};

macro_rules! hooks {
    ($($name:ident => $handle:expr;)*) => {$(
        /// `caller` is the return address, since the real function is the one that the caller would have got.
        #[unsafe(export_name = concat!("devprof_", stringify!($name)))]
        extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, caller: usize) -> usize {
            static HOOK: Hook = Hook::new(concat!(stringify!($name), "\0"));
            let call = Call { site: HOOK.site(caller), words: [a, b, c, d, e] };
            let handle: fn(&Call) -> usize = $handle;
            handle(&call)
        }
    )*};
}

// `preload.c` has the same list.
hooks! {
    ggml_backend_sched_graph_compute_async => graph::step;
    ggml_backend_sched_synchronize => graph::wait;
    ggml_backend_graph_compute_async => graph::split;
    // The CPU's threads call one of these as they begin each node.
    ggml_cpu_extra_compute_forward => graph::node;
    ggml_compute_forward_rms_norm_mul_fused => graph::node;
    ggml_backend_tensor_set => |call| copy::record(call, None, Some(0), Some(3), true);
    ggml_backend_tensor_get => |call| copy::record(call, Some(0), None, Some(3), true);
    ggml_backend_tensor_set_async => |call| copy::record(call, None, Some(1), Some(4), false);
    ggml_backend_tensor_get_async => |call| copy::record(call, Some(1), None, Some(4), false);
    ggml_backend_tensor_copy => |call| copy::record(call, Some(0), Some(1), None, true);
}

/// Ends a span when it is dropped, also by an exception.
struct Open(devprof_record::format::EventId);

impl Drop for Open {
    fn drop(&mut self) {
        crate::guarded(|| devprof_record::end(self.0));
    }
}
