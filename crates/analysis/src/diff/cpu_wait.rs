//! Measures what the other programs on a machine cost a run.

use std::ops::Range;

use devprof_trace::ThreadState;

use crate::intervals::{add, length, overlap};
use crate::view::View;

/// How long a run's threads wanted a CPU, and how long other programs kept them from one.
#[derive(Clone, Copy, Default)]
pub(super) struct CpuWait {
    runnable_ns: i64,
    preempted_ns: i64,
}

impl CpuWait {
    /// Counts all threads of the trace, since a process may wait for its workers.
    pub(super) fn during(view: &View, time: &Range<i64>) -> Self {
        let mut wait = Self::default();
        for sample in view
            .trace
            .samples
            .iter()
            .filter(|it| it.state.is_runnable())
        {
            let ns = length(&overlap(&sample.stretch(), time));
            add(&mut wait.runnable_ns, ns);
            if sample.state == ThreadState::Preempted {
                add(&mut wait.preempted_ns, ns);
            }
        }
        wait
    }

    pub(super) fn merge(&mut self, other: Self) {
        add(&mut self.runnable_ns, other.runnable_ns);
        add(&mut self.preempted_ns, other.preempted_ns);
    }

    /// `per` is the number of steps or processes that a side's times are divided by.
    pub(super) fn into_load(self, per: u64) -> Load {
        Load {
            share: self.preempted_ns as f64 / self.runnable_ns.max(1) as f64,
            max_lost_ns: self.preempted_ns as f64 / per.max(1) as f64,
        }
    }
}

/// What other programs cost one side.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// The share of the time in which its threads wanted a CPU that they had to wait.
    pub(super) share: f64,
    /// All that its threads waited, for each step or run.
    max_lost_ns: f64,
}

impl Load {
    pub(super) fn lost_of(self, time_ns: f64) -> f64 {
        (self.share * time_ns).min(self.max_lost_ns)
    }
}

/// Whether a device is the host's CPU, by the names that PoCL, lavapipe and Oclgrind give theirs.
pub(super) fn is_software_device(name: &str) -> bool {
    let starts = ["cpu-", "pthread-", "basic-", "llvmpipe", "Oclgrind"];
    starts.iter().any(|start| name.starts_with(start))
}
