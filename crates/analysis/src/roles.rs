//! What a span's name says about it. This is worked out once for each distinct name.

use devprof_trace::vocabulary;

use crate::collective_names::is_collective;
use crate::work::Formula;

const DATA_LOADER_RANGES: [&str; 3] = [
    "enumerate(DataLoader)",
    "enumerate(DataPipe)",
    "IteratorGetNext",
];
const CUDA_ALLOCATIONS: [&str; 9] = [
    "cudaMalloc",
    "cudaFree",
    "cudaHostAlloc",
    "cuMemAlloc",
    "cuMemFree",
    "hipMalloc",
    "hipFree",
    "hipHostMalloc",
    "hipHostFree",
];
const OPENCL_ALLOCATIONS: [&str; 4] =
    ["clCreateBuffer", "clCreateImage", "clSVMAlloc", "clSVMFree"];

#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    /// It is a kernel that exchanges data with other ranks.
    pub(crate) communicates: bool,
    /// It is a range in which the program waits for its next batch.
    pub(crate) loads_data: bool,
    /// It is PyTorch's range around a step.
    pub(crate) is_step: bool,
    /// It is a call that gets memory from the driver, or returns some.
    pub(crate) allocates: bool,
    /// It is an op of autograd's backward pass.
    pub(crate) is_backward: bool,
    /// It is the span around an optimizer's step.
    pub(crate) optimizes: bool,
    /// It is an op whose FLOPs and bytes follow from its shapes in this way.
    pub(crate) formula: Option<Formula>,
}

impl Role {
    pub(crate) fn of(name: &str) -> Self {
        // The asynchronous allocations take from a pool, and do not reach the driver.
        let allocates_in_cuda = starts_with_any(name, &CUDA_ALLOCATIONS) && !name.contains("Async");
        Self {
            communicates: is_collective(name),
            loads_data: starts_with_any(name, &DATA_LOADER_RANGES),
            is_step: vocabulary::is_profiler_step(name),
            allocates: allocates_in_cuda || starts_with_any(name, &OPENCL_ALLOCATIONS),
            is_backward: vocabulary::is_backward_op(name),
            optimizes: name.starts_with("Optimizer.step#"),
            formula: Formula::of(name),
        }
    }
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    let name = name.strip_prefix("void ").unwrap_or(name);
    starts.iter().any(|start| name.starts_with(start))
}
