//! The course of one recording, from checking the options to the program's exit status.

use std::io;
use std::iter;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use devprof_console::{say, short_path};
use devprof_live::LiveViews;
use devprof_record::claim::Claim;
use devprof_record::launcher::Launcher;
use devprof_record::session::Session;
use devprof_record::settings::{self, CaptureRanges, Limits, Trigger};

use crate::apis::{self, ApiChoice, Hooks};
use crate::empty_trace::RunFacts;
use crate::error::Error;
use crate::hang_watch;
use crate::host::HostWatch;
use crate::options::RecordOptions;
use crate::watcher::Watcher;
use crate::window::slow_steps::watch_slow_steps;
use crate::{conclude, program, system, window};

/// Runs and records a program, and returns the status that devprof should exit with.
///
/// If the program was killed by a signal, this process dies of the same signal and does not return.
pub fn record(options: &RecordOptions) -> Result<ExitCode, Error> {
    match Recording::prepare(options) {
        Ok(recording) => recording.run(),
        Err(error) => match Launcher::from_environment().rank {
            // A rank that failed would end the whole job, so it runs without being recorded.
            Some(rank) if error.is_local_to_machine() => {
                say(&format!("warning: rank {rank} runs unrecorded: {error}"));
                run_unrecorded(options)
            }
            _ => Err(error),
        },
    }
}

fn run_unrecorded(options: &RecordOptions) -> Result<ExitCode, Error> {
    let ending = system::run_unrecorded(plain_command(options))
        .map_err(|cause| cannot_start(options.program.as_ref(), cause))?;
    Ok(system::exit_as(ending))
}

fn plain_command(options: &RecordOptions) -> Command {
    let mut command = Command::new(&options.program);
    command.args(&options.arguments);
    command
}

fn cannot_start(program: &Path, cause: io::Error) -> Error {
    Error::Start {
        program: program.to_owned(),
        cause,
    }
}

/// A recording that has its folder and its hooks, and whose program has not started yet.
struct Recording<'a> {
    options: &'a RecordOptions,
    executable: PathBuf,
    command: Command,
    /// The command line as it is shown, with secrets masked.
    command_line: String,
    hooks: Hooks,
    live_views: LiveViews,
    session: Session,
    limits: Limits,
}

impl<'a> Recording<'a> {
    fn prepare(options: &'a RecordOptions) -> Result<Self, Error> {
        if options.duration == Some(Duration::ZERO) {
            return Err(Error::ZeroDuration);
        }
        let executable = program::find(&options.program)?;
        let mut command = plain_command(options);
        let hooks = apis::switch_on(&mut command, &executable, &options.apis, &options.hooks)?;
        let capture_ranges = options.capture.apply(&mut command, &hooks)?;
        let live_views = LiveViews::prepare(&options.live)?;

        // The folder is claimed last, so that `--force` removes nothing if an option is refused.
        let words = iter::once(&options.program).chain(&options.arguments);
        let command_line = devprof_text::command_line(words);
        let limits = options.limits();
        let session = claim_folder(options, limits, &command_line)?;
        command.env(settings::SESSION, session.folder());
        if let Some(ranges) = capture_ranges {
            session.set_capture_ranges(ranges);
        }
        if options.standby {
            window::keep_others_out(&session);
            session.set_capture_ranges(CaptureRanges {
                trigger: Trigger::Standby,
                max_count: u32::MAX,
            });
        }
        Ok(Self {
            options,
            executable,
            command,
            command_line,
            hooks,
            live_views,
            session,
            limits,
        })
    }

    fn run(mut self) -> Result<ExitCode, Error> {
        let options = self.options;
        let session = Arc::new(self.session);
        for gap in &self.hooks.gaps {
            say(gap);
        }

        if options.standby && !options.quiet {
            say(&format!(
                "standing by; to record, run `devprof window {} --next 10s` in another shell",
                short_path(session.trace())
            ));
        }

        let mut host = HostWatch::new(Arc::clone(&session), options.sample_period);
        if self.hooks.is_on(&apis::python::API) {
            host.listen_for_pauses(&mut self.command);
        }
        #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
        host.ask_for_task_ports(&mut self.command);
        let mut watcher =
            Watcher::new(&session, host, self.limits, &self.executable, options.quiet);
        let hang_watch = options
            .watch_hang
            .and_then(|patience| hang_watch::start(&session, patience));
        let slow_steps = options.slow_steps.as_ref();
        let slow_step_watch = slow_steps.and_then(|it| watch_slow_steps(&session, it));
        let outcome = self
            .live_views
            .show_during(session.folder(), &self.command_line, || {
                system::supervise(self.command, &mut watcher, options.wait_all)
            });
        drop(hang_watch);
        drop(slow_step_watch);
        let loaded = watcher.finish();
        let ending = match outcome {
            Ok(ending) => ending,
            Err(cause) => {
                conclude::abandon(&session);
                return Err(cannot_start(&self.executable, cause));
            }
        };
        session.set_ending(Some(ending));
        window::wait_for_windows(&session);
        if options.standby {
            // Its events are in the windows, so there is nothing to sum up or to miss.
            conclude::run(session, None, true);
            return Ok(system::exit_as(ending));
        }

        let facts = RunFacts {
            loaded,
            hooks: self.hooks,
            requested: options.apis.iter().map(ApiChoice::to_string).collect(),
            command_line: self.command_line,
            had_streams: !session.streams().is_empty(),
            has_time_window: !options.delay.is_zero() || options.duration.is_some(),
        };
        conclude::run(session, Some(facts), options.quiet);
        Ok(system::exit_as(ending))
    }
}

pub(crate) fn claim_folder(
    options: &RecordOptions,
    limits: Limits,
    command_line: &str,
) -> Result<Session, Error> {
    let mut claim = Claim::new(limits, command_line.into());
    claim.force = options.force;
    let Some(chosen) = &options.output else {
        let folder = program::default_output(&options.program, &options.arguments);
        let claimed = claim.at_or_after(&folder);
        return claimed.map_err(|cause| Error::FolderRefused { folder, cause });
    };
    let session = claim
        .at_chosen(chosen)
        .map_err(|cause| Error::FolderRefused {
            folder: chosen.clone(),
            cause,
        })?;
    devprof_record::notify_if_moved(&session, chosen);
    Ok(session)
}
