//! OpenCL, through whichever ICD loader the machine has.

mod api;
#[cfg(feature = "source")]
mod backend;
#[cfg(feature = "source")]
mod binary_cache;
#[cfg(feature = "source")]
mod device;
#[cfg(feature = "source")]
mod enumerate;
mod error;
#[cfg(feature = "source")]
mod kernel;
#[cfg(feature = "source")]
mod program;
mod timer;

pub use api::DRIVER_LIST;
#[cfg(feature = "source")]
pub(crate) use backend::BACKEND;
pub use error::OpenClError;
pub use timer::OpenClQueue;
