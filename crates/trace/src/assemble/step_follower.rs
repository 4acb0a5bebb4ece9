//! Times the steps of a running program, for `--save-slow-steps`.
//!
//! It may run for weeks beside a busy program, so it decodes each chunk about once and builds no trace.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use devprof_record::clock::Ticks;
use devprof_record::format::{Entry, EventId, Kind, OPTIMIZER_STEP, Record, ggml};
use devprof_record::read;
use devprof_record::session::Snapshot;
use rustc_hash::FxHashMap;

use super::declarations::Declarations;
use super::session::prepare;

/// Steps that never end must not fill the memory.
const MAX_OPEN_STEPS: usize = 100_000;
/// ggml marks each graph as it begins, so the time between two marks includes a server's idle time.
/// The range of the same name is timed instead.
const GGML_GRAPHS: [&str; 3] = [ggml::PREFILL, ggml::DECODE, ggml::GRAPH];

pub struct StepFollower {
    folder: PathBuf,
    /// If it is given, the steps are the ranges and ops whose names begin with it.
    step_name: Option<String>,
    /// A stream is known by its process and by when it began.
    streams: FxHashMap<(u32, u64), StreamSteps>,
}

impl StepFollower {
    /// `folder` holds a session's raw files.
    pub fn new(folder: &Path, step_name: Option<&str>) -> Self {
        Self {
            folder: folder.into(),
            step_name: step_name.map(String::from),
            streams: FxHashMap::default(),
        }
    }

    /// Returns the time of each step that has ended since the last look, on the steady clock.
    pub fn look(&mut self) -> io::Result<Vec<Range<u64>>> {
        let mut streams = read::streams(&self.folder)?;
        let session = Snapshot::read(&self.folder).map_err(io::Error::other)?;
        let (builder, declarations) = prepare(&streams, Some(&session))?;
        let mut earlier = std::mem::take(&mut self.streams);
        let mut steps = Vec::new();
        for (stream, declarations) in streams.iter_mut().zip(&declarations) {
            let id = (stream.pid, stream.began_ns);
            let mut state = earlier.remove(&id).unwrap_or_default();
            let names = Names {
                declarations,
                step_name: self.step_name.as_deref(),
            };
            steps.append(&mut state.read(stream, &names)?);
            self.streams.insert(id, state);
        }

        let clock = builder.clock;
        let steady_ns = |ticks| {
            let since_origin = clock.ns(ticks) - clock.origin_ns;
            session.origin.ns.saturating_add_signed(since_origin)
        };
        let times = steps.into_iter();
        Ok(times
            .map(|step| steady_ns(step.start)..steady_ns(step.end))
            .collect())
    }
}

/// What the beginning of a span means for the steps.
enum Role {
    /// It lies between two steps.
    Mark {
        is_optimizers: bool,
    },
    WholeStep,
    /// It is a whole step, unless a wait for its device follows.
    GgmlGraph,
    GgmlWait,
}

struct Names<'a> {
    declarations: &'a Declarations,
    step_name: Option<&'a str>,
}

impl Names<'_> {
    fn role(&self, kind: Kind, site: u32, own_name: &str) -> Option<Role> {
        let name = || match self.declarations.sites.get(&site) {
            Some(site) => site.name.as_str(),
            None => own_name,
        };
        if let Some(prefix) = self.step_name {
            let is_step = matches!(kind, Kind::Range | Kind::Op) && name().starts_with(prefix);
            return is_step.then_some(Role::WholeStep);
        }
        match kind {
            Kind::Step if GGML_GRAPHS.contains(&name()) => Some(Role::GgmlGraph),
            Kind::Step => Some(Role::Mark {
                is_optimizers: name() == OPTIMIZER_STEP,
            }),
            Kind::Wait if name() == ggml::SYNCHRONIZE => Some(Role::GgmlWait),
            _ => None,
        }
    }
}

#[derive(Default)]
struct StreamSteps {
    lanes: FxHashMap<u32, LaneProgress>,
    /// For each span whose end will end a step, when that step began.
    open: FxHashMap<EventId, Ticks>,
    has_own_marks: bool,
}

#[derive(Default)]
struct LaneProgress {
    /// The chunk that was being written at the last look.
    chunk: u64,
    /// Events from this number on have not been seen.
    next_number: u64,
    last_mark: Option<Ticks>,
    last_ggml_graph: Option<Ticks>,
    /// The range of a ggml graph is the event after its mark.
    expects_ggml_range: bool,
}

impl StreamSteps {
    fn read(&mut self, stream: &mut read::Stream, names: &Names) -> io::Result<Vec<Range<Ticks>>> {
        let mut steps = Vec::new();
        // Another thread's lane, which may be read later, has the beginnings of these.
        let mut foreign_ends = Vec::new();
        for lane in &mut stream.lanes {
            let mut progress = self.lanes.remove(&lane.number).unwrap_or_default();
            lane.skip_to(progress.chunk);
            lane.read(|records| {
                for entry in records {
                    match entry.record {
                        Record::End { of } if of.lane() != lane.number => {
                            foreign_ends.push((of, entry.at));
                        }
                        Record::End { of } => steps.extend(self.end(of, entry.at)),
                        _ => steps.extend(self.begin(&entry, &mut progress, names)),
                    }
                }
            })?;
            progress.chunk = lane.sequence().unwrap_or(progress.chunk);
            self.lanes.insert(lane.number, progress);
        }
        for (id, at) in foreign_ends {
            steps.extend(self.end(id, at));
        }
        Ok(steps)
    }

    /// Returns the step that the entry ends, if it is a mark.
    fn begin(
        &mut self,
        entry: &Entry,
        progress: &mut LaneProgress,
        names: &Names,
    ) -> Option<Range<Ticks>> {
        let Record::Begin {
            kind, site, name, ..
        } = entry.record
        else {
            return None;
        };
        let number = entry.id.number();
        if number < progress.next_number {
            return None;
        }
        progress.next_number = number + 1;
        if std::mem::take(&mut progress.expects_ggml_range) && kind == Kind::Range {
            self.keep_open(entry.id, entry.at);
            return None;
        }
        match names.role(kind, site, name)? {
            // As in a report, the program's own marks win over those of its optimizers.
            Role::Mark { is_optimizers } if is_optimizers && self.has_own_marks => {}
            Role::Mark { is_optimizers } => {
                self.has_own_marks |= !is_optimizers;
                let previous = progress.last_mark.replace(entry.at)?;
                return Some(previous..entry.at);
            }
            Role::WholeStep => self.keep_open(entry.id, entry.at),
            Role::GgmlGraph => {
                progress.last_ggml_graph = Some(entry.at);
                progress.expects_ggml_range = true;
            }
            Role::GgmlWait => self.keep_open(entry.id, progress.last_ggml_graph.take()?),
        }
        None
    }

    fn keep_open(&mut self, id: EventId, began: Ticks) {
        if self.open.len() >= MAX_OPEN_STEPS {
            self.open.clear();
        }
        self.open.insert(id, began);
    }

    fn end(&mut self, id: EventId, at: Ticks) -> Option<Range<Ticks>> {
        Some(self.open.remove(&id)?..at)
    }
}
