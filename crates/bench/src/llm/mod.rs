//! The benchmarks about language models: how near predictions come, and what planning and
//! recording cost.

pub(crate) mod ggml;
pub(crate) mod models;
pub(crate) mod plan;
pub(crate) mod sheets;

mod cases;
pub(crate) mod llama_bench;
mod published;
mod rig;
mod simple_methods;
