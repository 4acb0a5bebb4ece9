//! The figures of one rank's part in its collectives.

use devprof_table::Row;
use serde::{Deserialize, Serialize};

use crate::owner::Owner;

/// Each device that ran collectives, or each process that ran them on the host. A run with only one
/// has no rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct RankRow {
    #[serde(flatten)]
    pub owner: Owner,
    /// The device's number within its process.
    #[column(unit = Id)]
    pub device: Option<u32>,
    /// The time that was judged: the device's window, or on the host the time up to the end of the
    /// last collective.
    pub window_ns: i64,
    /// How many collectives it ran.
    pub collectives: u64,
    /// How many of its collectives were matched with another rank's.
    pub paired: u64,
    /// How far its clock is ahead of the first rank's.
    #[column(short = "clock")]
    pub clock_offset_ns: Option<i64>,
    /// How far that offset may be wrong.
    pub clock_uncertainty_ns: Option<i64>,
    /// The time that it spent in collectives before the last rank joined.
    #[column(label = "waited for others", short = "waited")]
    pub waited_ns: Option<i64>,
    /// How many collectives it was the last to join.
    #[column(label = "came last", short = "last")]
    pub last: u64,
    /// The time that all the others waited for it alone.
    #[column(label = "held others up", short = "late by")]
    pub late_ns: Option<i64>,
    /// For the rank that held the others up most, what it spent more time on than they did.
    pub difference: Option<String>,
}
