//! Supervising the program on Unix: forwarding signals, waiting for its descendants, and exiting as
//! it did.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitCode, ExitStatus};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use devprof_record::session::Ending;

use super::signals::{self, Caught, FORWARDED};
use super::witness::Witness;
use crate::watcher::{MIN_POLL_INTERVAL, Notice, Watcher, children_of};

/// A process that outlives the program gets this long to start recording, or to end after a signal.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// The user is told why devprof has not ended once it has waited this long for such processes.
const NOTICE_AFTER: Duration = Duration::from_secs(1);
const ORPHAN_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A shell reports death by a signal as this plus the signal's number.
const SIGNAL_STATUS_BASE: u8 = 128;

/// Runs the program to its end, and then waits for the processes that it left recording.
pub(crate) fn supervise(
    mut command: Command,
    watcher: &mut Watcher,
    wait_all: bool,
) -> io::Result<Ending> {
    signals::restore_inherited_in(&mut command);
    let mut supervisor = Supervisor::start()?;
    let mut program = command.spawn()?;
    watcher.program_started(program.id());

    let status = supervisor.wait_for_program(&mut program, watcher)?;
    supervisor.wait_for_descendants(watcher, wait_all, status.signal().is_some());
    Ok(match status.code() {
        Some(code) => Ending::Exited(code),
        None => Ending::Signalled(status.signal().unwrap_or(0)),
    })
}

/// Replaces this process with the program. It returns only if that fails.
pub(crate) fn run_unrecorded(mut command: Command) -> io::Result<Ending> {
    signals::restore_inherited_in(&mut command);
    Err(command.exec())
}

/// Returns the program's exit status, or dies of the signal that killed the program.
///
/// A shell stops a loop on Ctrl-C only if its command died of the signal.
pub(crate) fn exit_as(ending: Ending) -> ExitCode {
    match ending {
        Ending::Exited(code) => ExitCode::from(code as u8),
        Ending::Stopped => ExitCode::SUCCESS,
        Ending::Signalled(signal) => {
            signals::die_of(signal);
            ExitCode::from(SIGNAL_STATUS_BASE.wrapping_add(signal as u8))
        }
    }
}

struct Supervisor {
    signals: Receiver<Caught>,
    witness: Witness,
    /// When SIGINT or SIGTERM first arrived.
    stop_requested: Option<Instant>,
}

impl Supervisor {
    fn start() -> io::Result<Self> {
        let signals = signals::catch()?;
        #[cfg(target_os = "linux")]
        // SAFETY: the call only makes the orphans among our descendants our children.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        }
        Ok(Self {
            signals,
            witness: Witness::start(),
            stop_requested: None,
        })
    }

    fn wait_for_program(
        &mut self,
        program: &mut Child,
        watcher: &mut Watcher,
    ) -> io::Result<ExitStatus> {
        let pid = program.id();
        let mut next_poll = Instant::now() + MIN_POLL_INTERVAL;
        loop {
            if let Some(status) = program.try_wait()? {
                return Ok(status);
            }
            self.reap_orphans(Some(pid));
            if Instant::now() >= next_poll {
                next_poll = Instant::now() + watcher.poll(pid);
            }
            self.forward_next_signal(next_poll.saturating_duration_since(Instant::now()), &[pid]);
        }
    }

    fn wait_for_descendants(&mut self, watcher: &mut Watcher, wait_all: bool, was_killed: bool) {
        let program_ended = Instant::now();
        if was_killed || self.stop_requested.is_some() {
            // The grace period counts from the program's end, however long that took.
            self.stop_requested = Some(program_ended);
        }
        let mut last_worth_waiting = program_ended;
        loop {
            let orphans = self.reap_orphans(None);
            let is_recording = watcher.session.streams().contains(&true);
            // An orphan that has just been reaped may have left more orphans, so look twice.
            if orphans.is_empty() && !is_recording && self.reap_orphans(None).is_empty() {
                return;
            }
            if is_recording || wait_all {
                last_worth_waiting = Instant::now();
            }
            if self.stop_requested.unwrap_or(last_worth_waiting).elapsed() > GRACE_PERIOD {
                watcher.session.close();
                return;
            }
            if program_ended.elapsed() > NOTICE_AFTER {
                watcher.notify_once(Notice::WaitingForDescendants);
            }
            self.forward_next_signal(ORPHAN_POLL_INTERVAL, &orphans);
        }
    }

    /// Reaps the adopted orphans that have ended, and returns those that still run.
    fn reap_orphans(&self, program_pid: Option<u32>) -> Vec<u32> {
        let mut running = Vec::new();
        for pid in children_of(process::id()) {
            if Some(pid) == program_pid || Some(pid) == self.witness.pid() {
                continue;
            }
            // SAFETY: the process is a child of ours that nothing else waits for.
            let reaped = unsafe { libc::waitpid(pid as i32, std::ptr::null_mut(), libc::WNOHANG) };
            if reaped == 0 {
                running.push(pid);
            }
        }
        running
    }

    /// Waits for a signal, and sends it to each of `children` that has not received it too.
    fn forward_next_signal(&mut self, timeout: Duration, children: &[u32]) {
        let Ok(caught) = self.signals.recv_timeout(timeout) else {
            return;
        };
        if !FORWARDED.contains(&caught.signal) {
            return;
        }
        let went_to_group = self.witness.went_to_group(&caught);
        for &pid in children {
            // SAFETY: the id of a child that has not been reaped cannot belong to another process.
            unsafe {
                let is_in_our_group = libc::getpgid(pid as i32) == libc::getpgrp();
                if !(went_to_group && is_in_our_group) {
                    libc::kill(pid as i32, caught.signal);
                }
            }
        }
        if matches!(caught.signal, libc::SIGINT | libc::SIGTERM) {
            self.stop_requested.get_or_insert_with(Instant::now);
        }
    }
}
