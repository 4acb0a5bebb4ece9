//! Running the program where there are no Unix signals.
//!
//! Ctrl-C ends devprof as well as the program, and leaves the trace in its raw form.

use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use devprof_record::session::Ending;

use crate::watcher::Watcher;

/// The program's end is noticed at most this late.
const MAX_SLEEP: Duration = Duration::from_millis(100);

pub(crate) fn supervise(
    mut command: Command,
    watcher: &mut Watcher,
    _wait_all: bool,
) -> io::Result<Ending> {
    let mut program = command.spawn()?;
    watcher.program_started(program.id());
    loop {
        if let Some(status) = program.try_wait()? {
            return Ok(ending_of(status));
        }
        std::thread::sleep(watcher.poll(program.id()).min(MAX_SLEEP));
    }
}

pub(crate) fn run_unrecorded(mut command: Command) -> io::Result<Ending> {
    command.status().map(ending_of)
}

fn ending_of(status: ExitStatus) -> Ending {
    Ending::Exited(status.code().unwrap_or(1))
}

/// Never comes, as this system has no signals.
pub(crate) struct Interrupts;

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn comes_within(&self, timeout: Duration) -> bool {
        std::thread::sleep(timeout);
        false
    }
}

/// Does nothing, as this system has no signals.
pub(crate) fn shield_from_signals(_command: &mut Command) {}

/// Does nothing, as this system has no signals.
pub fn undo_python_signal_setup() {}

pub(crate) fn exit_as(ending: Ending) -> ExitCode {
    match ending {
        // An `ExitCode` holds only a byte, and Windows has wider statuses.
        Ending::Exited(code) => std::process::exit(code),
        _ => ExitCode::FAILURE,
    }
}
