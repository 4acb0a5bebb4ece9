//! Receives the program's pauses through a named pipe, and stores them with the samples.

use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, fs, io};

use devprof_record::pause_pipe::{self, Receiver};
use devprof_record::session::Session;
use devprof_sampler::SharedLog;
use tempfile::TempDir;

const FOLDER_PREFIX: &str = "devprof-pauses-";
const PIPE: &str = "pipe";
/// A younger pipe may be about to get its reader.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(10);

/// Dropping it stores the pauses that have been sent so far, and removes the pipe.
pub(super) struct Listener {
    receiver: Arc<Receiver>,
    thread: Option<JoinHandle<()>>,
    /// The trace may be on a file system that has no named pipes, so the pipe is not beside it.
    _folder: TempDir,
}

impl Listener {
    pub(super) fn start(
        command: &mut Command,
        session: Arc<Session>,
        log: SharedLog,
    ) -> io::Result<Self> {
        remove_abandoned_pipes();
        let folder = TempDir::with_prefix(FOLDER_PREFIX)?;
        let path = std::path::absolute(folder.path().join(PIPE))?;
        let receiver = Arc::new(Receiver::create(&path)?);
        let of_thread = Arc::clone(&receiver);
        let thread = thread::Builder::new().spawn(move || {
            of_thread.receive(|pause| {
                if session.is_between_windows() {
                    return;
                }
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

/// Removes what earlier recordings left behind when they were killed.
fn remove_abandoned_pipes() {
    let is_old_folder = |entry: &fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_dir);
        let age = metadata.and_then(|it| it.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age > MIN_ABANDONED_AGE)
    };
    for entry in fs::read_dir(env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        let pipe = entry.path().join(PIPE);
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX)
            && is_old_folder(&entry)
            && pause_pipe::is_abandoned(&pipe)
        {
            let _ = fs::remove_file(pipe).and_then(|()| fs::remove_dir(entry.path()));
        }
    }
}
