//! The figures about the capture, and the lines that state them.

use std::ops::Range;

use devprof_table::{Document, Fit, Medium, Paragraph, Row, Tone};
use devprof_text::{count, counted};
use serde::{Deserialize, Serialize};

use crate::intervals::add;
use crate::intervals::length;
use crate::labels::time;

/// How complete the trace is. It is about the whole trace, whatever is selected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Row)]
pub struct CaptureRow {
    /// False if anything is known to be missing from the ranks that were given.
    pub complete: bool,
    /// The spans, device work, memory events and counter samples that are here.
    pub events: u64,
    /// The samples of the host's threads. One stands for all the time in which its thread did not run.
    pub samples: u64,
    /// Events that were sent and are not here, for lack of room or through damage.
    pub dropped: u64,
    /// Events that were repaired, and stray records that were passed over.
    pub repaired: u64,
    /// Events that `--keep-last` removed.
    pub discarded: u64,
    /// Device work that failed, or whose time was never given.
    pub untimed: u64,
    /// Spans and device work with no end. The table `unfinished` names each.
    pub unfinished: u64,
    /// How many processes have events, or where none has, how many were sampled.
    pub processes: u64,
    /// The most cycles of a profiler that were joined into one process, or 1.
    pub cycles: u32,
    /// The selected kernels and copies whose launch is not in the trace. They are in no op or
    /// range.
    pub without_launch: u64,
    /// The time of those. A warning says so from 1% of the device time, unless no work has a
    /// launch.
    pub without_launch_ns: i64,
    /// The time from the beginning to the last event, in the longest part.
    pub duration_ns: i64,
    /// Where the stretch that was kept begins, if a window, `--keep-last` or a cut left only that.
    pub kept_from_ns: Option<i64>,
    /// Where the stretch that was kept ends. Self times stop at both of its ends.
    pub kept_to_ns: Option<i64>,
    /// The command that was recorded.
    pub command: Option<String>,
    /// What the flags have narrowed the report to, in words.
    pub selection: Option<String>,
    /// Each reason why the capture is incomplete, and then anything else that bears on the figures.
    pub warnings: Vec<String>,
}

impl CaptureRow {
    pub(super) fn merge(&mut self, other: Self) {
        self.events = self.events.saturating_add(other.events);
        self.samples = self.samples.saturating_add(other.samples);
        self.dropped = self.dropped.saturating_add(other.dropped);
        self.repaired = self.repaired.saturating_add(other.repaired);
        self.discarded = self.discarded.saturating_add(other.discarded);
        self.untimed = self.untimed.saturating_add(other.untimed);
        self.unfinished += other.unfinished;
        self.processes += other.processes;
        self.cycles = self.cycles.max(other.cycles);
        self.without_launch += other.without_launch;
        add(&mut self.without_launch_ns, other.without_launch_ns);
        self.duration_ns = self.duration_ns.max(other.duration_ns);
        self.kept_from_ns = self.kept_from_ns.max(other.kept_from_ns);
        self.kept_to_ns = self.kept_to_ns.max(other.kept_to_ns);
        self.command = self.command.take().or(other.command);
    }

    pub(crate) fn describe(&self, document: &mut Document) {
        let tone = if self.complete {
            Tone::Strong
        } else {
            Tone::Alert
        };
        document.paragraph(Paragraph {
            anchor: Some("verdict"),
            ..Paragraph::new(self.verdict()).tone(tone)
        });
        // A page has the command as its title.
        if let Some(command) = &self.command {
            let line = Paragraph::new(command).lead("  $ ").fit(Fit::Cut);
            document.only(Medium::Text, |text| text.paragraph(line));
        }
        if let Some(selection) = &self.selection {
            document.paragraph(Paragraph::new(format!("Only {selection}")).lead("  "));
        }
        document.warnings(&self.warnings);
    }

    fn verdict(&self) -> String {
        let mut verdict = if !self.complete {
            format!("Capture INCOMPLETE: {}", self.contents())
        } else if self.events == 0 && self.samples == 0 {
            "Capture empty: no events".into()
        } else {
            format!("Capture complete: {}", self.contents())
        };
        if self.cycles > 1 {
            verdict += &format!(", in {} profiler cycles", self.cycles);
        }
        if self.repaired > 0 {
            verdict += &format!(", {} repaired", count(self.repaired));
        }
        verdict
    }

    fn contents(&self) -> String {
        let events = match self.events {
            0 if self.samples > 0 => counted(self.samples, "sample", "samples"),
            events => counted(events, "event", "events"),
        };
        let processes = counted(self.processes, "process", "processes");
        if self.kept_from_ns.is_none() && self.kept_to_ns.is_none() {
            return format!("{events} from {processes} over {}", time(self.duration_ns));
        }
        let kept = self.kept();
        // A window's times count from its own start.
        if self.kept_from_ns == Some(0) {
            return format!("{events} from {processes} over {}", time(kept.end));
        }
        let [from, to] = [kept.start, kept.end].map(|ns| self.moment(ns));
        format!("{events} from {processes}, between {from} and {to} of the run")
    }

    fn kept(&self) -> Range<i64> {
        self.kept_from_ns.unwrap_or(0)..self.kept_to_ns.unwrap_or(self.duration_ns)
    }

    /// Writes a time of the run. Late in a long run, that takes more digits to place it in a short trace.
    pub(crate) fn moment(&self, ns: i64) -> String {
        const NS_PER_S: f64 = 1e9;
        let kept_ns = length(&self.kept()).max(1);
        if (ns as f64) < NS_PER_S || kept_ns > ns / 10 {
            return time(ns);
        }
        let hundredth_s = kept_ns as f64 / 100.0 / NS_PER_S;
        let decimals = (-hundredth_s.log10()).ceil().clamp(1.0, 6.0) as usize;
        format!("{:.decimals$} s", ns as f64 / NS_PER_S)
    }
}
