//! What a change to a program would do to its trace. Each rule says this of its remedy, and the
//! replay works out what follows from it.
//!
//! A rule's remedy and a user's [`ProposedChange`](crate::ProposedChange) both become a [`Mend`], which
//! is a list of [`Effect`]s on the trace. The replay turns that into an `Edit` of its graph.

use std::collections::BTreeSet;
use std::ops::Range;

use devprof_trace::{PauseKind, ThreadState};
use serde::{Deserialize, Serialize};

use crate::idle::FunctionId;

/// How well the changes turn out. The best and the worst outcome give the ends of a range.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Best,
    Likely,
    Worst,
}

/// The share of some time that is left after a change. Over 1, the change makes it slower.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remaining {
    pub(crate) best: f32,
    pub(crate) likely: f32,
    pub(crate) worst: f32,
}

impl Remaining {
    pub(crate) const NOTHING: Self = Self::exactly(0.0);
    /// What a remedy leaves of the time that it is aimed at. Remedies are seldom complete.
    pub(crate) const AFTER_REMEDY: Self = Self::estimated(0.0);

    /// The user has said how much is left.
    pub(crate) const fn exactly(share: f32) -> Self {
        Self {
            best: share,
            likely: share,
            worst: share,
        }
    }

    /// A rule has estimated how much is left. At worst, a third of the saving does not come about.
    pub(crate) const fn estimated(share: f32) -> Self {
        Self {
            best: share,
            likely: share,
            worst: share + (1.0 - share) / 3.0,
        }
    }

    /// A rule's estimate that `gain_ns` of `whole_ns` can be saved.
    pub(crate) fn after_saving(gain_ns: i64, whole_ns: i64) -> Self {
        let saved = gain_ns as f64 / whole_ns.max(1) as f64;
        Self::estimated(1.0 - saved.clamp(0.0, 1.0) as f32)
    }

    /// What is left of a whole, if only this share of it is changed.
    pub(crate) fn of_share(self, share: f32) -> Self {
        Self {
            best: 1.0 - share * (1.0 - self.best),
            likely: 1.0 - share * (1.0 - self.likely),
            worst: 1.0 - share * (1.0 - self.worst),
        }
    }

    #[inline]
    pub(crate) fn in_outcome(self, outcome: Outcome) -> f64 {
        f64::from(match outcome {
            Outcome::Best => self.best,
            Outcome::Likely => self.likely,
            Outcome::Worst => self.worst,
        })
    }
}

/// All that one change does.
pub(crate) type Mend = Vec<Effect>;

/// One thing that a change does. Rows are those of the trace's spans.
#[derive(Clone)]
pub(crate) enum Effect {
    /// A kernel or a copy takes another time. So does a span of the host, such as an op on the CPU.
    Scale { row: usize, remaining: Remaining },
    /// What a thread does in a stretch takes another time. Its waits are not changed.
    ScaleThread {
        thread: usize,
        time: Range<i64>,
        remaining: Remaining,
    },
    /// So does what the host did between the launch of some work and the launch before it. Work that is
    /// launched with other work, as in a graph, has no such time.
    ScaleLaunch { row: usize, remaining: Remaining },
    /// The same for the time in which the host's stack or state is a certain one.
    ScaleActivity {
        activity: HostActivity,
        remaining: Remaining,
    },
    /// The collections or the compiles no longer happen.
    RemovePauses(PauseKind),
    /// The longest things that a process set going in a stretch take this much less in all.
    Shorten {
        process: u32,
        time: Range<i64>,
        ns: i64,
    },
    /// A call no longer waits for the device.
    Unblock { call: usize },
    /// Some work starts as soon as it is launched and its queue is free.
    StartAtOnce { row: usize },
    /// A copy runs beside other work. `remaining` is the share of it that still holds that up.
    Overlap { row: usize, remaining: Remaining },
    /// Every collective runs beside other work.
    OverlapCollectives,
    /// Each batch is ready when the program asks for it.
    LoadAhead,
    /// Launches that follow each other closely are captured in a graph.
    CaptureGraphs,
}

impl Effect {
    /// A remedy takes away the time of one of the host's activities.
    pub(crate) fn remove(activity: HostActivity) -> Self {
        Self::ScaleActivity {
            activity,
            remaining: Remaining::AFTER_REMEDY,
        }
    }

    /// A remedy takes away the time of a span.
    pub(crate) fn remove_span(row: usize) -> Self {
        Self::Scale {
            row,
            remaining: Remaining::AFTER_REMEDY,
        }
    }
}

/// Picks some of the host's time by what it was doing.
#[derive(Clone)]
pub(crate) enum HostActivity {
    /// It was in a function with this name, or in anything that this called.
    InFunction(String),
    /// It was at one of these lines of a finding's function, in a long stretch between two launches.
    AtLines(BTreeSet<(FunctionId, Option<u32>)>),
    InState(fn(ThreadState) -> bool),
}
