//! One thin file for each command: its arguments, and the calls that do the work.

pub(crate) mod bench;
mod ceilings;
pub(crate) mod demo;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod finish;
pub(crate) mod probe;
pub(crate) mod record;
pub(crate) mod report;
mod selection;
mod trying;
pub(crate) mod tune;
