//! Starting devprof again as a child process, for work that must be isolated.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::sync::OnceLock;

use serde::Serialize;

use crate::error::Error;
use crate::system;

/// How to start devprof when it runs inside Python, as the command of the wheel does.
pub struct PythonHost {
    /// The interpreter and its arguments, to which a devprof command can be appended.
    pub words: Vec<OsString>,
    /// The `devprof` script of the installation, which the other machines of a cluster may share.
    pub script: PathBuf,
}

static PYTHON_HOST: OnceLock<PythonHost> = OnceLock::new();

/// Declares that this process is Python, so that its executable is not devprof.
pub fn set_python_host(host: PythonHost) {
    PYTHON_HOST.get_or_init(|| host);
}

/// Returns the first words of a command line that starts devprof.
pub(crate) fn words() -> Result<Vec<OsString>, Error> {
    if let Some(host) = PYTHON_HOST.get() {
        return Ok(host.words.clone());
    }
    // Unlike `current_exe`, this link stays valid if the binary is replaced during a long run.
    let link = PathBuf::from(format!("/proc/{}/exe", process::id()));
    if link.exists() {
        return Ok(vec![link.into()]);
    }
    let program = env::current_exe().map_err(|cause| Error::OwnProgram { cause })?;
    Ok(vec![program.into()])
}

/// Returns a function that makes commands which run `devprof SUBCOMMAND`.
pub fn command_factory(subcommand: &'static str) -> Result<impl Fn() -> Command + Sync, Error> {
    let words = words()?;
    Ok(move || {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(subcommand);
        command.envs(devprof_device::opencl::DRIVER_LIST.clone());
        command
    })
}

/// Returns a command that runs `devprof SUBCOMMAND`.
pub fn command(subcommand: &'static str) -> Result<Command, Error> {
    let make_command = command_factory(subcommand)?;
    Ok(make_command())
}

/// Starts `devprof SUBCOMMAND` so that it outlives the signals that end a job, and sends it `request`
/// as JSON.
pub(crate) fn start_with_request(
    subcommand: &'static str,
    request: &impl Serialize,
) -> io::Result<Child> {
    let message = serde_json::to_vec(request)?;
    let mut command = command(subcommand).map_err(io::Error::other)?;
    system::shield_from_signals(&mut command);
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // If the child has died already, its exit status says so.
        let _ = stdin.write_all(&message);
    }
    Ok(child)
}

/// Returns the path at which devprof is installed, or an empty path if that is unknown.
pub fn installed_path() -> PathBuf {
    match PYTHON_HOST.get() {
        Some(host) => host.script.clone(),
        None => env::current_exe().unwrap_or_default(),
    }
}
