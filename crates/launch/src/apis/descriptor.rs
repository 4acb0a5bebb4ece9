//! Everything that the launcher needs to know about one device API.

use devprof_device::DeviceInfo;
use devprof_trace::Trace;

use super::setup::{Hook, Setup};
use crate::error::Error;
use crate::library;

/// The descriptor of a device API. Fields that do not apply are filled from [`Api::DEFAULTS`].
pub struct Api {
    /// The value of `--api`.
    pub(crate) name: &'static str,
    /// The name as it is written in a sentence.
    pub(crate) title: &'static str,
    /// What is recorded, for the help of `--api`.
    pub(crate) help: &'static str,
    /// Whether it is recorded when `--api` is not given. Naming only APIs for which this is false
    /// adds them to the default ones.
    pub(crate) is_default: bool,
    /// Why it cannot be recorded on the system that devprof is built for, as a clause that follows
    /// "as". `None` means that it can.
    pub(crate) unsupported: Option<&'static str>,
    /// Changes the program's environment so that it loads the hooks.
    pub(crate) switch_on: fn(&mut Setup) -> Result<Hook, Error>,
    /// Whether `devprof.record()` in Python can hook it in a process that is already running.
    pub(crate) can_attach_late: bool,

    /// A program uses the API if it loads a library whose file name starts with one of these.
    pub(crate) libraries: &'static [&'static str],
    /// A program uses the API if its executable has one of these ELF sections.
    pub(crate) elf_sections: &'static [&'static str],
    /// Completes the sentence "nothing was captured: devprof looked for ...". It is empty for hooks
    /// that record no spans.
    pub(crate) looked_for: &'static str,
    /// Returns a warning for a trace that has no device work, if this API may be the reason.
    pub(crate) explain_absence: fn(&Evidence) -> Option<String>,

    /// Whether `devices --check` records its workload on this device through this API.
    pub(crate) drives: fn(&DeviceInfo) -> bool,
    /// `devices --check` lists the loaded libraries whose file names start with one of these.
    pub(crate) bug_report_libraries: &'static [&'static str],
}

impl Api {
    pub(crate) const DEFAULTS: Self = Self {
        name: "",
        title: "",
        help: "",
        is_default: true,
        unsupported: None,
        switch_on: |_| Ok(Hook::Off),
        can_attach_late: false,
        libraries: &[],
        elf_sections: &[],
        looked_for: "",
        explain_absence: |_| None,
        drives: |_| false,
        bug_report_libraries: &[],
    };

    /// Says why this build of devprof cannot record the API. `None` means that it can.
    pub(crate) fn why_unavailable(&self) -> Option<&'static str> {
        if cfg!(windows) {
            Some("on Windows only what the program marks itself is recorded")
        } else if self.unsupported.is_some() {
            self.unsupported
        } else if library::is_embedded() {
            None
        } else {
            Some("it was built without its hooks")
        }
    }

    pub(crate) fn is_available(&self) -> bool {
        self.why_unavailable().is_none()
    }
}

/// Returns the value of [`Api::unsupported`] for an API that works wherever `is_supported` holds.
pub(super) const fn unless(is_supported: bool, reason: &'static str) -> Option<&'static str> {
    if is_supported { None } else { Some(reason) }
}

/// What is known about a run whose trace has no device work, from the viewpoint of one API.
pub(crate) struct Evidence<'a> {
    pub(crate) trace: &'a Trace,
    /// The trace has, or has lost, events of any kind.
    pub(crate) has_events: bool,
    /// Some process began to record, though perhaps outside the time window.
    pub(crate) had_streams: bool,
    /// `--delay` or `--duration` was given.
    pub(crate) has_time_window: bool,
    pub(crate) command_line: &'a str,
    /// The user named this API in `--api`.
    pub(crate) is_requested: bool,
    /// This API's hooks were switched on.
    pub(crate) is_hooked: bool,
    /// The program links to, or was seen to load, one of this API's libraries.
    pub(crate) is_loaded: bool,
}
