//! Internal to devprof: what a language model costs, and where to run it. `docs/models.md` gives the method.

pub mod cluster;
pub mod costs;
pub mod explain;
pub mod gguf;
pub mod model;
pub mod plan;
pub mod predict;
pub mod source;
pub mod synthetic;
