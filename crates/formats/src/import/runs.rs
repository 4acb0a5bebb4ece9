//! Tells whether traces are parts of one run, from which processes wrote them and when.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use devprof_text::duration;
use devprof_trace::{Trace, group_call};
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::source::Source;

const SECOND_NS: i64 = 1_000_000_000;
/// This is the start of 2015. An earlier time counts from a machine's boot or a program's start, so
/// it cannot be compared with the times of another file.
const MIN_WALL_CLOCK_NS: i64 = 1_420_070_400 * SECOND_NS;
/// The files of one run may be this far apart in time, since the clocks of hosts disagree.
const MAX_PAUSE_NS: i64 = SECOND_NS;
/// Files that state different ranks very likely belong together, so they may be much further apart.
const MAX_PAUSE_BETWEEN_RANKS_NS: i64 = 600 * SECOND_NS;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct ProcessIdentity {
    host: Option<String>,
    pid: i64,
}

/// The ranks and processes that a trace covers, and the time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    title: String,
    /// The trace folder that the trace is a part of, if devprof recorded it.
    recording: Option<PathBuf>,
    /// It is a flight recorder's dump, whose rank comes from its file's name.
    is_dump: bool,
    ranks: BTreeSet<u32>,
    world_size: Option<u32>,
    processes: BTreeSet<ProcessIdentity>,
    /// This is `None` if the trace has no spans.
    time: Option<Range<i64>>,
}

impl Extent {
    pub(super) fn of(trace: &Trace, source: &Source) -> Self {
        let mut ranks = BTreeSet::new();
        let mut processes = BTreeSet::new();
        for process in &trace.processes {
            if let Some(rank) = process.rank {
                ranks.insert(rank);
            }
            if let Some(pid) = process.pid {
                let host = process.host.clone();
                processes.insert(ProcessIdentity { host, pid });
            }
        }
        let recording = match source {
            Source::Recorded(part) => Some(part.folder().into()),
            Source::Named(_) | Source::Found(_) => None,
        };
        let end = (0..trace.spans.len()).map(|row| trace.spans.end(row)).max();
        Self {
            title: source.title(),
            recording,
            is_dump: trace.names.find(group_call::DUMP_MARK).is_some(),
            ranks,
            world_size: trace.capture.world_size,
            processes,
            time: end.map(|end| trace.capture.origin_ns..end),
        }
    }

    pub fn is_one_rank(&self) -> bool {
        self.ranks.len() == 1
    }

    /// The time from the end of this trace to the start of `later`. It is negative if they overlap.
    pub(super) fn pause_before(&self, later: &Self) -> Option<i64> {
        Some(later.start()?.saturating_sub(self.end()?))
    }

    pub(super) fn extend_to(&mut self, later: &Self) {
        if let (Some(time), Some(end)) = (&mut self.time, later.end()) {
            time.end = time.end.max(end);
        }
    }

    fn start(&self) -> Option<i64> {
        self.time.as_ref().map(|time| time.start)
    }

    fn end(&self) -> Option<i64> {
        self.time.as_ref().map(|time| time.end)
    }

    fn is_on_wall_clock(&self) -> bool {
        self.start().is_some_and(|start| start > MIN_WALL_CLOCK_NS)
    }
}

/// Why two traces are not of one run.
enum Conflict {
    SameRank(u32),
    DifferentWorldSizes { earlier: u32, later: u32 },
    SameProcess { pid: i64 },
    LongPause { ns: i64 },
}

impl Conflict {
    /// Finds what keeps two traces from being of one run, whatever else the run has.
    fn between(earlier: &Extent, later: &Extent) -> Option<Self> {
        if let Some(&rank) = earlier.ranks.intersection(&later.ranks).next() {
            return Some(Self::SameRank(rank));
        }
        if let (Some(earlier), Some(later)) = (earlier.world_size, later.world_size)
            && earlier != later
        {
            return Some(Self::DifferentWorldSizes { earlier, later });
        }
        let is_successive = earlier.pause_before(later).is_some_and(|ns| ns >= 0);
        if is_successive && earlier.ranks == later.ranks {
            let shared = earlier.processes.intersection(&later.processes).next()?;
            return Some(Self::SameProcess { pid: shared.pid });
        }
        None
    }

    /// Checks the pause between `last`, the part of a run that ended last, and a trace that began
    /// later.
    fn of_pause(last: &Extent, later: &Extent) -> Option<Self> {
        let max_pause_ns = if !last.ranks.is_empty() && !later.ranks.is_empty() {
            MAX_PAUSE_BETWEEN_RANKS_NS
        } else if last.recording.is_some() && later.recording.is_some() {
            0
        } else {
            MAX_PAUSE_NS
        };
        let ns = last.pause_before(later)?;
        (ns > max_pause_ns).then_some(Self::LongPause { ns })
    }

    fn describe(&self, earlier: &Extent, later: &Extent) -> String {
        let first = &earlier.title;
        let second = &later.title;
        match *self {
            Self::SameRank(rank) if earlier.is_dump && later.is_dump => format!(
                "{first} and {second} are both taken for rank {rank}, since the last number in a \
                 dump's name is its rank. If they are of one job, end each name with its rank, as \
                 in nccl_trace_rank_7"
            ),
            Self::SameRank(rank) => format!(
                "{first} and {second} are both rank {rank}, and are not successive cycles of one \
                 profiler"
            ),
            Self::DifferentWorldSizes { earlier, later } => {
                format!("{first} and {second} are of jobs with {earlier} and {later} ranks")
            }
            Self::SameProcess { pid } => {
                format!("{first} and {second} are separate captures of process {pid}")
            }
            Self::LongPause { ns } => {
                format!(
                    "{first} ended {} before {second} began",
                    duration(ns as f64)
                )
            }
        }
    }
}

/// Says why `part` cannot join a run, all of whose parts began no later than it did.
fn why_not_in_run(run: &[&Extent], part: &Extent) -> Option<String> {
    // `record` has already decided what may share a folder.
    if part.recording.is_some() && run.iter().any(|known| known.recording == part.recording) {
        return None;
    }
    for known in run {
        if let Some(conflict) = Conflict::between(known, part) {
            return Some(conflict.describe(known, part));
        }
    }
    if !part.is_on_wall_clock() {
        return None;
    }
    let comparable = run.iter().filter(|known| known.is_on_wall_clock());
    let last = comparable.max_by_key(|known| known.end())?;
    Some(Conflict::of_pause(last, part)?.describe(last, part))
}

struct Runs {
    /// For each part, the number of its run. The earliest run is 0.
    run_of_part: Vec<usize>,
    /// Why the second run is not a part of the first.
    why_several: Option<String>,
}

fn sort_into_runs(parts: &[Extent]) -> Runs {
    let mut by_start: Vec<usize> = (0..parts.len()).collect();
    by_start.sort_by_key(|&index| parts[index].start());

    let mut runs = Vec::<Vec<&Extent>>::new();
    let mut run_of_part = vec![0; parts.len()];
    let mut why_several = None;
    for index in by_start {
        let part = &parts[index];
        let latest_fit = runs
            .iter()
            .rposition(|run| why_not_in_run(run, part).is_none());
        if let Some(run) = latest_fit {
            run_of_part[index] = run;
            runs[run].push(part);
            continue;
        }
        if let [first_run] = &runs[..] {
            why_several = why_not_in_run(first_run, part);
        }
        run_of_part[index] = runs.len();
        runs.push(vec![part]);
    }
    Runs {
        run_of_part,
        why_several,
    }
}

/// Returns the number of each part's run. The earliest run is 0.
pub fn separate_runs(parts: &[Extent]) -> Vec<usize> {
    sort_into_runs(parts).run_of_part
}

/// Refuses parts of different runs, whose sums would mean nothing.
pub fn one_run(parts: &[Extent]) -> Result<(), Error> {
    match sort_into_runs(parts).why_several {
        Some(why) => Err(Error::SeveralRuns { why }),
        None => Ok(()),
    }
}
