//! Follows a process and its descendants as they come and go.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use devprof_record::settings;
use devprof_record::sys::steady_ns;

use super::context::Context;
use super::process::{Outcome, Process, variable_of};

/// Children are looked for this often. One that lives less long may be missed.
const SEARCH_PERIOD_NS: u64 = 40_000_000;

pub(super) struct Tree {
    processes: BTreeMap<u32, Process>,
    /// The raw folder of the session, which the program's descendants have in their environment.
    session_folder: PathBuf,
    searched_at_ns: u64,
}

fn children_of(pid: u32, thread_id: u32) -> Vec<u32> {
    let path = format!("/proc/{pid}/task/{thread_id}/children");
    let list = fs::read_to_string(path).unwrap_or_default();
    let words = list.split_whitespace();
    words.filter_map(|pid| pid.parse().ok()).collect()
}

impl Tree {
    pub(super) fn new(root_pid: u32, session_folder: PathBuf) -> Self {
        let mut tree = Self {
            processes: BTreeMap::new(),
            session_folder,
            searched_at_ns: 0,
        };
        tree.add(root_pid);
        tree
    }

    fn add(&mut self, pid: u32) {
        // With --pid, devprof may itself be a descendant of the process that it samples.
        if !self.processes.contains_key(&pid)
            && pid != std::process::id()
            && let Some(process) = Process::new(pid)
        {
            self.processes.insert(pid, process);
        }
    }

    /// Samples every process once.
    pub(super) fn sample(&mut self, context: &mut Context) {
        let mut replaced = Vec::new();
        self.processes.retain(|&pid, process| {
            let outcome = process.sample(context);
            if outcome == Outcome::Replaced {
                process.end(context);
                replaced.push(pid);
            }
            outcome == Outcome::Sampled
        });
        for pid in replaced {
            self.add(pid);
        }
        if steady_ns() - self.searched_at_ns >= SEARCH_PERIOD_NS {
            self.searched_at_ns = steady_ns();
            self.add_children();
        }
    }

    fn add_children(&mut self) {
        // devprof adopts the program's orphans, and also has children of its own.
        let own_pid = std::process::id();
        let mut children = children_of(own_pid, own_pid);
        children.retain(|pid| !self.processes.contains_key(pid) && self.is_in_session(*pid));
        for (&pid, process) in &mut self.processes {
            let mut threads = std::mem::take(&mut process.possible_parents);
            // The main thread inherits the children of a thread that ends.
            threads.push(pid);
            threads.sort_unstable();
            threads.dedup();
            children.extend(threads.into_iter().flat_map(|id| children_of(pid, id)));
        }
        for pid in children {
            self.add(pid);
        }
    }

    fn is_in_session(&self, pid: u32) -> bool {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let folder = variable_of(&environment, settings::SESSION);
        folder.is_some_and(|folder| folder == self.session_folder.to_string_lossy())
    }

    /// Ends the samples of every thread. Sampling may go on later.
    pub(super) fn pause(&mut self, context: &Context) {
        for process in self.processes.values_mut() {
            process.end(context);
        }
    }
}
