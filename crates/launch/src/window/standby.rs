//! Switches on the parts of a recording that stand by, and waits until their hooks have noticed.

use std::thread;
use std::time::Duration;

use devprof_record::clock::{self, Ticks};
use devprof_record::session::{Session, WindowSwitch};
use devprof_record::sys::steady_ns;
use devprof_record::waiting::is_done_within;
use devprof_trace::processes_not_yet_tracing;

use super::error::WindowError;
use super::target::Target;

/// CUDA's collector looks at the window at least three times in this time.
const TIME_TO_NOTICE_CLOSING: Duration = Duration::from_millis(350);
/// A sampler that has given no sign for this long was killed, or never started.
const MAX_SAMPLER_SILENCE_NS: u64 = 2_000_000_000;
const MAX_WAIT_FOR_LAST_SAMPLES: Duration = Duration::from_secs(5);

/// Dropping it closes the window. It has no switches if no part stands by.
pub(super) struct OpenWindow {
    switches: Vec<WindowSwitch>,
    pub(super) opened_ns: u64,
    opened_ticks: Ticks,
}

impl OpenWindow {
    /// The target must be locked.
    pub(super) fn open(target: &Target) -> Result<Self, WindowError> {
        let mut switches = Vec::new();
        for part in target.parts.iter().filter(|it| it.session.is_standby()) {
            let switch = WindowSwitch::join(&part.raw_folder);
            switches.push(switch.map_err(|cause| target.unreachable(cause))?);
        }
        // A command that was killed may have left its window open, and its events behind.
        let abandoned = switches.iter().filter(|switch| switch.close()).count();
        if abandoned > 0 {
            thread::sleep(TIME_TO_NOTICE_CLOSING);
        }
        let mut window = Self {
            switches,
            opened_ns: steady_ns(),
            opened_ticks: clock::now(),
        };
        window.discard_events();
        for switch in &mut window.switches {
            switch.open();
        }
        Ok(window)
    }

    /// Keeps the window open. If it has closed by itself, the error says when.
    pub(super) fn renew(&mut self) -> Result<(), u64> {
        self.switches.iter_mut().try_for_each(WindowSwitch::renew)
    }

    /// The processes that are still attaching CUPTI.
    pub(super) fn unready_processes(&self) -> Vec<u32> {
        let mut pids = Vec::new();
        for switch in &self.switches {
            let unready = processes_not_yet_tracing(switch.session().folder(), self.opened_ticks);
            pids.extend(unready.unwrap_or_default());
        }
        pids
    }

    pub(super) fn are_samplers_ready(&self) -> bool {
        self.sampled_sessions()
            .all(|session| session.was_sampler_ready_after(self.opened_ns))
    }

    fn sampled_sessions(&self) -> impl Iterator<Item = &Session> {
        let last_sign_ns = self.opened_ns.saturating_sub(MAX_SAMPLER_SILENCE_NS);
        let sessions = self.switches.iter().map(WindowSwitch::session);
        sessions.filter(move |session| session.was_sampler_idle_after(last_sign_ns))
    }

    /// Closes the window, and waits until the samplers have written all that they saw of it.
    pub(super) fn close(&self, target: &Target) {
        let closed_ns = steady_ns();
        for switch in &self.switches {
            switch.close();
        }
        is_done_within(MAX_WAIT_FOR_LAST_SAMPLES, || {
            let mut sessions = self.sampled_sessions();
            sessions.all(|it| it.was_sampler_idle_after(closed_ns)) || target.has_ended()
        });
    }

    /// Frees the room of the events so far, so that the folder does not grow with each window.
    pub(super) fn discard_events(&self) {
        for switch in &self.switches {
            devprof_record::discard_events(switch.session());
        }
    }
}
