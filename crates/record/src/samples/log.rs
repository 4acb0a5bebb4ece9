//! Encodes samples, and declares each text, stack and thread once in each file.

use std::collections::HashMap;
use std::sync::Arc;

use super::files::Files;
use crate::format::host_record::{HostRecord, ThreadState, block_of};
use crate::session::Session;
use crate::sys::ProcessId;

/// A new file is begun once this many stacks and threads are declared, which bounds the memory that
/// remembering them takes.
const MAX_DECLARATIONS: usize = 200_000;
const NONE: u32 = 0;

/// One call on a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Arc<str>,
    /// The source file, or for native code with no line the library or the program.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// A thread, with the ids that the program itself sees.
#[derive(Clone, Debug)]
pub struct SampledThread {
    pub process: ProcessId,
    pub parent_pid: u32,
    pub rank: Option<u32>,
    pub program: Arc<str>,
    pub id: u64,
    pub name: String,
    /// It differs for each thread that the sampler has met, and again after an `exec`.
    pub serial: u64,
}

/// What the current file has declared.
#[derive(Default)]
struct Declared {
    texts: HashMap<Arc<str>, u32>,
    stacks: HashMap<[u32; 4], u32>,
    threads: HashMap<u64, u32>,
    last_time_us: i64,
}

/// The writer of the sampler's files. Its times are nanoseconds on the steady clock.
pub struct SampleLog {
    files: Files,
    declared: Declared,
    /// The records since the last flush.
    records: Vec<u8>,
    /// Each file repeats these.
    warnings: Vec<String>,
}

impl SampleLog {
    pub fn new(session: Arc<Session>) -> Self {
        Self {
            files: Files::new(session),
            declared: Declared::default(),
            records: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Whether the current file has a record of this thread. If not, its sample must be repeated.
    pub fn knows(&self, thread: &SampledThread) -> bool {
        self.declared.threads.contains_key(&thread.serial)
    }

    /// `stack` begins with its outermost frame.
    pub fn sample(
        &mut self,
        thread: &SampledThread,
        at_ns: u64,
        state: ThreadState,
        has_gil: bool,
        stack: &[Frame],
    ) {
        let record = HostRecord::Sample {
            thread: self.thread(thread),
            stack: self.stack(stack),
            later_us: self.advance(at_ns),
            state,
            has_gil,
        };
        self.push(record);
    }

    pub fn unchanged(&mut self, thread: &SampledThread, at_ns: u64) {
        let thread = self.thread(thread);
        let later_us = self.advance(at_ns);
        self.push(HostRecord::Unchanged { later_us, thread });
    }

    pub fn gone(&mut self, thread: &SampledThread, at_ns: u64) {
        let thread = self.thread(thread);
        let later_us = self.advance(at_ns);
        self.push(HostRecord::Gone { later_us, thread });
    }

    pub fn alive(&mut self, at_ns: u64) {
        let later_us = self.advance(at_ns);
        self.push(HostRecord::Alive { later_us });
    }

    pub fn throttled(&mut self, thread: &SampledThread, at_ns: u64, total_ns: u64) {
        let record = HostRecord::Throttled {
            thread: self.thread(thread),
            later_us: self.advance(at_ns),
            total_ns,
        };
        self.push(record);
    }

    /// Stores a warning, unless it has been stored already.
    pub fn warn(&mut self, text: &str) {
        if !self.warnings.iter().any(|known| known == text) {
            self.warnings.push(text.into());
            self.push(HostRecord::Warning { text });
        }
    }

    /// Adds a record that refers to no other, such as a pause.
    pub fn push(&mut self, record: HostRecord) {
        record.append_to(&mut self.records);
    }

    /// Hands the records so far to the system, after which they survive the death of this process.
    pub fn flush(&mut self) {
        if self.records.is_empty() {
            return;
        }
        let is_written = self.files.append(&block_of(&self.records));
        self.records.clear();
        let declarations = self.declared.stacks.len() + self.declared.threads.len();
        if !is_written || self.files.is_current_full() || declarations > MAX_DECLARATIONS {
            self.files.begin_next(!is_written);
            self.forget_declarations();
        }
    }

    /// Discards all samples so far, in a session that keeps only its latest.
    pub fn discard_all(&mut self) {
        self.records.clear();
        self.files.remove_all();
        self.forget_declarations();
    }

    fn forget_declarations(&mut self) {
        self.declared = Declared::default();
        for text in &self.warnings {
            HostRecord::Warning { text }.append_to(&mut self.records);
        }
    }

    fn advance(&mut self, to_ns: u64) -> i64 {
        let time_us = (to_ns / 1000) as i64;
        time_us - std::mem::replace(&mut self.declared.last_time_us, time_us)
    }

    fn thread(&mut self, thread: &SampledThread) -> u32 {
        let next = self.declared.threads.len() as u32 + 1;
        let number = *self.declared.threads.entry(thread.serial).or_insert(next);
        if number == next {
            self.push(HostRecord::Thread {
                pid: thread.process.pid,
                started: thread.process.started,
                parent_pid: thread.parent_pid,
                rank: thread.rank,
                program: &thread.program,
                id: thread.id,
                name: &thread.name,
            });
        }
        number
    }

    fn stack(&mut self, frames: &[Frame]) -> u32 {
        let mut caller = NONE;
        for frame in frames {
            let function = self.text(&frame.function);
            let file = frame.file.as_ref().map_or(NONE, |file| self.text(file));
            let line = frame.line.unwrap_or(NONE);
            let next = self.declared.stacks.len() as u32 + 1;
            let key = [caller, function, file, line];
            let number = *self.declared.stacks.entry(key).or_insert(next);
            if number == next {
                self.push(HostRecord::Frame {
                    caller,
                    function,
                    file,
                    line,
                });
            }
            caller = number;
        }
        caller
    }

    fn text(&mut self, text: &Arc<str>) -> u32 {
        if let Some(&number) = self.declared.texts.get(text) {
            return number;
        }
        let number = self.declared.texts.len() as u32 + 1;
        self.declared.texts.insert(Arc::clone(text), number);
        self.push(HostRecord::Text { text });
        number
    }
}
