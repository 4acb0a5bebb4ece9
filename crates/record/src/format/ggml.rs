//! The names under which ggml's graphs are recorded.

// Steps, and the ranges of their graphs.
pub const PREFILL: &str = "prefill";
pub const DECODE: &str = "decode";
pub const GRAPH: &str = "graph";

// Facts of a graph.
pub const TOKENS: &str = "tokens";
pub const OUTPUTS: &str = "outputs";

// Facts of an op. Every one has the first, which says whether it multiplies by weights.
pub const WEIGHTS: &str = "ggml weights";
pub const LAYER: &str = "layer";
/// Its time is in that of the op around it.
pub const UNTIMED: &str = "untimed";

// Counters, each of one graph.
pub const THREADS: &str = "ggml threads";
pub const USABLE_CPUS: &str = "ggml usable CPUs";
pub const HAS_VECTORS: &str = "ggml has vector code";
pub const POSITION: &str = "ggml position";
pub const CPU_NS: &str = "ggml CPU ns";
pub const READ_BYTES: &str = "ggml bytes from disk";
