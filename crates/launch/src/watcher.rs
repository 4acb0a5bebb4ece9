//! The checks that are made now and then while the program runs.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use devprof_console::{say, short_path};
use devprof_record::session::Session;
use devprof_record::settings::Limits;

use crate::host::HostWatch;
use crate::loaded_apis::LoadedApis;

pub(crate) const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// At each poll, the libraries of at most this many processes are listed.
const MAX_INSPECTED_PROCESSES: usize = 32;

/// Something that the user is told once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Notice {
    OutOfRoom,
    WriterStalled,
    DurationOver,
    #[cfg(unix)]
    WaitingForDescendants,
}

/// Tells the user how the recording is going, and notes which APIs the program loads.
pub(crate) struct Watcher<'a> {
    pub(crate) session: &'a Session,
    host: HostWatch,
    limits: Limits,
    quiet: bool,
    started: Instant,
    loaded_apis: LoadedApis,
    given_notices: Vec<Notice>,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(
        session: &'a Session,
        host: HostWatch,
        limits: Limits,
        executable: &Path,
        quiet: bool,
    ) -> Self {
        let mut loaded_apis = LoadedApis::default();
        loaded_apis.add_linked(executable);
        Self {
            session,
            host,
            limits,
            quiet,
            started: Instant::now(),
            loaded_apis,
            given_notices: Vec::new(),
        }
    }

    pub(crate) fn program_started(&mut self, pid: u32) {
        self.session.set_program(pid);
        self.host.sample(pid);
    }

    /// Makes the checks, and returns how long to wait before the next poll.
    pub(crate) fn poll(&mut self, program_pid: u32) -> Duration {
        let elapsed = self.started.elapsed();
        // Reading a process's memory map briefly holds its memory lock, so stop once anything
        // records.
        if self.session.streams().is_empty() {
            self.inspect_processes(program_pid);
        }
        if self.session.middle_removed().is_some() {
            self.notify_once(Notice::OutOfRoom);
        }
        if self.session.stall().is_some() {
            self.notify_once(Notice::WriterStalled);
        }

        // Most of what can be learnt happens early, so the polls grow further apart.
        let interval = (elapsed / 2).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let Some(duration) = self.limits.duration else {
            return interval;
        };
        let remaining = (self.limits.delay + duration).saturating_sub(elapsed);
        if remaining.is_zero() {
            self.notify_once(Notice::DurationOver);
            return interval;
        }
        interval.min(remaining)
    }

    /// Notes the libraries of the program and its descendants, breadth first.
    fn inspect_processes(&mut self, program_pid: u32) {
        let mut queue = vec![program_pid];
        for index in 0..MAX_INSPECTED_PROCESSES {
            let Some(&pid) = queue.get(index) else {
                break;
            };
            self.loaded_apis.add_mapped(pid);
            queue.extend(children_of(pid));
        }
    }

    pub(crate) fn notify_once(&mut self, notice: Notice) {
        if self.quiet || self.given_notices.contains(&notice) {
            return;
        }
        self.given_notices.push(notice);
        match notice {
            Notice::OutOfRoom => say(
                "out of room, so only the beginning and the end of the run are kept; the program \
                 goes on",
            ),
            Notice::WriterStalled => say(
                "a process cannot write its events, and counts them until it can; the program goes \
                 on",
            ),
            Notice::DurationOver => say(&format!(
                "--duration is over and the program goes on; `devprof report {}` works now",
                short_path(self.session.trace())
            )),
            #[cfg(unix)]
            Notice::WaitingForDescendants => {
                say("the program has ended; waiting for the processes that it left (Ctrl-C stops)");
            }
        }
    }

    /// Stops watching, and returns the APIs that the program was seen to load.
    pub(crate) fn finish(self) -> LoadedApis {
        self.loaded_apis
    }
}

/// Returns the children of a process, on systems that list them under `/proc`.
pub(crate) fn children_of(pid: u32) -> Vec<u32> {
    let mut children = Vec::new();
    let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else {
        return children;
    };
    for thread in threads.flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(
            list.split_whitespace()
                .filter_map(|pid| pid.parse::<u32>().ok()),
        );
    }
    children
}
