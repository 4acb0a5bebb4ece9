//! Reads the sampler's files into the trace's samples and pauses.

use std::fs;
use std::io;
use std::path::Path;

use devprof_record::format::host_record::{HostRecord, NoBlock, take_block};
use devprof_record::samples;
use rustc_hash::FxHashMap;

use super::builder::{Builder, non_empty};
use crate::{CounterTrack, NameId, Pause, Sample, StackFrame, StackId, vocabulary};

/// A sample stands for no more than this. A longer wait for the next means that devprof was stopped.
const MAX_SAMPLE_NS: i64 = 5_000_000_000;

/// What one file has declared, in the order of their numbers.
#[derive(Default)]
struct Declared {
    texts: Vec<NameId>,
    stacks: Vec<StackId>,
    tracks: Vec<u32>,
    time_us: i64,
}

/// Looks up a declaration by its number, which counts from 1.
fn numbered<T: Copy>(declared: &[T], number: u32) -> Option<T> {
    declared.get(number.checked_sub(1)? as usize).copied()
}

struct Reader<'a> {
    builder: &'a mut Builder,
    declared: Declared,
    /// For each track, its latest sample, whose length is not yet known.
    open: FxHashMap<u32, Sample>,
    /// When the sampler was last known to be at work.
    alive_ns: i64,
}

/// Returns whether some samples are missing, because their files were removed or are damaged.
pub(super) fn read_sample_files(builder: &mut Builder, folder: &Path) -> io::Result<bool> {
    let mut reader = Reader {
        builder,
        declared: Declared::default(),
        open: FxHashMap::default(),
        alive_ns: i64::MIN,
    };
    let mut lacks_some = false;
    let mut expected_number = 0;
    for (number, path) in samples::list(folder) {
        let bytes = match fs::read(path) {
            // The sampler has removed it since it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            outcome => outcome?,
        };
        if number != expected_number {
            lacks_some = true;
            reader.close_all();
        }
        expected_number = number.saturating_add(1);
        if reader.read_file(&bytes).is_none() {
            lacks_some = true;
            reader.close_all();
        }
    }
    reader.close_all();
    Ok(lacks_some)
}

impl Reader<'_> {
    /// Returns `None` if the file is damaged. What came before the damage is kept.
    fn read_file(&mut self, mut bytes: &[u8]) -> Option<()> {
        self.declared = Declared::default();
        loop {
            let mut records = match take_block(&mut bytes) {
                Ok(records) => records,
                Err(NoBlock::Incomplete) => return Some(()),
                Err(NoBlock::Damaged) => return None,
            };
            while !records.is_empty() {
                self.add(HostRecord::take(&mut records)?)?;
            }
        }
    }

    fn add(&mut self, record: HostRecord) -> Option<()> {
        let trace = &mut self.builder.trace;
        let declared = &mut self.declared;
        match record {
            HostRecord::Text { text } => declared.texts.push(trace.names.intern(text)),
            HostRecord::Frame {
                caller,
                function,
                file,
                line,
            } => {
                let stack = trace.stacks.intern(StackFrame {
                    caller: numbered(&declared.stacks, caller),
                    function: numbered(&declared.texts, function)?,
                    file: numbered(&declared.texts, file),
                    line: (line > 0).then_some(line),
                });
                declared.stacks.push(stack);
            }
            HostRecord::Thread {
                pid,
                started,
                parent_pid,
                rank,
                program,
                id,
                name,
            } => {
                let index = self.builder.sampled_process(pid, started, rank);
                let process = &mut self.builder.trace.processes[index as usize];
                process.parent_pid = Some(parent_pid.into());
                process.name = non_empty(program).or(process.name.take());
                declared.tracks.push(self.builder.thread(index, id, name));
            }
            HostRecord::Sample {
                later_us,
                thread,
                state,
                has_gil,
                stack,
            } => {
                let sample = Sample {
                    track: numbered(&declared.tracks, thread)?,
                    stack: numbered(&declared.stacks, stack),
                    start_ns: self.advance(later_us),
                    duration_ns: 0,
                    state,
                    is_exact: false,
                    has_gil,
                };
                self.close(sample.track, sample.start_ns, false);
                self.open.insert(sample.track, sample);
            }
            HostRecord::Unchanged { later_us, thread } => {
                let track = numbered(&declared.tracks, thread)?;
                let start_ns = self.advance(later_us);
                if let Some(sample) = self.close(track, start_ns, true) {
                    self.open.insert(track, Sample { start_ns, ..sample });
                }
            }
            HostRecord::Gone { later_us, thread } => {
                let track = numbered(&declared.tracks, thread)?;
                let end_ns = self.advance(later_us);
                self.close(track, end_ns, false);
            }
            HostRecord::Alive { later_us } => self.alive_ns = self.advance(later_us),
            HostRecord::Throttled {
                later_us,
                thread,
                total_ns,
            } => {
                let counter = CounterTrack {
                    process: trace.tracks[numbered(&declared.tracks, thread)? as usize].process,
                    device: None,
                    name: trace.names.intern(vocabulary::THROTTLED),
                    unit: Some(trace.names.intern(vocabulary::NANOSECONDS)),
                };
                let time_ns = self.advance(later_us);
                let trace = &mut self.builder.trace;
                trace.add_counter_sample(counter, time_ns, total_ns as f64);
            }
            HostRecord::Warning { text } => {
                if !trace.capture.warnings.iter().any(|known| known == text) {
                    trace.capture.warnings.push(text.into());
                }
            }
            HostRecord::Pause { .. } => self.add_pause(record),
        }
        Some(())
    }

    fn add_pause(&mut self, record: HostRecord) {
        let HostRecord::Pause {
            pid,
            started,
            rank,
            thread_id,
            kind,
            start_ns,
            length_ns,
            name,
            reason,
            function,
            file,
            line,
        } = record
        else {
            return;
        };
        let process = self.builder.sampled_process(pid, started, rank);
        let track = self.builder.thread(process, thread_id, "");
        let trace = &mut self.builder.trace;
        let stack = (!function.is_empty()).then(|| {
            trace.stacks.intern(StackFrame {
                caller: None,
                function: trace.names.intern(function),
                file: Some(trace.names.intern(file)),
                line: (line > 0).then_some(line),
            })
        });
        let pause = Pause {
            track,
            kind,
            name: trace.names.intern(name),
            start_ns: self.builder.clock.steady(start_ns),
            duration_ns: length_ns.try_into().unwrap_or(0),
            reason: (!reason.is_empty()).then(|| trace.names.intern(reason)),
            stack,
        };
        trace.pauses.push(pause);
    }

    /// Moves the file's time on, and returns it on the trace's clock.
    fn advance(&mut self, later_us: i64) -> i64 {
        let time_us = &mut self.declared.time_us;
        *time_us = time_us.saturating_add(later_us);
        let steady_ns = time_us.saturating_mul(1000).max(0) as u64;
        self.builder.clock.steady(steady_ns)
    }

    /// Adds a thread's open sample to the trace, and returns it as it was.
    fn close(&mut self, track: u32, end_ns: i64, is_exact: bool) -> Option<Sample> {
        let sample = self.open.remove(&track)?;
        let max_ns = if is_exact { i64::MAX } else { MAX_SAMPLE_NS };
        self.builder.trace.samples.push(Sample {
            duration_ns: end_ns.saturating_sub(sample.start_ns).clamp(0, max_ns),
            is_exact,
            ..sample
        });
        Some(sample)
    }

    /// A waiting thread would have had a record if it had woken, so its sample is exact.
    fn close_all(&mut self) {
        let open: Vec<Sample> = self.open.values().copied().collect();
        for sample in open {
            self.close(sample.track, self.alive_ns, !sample.state.is_runnable());
        }
    }
}
