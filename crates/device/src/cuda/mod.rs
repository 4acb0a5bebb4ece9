//! CUDA, through the driver's API and NVRTC. Nothing of the toolkit is needed to build it.

mod api;
#[cfg(feature = "source")]
pub mod blas;
#[cfg(feature = "source")]
pub(crate) mod device;
#[cfg(feature = "source")]
pub(crate) mod facts;
#[cfg(feature = "source")]
pub mod nvrtc;
#[cfg(feature = "source")]
mod signature;
pub(crate) mod timer;

pub use api::has_driver;
pub use timer::CudaStream;
