//! Joins the files that one process wrote one after another, as `torch.profiler` does for each cycle of its schedule.
//!
//! The beginning of a file tells whose it is, so files are grouped before any is read whole.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::RangeInclusive;

use devprof_trace::{Kind, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::stream::Stream;
use super::{Error, Extent, Source, chrome, link};

/// PyTorch's header, which has a line for each process group, and some events after it.
const HEAD_BYTES: usize = 512 << 10;

/// The sources that are read together: one, or all the files of one process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group(Vec<Source>);

/// What a group holds. It has several traces if its files turn out not to be cycles of one run.
#[derive(Default)]
pub struct Loaded {
    pub parts: Vec<(Trace, Extent)>,
    pub failures: Vec<(Source, Error)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Writer {
    host: Option<String>,
    rank: Option<u32>,
    pid: i64,
}

fn writer_of(source: &Source) -> Option<Writer> {
    let (Source::Named(path) | Source::Found(path)) = source else { return None };
    // A pipe can be read only once.
    if !path.is_file() || super::is_stdin(path) {
        return None;
    }
    let mut stream = Stream::open(Box::new(File::open(path).ok()?)).ok()?;
    if stream.peek(4096).trim_ascii_start().first() != Some(&b'{') {
        return None;
    }
    let head = Cursor::new(stream.peek(HEAD_BYTES).to_vec()).take(HEAD_BYTES as u64);
    let trace = link::finish(chrome::read(&mut Stream::open(Box::new(head)).ok()?).ok()?);
    let is_pytorchs = |&row: &usize| match trace.spans.kind[row] {
        Kind::Op | Kind::Call | Kind::Wait | Kind::Frame => true,
        _ => step_number(trace.name_of(row)).is_some(),
    };
    let row = (0..trace.spans.len()).find(is_pytorchs)?;
    let process = &trace.processes[trace.track_of(row).process as usize];
    Some(Writer { host: process.host.clone(), rank: process.rank, pid: process.pid? })
}

/// The groups keep the order of their first sources.
pub fn group(sources: Vec<Source>) -> Vec<Group> {
    if sources.len() == 1 {
        return vec![Group(sources)];
    }
    let writers: Vec<_> = sources.par_iter().map(writer_of).collect();
    let mut groups = Vec::<Group>::new();
    let mut places = FxHashMap::default();
    for (source, writer) in sources.into_iter().zip(writers) {
        let place = writer.map_or(groups.len(), |writer| *places.entry(writer).or_insert(groups.len()));
        match groups.get_mut(place) {
            Some(group) => group.0.push(source),
            None => groups.push(Group(vec![source])),
        }
    }
    groups
}

fn step_number(name: &str) -> Option<u64> {
    name.strip_prefix("ProfilerStep#")?.parse().ok()
}

fn step_numbers(trace: &Trace) -> Option<RangeInclusive<u64>> {
    let numbers = || trace.names.iter().filter_map(step_number);
    Some(numbers().min()?..=numbers().max()?)
}

/// A later cycle begins after the last has ended, and goes on counting steps. A program that is run again in a
/// container has the same process id, and counts from the start.
fn continues((earlier, until): &(Trace, Extent), (later, from): &(Trace, Extent)) -> bool {
    let steps = step_numbers(earlier).zip(step_numbers(later));
    until.is_over_before(from) && steps.is_none_or(|(earlier, later)| earlier.end() < later.start())
}

impl Group {
    pub fn title(&self) -> String {
        self.0.iter().map(Source::title).collect::<Vec<_>>().join(", ")
    }

    pub fn files(&self) -> usize {
        self.0.len()
    }

    pub fn load(&self) -> Loaded {
        let mut loaded = Loaded::default();
        let mut cycles = Vec::new();
        for source in &self.0 {
            match source.load() {
                Ok(trace) => {
                    let extent = Extent::of(&trace, source);
                    cycles.push((trace, extent));
                }
                Err(error) => loaded.failures.push((source.clone(), error)),
            }
        }
        cycles.sort_by_key(|(trace, _)| trace.capture.origin_ns);
        for cycle in cycles {
            match loaded.parts.last_mut().filter(|known| continues(known, &cycle)) {
                Some((trace, extent)) => {
                    trace.capture.cycles = trace.capture.cycles.max(1) + 1;
                    trace.append(cycle.0);
                    extent.extend_to(&cycle.1);
                }
                None => loaded.parts.push(cycle),
            }
        }
        loaded
    }
}
