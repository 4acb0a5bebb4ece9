//! Watches the program's host side from devprof's own threads: one samples it, and another receives
//! the pauses that its hooks time.

#[cfg(unix)]
mod pauses;

use std::io;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use devprof_record::session::Session;
#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
use devprof_record::task_port;
use devprof_sampler::{Job, SharedLog, UNSUPPORTED};

/// Dropping it stops its threads, and writes what they still hold.
pub(crate) struct HostWatch {
    session: Arc<Session>,
    log: SharedLog,
    /// It is `None` if the user has turned sampling off.
    sample_period: Option<Duration>,
    /// The sampler's thread, which runs until the sender is dropped.
    sampler: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    #[cfg(unix)]
    pauses: Option<pauses::Listener>,
    /// The sampler takes this when it starts.
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    task_ports: Option<task_port::Receiver>,
}

impl HostWatch {
    pub(crate) fn new(session: Arc<Session>, sample_period: Option<Duration>) -> Self {
        Self {
            log: SharedLog::new(Arc::clone(&session)),
            session,
            sample_period,
            sampler: None,
            #[cfg(unix)]
            pauses: None,
            #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
            task_ports: None,
        }
    }

    /// Makes the pipe for pauses, and tells the program where it is.
    pub(crate) fn listen_for_pauses(&mut self, _command: &mut Command) {
        #[cfg(unix)]
        match pauses::Listener::start(_command, Arc::clone(&self.session), self.log.clone()) {
            Ok(listener) => self.pauses = Some(listener),
            Err(cause) => self.log.lock().warn(&format!(
                "Python's collections and compiles are not timed, as no pipe could be made: \
                 {cause}. Set TMPDIR to a folder of yours"
            )),
        }
    }

    /// Makes the service to which the program's processes hand their task ports, and names it to them.
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    pub(crate) fn ask_for_task_ports(&mut self, command: &mut Command) {
        if self.sample_period.is_none() {
            return;
        }
        match task_port::Receiver::create() {
            Ok(receiver) => {
                command.env(task_port::VARIABLE, receiver.service_name());
                self.task_ports = Some(receiver);
            }
            Err(cause) => self.log.lock().warn(&format!(
                "the host's samples have no stacks, as {cause}. Run devprof outside any sandbox"
            )),
        }
    }

    /// Begins to sample a process and its descendants.
    pub(crate) fn sample(&mut self, pid: u32) {
        let Some(period) = self.sample_period else {
            return;
        };
        let outcome = match UNSUPPORTED {
            Some(reason) => Err(io::Error::other(reason)),
            None => self.start_sampler(pid, period),
        };
        if let Err(cause) = outcome {
            self.log.lock().warn(&format!(
                "the host's threads are not sampled: {cause}. For the lines of a PyTorch program, \
                 record with --torch lines; --sample-rate 0 hides this warning"
            ));
        }
    }

    fn start_sampler(&mut self, pid: u32, period: Duration) -> io::Result<()> {
        let (sender, stop) = mpsc::channel();
        let job = Job {
            pid,
            period,
            session: Arc::clone(&self.session),
            log: self.log.clone(),
            stop,
            #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
            task_ports: self.task_ports.take(),
        };
        let builder = thread::Builder::new().name("sampler".into());
        let thread = builder.spawn(|| devprof_sampler::sample_until_stopped(job))?;
        self.sampler = Some((sender, thread));
        Ok(())
    }
}

impl Drop for HostWatch {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.sampler.take() {
            drop(sender);
            let _ = thread.join();
        }
        #[cfg(unix)]
        drop(self.pauses.take());
        self.log.lock().flush();
    }
}
