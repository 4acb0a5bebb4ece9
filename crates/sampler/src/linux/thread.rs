//! Follows one thread from look to look, and writes its samples.

use std::io;

use devprof_record::format::host_record::ThreadState;
use devprof_record::samples::{Frame, SampledThread};

use super::address_space::AddressSpace;
use super::context::Context;
use super::memory::Snapshot;
use super::perf::Event;
use super::proc_file::ProcFile;
use super::recent_stacks::RecentStacks;
use super::runnable::{Progress, RunnableSamples, Unwritten};
use super::scheduler::{Schedule, Status, Wait, parse_transfer_ns, state_of_wait};
use super::stack::{self, PythonPart};

/// A thread that has not run for this long is *dormant*. Less is read of it, and less kept open.
const DORMANT_AFTER_NS: u64 = 1_000_000_000;
/// A thread *switches often* if it gets a CPU more than once in this time.
const OFTEN_NS: u64 = 1_000_000;
/// A perf event costs such a thread most. With no Python frames, it gets a sample only this often.
const SPARSE_SAMPLE_PERIOD_NS: u64 = 200_000_000;

/// What a look at a thread has found.
pub(super) enum Change {
    /// It waits as it did before, or is not due for a sample.
    None,
    Runnable,
    /// It has run, and now waits. Where it waits is unknown if `/proc` refuses to say.
    Waiting(Option<Wait>),
    Ended,
}

/// What `/proc` said at the last look that found a change.
#[derive(Default)]
struct Counters {
    at_ns: u64,
    schedule: Schedule,
    status: Status,
    transfer_ns: u64,
}

/// The sample of a waiting thread, which stands for as long as that does not run.
struct Standing {
    state: ThreadState,
    has_gil: bool,
    stack: Vec<Frame>,
    /// When it was last found to be true, if that was after it was written.
    confirmed_at_ns: Option<u64>,
}

pub(super) struct Thread {
    /// Its id as devprof sees it, which differs from the program's in another pid namespace.
    outer_id: u32,
    pub(super) identity: SampledThread,
    /// It has a Python stack, as far as is known. A new thread is taken to have one.
    pub(super) runs_python: bool,
    schedule_file: ProcFile,
    status_file: ProcFile,
    wait_file: ProcFile,
    transfer_file: ProcFile,
    counters: Option<Counters>,
    event: Option<Event>,
    /// No event is asked for again before this time, since one was refused.
    retry_event_at_ns: u64,
    /// How long it was found to have run, in this round and in the previous one.
    run_in_round_ns: [u64; 2],
    switches_often: bool,
    /// When its schedule was last read, and what that was.
    last_schedule: (u64, Schedule),
    /// Its latest runnable sample had a Python frame.
    has_line: bool,
    recent_stacks: RecentStacks,
    /// Its innermost Python frame when its native stack was last asked for.
    asked_at: Option<Frame>,
    runnable: RunnableSamples,
    standing: Option<Standing>,
}

impl Thread {
    pub(super) fn new(outer_pid: u32, outer_id: u32, identity: SampledThread) -> Self {
        let file = |name| ProcFile::new(format!("/proc/{outer_pid}/task/{outer_id}/{name}"));
        Self {
            outer_id,
            identity,
            runs_python: true,
            schedule_file: file("schedstat"),
            status_file: file("stat"),
            wait_file: file("syscall"),
            transfer_file: file("io"),
            counters: None,
            event: None,
            retry_event_at_ns: 0,
            run_in_round_ns: [0; 2],
            switches_often: false,
            last_schedule: Default::default(),
            has_line: false,
            recent_stacks: RecentStacks::default(),
            asked_at: None,
            runnable: RunnableSamples::default(),
            standing: None,
        }
    }

    pub(super) fn is_dormant(&self, now_ns: u64) -> bool {
        let changed_at_ns = self.counters.as_ref().map_or(now_ns, |it| it.at_ns);
        self.standing.is_some() && now_ns - changed_at_ns > DORMANT_AFTER_NS
    }

    /// The CPU time of the children that its process has waited for.
    pub(super) fn reaped_ticks(&self) -> Option<u64> {
        Some(self.counters.as_ref()?.status.reaped_ticks)
    }

    pub(super) fn image(&self) -> Option<[u64; 2]> {
        Some(self.counters.as_ref()?.status.image)
    }

    /// Reads the thread's counters, and settles its earlier samples by them. Unless nothing has
    /// changed, one of the `sample_` methods or [`end`](Self::end) must follow.
    pub(super) fn look(
        &mut self,
        context: &mut Context,
        now_ns: u64,
        is_throttled: bool,
    ) -> Change {
        self.try_look(context, now_ns, is_throttled)
            .unwrap_or(Change::Ended)
    }

    fn try_look(
        &mut self,
        context: &mut Context,
        now_ns: u64,
        is_throttled: bool,
    ) -> io::Result<Change> {
        let mut schedule = Schedule::default();
        if context.has_scheduler_times {
            schedule = self.schedule_file.read(Schedule::parse)?;
            self.note_schedule(context, now_ns, schedule);
            let has_run = self.counters.as_ref().map(|it| it.schedule) != Some(schedule);
            if !has_run && self.standing.is_some() && !self.has_woken(now_ns) {
                self.confirm(context, now_ns);
                return Ok(Change::None);
            }
            if self.can_skip(now_ns) {
                return Ok(Change::None);
            }
        }
        let status = self.status_file.read(Status::parse)?;
        if status.has_ended() {
            return Ok(Change::Ended);
        }
        let change = match status.is_runnable() {
            true => Change::Runnable,
            false => match self.wait_file.read(Wait::parse) {
                Ok(None) => Change::Runnable,
                outcome => Change::Waiting(outcome.ok().flatten()),
            },
        };
        let counters = Counters {
            at_ns: now_ns,
            schedule,
            status,
            transfer_ns: self.transfer_file.read(parse_transfer_ns).unwrap_or(0),
        };
        let is_runnable = matches!(change, Change::Runnable);
        self.settle(context, counters, is_runnable, is_throttled);
        self.end_standing(context);
        Ok(change)
    }

    /// Counts what the thread has run since the previous round, whether or not it gets a sample.
    fn note_schedule(&mut self, context: &mut Context, now_ns: u64, schedule: Schedule) {
        let (read_at_ns, earlier) = std::mem::replace(&mut self.last_schedule, (now_ns, schedule));
        self.switches_often = schedule.turns_since(&earlier) > (now_ns - read_at_ns) / OFTEN_NS;
        let run_ns = schedule.run_ns.saturating_sub(earlier.run_ns);
        self.run_in_round_ns = [run_ns, self.run_in_round_ns[0]];
        let cpu = self.counters.as_ref().map_or(0, |it| it.status.cpu);
        context.cpus.add_own_time(cpu, run_ns);
    }

    /// Whether the last sample of a thread that switches often may stand for now.
    fn can_skip(&self, now_ns: u64) -> bool {
        let sampled_at_ns = self.counters.as_ref().map_or(0, |it| it.at_ns);
        let is_in_native_code = self.standing.is_none() && !self.has_line;
        self.switches_often && is_in_native_code && now_ns - sampled_at_ns < SPARSE_SAMPLE_PERIOD_NS
    }

    /// A thread that has been woken and has not had a CPU yet has the same counters as before.
    fn has_woken(&mut self, now_ns: u64) -> bool {
        !self.is_dormant(now_ns) && matches!(self.wait_file.read(Wait::parse), Ok(None))
    }

    fn confirm(&mut self, context: &Context, now_ns: u64) {
        if self.is_dormant(now_ns) {
            self.event = None;
            self.status_file.close();
            self.wait_file.close();
            self.transfer_file.close();
        }
        let Some(standing) = &mut self.standing else {
            return;
        };
        standing.confirmed_at_ns = Some(now_ns);
        let mut log = context.log.lock();
        if !log.knows(&self.identity) {
            log.unchanged(&self.identity, now_ns);
            log.sample(
                &self.identity,
                now_ns,
                standing.state,
                standing.has_gil,
                &standing.stack,
            );
        }
    }

    fn end_standing(&mut self, context: &Context) {
        if let Some(at_ns) = self.standing.take().and_then(|it| it.confirmed_at_ns) {
            context.log.lock().unchanged(&self.identity, at_ns);
        }
    }

    fn settle(
        &mut self,
        context: &mut Context,
        now: Counters,
        is_runnable: bool,
        is_throttled: bool,
    ) {
        self.identity.name.clone_from(&now.status.name);
        if let Some(before) = &self.counters {
            let cpu = now.status.cpu;
            let mut progress = progress(before, &now, is_runnable);
            if is_throttled {
                progress.without_cpu = ThreadState::Throttled;
            } else if context.cpus.is_contested(cpu) || context.cpus.is_alone(self.run_in_round_ns)
            {
                progress.without_cpu = ThreadState::Preempted;
            }
            if !context.has_scheduler_times {
                progress.run_ns = progress.elapsed_ns;
            }
            if self.standing.is_none() {
                self.runnable.settle(&progress);
            }
        }
        self.counters = Some(now);
    }

    /// Begins the sample of a runnable thread. Returns whether its native stack has been asked for.
    pub(super) fn sample_runnable(
        &mut self,
        context: &mut Context,
        at_ns: u64,
        python: PythonPart,
    ) -> bool {
        let line = python.innermost_frame().cloned();
        self.has_line = line.is_some();
        let reused = line
            .as_ref()
            .and_then(|line| self.recent_stacks.reuse(line, self.switches_often));
        let reused = reused.map(|frames| frames.to_vec());
        let has_asked = reused.is_none() && self.ask_for_snapshot(context, at_ns, line);
        // A stack that was asked for is filled in when it comes.
        let native = if has_asked {
            None
        } else {
            Some(reused.unwrap_or_default())
        };
        self.runnable.push(Unwritten {
            at_ns,
            python,
            native,
            state: None,
        });
        has_asked
    }

    /// Returns false if the thread has no perf event.
    fn ask_for_snapshot(&mut self, context: &mut Context, at_ns: u64, line: Option<Frame>) -> bool {
        if self.event.is_none() && at_ns >= self.retry_event_at_ns {
            self.event = context.open_event(self.outer_id);
            if self.event.is_none() {
                self.retry_event_at_ns = at_ns + DORMANT_AFTER_NS;
            }
        }
        let Some(event) = &mut self.event else {
            return false;
        };
        event.switch_on(self.switches_often);
        self.asked_at = line;
        true
    }

    /// Returns the registers and the stack that were asked for, if they have come.
    pub(super) fn take_snapshot(&mut self) -> Option<Snapshot> {
        let snapshot = self.event.as_mut()?.take();
        // Even an event that is off adds to each context switch, and one that is on sets a timer.
        if self.switches_often {
            self.event = None;
            if snapshot.is_none() {
                let line = self.asked_at.clone();
                let earlier = line.map(|line| self.recent_stacks.latest(line));
                self.runnable.set_native(earlier.unwrap_or_default());
            }
        }
        snapshot
    }

    pub(super) fn add_snapshot(
        &mut self,
        context: &mut Context,
        space: &mut AddressSpace,
        snapshot: Snapshot,
    ) {
        let frames = space.unwind(&mut context.binaries, snapshot);
        self.runnable.set_native(&frames);
        if let Some(line) = self.asked_at.clone() {
            self.recent_stacks.remember(line, frames);
        }
    }

    /// Writes the samples that are complete. With `u64::MAX` for the time, it writes all.
    pub(super) fn write_ready(&mut self, context: &Context, now_ns: u64) {
        while let Some(sample) = self.runnable.pop_ready(now_ns) {
            let has_gil = sample.python.has_gil();
            let stack = stack::join(sample.python, &sample.native.unwrap_or_default());
            let state = sample.state.unwrap_or(ThreadState::Running);
            let mut log = context.log.lock();
            log.sample(&self.identity, sample.at_ns, state, has_gil, &stack);
        }
    }

    /// `snapshot` is `None` if the process's memory cannot be read.
    pub(super) fn sample_waiting(
        &mut self,
        context: &mut Context,
        space: &mut AddressSpace,
        python: PythonPart,
        wait: Option<Wait>,
        snapshot: Option<Snapshot>,
    ) {
        if let Some(event) = &mut self.event {
            event.switch_off();
        }
        self.write_ready(context, u64::MAX);
        let Some(Counters { at_ns, status, .. }) = &self.counters else {
            return;
        };
        let native = snapshot.map(|snapshot| space.unwind(&mut context.binaries, snapshot));
        let runtime = space.interpreter.as_ref().map(|it| &it.runtime);
        let state = state_of_wait(status, wait, runtime);
        let has_gil = python.has_gil();
        let stack = stack::join(python, &native.unwrap_or_default());
        let mut log = context.log.lock();
        log.sample(&self.identity, *at_ns, state, has_gil, &stack);
        self.standing = Some(Standing {
            state,
            has_gil,
            stack,
            confirmed_at_ns: None,
        });
    }

    /// Has the next look take a new sample, because a better stack may be had by then.
    pub(super) fn forget_schedule(&mut self) {
        if let Some(counters) = &mut self.counters {
            counters.schedule.forget_turns();
        }
    }

    pub(super) fn end(&mut self, context: &Context, now_ns: u64) {
        self.write_ready(context, u64::MAX);
        self.end_standing(context);
        if self.counters.is_some() {
            context.log.lock().gone(&self.identity, now_ns);
        }
    }
}

fn progress(before: &Counters, now: &Counters, is_still_runnable: bool) -> Progress {
    let user_ticks = now
        .status
        .user_ticks
        .saturating_sub(before.status.user_ticks);
    let kernel_ticks = (now.status.kernel_ticks).saturating_sub(before.status.kernel_ticks);
    Progress {
        elapsed_ns: now.at_ns - before.at_ns,
        run_ns: now.schedule.run_ns.saturating_sub(before.schedule.run_ns),
        queued_ns: (now.schedule.queued_ns).saturating_sub(before.schedule.queued_ns),
        is_in_kernel: (kernel_ticks != user_ticks).then_some(kernel_ticks > user_ticks),
        transfer_ns: now.transfer_ns.saturating_sub(before.transfer_ns),
        is_still_runnable,
        without_cpu: ThreadState::Queued,
    }
}
