//! Reads what Nsight Systems saw of the host's threads: their calls of the OS runtime, and its CPU
//! samples.

use std::collections::BTreeMap;

use devprof_trace::{NameId, Sample, StackFrame, StackId, ThreadState, vocabulary};
use rustc_hash::FxHashMap;

use super::tables::{GlobalId, Tables};
use crate::import::builder::Builder;
use crate::import::sqlite::Cell;

/// What one CPU sample stands for in a trace that has too few to show their period.
const DEFAULT_PERIOD_NS: i64 = 1_000_000;

pub(super) fn read_samples(tables: &Tables, builder: &mut Builder) {
    let mut calls = read_runtime_calls(tables, builder);
    // A call that is made inside another is a part of that.
    calls.sort_by_key(|call| (call.track, call.start_ns));
    calls.dedup_by(|inner, outer| inner.track == outer.track && inner.start_ns < outer.end_ns());

    let mut samples = read_cpu_samples(tables, builder);
    samples.retain(|sample| {
        let begun =
            calls.partition_point(|it| (it.track, it.start_ns) <= (sample.track, sample.start_ns));
        let call = calls[..begun].last();
        call.is_none_or(|call| call.track != sample.track || call.end_ns() <= sample.start_ns)
    });
    builder.trace.samples = [calls, samples].concat();
}

fn track_of(builder: &mut Builder, global_tid: Cell) -> Option<u32> {
    let thread = GlobalId::unpack(global_tid.integer()?);
    let process = thread.process(builder);
    Some(builder.thread(process, thread.tid))
}

fn read_runtime_calls(tables: &Tables, builder: &mut Builder) -> Vec<Sample> {
    const COLUMNS: [&str; 5] = ["start", "end", "globalTid", "nameId", "callchainId"];
    let chains = read_call_chains(tables, builder, "OSRT_CALLCHAINS");
    let mut calls = Vec::new();
    let database = tables.database;
    database.for_each_row(builder, "OSRT_API", COLUMNS, |builder, cells| {
        let [start, end, global_tid, name_id, chain_id] = cells;
        let start_ns = start.integer()?;
        let duration_ns = end.integer()?.checked_sub(start_ns)?;
        let name = tables.string(name_id)?;
        if duration_ns <= 0 {
            return Some(());
        }
        // Only calls that took long have a call chain, whose innermost frame is the call itself.
        let chain = chain_id.integer().and_then(|id| chains.get(&id));
        let frame = StackFrame {
            caller: chain.and_then(|&stack| builder.trace.stacks[stack].caller),
            function: builder.name(name),
            file: None,
            line: None,
        };
        calls.push(Sample {
            track: track_of(builder, global_tid)?,
            start_ns,
            duration_ns,
            state: state_in_call(name),
            stack: Some(builder.trace.stacks.intern(frame)),
            is_exact: true,
            has_gil: false,
        });
        Some(())
    });
    calls
}

/// What a thread does in a function of the C library.
fn state_in_call(name: &str) -> ThreadState {
    const LOCKS: [&str; 5] = ["lock", "cond_", "sem_", "pthread_join", "futex"];
    const SLEEPS: [&str; 3] = ["sleep", "waitpid", "pause"];
    #[rustfmt::skip]
    const IO: [&str; 13] = [
        "read", "write", "open", "close", "fgets", "fflush", "sync", "poll", "select", "recv", "send",
        "accept", "connect",
    ];
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has_any(&SLEEPS) {
        ThreadState::Asleep
    } else if has_any(&LOCKS) {
        ThreadState::Lock
    } else if has_any(&IO) && !name.starts_with("pthread") {
        ThreadState::Io
    } else {
        ThreadState::Running
    }
}

fn read_cpu_samples(tables: &Tables, builder: &mut Builder) -> Vec<Sample> {
    const COLUMNS: [&str; 4] = ["id", "start", "globalTid", "cpuCycles"];
    let chains = read_call_chains(tables, builder, "SAMPLING_CALLCHAINS");
    let mut samples = Vec::new();
    let database = tables.database;
    database.for_each_row(builder, "COMPOSITE_EVENTS", COLUMNS, |builder, cells| {
        let [id, start, global_tid, cycles] = cells;
        // The other rows were taken as a thread left its CPU, and so stand for no time on it.
        if cycles.integer() != Some(0) {
            samples.push(Sample {
                track: track_of(builder, global_tid)?,
                start_ns: start.integer()?,
                duration_ns: 0,
                state: ThreadState::Running,
                stack: id.integer().and_then(|id| chains.get(&id).copied()),
                is_exact: false,
                has_gil: false,
            });
        }
        Some(())
    });
    samples.sort_by_key(|sample| (sample.track, sample.start_ns));
    set_durations(&mut samples);
    samples
}

/// A thread is sampled only while it runs, so a pause of over two periods is not a part of a sample.
fn set_durations(samples: &mut [Sample]) {
    let interval = |pair: &[Sample]| {
        let [first, second] = pair else { return None };
        (first.track == second.track).then(|| second.start_ns.saturating_sub(first.start_ns))
    };
    let mut intervals: Vec<i64> = samples.windows(2).filter_map(interval).collect();
    intervals.sort_unstable();
    let period_ns = *intervals
        .get(intervals.len() / 2)
        .unwrap_or(&DEFAULT_PERIOD_NS);
    for index in 0..samples.len() {
        let to_next_ns = samples.get(index..index + 2).and_then(interval);
        samples[index].duration_ns = to_next_ns
            .filter(|&ns| ns / 2 <= period_ns)
            .unwrap_or(period_ns);
    }
}

/// Returns the stack of each id in a table of call chains, which count their depth from the inside.
fn read_call_chains(
    tables: &Tables,
    builder: &mut Builder,
    table: &str,
) -> FxHashMap<i64, StackId> {
    const COLUMNS: [&str; 6] = [
        "id",
        "stackDepth",
        "symbol",
        "module",
        "unresolved",
        "kernelMode",
    ];
    let mut frames = BTreeMap::<(i64, i64), (NameId, Option<NameId>)>::new();
    let mut known = FxHashMap::default();
    let database = tables.database;
    database.for_each_row(builder, table, COLUMNS, |builder, cells| {
        let [id, depth, symbol, module, unresolved, in_kernel] = cells;
        let file = tables.string(module).unwrap_or_default();
        // Frames of the kernel, of nsys itself and of its notes are none of the program's.
        if in_kernel.integer() != Some(1)
            && file.starts_with('/')
            && !file.contains("ToolsInjection")
        {
            let symbol_id = symbol.integer().filter(|_| unresolved.integer() != Some(1));
            let frame = known
                .entry((symbol_id, module.integer()))
                .or_insert_with(|| {
                    let function = function_name(symbol_id.and(tables.string(symbol)), file);
                    (builder.name(&function), Some(builder.name(file)))
                });
            frames.insert((id.integer()?, depth.integer()?), *frame);
        }
        Some(())
    });
    let mut stacks = FxHashMap::default();
    let all_stacks = &mut builder.trace.stacks;
    for ((id, _), (function, file)) in frames.into_iter().rev() {
        let caller = stacks.get(&id).copied();
        let frame = StackFrame {
            caller,
            function,
            file,
            line: None,
        };
        // The nameless functions of a stripped library become one.
        if caller.is_none_or(|caller| all_stacks[caller].function != function) {
            stacks.insert(id, all_stacks.intern(frame));
        }
    }
    stacks
}

/// Names a function as devprof's sampler does.
fn function_name(symbol: Option<&str>, file: &str) -> String {
    // These are the obfuscated names inside CUDA's runtime, where that is linked into the program.
    match symbol.filter(|symbol| !symbol.starts_with("libcudart_static_")) {
        Some(symbol) => {
            let unversioned = symbol.split('@').next().unwrap_or(symbol);
            devprof_text::simplify_symbol(&vocabulary::demangled(unversioned))
        }
        None => format!("({})", file.rsplit('/').next().unwrap_or(file)),
    }
}
