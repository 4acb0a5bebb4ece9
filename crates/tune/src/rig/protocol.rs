//! What a session asks of a rig. All of it can cross a pipe.

use std::time::Duration;

use devprof_device::measure::{Resources, Standing};
use serde::{Deserialize, Serialize};

use crate::{Config, Rejection, Tolerance};

/// In place of a configuration's number.
pub(crate) const REFERENCE: usize = u32::MAX as usize;
pub(crate) const SEVERAL: usize = REFERENCE - 1;
/// Begins the rejection of a candidate that has passed a check.
pub(crate) const WAS_RIGHT: &str = "it was right at first";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Method {
    pub(crate) tolerance: Tolerance,
    /// Of the inputs.
    pub(crate) seed: u64,
    pub(crate) cold: bool,
    pub(crate) resolution_ns: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) id: usize,
    pub(crate) config: Config,
}

/// Where there is no reference, `standard` is the candidate whose outputs are taken to be right.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Runs the reference.
    Start,
    Evaluate {
        item: Item,
        /// With the ratio to it beyond which the item cannot be the best.
        anchor: Option<(Item, f64)>,
        /// To be compiled beside it.
        ahead: Vec<Item>,
        /// One candidate of each group that agrees.
        groups: Vec<Item>,
    },
    Check {
        item: Item,
        standard: Option<Item>,
    },
    /// The final comparison, after which the winners are checked once more.
    Race {
        items: Vec<Item>,
        standard: Option<Item>,
        patience: Duration,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) samples: Vec<f64>,
    /// To the anchor.
    pub(crate) ratio: Option<f64>,
    pub(crate) batch: u32,
    pub(crate) scratch_bytes: u64,
    pub(crate) resources: Resources,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Raced {
    pub(crate) standing: Standing,
    pub(crate) batch: u32,
    pub(crate) is_coarse: bool,
    /// For a winner, its least time on buffers that had just been filled.
    #[serde(default)]
    pub(crate) fresh_ns: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Started {
        has_reference: bool,
        warnings: Vec<String>,
    },
    /// Where there is no reference, with the number of the candidate that it agrees with, or its own.
    Evaluated(Measured, Option<usize>),
    Passed,
    Raced(Vec<Raced>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The candidate may be any that the request named.
    Rejected(usize, Box<Rejection>),
    /// Nothing more can be done.
    Fatal(String),
}

impl Failure {
    pub(crate) fn of(id: usize, rejection: Rejection) -> Self {
        Self::Rejected(id, Box::new(rejection))
    }
}

/// What a rig is about to do, for whoever must find the culprit if it never does anything else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Host,
    Compile,
    /// Some drivers finish compiling here.
    FirstLaunch,
    Launch,
}

pub(crate) trait Bench {
    fn call(&mut self, request: &Request) -> Result<Reply, Failure>;

    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}
