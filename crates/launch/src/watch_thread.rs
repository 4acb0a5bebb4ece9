//! A thread that watches the program for as long as `record` supervises it.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Dropping it tells the thread that the program has ended, and waits for the thread.
pub(crate) struct WatchThread(Option<(Sender<()>, JoinHandle<()>)>);

/// The thread's view of the program.
pub(crate) struct WatchedProgram(Receiver<()>);

impl WatchThread {
    pub(crate) fn start(
        name: &str,
        watch: impl FnOnce(WatchedProgram) + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let builder = thread::Builder::new().name(name.into());
        let thread = builder.spawn(|| watch(WatchedProgram(receiver)))?;
        Ok(Self(Some((sender, thread))))
    }
}

impl Drop for WatchThread {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl WatchedProgram {
    /// Sleeps for this long, or until the program ends. Returns whether it is still running.
    pub(crate) fn runs_after(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}
