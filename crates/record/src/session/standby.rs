//! Opens and closes the windows of a session that stands by.
//!
//! A window is a lease in the session block: the time until which it stays open. Whoever takes the
//! window renews the lease, and everything that records closes a window whose lease has run out. So
//! the program stops collecting even if both `devprof window` and `devprof record` are killed.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::layout::{NO_WINDOW, Word};
use super::mapped::Session;
use crate::sys;

/// A window that nobody renews closes after this long.
const LEASE_TIME: Duration = Duration::from_secs(3);

/// The sampler tells `devprof window` how far it is, in times on the steady clock.
impl Session {
    pub fn note_sampler_idle(&self) {
        let word = self.word(Word::SamplerIdleAt);
        word.store(sys::steady_ns(), Relaxed);
    }

    pub fn note_sampler_ready(&self) {
        let word = self.word(Word::SamplerReadyAt);
        word.store(sys::steady_ns(), Relaxed);
    }

    pub fn was_sampler_idle_after(&self, ns: u64) -> bool {
        self.word(Word::SamplerIdleAt).load(Relaxed) > ns
    }

    pub fn was_sampler_ready_after(&self, ns: u64) -> bool {
        self.word(Word::SamplerReadyAt).load(Relaxed) > ns
    }
}

/// The switch of a session's windows. Its holder must have the session's window lock. Dropping it
/// closes the window.
pub struct WindowSwitch {
    session: Session,
    /// The end of the lease that this switch wrote last.
    lease_end_ns: u64,
}

impl WindowSwitch {
    /// Joins the session whose raw files are in `folder`, and changes nothing yet.
    pub fn join(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            session: Session::join(folder)?,
            lease_end_ns: NO_WINDOW,
        })
    }

    pub fn open(&mut self) {
        self.lease_end_ns = next_lease_end();
        let lease = self.session.word(Word::LeaseEnd);
        lease.store(self.lease_end_ns, Relaxed);
    }

    /// Keeps the window open. If the lease has run out, the error says when, on the steady clock.
    pub fn renew(&mut self) -> Result<(), u64> {
        let next = next_lease_end();
        let lease = self.session.word(Word::LeaseEnd);
        match lease.compare_exchange(self.lease_end_ns, next, Relaxed, Relaxed) {
            Ok(_) => {
                self.lease_end_ns = next;
                Ok(())
            }
            Err(_) => Err(self.lease_end_ns),
        }
    }

    /// Closes the window, whoever opened it, and returns whether one was open.
    pub fn close(&self) -> bool {
        self.session.word(Word::LeaseEnd).swap(NO_WINDOW, Relaxed) != NO_WINDOW
    }

    pub fn session(&self) -> &Session {
        &self.session
    }
}

impl Drop for WindowSwitch {
    fn drop(&mut self) {
        self.close();
    }
}

fn next_lease_end() -> u64 {
    sys::steady_ns() + LEASE_TIME.as_nanos() as u64
}
