//! Which processes died, among those that never ran their exit handlers.
//!
//! A worker, such as a data loader's, leaves by `_exit` when all is well. So it counts only if its
//! parent saw it killed, or if it left something open.

use std::collections::BTreeSet;

use devprof_text::counted;

use crate::Trace;

pub(super) struct Vanished {
    count: u64,
    /// The first whose signal is known: its id, and that signal.
    killed: Option<(u32, i32)>,
}

impl Vanished {
    /// `exited` and `is_worker` have a value for each process, and `kills` are ids with their signals.
    pub(super) fn find(trace: &Trace, exited: &[bool], is_worker: &[bool], kills: &[(u32, i32)]) -> Self {
        let open_rows = (0..trace.spans.len()).filter(|&row| trace.spans.unfinished[row]);
        let with_open_spans: BTreeSet<u32> = open_rows.map(|row| trace.track_of(row).process).collect();
        let mut vanished = Self { count: 0, killed: None };
        for (index, process) in trace.processes.iter().enumerate().filter(|(index, _)| !exited[*index]) {
            let killed = kills.iter().copied().find(|(pid, _)| process.pid == Some(i64::from(*pid)));
            if !is_worker[index] || killed.is_some() || with_open_spans.contains(&(index as u32)) {
                vanished.count += 1;
                vanished.killed = vanished.killed.or(killed);
            }
        }
        vanished
    }

    pub(super) fn describe(&self) -> Option<String> {
        let processes = counted(self.count, "process", "processes");
        match self.killed {
            _ if self.count == 0 => None,
            Some((pid, signal)) => {
                Some(format!("{processes} ended abruptly (process {pid} was killed by signal {signal})"))
            }
            None => Some(format!("{processes} ended abruptly, by a kill or by `_exit`")),
        }
    }
}
