//! Samples the threads of one process.

use std::collections::BTreeMap;
use std::io;

use devprof_record::launcher::Launcher;
use devprof_record::samples::SampledThread;
use devprof_record::sys::ProcessId;

use super::context::Context;
use super::missing;
use super::shortage::Shortage;
use super::stacks::Stacks;
use super::system::{RunState, Task, ThreadInfo};
use super::thread::Thread;
use crate::common::environment::variable_of;
use crate::common::python::PythonStacks;
use crate::common::stack::PythonPart;
use crate::common::warnings;

/// A process with no task is worth a warning once it has used this much CPU time, as no shell does.
const BUSY_NS: u64 = 500_000_000;
/// So is a Python that has lived for this long, since it hands its task over as it starts.
const PYTHON_START_NS: u64 = 1_000_000_000;

pub(super) struct Process {
    pid: u32,
    path: String,
    /// What the identities of its threads have in common.
    identity: SampledThread,
    found_at_ns: u64,
    threads: BTreeMap<u64, Thread>,
    /// It is `None` unless the process has handed over a task that can be read.
    stacks: Option<Stacks>,
    has_told_of_no_task: bool,
    pub(super) shortage: Shortage,
}

impl Process {
    pub(super) fn new(
        context: &Context,
        pid: u32,
        task: Option<Box<dyn Task>>,
        now_ns: u64,
    ) -> Option<Self> {
        let path = context.system.program_of(pid)?;
        let arguments = context.system.arguments_of(pid);
        let environment = environment_in(&arguments).unwrap_or_default();
        Some(Self {
            pid,
            identity: SampledThread {
                // The recorder in the program knows no start time on macOS, and the two must agree.
                process: ProcessId { pid, started: 0 },
                parent_pid: context.system.parent_of(pid).unwrap_or(0),
                rank: Launcher::from_lookup(|name| variable_of(&environment, name)).rank,
                program: path.rsplit('/').next().unwrap_or_default().into(),
                id: 0,
                name: String::new(),
                serial: 0,
            },
            path,
            found_at_ns: now_ns,
            threads: BTreeMap::new(),
            // macOS may refuse every use of a port that it has let through.
            stacks: task
                .filter(|it| it.image_list_address().is_some())
                .map(Stacks::new),
            has_told_of_no_task: false,
            shortage: Shortage::default(),
        })
    }

    /// Whether it has called `exec`, so that nothing that is known of it holds any longer.
    pub(super) fn is_replaced(&self, context: &Context) -> bool {
        let path = context.system.program_of(self.pid);
        path.is_some_and(|path| path != self.path)
    }

    /// Takes one sample of each thread that has changed. Returns false if there are no threads.
    pub(super) fn sample(&mut self, context: &mut Context) -> bool {
        let now_ns = context.system.now_ns();
        let listed = self.list_threads(context);
        let changed = self.look_at_threads(context, listed, now_ns);
        if self.shortage.is_due(now_ns)
            && let Some(usage) = context.system.usage_of(self.pid)
        {
            self.shortage.update(now_ns, usage);
            self.tell_of_no_task(context, now_ns);
        }
        if !changed.is_empty() {
            self.sample_changed(context, &changed, now_ns);
        }
        !self.threads.is_empty()
    }

    pub(super) fn end(&mut self, context: &Context, now_ns: u64) {
        for thread in std::mem::take(&mut self.threads).values_mut() {
            thread.end(context, now_ns);
        }
    }

    fn list_threads(&self, context: &Context) -> Vec<ThreadInfo> {
        let listed = context.system.threads_of(self.pid);
        if let Err(error) = &listed
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            let warning = missing::no_threads(&self.identity.program, error);
            context.log.lock().warn(&warning);
        }
        listed.unwrap_or_default()
    }

    /// Returns the threads that need a new sample.
    fn look_at_threads(
        &mut self,
        context: &mut Context,
        listed: Vec<ThreadInfo>,
        now_ns: u64,
    ) -> Vec<ThreadInfo> {
        let mut unlisted = std::mem::take(&mut self.threads);
        let mut changed = Vec::new();
        for info in listed {
            let mut thread = unlisted.remove(&info.id).unwrap_or_else(|| {
                Thread::new(SampledThread {
                    id: info.id,
                    serial: context.next_serial(),
                    ..self.identity.clone()
                })
            });
            let is_unchanged = thread.confirm(context, &info, now_ns);
            self.threads.insert(info.id, thread);
            if !is_unchanged {
                changed.push(info);
            }
        }
        for thread in unlisted.values_mut() {
            thread.end(context, now_ns);
        }
        changed
    }

    fn tell_of_no_task(&mut self, context: &Context, now_ns: u64) {
        if self.stacks.is_some() || self.has_told_of_no_task {
            return;
        }
        let program = &self.identity.program;
        let is_python = program.to_lowercase().starts_with("python");
        let has_started = now_ns - self.found_at_ns > PYTHON_START_NS;
        if self.shortage.run_ns() > BUSY_NS || is_python && has_started {
            context.log.lock().warn(&missing::no_task(program));
            self.has_told_of_no_task = true;
        }
    }

    fn sample_changed(&mut self, context: &Context, changed: &[ThreadInfo], now_ns: u64) {
        let mut python_stacks = self.python_stacks(context, now_ns);
        let at_ns = context.system.now_ns();
        for info in changed {
            let Some(thread) = self.threads.get_mut(&info.id) else {
                continue;
            };
            let python = PythonPart::take(&mut python_stacks, info.id, thread.runs_python);
            let stacks = self.stacks.as_mut();
            if info.state == RunState::Runnable {
                let shortage = self.shortage.share;
                thread.sample_runnable(context, stacks, info, python, shortage, at_ns);
            } else {
                thread.sample_waiting(stacks, info, python, at_ns);
            }
        }
    }

    /// Returns `None` if the process has an interpreter that cannot be read.
    fn python_stacks(&mut self, context: &Context, now_ns: u64) -> Option<PythonStacks> {
        let Some(stacks) = &mut self.stacks else {
            return Some(PythonStacks::default());
        };
        stacks.refresh_if_due(now_ns);
        let Some(read) = stacks.python(now_ns, &|id| self.threads.contains_key(&id)) else {
            if let Some(cause) = stacks.lasting_python_failure(now_ns) {
                let warning = warnings::no_python_stacks(&self.identity.program, cause);
                context.log.lock().warn(&warning);
            }
            return None;
        };
        for (id, thread) in &mut self.threads {
            thread.runs_python = read.contains_key(id);
        }
        Some(read)
    }
}

/// `KERN_PROCARGS2` has the count of arguments, the program's path, padding, the arguments and the
/// environment. Each text ends with a zero.
fn environment_in(arguments: &[u8]) -> Option<Vec<u8>> {
    let (count, texts) = arguments.split_first_chunk()?;
    let after_path = texts.split(|&byte| byte == 0).skip(1);
    let after_padding = after_path.skip_while(|text| text.is_empty());
    let variables: Vec<_> = (after_padding.skip(u32::from_le_bytes(*count) as usize)).collect();
    Some(variables.join(&0))
}
