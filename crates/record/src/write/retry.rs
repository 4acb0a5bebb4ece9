//! Trying a failed write again. Its cause often passes, as when the program closes some of its files.

use crate::room::Shortage;
use crate::session::Session;
use crate::sys;

/// A pause is this many times as long as the attempt that failed, so that failing costs the program 1%.
const PAUSE_FACTOR: u64 = 100;
const LONGEST_PAUSE_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Retry {
    not_before_ns: u64,
}

impl Retry {
    /// Runs `write` unless it failed a moment ago. The session is told why it fails.
    pub(super) fn attempt<T>(
        &mut self,
        session: &Session,
        write: impl FnOnce() -> Result<T, Shortage>,
    ) -> Option<T> {
        let began = sys::steady_ns();
        if began < self.not_before_ns {
            return None;
        }
        let _errno = sys::KeepErrno::new();
        match write() {
            Ok(value) => Some(value),
            Err(why) => {
                session.note_stall(why);
                let now = sys::steady_ns();
                self.not_before_ns = now + ((now - began) * PAUSE_FACTOR).min(LONGEST_PAUSE_NS);
                None
            }
        }
    }
}
