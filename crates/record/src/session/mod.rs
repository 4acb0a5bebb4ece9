//! The session block: one page that every process of a recording maps.
//!
//! It holds the limits, how much of them is used, the counts of losses and how the program ended.
//! It exists before the first event, so all of that can still be written when the disk is full.

mod layout;
mod mapped;
mod snapshot;
mod standby;

pub use layout::{Ending, Shortage};
pub(crate) use layout::{FILE, Word};
pub use mapped::Session;
pub use snapshot::{Snapshot, SnapshotError, is_running};
pub use standby::WindowSwitch;
