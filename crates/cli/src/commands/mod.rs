//! One thin file for each command: its arguments, and the calls that do the work.

pub(crate) mod demo;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod finish;
pub(crate) mod record;
pub(crate) mod report;
mod selection;
