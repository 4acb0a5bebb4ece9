//! Fuzzes the importers and the reader of raw chunks.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use devprof_analysis::{
    Diff, Histograms, Layout, Options, Picture, ProposedChange, Run, Summary, cut_with_labels,
};
use devprof_formats::export::{Chrome, Csv, Format, Perfetto};
use devprof_formats::import::Source;
use devprof_machine::Machine;
use devprof_trace::{Part, Trace};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::mutate;
use super::runner::{STYLE, fuzz};
use crate::memory::snapshot::{Snapshot, pickled};
use crate::support::*;

/// Reports on a trace, replays, compares, draws, exports and cuts it.
fn use_trace(trace: Trace) {
    let machine = Some(Machine::Spec("bandwidth=1TB/s,flops=10T".parse().unwrap()));
    let options = Options {
        by_shape: trace.spans.len().is_multiple_of(2),
        machine,
        ..Options::default()
    };
    let summary = Summary::of(&trace, &options).merge(Summary::of(&trace, &options));
    let report = summary.into_report(&options);
    let layout = Layout::new(&trace);
    devprof_render::text(&report.document(&[]), STYLE);
    devprof_render::text(&report.overview_document(true), STYLE);

    let changes = [
        ProposedChange::parse_faster("other=3").unwrap(),
        ProposedChange::parse_fix("synchronisation").unwrap(),
        ProposedChange::WithoutOverhead,
        ProposedChange::Hardware("MI300X".parse().unwrap()),
    ];
    let summary = Summary::for_what_if(&trace, &options, &changes);
    if let Ok(answer) = summary.into_what_if(&options, &changes) {
        devprof_render::text(&answer.document(), STYLE);
    }

    let before = Run::of(&trace, &options);
    let after = Run::of(&trace, &options);
    let diff = Diff::of(before.into(), after.into(), Some(5.0));
    devprof_render::text(&diff.document(), STYLE);

    let mut pictures = [9, 9999].map(|limit| Picture::new(&trace, &layout, &options, limit));
    Picture::align(&mut pictures, &report.ranks);
    serde_json::to_vec(&(pictures, Histograms::of(&trace, &options), report)).unwrap();

    for format in [
        &mut Perfetto::default() as &mut dyn Format,
        &mut Chrome::default(),
    ] {
        format.add(&trace, &mut std::io::sink()).unwrap();
    }

    let window = Options {
        steps: Some(0..=9),
        from_ns: Some(5),
        ..options
    };
    let (piece, labels) = cut_with_labels(trace, &window);
    Csv::default()
        .add(&piece, &labels, &mut std::io::sink())
        .unwrap();
}

/// Imports and uses the sandbox's file `input`, and returns whether it was accepted.
fn import_input(sandbox: &Sandbox) -> bool {
    let trace = Source::Named(sandbox.path("input")).load();
    trace.map(use_trace).is_ok()
}

/// Returns a `run` for `fuzz` that imports its input as a trace.
fn imports(sandbox: &Sandbox) -> impl Fn(&[u8]) -> bool {
    |bytes| {
        sandbox.write("input", bytes);
        import_input(sandbox)
    }
}

/// Keeps only the first few events of each category and phase, in every array of `value`.
fn thin(value: &mut Value) {
    const MAX_OF_A_KIND: u32 = 12;
    match value {
        Value::Array(events) => {
            let mut counts = HashMap::new();
            events.retain(|event| {
                let kind = format!("{} {}", event["cat"], event["ph"]);
                let count = counts.entry(kind).or_insert(0);
                *count += 1;
                *count <= MAX_OF_A_KIND
            });
            events.iter_mut().for_each(thin);
        }
        Value::Object(fields) => fields.values_mut().for_each(thin),
        _ => {}
    }
}

/// Returns a real trace with only a few events of each kind.
fn thinned(sandbox: &Sandbox, path: &str) -> Vec<u8> {
    let mut value = serde_json::from_str(&sandbox.run(&["gzip", "-dc", path]).stdout).unwrap();
    thin(&mut value);
    value.to_string().into_bytes()
}

#[test]
fn chrome_json() {
    let sandbox = Sandbox::new();
    let mut samples = vec![crate::properties::random_trace(1, None).text().into_bytes()];
    for name in [
        "a100-alexnet",
        "a100-nccl",
        "a100-graphs",
        "cpu-only",
        "mi250-train",
        "h100-bert",
    ] {
        samples.push(thinned(&sandbox, &needs!(kineto(name))));
    }
    fuzz("chrome", 1000, &samples, mutate::text, imports(&sandbox));
}

#[test]
fn rocprofv3_json() {
    let sandbox = Sandbox::new();
    let path = needs!(corpus("traces/rocprofv3/kernels.json.gz"));
    let sample = thinned(&sandbox, &path);
    fuzz("rocprof", 300, &[sample], mutate::text, imports(&sandbox));
}

#[test]
fn xplane() {
    let sample = fs::read(needs!(corpus("traces/xplane/fused-attention.xplane.pb"))).unwrap();
    fuzz(
        "xplane",
        150,
        &[sample],
        mutate::binary,
        imports(&Sandbox::new()),
    );
}

struct Column {
    table: String,
    name: String,
}

/// Returns the columns of every table but those that only name an enum's values.
fn columns_of(database: &rusqlite::Connection) -> Vec<Column> {
    let sql = "SELECT entry.name, part.name \
               FROM sqlite_master entry, pragma_table_info(entry.name) part \
               WHERE entry.type = 'table' AND entry.name NOT LIKE 'ENUM%'";
    let mut query = database.prepare(sql).unwrap();
    let columns = query.query_map([], |row| {
        Ok(Column {
            table: row.get(0)?,
            name: row.get(1)?,
        })
    });
    columns.unwrap().flatten().collect()
}

/// Deletes all but the first rows of each table that has one of these columns.
fn shrink(database: &rusqlite::Connection, columns: &[Column]) {
    let mut deletions = BTreeSet::new();
    for Column { table, .. } in columns {
        let kept = if table == "StringIds" { 500 } else { 40 };
        deletions.insert(format!(
            "DELETE FROM {table} WHERE rowid NOT IN (SELECT rowid FROM {table} LIMIT {kept});"
        ));
    }
    let script: String = deletions.into_iter().collect();
    database.execute_batch(&(script + "VACUUM")).unwrap();
}

/// Appends a statement that puts an awkward value into some rows of one column.
fn add_update(sql: &mut Vec<u8>, columns: &[Column], random: &mut SmallRng) {
    let Column { table, name } = columns.choose(random).unwrap();
    let values = [&mutate::NUMBERS[..], &["'x'", "x'ff'"]].concat();
    let value = values.choose(random).unwrap();
    let period = random.random_range(1..9);
    let update =
        format!("UPDATE OR IGNORE {table} SET \"{name}\" = {value} WHERE rowid % {period} = 0;\n");
    sql.extend(update.bytes());
}

/// The input is SQL that changes the cells of a real export, as SQLite itself is not under test.
#[test]
fn nsys_sqlite() {
    let sandbox = Sandbox::new();
    let whole = fs::read(needs!(corpus("traces/nsys/two-gpus-nccl.sqlite"))).unwrap();
    sandbox.write("small", whole);
    let database = rusqlite::Connection::open(sandbox.path("small")).unwrap();
    let columns = columns_of(&database);
    shrink(&database, &columns);
    let small = fs::read(sandbox.path("small")).unwrap();
    let change = |sql: &mut Vec<u8>, random: &mut SmallRng| add_update(sql, &columns, random);
    fuzz("nsys", 200, &[Vec::new()], change, |sql| {
        sandbox.write("input", &small);
        let script = format!("PRAGMA synchronous = OFF; {}", String::from_utf8_lossy(sql));
        let input = rusqlite::Connection::open(sandbox.path("input")).unwrap();
        let _ = input.execute_batch(&script);
        drop(input);
        import_input(&sandbox)
    });
}

/// Packs a raw fixture's files into one input. Each has its length before it, and no padding.
fn pack_raw_files(fixture: &str) -> Vec<u8> {
    let folder = project(&format!(
        "crates/cli/tests/fixtures/{fixture}.devprof/raw/0"
    ));
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    // The file `session` sorts last, and must come first.
    paths.rotate_right(1);
    let mut packed = Vec::new();
    for path in paths {
        let bytes = fs::read(path).unwrap();
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1;
        packed.extend((used as u16).to_le_bytes());
        packed.extend(&bytes[..used]);
    }
    packed
}

/// Writes packed files out as the raw trace `trace`, each padded with zeros.
fn unpack_raw_files(sandbox: &Sandbox, mut packed: &[u8]) {
    for name in [
        "session",
        "7-1.0.live",
        "7-1.1.live",
        "7-1.2.live",
        "7-1.3.live",
    ] {
        let len = match packed.split_off(..2) {
            Some(prefix) => usize::from(u16::from_le_bytes([prefix[0], prefix[1]])),
            None => 0,
        };
        let contents = packed.split_off(..len.min(packed.len())).unwrap();
        sandbox.write(
            &format!("trace/raw/0/{name}"),
            [contents, &[0; 4096]].concat(),
        );
    }
}

#[test]
fn raw_samples() {
    let sandbox = crate::folder::with_fixture("v1-raw-samples");
    let path = sandbox.path("trace/raw/0/0.samples");
    let mut file = &fs::read(&path).unwrap()[..];
    let mut records = Vec::new();
    while let Some(head) = file.split_off(..8) {
        let length = u32::from_le_bytes(head[..4].try_into().unwrap());
        records.extend(file.split_off(..length as usize).unwrap());
    }
    // The checksum is made to fit, or no changed record would be read.
    fuzz("samples", 2000, &[records], mutate::binary, |records| {
        let head = [records.len() as u32, crc32fast::hash(records)].map(u32::to_le_bytes);
        fs::write(&path, [head.as_flattened(), records].concat()).unwrap();
        let trace = Part::new(&sandbox.path("trace"), 0).load();
        trace.map(use_trace).is_ok()
    });
}

#[test]
fn raw_chunks() {
    let sandbox = Sandbox::new();
    let samples = [
        "v1-raw",
        "v1-raw-opencl",
        "v1-raw-cuda",
        "v1-raw-repeats",
        "v1-raw-graphs",
    ]
    .map(pack_raw_files);
    fuzz("raw", 2000, &samples, mutate::binary, |bytes| {
        unpack_raw_files(&sandbox, bytes);
        let trace = Part::new(&sandbox.path("trace"), 0).load();
        trace.map(use_trace).is_ok()
    });
}

#[test]
fn memory_snapshots() {
    let sandbox = Sandbox::new();
    let mut snapshot = Snapshot::of_training(5, 1 << 20);
    snapshot.fail(1 << 30, 1 << 20);
    let samples = [pickled(&snapshot.value())];
    fuzz(
        "snapshot",
        1500,
        &samples,
        mutate::binary,
        imports(&sandbox),
    );
}

/// A dump with each kind of entry, in a group whose other rank has no dump.
fn made_up_dump() -> Value {
    let mut entries = Vec::new();
    for (name, sequence, state) in [
        ("nccl:all_reduce", 1, "completed"),
        ("gloo:broadcast", 2, "scheduled"),
        ("nccl:send 0->1", 2, "scheduled"),
        ("nccl:coalesced", 2, "started"),
        ("nccl:_all_gather_base", 3, "scheduled"),
    ] {
        entries.push(json!({
            "profiling_name": name, "process_group": ["0", "default_pg"], "pg_id": 0,
            "collective_seq_id": sequence, "p2p_seq_id": 1, "state": state, "retired": sequence < 3,
            "time_created_ns": 1_750_000_000_000_000_000i64, "timeout_ms": 600_000,
            "input_sizes": [[4, 2]], "input_dtypes": ["Float"],
            "output_sizes": [[8, 2]], "output_dtypes": ["Float"],
            "frames": [{"name": "train", "filename": "train.py", "line": 7}],
        }));
    }
    json!({
        "version": "2.4", "entries": entries,
        "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1]"}},
        "pg_status": {"0": {"last_enqueued_collective": 3, "last_completed_collective": 1}},
    })
}

#[test]
fn flight_recorder_dumps() {
    let sandbox = Sandbox::new();
    let imports_dump = |bytes: &[u8]| {
        sandbox.write("dump_0", bytes);
        let Ok(trace) = Source::Named(sandbox.path("dump_0")).load() else {
            return false;
        };
        // A part that is merged with itself is not of one job, and would never reach the verdict.
        let options = Options::default();
        Summary::of(&trace, &options).into_report(&options);
        use_trace(trace);
        true
    };
    let pickles = [pickled(&made_up_dump())];
    fuzz("dump-pickle", 1000, &pickles, mutate::binary, imports_dump);
    let texts = [made_up_dump().to_string().into_bytes()];
    fuzz("dump-json", 500, &texts, mutate::text, imports_dump);
}
