//! Receives the program's pauses through a named pipe, and stores them with the samples.

use std::io;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use devprof_record::pause_pipe::{self, Receiver};
use devprof_sampler::SharedLog;
use tempfile::TempDir;

/// Dropping it stores the pauses that have been sent so far, and removes the pipe.
pub(super) struct Listener {
    receiver: Arc<Receiver>,
    thread: Option<JoinHandle<()>>,
    /// The trace may be on a file system that has no named pipes, so the pipe is not beside it.
    _folder: TempDir,
}

impl Listener {
    pub(super) fn start(command: &mut Command, log: SharedLog) -> io::Result<Self> {
        let folder = TempDir::with_prefix("devprof-pauses-")?;
        let path = std::path::absolute(folder.path().join("pipe"))?;
        let receiver = Arc::new(Receiver::create(&path)?);
        let of_thread = Arc::clone(&receiver);
        let thread = thread::Builder::new().spawn(move || {
            of_thread.receive(|pause| {
                let mut log = log.lock();
                log.push(pause);
                log.flush();
            });
        })?;
        command.env(pause_pipe::VARIABLE, path);
        Ok(Self {
            receiver,
            thread: Some(thread),
            _folder: folder,
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take().filter(|it| !it.is_finished()) {
            self.receiver.stop();
            let _ = thread.join();
        }
    }
}
