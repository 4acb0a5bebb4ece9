//! Counts what a recording lacks, and puts it into words.

use std::io;

use devprof_record::room::Shortage;
use devprof_record::session::{Ending, Snapshot};
use devprof_record::sys;
use devprof_text::{bytes, counted};

use super::endings::AbruptEndings;
use crate::{Capture, Trace};

#[derive(Default)]
pub(super) struct Losses {
    /// How many events were written and cannot be read.
    pub(super) dropped: u64,
    /// How many events were removed to make room for later ones.
    pub(super) discarded: u64,
    /// How many places in the raw files are damaged or cut.
    pub(super) damaged: u64,
    /// How many ends have no beginning, or come before it.
    pub(super) strays: u64,
    /// How many launches have no device time.
    pub(super) untimed: u64,
    /// The trace is only of a window, so events that were discarded before it are no loss.
    pub(super) is_discarding_intended: bool,
}

impl Losses {
    /// Removes the memory events and counter samples at the times that `is_removed` accepts, and
    /// counts them.
    pub(super) fn discard_samples(&mut self, trace: &mut Trace, is_removed: impl Fn(i64) -> bool) {
        let memory = trace
            .memory
            .extract_if(.., |event| is_removed(event.time_ns));
        // A memory event of no bytes only restates a total, and was never counted as an event.
        self.discarded += memory.filter(|event| event.bytes != 0).count() as u64;
        let samples = trace
            .counters
            .extract_if(.., |sample| is_removed(sample.time_ns));
        self.discarded += samples.count() as u64;
    }

    /// Writes the counts and their explanations into the capture.
    pub(super) fn describe(
        &self,
        capture: &mut Capture,
        session: Option<&Snapshot>,
        is_running: bool,
        abrupt: &AbruptEndings,
    ) {
        self.set_counts(capture, session);

        // How the run ended comes first, since it may explain the other gaps.
        let mut gaps = match session {
            Some(session) => session_gaps(session, is_running, abrupt),
            None => vec![
                "the session file is missing or damaged, so how the run ended is unknown".into(),
            ],
        };
        // Spans whose ends found no room are dropped too, and are no sign of damage.
        let has_lost_ends = session.is_some_and(|session| session.lost_ends > 0);
        if self.damaged > 0 || (self.dropped > 0 && !has_lost_ends) {
            let places = counted(self.damaged.max(1), "place", "places");
            gaps.push(format!("raw files are damaged, cut or missing in {places}"));
        }
        let lacks_middle = session.is_some_and(|session| session.middle_removed.is_some());
        if capture.discarded > 0 && !lacks_middle {
            let events = counted(capture.discarded, "earlier event", "earlier events");
            gaps.push(format!("keep-last discarded {events}"));
        }
        if self.untimed > 0 {
            let launches = counted(self.untimed, "launch has", "launches have");
            gaps.push(format!(
                "{launches} no device time: the work failed, or its time was never given"
            ));
        }
        gaps.append(&mut capture.gaps);
        capture.gaps = gaps;

        if has_exited_with_0(session)
            && let Some(endings) = abrupt.describe()
        {
            capture
                .warnings
                .push(format!("{endings}, though the program exited with 0"));
        }
    }

    fn set_counts(&self, capture: &mut Capture, session: Option<&Snapshot>) {
        capture.dropped = self.dropped;
        capture.discarded = self.discarded;
        if let Some(session) = session {
            capture.dropped = capture.dropped.saturating_add(session.dropped);
            capture.discarded = capture.discarded.saturating_add(session.discarded);
        }
        // The end of an event that is already counted as gone is no further loss.
        let has_all_events = capture.dropped == 0 && capture.discarded == 0;
        capture.repaired = if has_all_events { self.strays } else { 0 };
        capture.untimed += self.untimed;
        if self.is_discarding_intended {
            capture.discarded = 0;
        }
    }
}

pub(super) fn has_exited_with_0(session: Option<&Snapshot>) -> bool {
    session.is_some_and(|session| session.ending == Some(Ending::Exited(0)))
}

/// Returns the gaps that the session file tells of.
fn session_gaps(session: &Snapshot, is_running: bool, abrupt: &AbruptEndings) -> Vec<String> {
    let mut gaps = Vec::new();
    // Once its window is over, a running program has nothing more to add.
    let is_past_window = is_running && sys::steady_ns() >= session.window.end;
    if !is_past_window && let Some(gap) = describe_ending(session.ending, is_running, abrupt) {
        gaps.push(gap);
    }
    if let Some(shortage) = session.stall
        && (session.dropped > 0 || session.lost_ends > 0)
    {
        let why = explain_shortage(shortage, session);
        gaps.push(format!("some events could not be written: {why}"));
    }
    if session.is_closed {
        let gap = "processes that the program left were still running when the recording was \
                   finished; --wait-all waits for them";
        gaps.push(gap.into());
    }
    gaps
}

/// Returns `None` for an ending by which no events were lost.
fn describe_ending(
    ending: Option<Ending>,
    is_running: bool,
    abrupt: &AbruptEndings,
) -> Option<String> {
    match ending {
        None if is_running => {
            Some("the program is still running, or the devprof that started it was killed".into())
        }
        None => Some("the recording never ended: the program or devprof was killed".into()),
        Some(Ending::Signalled(signal)) => Some(format!(
            "the program was ended by signal {signal}; device work that it had not waited for may \
             be missing"
        )),
        Some(Ending::Exited(code)) if code != 0 => {
            let endings = abrupt.describe()?;
            Some(format!("the program exited with {code}, and {endings}"))
        }
        Some(_) => None,
    }
}

/// Returns the cause of a shortage of room, and its remedy.
pub(super) fn explain_shortage(shortage: Shortage, session: &Snapshot) -> String {
    const NO_ERRNO: i32 = 0;
    match shortage {
        Shortage::SizeCap => {
            let cap = bytes(session.max_bytes);
            format!(
                "the recording reached the size cap of {cap}; raise --max-size, or use \
                     --keep-last or --duration"
            )
        }
        Shortage::LowDisk => {
            "the disk is nearly full, and devprof leaves its free space to the program; \
             record to another disk"
                .into()
        }
        Shortage::WriteFailed(NO_ERRNO) => "a process reached a limit of the system, such \
                                            as `ulimit -f`"
            .into(),
        Shortage::WriteFailed(errno) => {
            let cause = io::Error::from_raw_os_error(errno);
            format!("{cause}; check the disk's free space and the program's limits")
        }
    }
}
