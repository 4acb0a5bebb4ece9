//! Running the program to its end, in the way that each operating system needs.

#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod witness;

#[cfg(not(unix))]
pub use portable::undo_python_signal_setup;
#[cfg(not(unix))]
pub(crate) use portable::{Interrupts, exit_as, run_unrecorded, shield_from_signals, supervise};
#[cfg(unix)]
pub use signals::undo_python_signal_setup;
#[cfg(unix)]
pub(crate) use signals::{Interrupts, shield_from_signals};
#[cfg(unix)]
pub(crate) use unix::{exit_as, run_unrecorded, supervise};
