//! The course of `devprof window`, from finding the recording to the saved trace.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use devprof_console::{say, short_path};
use devprof_record::sys::steady_ns;
use devprof_text::{counted, duration};
use devprof_trace::WindowRequest;

use super::error::WindowError;
use super::output::{Output, Saved};
use super::standby::OpenWindow;
use super::target::{RunningPart, Target};
use crate::system::Interrupts;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// PyTorch's hook looks at the window several times in this time.
const TIME_TO_NOTICE_OPENING: Duration = Duration::from_millis(200);
/// Loading CUPTI, or the symbols of large libraries, can take seconds.
const MAX_WAIT_FOR_HOOKS: Duration = Duration::from_secs(20);

/// Which time to save.
#[derive(Clone, Copy)]
pub enum Stretch {
    Next(Duration),
    Last(Duration),
}

/// The options of `devprof window`.
pub struct WindowOptions {
    /// The trace folder of the running recording.
    pub recording: PathBuf,
    pub stretch: Stretch,
    /// The folder of the new trace. By default it is beside the recording.
    pub output: Option<PathBuf>,
}

/// Saves a stretch of a running recording as a finished trace, and returns that trace's folder.
pub fn take_window(options: &WindowOptions) -> Result<PathBuf, WindowError> {
    let (Stretch::Next(length) | Stretch::Last(length)) = options.stretch;
    if length.is_zero() {
        return Err(WindowError::ZeroLength);
    }
    let mut target = Target::find(&options.recording)?;
    if matches!(options.stretch, Stretch::Last(_)) && target.stands_by() {
        return Err(WindowError::KeepsNothing(target.folder));
    }
    if let Some(kept) = target.kept_time().filter(|&kept| kept < length) {
        return Err(WindowError::LongerThanKept {
            folder: target.folder,
            kept: shown(kept),
        });
    }
    target.lock()?;
    // From here on Ctrl-C ends the window early, and what it holds by then is saved.
    let interrupts = Interrupts::catch().map_err(WindowError::Signals)?;
    let mut output = match &options.output {
        Some(folder) => Output::at(folder)?,
        None => Output::beside(&target.folder, "window")?,
    };
    if target.remote_parts > 0 {
        let ranks = counted(target.remote_parts as u64, "rank", "ranks");
        say(&format!(
            "warning: the window lacks {ranks} on other machines; take one on each machine"
        ));
    }

    let saved = match options.stretch {
        Stretch::Next(_) => save_next(&target, length, &interrupts, &mut output)?,
        Stretch::Last(_) => save_last(&target, length, &mut output)?,
    };
    if !saved.has_spans {
        say(&format!(
            "warning: no op, range or kernel began in that time; for one that began earlier and is \
             still open, run `devprof report {}`",
            short_path(&target.folder)
        ));
    }
    say(&format!(
        "saved a window that begins at {}; run `devprof report {}`",
        target.wall_time(saved.start_ns),
        short_path(&output.folder)
    ));
    Ok(output.folder.clone())
}

fn save_last(target: &Target, length: Duration, output: &mut Output) -> Result<Saved, WindowError> {
    let end_ns = steady_ns();
    let start_ns = end_ns.saturating_sub(nanoseconds(length));
    output.write(target, |part| part.past_window(start_ns..end_ns), None)
}

fn save_next(
    target: &Target,
    length: Duration,
    interrupts: &Interrupts,
    output: &mut Output,
) -> Result<Saved, WindowError> {
    let mut timer = Timer {
        window: OpenWindow::open(target)?,
        target,
        interrupts,
        early_end_ns: None,
    };
    if target.stands_by() {
        timer.wait_until_hooks_are_on();
    }
    if timer.early_end_ns.is_some() {
        timer.window.close(target);
        timer.window.discard_events();
        return Err(WindowError::EndedAtOnce);
    }
    let start_ns = steady_ns();
    say(&format!(
        "taking a window of {}; Ctrl-C ends it early",
        shown(length)
    ));
    let planned_end_ns = start_ns.saturating_add(nanoseconds(length));
    timer.wait_until(planned_end_ns);
    timer.window.close(target);

    let end_ns = timer.early_end_ns.unwrap_or(planned_end_ns);
    let request_of = |part: &RunningPart| WindowRequest {
        time: start_ns..end_ns.clamp(start_ns, planned_end_ns),
        opened_ns: part.session.is_standby().then_some(timer.window.opened_ns),
        session_before: Some(part.session.clone()),
        must_be_whole: true,
    };
    let saved = output.write(target, request_of, None);
    timer.window.discard_events();
    saved
}

/// Keeps a window open while it waits.
struct Timer<'a> {
    window: OpenWindow,
    target: &'a Target,
    interrupts: &'a Interrupts,
    /// It is set once something has ended the window before its time.
    early_end_ns: Option<u64>,
}

impl Timer<'_> {
    fn wait_until_hooks_are_on(&mut self) {
        let began = Instant::now();
        loop {
            self.wait_until(steady_ns() + nanoseconds(TIME_TO_NOTICE_OPENING));
            let unready = self.window.unready_processes();
            let is_ready = unready.is_empty() && self.window.are_samplers_ready();
            if is_ready || self.early_end_ns.is_some() {
                return;
            }
            if began.elapsed() >= MAX_WAIT_FOR_HOOKS {
                return warn_of_unready(unready.first().copied());
            }
        }
    }

    fn wait_until(&mut self, end_ns: u64) {
        while self.early_end_ns.is_none() && steady_ns() < end_ns {
            let time_left = Duration::from_nanos(end_ns.saturating_sub(steady_ns()));
            let is_interrupted = self.interrupts.comes_within(time_left.min(POLL_INTERVAL));
            if let Err(closed_ns) = self.window.renew() {
                say("warning: the window closed early, as this command was stopped for too long");
                self.early_end_ns = Some(closed_ns);
            } else if self.target.has_ended() {
                say("the program has ended, and the window with it");
                self.early_end_ns = Some(steady_ns());
            } else if is_interrupted {
                self.early_end_ns = Some(steady_ns());
            }
        }
    }
}

/// `pid` is a process that does not trace CUDA yet. Without one, it is the sampler that is late.
fn warn_of_unready(pid: Option<u32>) {
    match pid {
        Some(pid) => say(&format!(
            "warning: process {pid} has not begun to trace CUDA, so the window may lack its \
             kernels; check whether it is stopped"
        )),
        None => say(
            "warning: the sampler has not begun, so the window may lack samples of the host; \
             check whether `devprof record` is stopped",
        ),
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn shown(time: Duration) -> String {
    duration(time.as_nanos() as f64)
}
