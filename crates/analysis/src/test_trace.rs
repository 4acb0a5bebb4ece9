//! Makes small traces for the unit tests of tables and rules: one process, thread and queue.

use std::ops::Range;

use devprof_machine::Machine;
use devprof_trace::{
    Details, Device, Direction, Kind, Measured, Process, Role, Sample, Span, StackFrame, Tensor,
    ThreadState, Trace, Track, vocabulary,
};

use crate::findings::Finding;
use crate::options::Options;
use crate::report::Report;
use crate::summary::Summary;

const THREAD: u32 = 0;
const QUEUE: u32 = 1;
/// The times that the methods take are in this unit: microseconds.
pub(crate) const US: i64 = 1000;

/// The second field has the ceilings of its device.
pub(crate) struct TestTrace(pub(crate) Trace, Option<Machine>);

impl TestTrace {
    pub(crate) fn new() -> Self {
        let queue = Track {
            device: Some(0),
            ..Track::default()
        };
        let trace = Trace {
            processes: vec![Process::default()],
            devices: vec![Device::default()],
            tracks: vec![Track::default(), queue],
            ..Trace::default()
        };
        Self(trace, None)
    }

    /// Makes a trace whose device is as this `--spec` says.
    pub(crate) fn on(spec: &str) -> Self {
        Self(Self::new().0, Some(Machine::Spec(spec.parse().unwrap())))
    }

    /// Adds an op on tensors of `c10::Half` after all else, with one kernel that takes `us`. Returns
    /// the op's row.
    pub(crate) fn run_op(&mut self, op: &str, shapes: &[&[u64]], kernel: &str, us: i64) -> usize {
        let spans = &self.0.spans;
        let start = (0..spans.len())
            .map(|row| spans.end(row) / US)
            .max()
            .unwrap_or(0);
        let row = self.host(Kind::Op, op, start..start + 1);
        let dtype = self.0.names.intern("c10::Half");
        let tensors = shapes.iter().map(|&shape| Tensor {
            role: Role::Input,
            device: None,
            dtype,
            shape: shape.into(),
            strides: None,
            buffer: None,
        });
        let details = Details {
            tensors: tensors.collect(),
            ..Details::default()
        };
        self.set_details(row, details);
        self.kernel(kernel, start, start..start + us);
        row
    }

    /// Adds a span to the thread, and returns its row.
    pub(crate) fn host(&mut self, kind: Kind, name: &str, us: Range<i64>) -> usize {
        self.span(THREAD, kind, name, us)
    }

    /// Adds a Python frame, which is named as in `train.py(3): main`.
    pub(crate) fn frame(&mut self, name: &str, us: Range<i64>) {
        let row = self.host(Kind::Frame, name, us);
        let frame = vocabulary::python_frame(name).unwrap();
        let details = Details {
            file: Some(self.0.names.intern(frame.file)),
            line: Some(frame.line),
            ..Details::default()
        };
        self.set_details(row, details);
    }

    /// Adds a sample after all others. Its functions are in `main.py`, with the outermost first.
    pub(crate) fn sample(&mut self, functions: &[&str], state: ThreadState, us: Range<i64>) {
        let mut stack = None;
        for function in functions {
            stack = Some(self.0.stacks.intern(StackFrame {
                caller: stack,
                function: self.0.names.intern(function),
                file: Some(self.0.names.intern("main.py")),
                line: Some(1),
            }));
        }
        self.0.samples.push(Sample {
            track: THREAD,
            start_ns: us.start * US,
            duration_ns: (us.end - us.start) * US,
            state,
            stack,
            is_exact: false,
            has_gil: false,
        });
    }

    /// Adds a kernel, and a call of no length at `launched_at` that launches it.
    pub(crate) fn kernel(&mut self, name: &str, launched_at: i64, us: Range<i64>) -> usize {
        let launch = self.host(Kind::Call, "launch", launched_at..launched_at);
        self.work(Kind::Kernel, name, launch, us)
    }

    /// Adds a copy, and a call of `call_kind` that launches it and lasts as long.
    pub(crate) fn copy(&mut self, call_kind: Kind, details: Details, us: Range<i64>) {
        let launch = self.host(call_kind, "memcpy", us.clone());
        let row = self.work(Kind::Copy, "copy", launch, us);
        self.set_details(row, details);
    }

    pub(crate) fn set_details(&mut self, row: usize, details: Details) {
        self.0.spans.details[row] = self.0.details.len() as u32;
        self.0.details.push(details);
    }

    pub(crate) fn report(&self) -> Report {
        self.report_with(&Options {
            machine: self.1.clone(),
            ..Options::default()
        })
    }

    pub(crate) fn report_with(&self, options: &Options) -> Report {
        Summary::of(&self.0, options).into_report(options)
    }

    pub(crate) fn finding(&self, rule: &str) -> Option<Finding> {
        self.report()
            .findings
            .into_iter()
            .find(|it| it.rule == rule)
    }

    /// Returns what a rule's finding costs in microseconds, if there is one.
    pub(crate) fn cost_us(&self, rule: &str) -> Option<i64> {
        Some(self.finding(rule)?.cost_ns / US)
    }

    /// Makes a trace in which `stall` adds something between two kernels. The first runs until 100,
    /// and the second is launched at 200.
    pub(crate) fn with_stall(stall: impl FnOnce(&mut Self)) -> Self {
        let mut trace = Self::new();
        trace.kernel("before", 0, 0..100);
        stall(&mut trace);
        trace.kernel("after", 200, 200..300);
        trace
    }

    fn work(&mut self, kind: Kind, name: &str, launch: usize, us: Range<i64>) -> usize {
        let row = self.span(QUEUE, kind, name, us);
        self.0.spans.launch[row] = launch as u32;
        self.0.spans.measured[row] = Measured::Device;
        row
    }

    fn span(&mut self, track: u32, kind: Kind, name: &str, us: Range<i64>) -> usize {
        let name = self.0.names.intern(name);
        let span = Span::new(track, kind, name, us.start * US, (us.end - us.start) * US);
        self.0.spans.push(span).unwrap() as usize
    }
}

pub(crate) fn copy_of(direction: Direction, bytes: u64) -> Details {
    Details {
        direction: Some(direction),
        bytes: Some(bytes),
        ..Details::default()
    }
}
