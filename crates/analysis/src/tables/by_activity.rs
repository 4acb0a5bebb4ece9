//! Idle time, divided by what the host's thread was doing.

use devprof_table::Row;
use devprof_trace::{PauseKind, ThreadState};
use serde::{Deserialize, Serialize};

use crate::idle::Activity;
use crate::intervals::add;

/// These add up to the idle time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct ByActivity {
    /// The thread ran.
    pub running_ns: i64,
    /// It was ready to run, and had no CPU.
    #[column(label = "no CPU")]
    pub no_cpu_ns: i64,
    /// It read or wrote a file, or waited for a socket or a pipe.
    #[column(label = "I/O")]
    pub io_ns: i64,
    /// It waited for a timer, a child process or a driver.
    pub asleep_ns: i64,
    /// It waited for Python's GIL.
    #[column(label = "GIL")]
    pub gil_ns: i64,
    /// It waited for another lock, or for another thread.
    pub lock_ns: i64,
    /// Python collected garbage.
    pub collecting_ns: i64,
    /// It compiled, or loaded compiled code.
    pub compiling_ns: i64,
    /// The trace has its spans and no samples, so its state is unknown.
    pub unknown_ns: i64,
}

impl ByActivity {
    /// Each time, with the word for it.
    fn parts(&mut self) -> [(&mut i64, &'static str); 9] {
        [
            (&mut self.running_ns, "running"),
            (&mut self.no_cpu_ns, "no CPU"),
            (&mut self.io_ns, "I/O"),
            (&mut self.asleep_ns, "asleep"),
            (&mut self.gil_ns, "GIL"),
            (&mut self.lock_ns, "lock"),
            (&mut self.collecting_ns, "collecting"),
            (&mut self.compiling_ns, "compiling"),
            (&mut self.unknown_ns, "unknown"),
        ]
    }

    pub(super) fn add(&mut self, activity: Activity, ns: i64) {
        use ThreadState::*;
        let total = match activity {
            Activity::Sampled(Running) => &mut self.running_ns,
            Activity::Sampled(Queued | Preempted | Throttled) => &mut self.no_cpu_ns,
            Activity::Sampled(Io) => &mut self.io_ns,
            Activity::Sampled(Asleep) => &mut self.asleep_ns,
            Activity::Sampled(Gil) => &mut self.gil_ns,
            Activity::Sampled(Lock) => &mut self.lock_ns,
            Activity::Paused(PauseKind::Collection, _) => &mut self.collecting_ns,
            Activity::Paused(PauseKind::Compile, _) => &mut self.compiling_ns,
            Activity::Unknown => &mut self.unknown_ns,
        };
        add(total, ns);
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        for ((ours, _), (theirs, _)) in self.parts().into_iter().zip(other.parts()) {
            add(ours, *theirs);
        }
    }

    /// The word for the part that has most of the time.
    pub(super) fn largest(mut self) -> &'static str {
        let parts = self.parts().into_iter().rev();
        parts
            .max_by_key(|(ns, _)| **ns)
            .map_or("", |(_, word)| word)
    }
}
