//! What a name says of its span, worked out once for each name.

use crate::work::Model;

#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    /// A kernel that exchanges data with other ranks.
    pub(crate) communicates: bool,
    /// A range in which the program waits for its next batch.
    pub(crate) loads_data: bool,
    /// A call that gets or returns memory from the driver.
    pub(crate) allocates: bool,
    pub(crate) model: Option<Model>,
}

impl Role {
    pub(crate) fn of(name: &str) -> Self {
        let bare = name.strip_prefix("void ").unwrap_or(name);
        let starts = |starts: &[&str]| starts.iter().any(|start| bare.starts_with(start));
        let allocates = starts(&[
            "cudaMalloc",
            "cudaFree",
            "cudaHostAlloc",
            "cuMemAlloc",
            "cuMemFree",
            "hipMalloc",
            "hipFree",
            "hipHostMalloc",
            "hipHostFree",
        ]);
        Self {
            communicates: starts(&[
                "nccl",
                "rccl",
                "msccl",
                "vllm::cross_device_reduce",
                "sglang::cross_device_reduce",
                "deep_ep::",
            ]),
            loads_data: starts(&["enumerate(DataLoader)", "enumerate(DataPipe)", "IteratorGetNext"]),
            // The asynchronous ones take from a pool.
            allocates: allocates && !name.contains("Async")
                || starts(&["clCreateBuffer", "clCreateImage", "clSVMAlloc", "clSVMFree"]),
            model: Model::of(name),
        }
    }
}
