//! Parsing a command line, running its command, and turning the outcome into an exit status.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use devprof_console::say;
use devprof_launch::own_process::{self, PythonHost};

use crate::command_line::{Command, CommandLine};
use crate::commands::probe;
use crate::flags::llama;
use crate::manual;
use crate::status::BAD_INPUT;

/// Runs a command line, whose first word is the program's name.
pub fn run(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut words: Vec<_> = words.into_iter().collect();
    llama::double_single_dashes(&mut words);
    let command = match CommandLine::try_parse_from(words) {
        Ok(command_line) => command_line.command,
        // clap returns the help and the version as errors too, which go to stdout.
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() {
                BAD_INPUT.into()
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    if command.opens_drivers() {
        silence_wayland_errors();
    }
    #[cfg(unix)]
    if command.writes_drafts() {
        crate::interrupt::remove_drafts_on_signal();
    }
    dispatch(command).unwrap_or_else(|error| {
        say(&format!("error: {error}"));
        BAD_INPUT.into()
    })
}

/// Runs a command line inside Python as the binary would, and returns its exit status. `arguments`
/// does not start with the program's name.
pub fn run_in_python(host: PythonHost, arguments: Vec<OsString>) -> u8 {
    own_process::set_python_host(host);
    devprof_launch::undo_python_signal_setup();
    let status = run(std::iter::once("devprof".into()).chain(arguments));
    // An `ExitCode` can be compared, but does not give up its number.
    (0..=u8::MAX)
        .find(|&number| ExitCode::from(number) == status)
        .unwrap_or(BAD_INPUT)
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(arguments) => arguments.run(),
        Command::Record(arguments) => arguments.run(),
        Command::Window(arguments) => arguments.run(),
        Command::Report(arguments) => arguments.run(),
        Command::View(arguments) => arguments.run(),
        Command::Diff(arguments) => arguments.run(),
        Command::Whatif(arguments) => arguments.run(),
        Command::Export(arguments) => arguments.run(),
        Command::Devices(arguments) => arguments.run(),
        Command::Hardware(arguments) => arguments.run(),
        Command::Probe(arguments) => arguments.run(),
        Command::Model(arguments) => arguments.run(),
        Command::Predict(arguments) => arguments.run(),
        Command::Plan(arguments) => arguments.run(),
        Command::Bench(arguments) => arguments.run(),
        Command::Tune(arguments) => arguments.run(),
        Command::Finish(arguments) => arguments.run(),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man => manual::print_man_page(),

        Command::ConcludeRecording => Ok(devprof_launch::conclude::serve()?),
        Command::ExplainHang => Ok(devprof_launch::explain_hang::serve()?),
        Command::SaveSlowStep => Ok(devprof_launch::window::slow_steps::serve()?),
        Command::CheckWorkload { api, device } => {
            devprof_launch::check::serve_workload(&api, &device)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::ProbeWorker => Ok(devprof_probe::serve()),
        Command::ProbeAgent => probe::serve_agent(),
        Command::ProbeRequest => probe::serve_request(),
        Command::TuningWorker => devprof_tune::spec::serve(),
    }
}

/// Mesa looks for a Wayland display. On a machine with no login session that prints errors, unless
/// a display is named.
fn silence_wayland_errors() {
    if env::var_os("XDG_RUNTIME_DIR").is_none() && env::var_os("WAYLAND_DISPLAY").is_none() {
        // SAFETY: no other thread has been started yet.
        unsafe { env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
}
