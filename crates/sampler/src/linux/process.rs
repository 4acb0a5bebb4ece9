//! Samples the threads of one process.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use devprof_record::launcher::Launcher;
use devprof_record::pause_pipe;
use devprof_record::samples::SampledThread;
use devprof_record::sys::{ProcessStatus, steady_ns};

use super::address_space::AddressSpace;
use super::context::Context;
use super::memory::{self, Snapshot};
use super::proc_file::{ProcFile, value_of};
use super::quota::{self, Quota};
use super::scheduler::Status;
use super::thread::{Change, Thread};
use super::{missing, perf};
use crate::common::environment::variable_of;
use crate::common::python::{Python, PythonStacks};
use crate::common::stack::PythonPart;
use crate::common::warnings;

/// For this long after it is found, a process may still be loading its libraries.
const STARTING_NS: u64 = 300_000_000;
/// Each round looks at about this many dormant threads. Where there are more, they take turns.
const MAX_DORMANT_LOOKS: usize = 256;
/// A thread may begin to run Python at any time, so all stacks are read at least this often.
const FULL_READ_PERIOD_NS: u64 = 500_000_000;

/// What became of a process in a round.
#[derive(PartialEq)]
pub(super) enum Outcome {
    Sampled,
    /// It has called `exec`, so nothing that is known of it holds any longer.
    Replaced,
    Ended,
}

pub(super) struct Process {
    /// Its id as devprof sees it.
    pid: u32,
    /// What the identities of its threads have in common.
    identity: SampledThread,
    found_at_ns: u64,
    /// Where its program was loaded when it was found.
    image: [u64; 2],
    /// The key is a thread's id as devprof sees it.
    threads: BTreeMap<u32, Thread>,
    /// The number of links of its `task` folder, which grows by one with each thread.
    task_links: u64,
    space: AddressSpace,
    python: Python,
    full_read_at_ns: u64,
    is_readable: Option<bool>,
    cgroup: Option<PathBuf>,
    /// The threads that have run since they were last asked for their children.
    pub(super) possible_parents: Vec<u32>,
    round: usize,
    reaped_ticks: Option<u64>,
    /// It was given the pipe for pauses, and not the folder of the hooks that write to it.
    lacks_hooks: bool,
}

fn lacks_hooks(environment: &[u8]) -> bool {
    let path = variable_of(environment, "PYTHONPATH").unwrap_or_default();
    // torch.compile gives its workers a path of their own, and is timed in the process that waits for them.
    let is_compile_worker = variable_of(environment, "TORCH_WARM_POOL").is_some_and(|it| it == "0");
    variable_of(environment, pause_pipe::VARIABLE).is_some()
        && !path.contains("/libdevprof-")
        && !is_compile_worker
}

/// The id by which a process or a thread knows itself, in its own pid namespace.
fn inner_id(outer_id: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{outer_id}/status")).unwrap_or_default();
    value_of(&status, "NSpid:").map_or(outer_id, |id| id as u32)
}

impl Process {
    pub(super) fn new(pid: u32) -> Option<Self> {
        // This comes first, so that an `exec` during what follows is noticed later.
        let main_thread = ProcFile::new(format!("/proc/{pid}/stat")).read(Status::parse);
        let image = main_thread.ok().filter(|it| !it.has_ended())?.image;
        let mut status = ProcessStatus::of(pid)?;
        status.id.pid = inner_id(pid);
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        Some(Self {
            pid,
            identity: SampledThread {
                process: status.id,
                parent_pid: inner_id(status.parent),
                rank: Launcher::from_lookup(|name| variable_of(&environment, name)).rank,
                program: program.as_ref().into(),
                id: 0,
                name: String::new(),
                serial: 0,
            },
            found_at_ns: steady_ns(),
            image,
            threads: BTreeMap::new(),
            task_links: 0,
            space: AddressSpace::new(pid),
            python: Python::new(pid),
            full_read_at_ns: 0,
            is_readable: None,
            cgroup: quota::find_group(pid),
            possible_parents: Vec::new(),
            round: 0,
            reaped_ticks: None,
            lacks_hooks: lacks_hooks(&environment),
        })
    }

    /// Takes one sample of each thread that has changed.
    pub(super) fn sample(&mut self, context: &mut Context) -> Outcome {
        self.find_new_threads(context);
        let changes = self.look_at_threads(context);
        if self.threads.is_empty() {
            return Outcome::Ended;
        }
        // A process that is ending has no addresses.
        if let Some(image) = self.threads.get(&self.pid).and_then(Thread::image)
            && image[0] != 0
            && image != self.image
        {
            return Outcome::Replaced;
        }
        if !changes.is_empty() {
            self.count_reaped_time(context, &changes);
            self.sample_changed(context, changes);
        }
        Outcome::Sampled
    }

    pub(super) fn end(&mut self, context: &Context) {
        for thread in std::mem::take(&mut self.threads).values_mut() {
            thread.end(context, steady_ns());
        }
        self.task_links = 0;
    }

    fn find_new_threads(&mut self, context: &mut Context) {
        let folder = format!("/proc/{}/task", self.pid);
        let links = fs::metadata(&folder).map_or(0, |it| it.nlink());
        if std::mem::replace(&mut self.task_links, links) == links {
            return;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Some(id) = entry.file_name().to_str().and_then(|it| it.parse().ok()) else {
                continue;
            };
            self.threads.entry(id).or_insert_with(|| {
                let shares_namespace = self.identity.process.pid == self.pid;
                let identity = SampledThread {
                    id: if shares_namespace { id } else { inner_id(id) }.into(),
                    serial: context.next_serial(),
                    ..self.identity.clone()
                };
                Thread::new(self.pid, id, identity)
            });
        }
    }

    /// Returns the threads that need a new sample.
    fn look_at_threads(&mut self, context: &mut Context) -> Vec<(u32, Change)> {
        let now_ns = steady_ns();
        let is_throttled = self.is_throttled(context, now_ns);
        let turns = self.threads.len().div_ceil(MAX_DORMANT_LOOKS).max(1);
        self.round += 1;
        let mut changes = Vec::new();
        self.threads.retain(|&id, thread| {
            let has_turn = id as usize % turns == self.round % turns || id == self.pid;
            if thread.is_dormant(now_ns) && !has_turn {
                return true;
            }
            if let Some(snapshot) = thread.take_snapshot() {
                thread.add_snapshot(context, &mut self.space, snapshot);
            }
            match thread.look(context, now_ns, is_throttled) {
                Change::None => {}
                Change::Ended => {
                    thread.end(context, now_ns);
                    // Another thread may have begun meanwhile, and left the count as it was.
                    self.task_links = 0;
                    return false;
                }
                change => changes.push((id, change)),
            }
            true
        });
        changes
    }

    /// Children that end before they are found use the CPUs too.
    fn count_reaped_time(&mut self, context: &mut Context, changes: &[(u32, Change)]) {
        let changed = changes.iter().filter_map(|(id, _)| self.threads.get(id));
        if let Some(ticks) = changed.filter_map(Thread::reaped_ticks).max() {
            let before = self.reaped_ticks.replace(ticks).unwrap_or(ticks);
            context.cpus.add_reaped_ticks(ticks.saturating_sub(before));
        }
    }

    fn is_throttled(&self, context: &mut Context, now_ns: u64) -> bool {
        let Some(group) = &self.cgroup else {
            return false;
        };
        let entry = context.quotas.entry(group.clone());
        let quota = entry.or_insert_with(|| Quota::new(group));
        if let Some(thread) = self.threads.values().next()
            && let Some(total_ns) = quota.poll(now_ns)
        {
            let mut log = context.log.lock();
            log.throttled(&thread.identity, now_ns, total_ns);
        }
        quota.is_throttling(now_ns)
    }

    fn sample_changed(&mut self, context: &mut Context, changes: Vec<(u32, Change)>) {
        let now_ns = steady_ns();
        let is_starting = now_ns - self.found_at_ns < STARTING_NS;
        self.space
            .refresh_if_due(&mut context.binaries, now_ns, is_starting);
        let is_readable = self.is_readable(context);
        let mut stacks = self.python_stacks(context, &changes, is_readable);
        let at_ns = steady_ns();

        let mut caught = Vec::new();
        let mut waiting = Vec::new();
        for (id, change) in changes {
            let Some(thread) = self.threads.get_mut(&id) else {
                continue;
            };
            self.possible_parents.push(id);
            let python = PythonPart::take(&mut stacks, thread.identity.id, thread.runs_python);
            match change {
                Change::Waiting(wait) => waiting.push((id, python, wait)),
                _ if thread.sample_runnable(context, at_ns, python) => caught.push(id),
                _ => thread.write_ready(context, at_ns),
            }
        }
        self.collect_snapshots(context, &caught, at_ns);
        for (id, python, wait) in waiting {
            let Some(thread) = self.threads.get_mut(&id) else {
                continue;
            };
            let may_improve = is_starting || matches!(python, PythonPart::Unreadable);
            let snapshot = wait.filter(|_| is_readable);
            let snapshot =
                snapshot.map(|it| Snapshot::of_waiting(self.pid, it.instruction, it.stack_pointer));
            thread.sample_waiting(context, &mut self.space, python, wait, snapshot);
            if may_improve || self.space.lacks_a_mapping() {
                thread.forget_schedule();
            }
        }
    }

    /// Waits for the perf events of these threads. All are switched off before any is unwound.
    fn collect_snapshots(&mut self, context: &mut Context, ids: &[u32], now_ns: u64) {
        if !ids.is_empty() {
            std::thread::sleep(perf::DELAY);
        }
        let take = |id: &u32| self.threads.get_mut(id)?.take_snapshot();
        let snapshots: Vec<_> = ids.iter().map(take).collect();
        for (id, snapshot) in ids.iter().zip(snapshots) {
            let Some(thread) = self.threads.get_mut(id) else {
                continue;
            };
            if let Some(snapshot) = snapshot {
                thread.add_snapshot(context, &mut self.space, snapshot);
            }
            thread.write_ready(context, now_ns);
        }
    }

    /// Finds out once whether the process's memory may be read, and warns if not.
    fn is_readable(&mut self, context: &Context) -> bool {
        if let Some(known) = self.is_readable {
            return known;
        }
        // Without a memory map any address will do, since a refusal comes before a bad address.
        let address = self.space.any_address().unwrap_or(0);
        match memory::read(self.pid, address, &mut [0]) {
            Ok(()) => self.is_readable = Some(true),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                self.is_readable = Some(false);
                let program = Some(&*self.identity.program).filter(|it| !it.is_empty());
                let warning = missing::no_memory_access(program.unwrap_or("a process"), &error);
                context.log.lock().warn(&warning);
            }
            Err(_) => {}
        }
        self.is_readable == Some(true)
    }

    /// Reads as few Python stacks as the changed threads need. Returns `None` if that fails.
    fn python_stacks(
        &mut self,
        context: &Context,
        changes: &[(u32, Change)],
        is_readable: bool,
    ) -> Option<PythonStacks> {
        if self.space.interpreter.is_none() || !is_readable {
            return Some(PythonStacks::default());
        }
        let now_ns = steady_ns();
        let threads = &self.threads;
        let shares_namespace = self.identity.process.pid == self.pid;
        let is_thread = |id: u64| match shares_namespace {
            true => u32::try_from(id).is_ok_and(|id| threads.contains_key(&id)),
            false => threads.values().any(|thread| thread.identity.id == id),
        };
        let changed = changes.iter().filter_map(|(id, _)| threads.get(id));
        let wanted: Vec<&Thread> = changed.filter(|thread| thread.runs_python).collect();
        if wanted.len() <= 1
            && now_ns - self.full_read_at_ns < FULL_READ_PERIOD_NS
            && let Some(stacks) = self.python.read(now_ns, true, is_thread)
            && wanted.iter().all(|it| stacks.contains_key(&it.identity.id))
        {
            return Some(stacks);
        }
        let Some(stacks) = self.python.read(now_ns, false, is_thread) else {
            if let Some(cause) = self.python.lasting_failure(now_ns) {
                let warning = warnings::no_python_stacks(&self.identity.program, cause);
                context.log.lock().warn(&warning);
            }
            return None;
        };
        if std::mem::take(&mut self.lacks_hooks) {
            context.log.lock().warn(missing::NO_PYTHON_HOOKS);
        }
        self.full_read_at_ns = now_ns;
        for (&id, thread) in &mut self.threads {
            thread.runs_python = id == self.pid || stacks.contains_key(&thread.identity.id);
        }
        Some(stacks)
    }
}
