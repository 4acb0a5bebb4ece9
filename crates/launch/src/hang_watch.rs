//! The thread behind `--watch-hang`, which notices that a job has stopped making progress.

use std::fs::File;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use devprof_console::say;
use devprof_record::folder::{self, MANIFEST};
use devprof_record::session::Session;
use devprof_trace::time_since_progress;

use crate::explain_hang::{self, Request};
use crate::watch_thread::WatchThread;

const LOOKS_PER_PATIENCE: u32 = 4;
const MIN_LOOK_PERIOD: Duration = Duration::from_millis(100);
const MAX_LOOK_PERIOD: Duration = Duration::from_secs(5);
/// A process that uses CUDA looks every 100 ms for a request to name its unfinished work.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

pub(crate) fn start(session: &Arc<Session>, patience: Duration) -> Option<WatchThread> {
    let period = (patience / LOOKS_PER_PATIENCE).clamp(MIN_LOOK_PERIOD, MAX_LOOK_PERIOD);
    let mut watch = Watch {
        session: Arc::clone(session),
        patience,
        period,
        last_progress: None,
        stall: None,
    };
    let started = WatchThread::start("hang watch", move |program| {
        while program.runs_after(period) {
            watch.look();
        }
    });
    if let Err(cause) = &started {
        say(&format!(
            "warning: --watch-hang is off, as no thread could be started ({cause}); \
             `devprof report` gives the same verdict while the program runs"
        ));
    }
    started.ok()
}

/// What has been done about the present lack of progress.
struct Stall {
    /// Each rank may have a `devprof record` of its own. The one that holds this lock speaks for all.
    speakers_lock: Option<File>,
    is_explained: bool,
}

struct Watch {
    session: Arc<Session>,
    patience: Duration,
    /// The time between two looks.
    period: Duration,
    /// It is `None` until the program's first event, so that a slow start is no hang.
    last_progress: Option<Instant>,
    stall: Option<Stall>,
}

impl Watch {
    fn look(&mut self) {
        let latest = self.quiet_time_of(self.session.part());
        let seen = latest.and_then(|since| Instant::now().checked_sub(since));
        self.last_progress = self.last_progress.max(seen);
        if self
            .last_progress
            .is_none_or(|it| it.elapsed() < self.patience)
        {
            if self.stall.take().is_some_and(|stall| stall.is_explained) {
                say("the program is making progress again");
            }
            return;
        }
        let mut stall = self.stall.take().unwrap_or_else(|| {
            self.session.note_hang();
            thread::sleep(TIME_TO_ANSWER);
            explain_hang::run(&self.request(false));
            Stall {
                speakers_lock: self.become_speaker(),
                is_explained: false,
            }
        });
        if stall.speakers_lock.is_some() && !stall.is_explained && self.is_whole_job_stalled() {
            explain_hang::run(&self.request(true));
            stall.is_explained = true;
        }
        self.stall = Some(stall);
    }

    fn quiet_time_of(&self, part: u32) -> Option<Duration> {
        time_since_progress(&folder::raw_part(self.session.trace(), part)).ok()?
    }

    /// The other parts' watches must also have had the time to notice it, and to be answered.
    fn is_whole_job_stalled(&self) -> bool {
        let parts = folder::unfinished_parts(self.session.trace());
        parts.into_iter().all(|part| {
            let needed = match part == self.session.part() {
                true => self.patience,
                false => self.patience + self.period + TIME_TO_ANSWER,
            };
            self.quiet_time_of(part).is_none_or(|time| time >= needed)
        })
    }

    /// Where files cannot be locked, every rank speaks.
    fn become_speaker(&self) -> Option<File> {
        let manifest = File::open(self.session.trace().join(MANIFEST)).ok()?;
        match manifest.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => None,
            _ => Some(manifest),
        }
    }

    fn request(&self, wants_verdict: bool) -> Request {
        Request {
            trace_folder: self.session.trace().into(),
            part: self.session.part(),
            stalled: self.patience,
            wants_verdict,
        }
    }
}
