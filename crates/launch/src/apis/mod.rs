//! The device APIs that devprof knows, each described once.
//!
//! To add an API, write its hooks in a folder of `crates/inject/src`. Then add a file here that
//! defines `API`, and add it to `list.rs`. The values and help of `--api`, the program's
//! environment, the hints for an empty trace and `devices --check` all follow from the descriptor.

mod descriptor;
mod hook_options;
mod list;
mod selection;
mod setup;

pub(crate) mod cuda;
mod ggml;
mod metal;
pub(crate) mod nvtx;
mod opencl;
pub(crate) mod python;
mod python_files;
mod rocm;
mod torch;
mod vulkan;

pub use descriptor::Api;
pub(crate) use descriptor::Evidence;
pub use hook_options::{HookOptions, LOGGED_KINDS, TORCH_EXTRAS};
pub(crate) use list::ALL;
pub use selection::ApiChoice;
pub(crate) use selection::{Hooks, switch_on};
pub use torch::{InProcessHooks, unpack_in_process_hooks};
