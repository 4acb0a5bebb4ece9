//! wgpu, on Vulkan, Metal and DirectX 12.

#[cfg(feature = "source")]
pub(crate) mod device;
#[cfg(feature = "source")]
pub(crate) mod facts;
#[cfg(feature = "source")]
mod shader;
mod stamps;
pub(crate) mod timer;

pub use timer::WgpuQueue;
