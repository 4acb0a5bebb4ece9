//! OpenCL, through whichever loader the machine has.

mod api;
#[cfg(feature = "source")]
pub(crate) mod device;
#[cfg(feature = "source")]
pub(crate) mod facts;
#[cfg(feature = "source")]
mod program;
pub(crate) mod timer;

pub use timer::OpenClQueue;
