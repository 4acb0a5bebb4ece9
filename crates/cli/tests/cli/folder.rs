//! The trace folder: who may write into it, and that it stays readable.

use std::fs;

use serde_json::json;

use crate::api::assert_everything;
use crate::support::*;

/// Copies a committed trace into the sandbox as `trace`.
pub(crate) fn with_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let fixture = project(&format!("crates/cli/tests/fixtures/{name}.devprof"));
    sandbox.run(&["cp", "-r", &fixture, "trace"]).ok();
    sandbox
}

#[test]
fn version_1_opens_raw_and_finished() {
    let [raw, finished] = ["v1-raw", "v1"].map(|name| with_fixture(name).report(&["trace"]));
    assert_everything(&raw);
    assert_everything(&finished);
    let opencl = with_fixture("v1-raw-opencl").report(&["trace"]);
    assert_has(
        row(&opencl, "kernels", "add_one"),
        json!({"count": 40, "measured": "device"}),
    );
    assert!(number(&opencl["devices"][0]["clock_uncertainty_ns"]) < 20_000);
    let [cuda, torch] =
        ["v1-raw-cuda", "v1-raw-torch"].map(|name| with_fixture(name).report(&["trace"]));
    assert_has(
        row(&cuda, "kernels", "own"),
        json!({"count": 1, "total_ns": 1_001_000}),
    );
    assert_eq!(
        row(&cuda, "ranges", "around")["device_ns"],
        json!(1_001_000)
    );
    assert_eq!(cuda["memory"][0]["peak_bytes"], json!(4096));
    let repeats = with_fixture("v1-raw-repeats").report(&["trace"]);
    assert_has(
        row(&repeats, "kernels", "again"),
        json!({"count": 3, "total_ns": 6_003_000}),
    );
    assert_eq!(row(&repeats, "ranges", "around")["device_ns"], 2_001_000);
    assert_has(
        row(&torch, "ops", "aten::mm"),
        json!({"count": 1, "flops": 2 * 2 * 3 * 4}),
    );
}

#[test]
fn samples_and_pauses_open_raw_and_finished() {
    let sandbox = with_fixture("v1-raw-samples");
    let raw = sandbox.report(&["trace"]);
    assert_eq!(raw["capture"]["samples"], 31);
    assert_has(
        row(&raw, "pauses", "generation 2"),
        json!({"count": 1, "source": "/tmp/u/job.py:3"}),
    );
    let findings = raw["findings"].as_array().unwrap().iter();
    let of_functions = findings.filter(|it| it["rule"] == "host_function");
    // Python's own start takes over 5% of this run, and is no finding.
    let functions: Vec<_> = of_functions
        .map(|it| it["function"].as_str().unwrap())
        .collect();
    assert_eq!(functions, ["<module>", "nap"]);

    sandbox.devprof(&["finish", "trace"]).ok();
    assert_eq!(sandbox.report(&["trace"]), raw);
}

#[test]
fn a_newer_version_is_refused() {
    let sandbox = with_fixture("v1");
    fs::write(
        sandbox.path("trace/manifest.json"),
        r#"{"format": "devprof-trace", "version": 2}"#,
    )
    .unwrap();
    sandbox
        .devprof(&["report", "trace"])
        .refused(&["trace", "version 2", "upgrade devprof"]);

    let sandbox = with_fixture("v1-raw");
    let mut session = fs::read(sandbox.path("trace/raw/0/session")).unwrap();
    const VERSION_OFFSET: usize = 4;
    session[VERSION_OFFSET] = 2;
    fs::write(sandbox.path("trace/raw/0/session"), session).unwrap();
    sandbox
        .devprof(&["report", "trace"])
        .refused(&["version 2", "upgrade devprof"]);
}

#[test]
fn the_query_in_the_docs_works_as_printed() {
    let sandbox = Sandbox::new();
    let python = needs!(python("duckdb"));
    sandbox.devprof(&["demo"]).ok();
    let page = fs::read_to_string(project("docs/trace-format.md")).unwrap();
    let from_query = page.split("```sql").nth(1).unwrap();
    let query = from_query.split("```").next().unwrap();
    let script = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let report = sandbox.report(&["demo.devprof"]);
    let expected: Vec<_> = rows(&report, "kernels")
        .iter()
        .map(|row| json!([row["name"], row["count"], row["total_ns"]]))
        .collect();
    assert_eq!(
        sandbox.run(&[&python, "-c", script, query]).json(),
        json!(expected)
    );
}

/// Starts recording into `trace`, with the rank in the environment variable that a launcher sets.
fn start_rank(sandbox: &Sandbox, variable: &str, rank: u32) -> Running {
    let setting = format!("{variable}={rank}");
    sandbox.start(&[
        "env",
        &setting,
        DEVPROF,
        "record",
        "-o",
        "trace",
        workload(),
        "everything",
    ])
}

#[test]
fn ranks_share_a_folder_and_a_rerun_does_not() {
    for variable in ["RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"] {
        let sandbox = Sandbox::new();
        let start = |rank| start_rank(&sandbox, variable, rank);
        // All four start before any is waited for.
        let ranks = [0, 1, 2, 3].map(start);
        for mut running in ranks {
            running.wait().ok();
        }
        assert_says(&start(2).wait().ok().stderr, &["trace is taken", "trace-2"]);

        let report = sandbox.report(&["trace"]);
        let devices = rows(&report, "devices");
        let recorded_ranks: Vec<_> = devices.iter().map(|row| number(&row["rank"])).collect();
        assert_eq!(recorded_ranks, [0, 1, 2, 3]);
        assert_has(
            row(&report, "kernels", "matmul"),
            json!({"count": 16, "total_ns": 2_800_000}),
        );
        let two_ranks = sandbox.report(&["trace", "--rank", "1,3"]);
        assert_eq!(row(&two_ranks, "kernels", "matmul")["count"], 8);
    }
}

#[test]
fn ranks_under_one_record_stay_separate() {
    let script = format!(
        "for rank in 0 1; do RANK=$rank {} everything & done; wait",
        workload()
    );
    let (_, report) = Sandbox::new().record(&[], &["sh", "-c", &script]);
    assert_eq!(
        [&report["devices"][0]["rank"], &report["devices"][1]["rank"]],
        [0, 1]
    );
}

#[test]
fn nothing_is_overwritten_unasked() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        sandbox.devprof(&["record", workload(), "names", name]).ok();
    }
    sandbox
        .devprof(&["record", "-o", "workload.devprof", "true"])
        .refused(&["another run", "--force"]);
    sandbox
        .devprof(&["demo", "-o", "workload.devprof"])
        .refused(&["--force"]);
    sandbox
        .devprof(&["record", "--force", "-o", ".", "true"])
        .refused(&["not a devprof trace"]);
    assert_eq!(
        names(&sandbox.report(&["workload.devprof"]), "ranges"),
        ["one"]
    );
    assert_eq!(
        names(&sandbox.report(&["workload-2.devprof"]), "ranges"),
        ["two"]
    );
}

#[test]
fn missing_ranks_and_parts_get_a_warning() {
    let sandbox = Sandbox::new().with("WORLD_SIZE", "4");
    for rank in ["RANK=0", "RANK=1", "RANK=3"] {
        sandbox
            .run(&[
                "env",
                rank,
                DEVPROF,
                "record",
                "-o",
                "trace",
                workload(),
                "everything",
            ])
            .ok();
    }
    assert_says(
        &sandbox.report(&["trace"])["capture"]["warnings"],
        &["only 3 of the run's 4 ranks", "is 2"],
    );
    fs::remove_file(sandbox.path("trace/parts/1.json")).unwrap();
    let report = sandbox.report(&["trace"]);
    assert_eq!(report["capture"]["complete"], json!(false));
    assert_eq!(rows(&report, "devices").len(), 2);
    assert_says(&report["capture"]["warnings"], &["parts/1.json"]);
}

#[test]
fn an_unnamed_rank_of_another_program_gets_another_folder() {
    let sandbox = Sandbox::new();
    let record = format!("{DEVPROF} record -q -o trace");
    sandbox.shell(&format!("cp {} other", workload()));
    sandbox.shell(&format!("RANK=0 {record} {} names rank0", workload()));
    sandbox.shell(&format!("RANK=1 {record} ./other names stranger"));
    sandbox.shell(&format!("RANK=1 {record} {} names rank1", workload()));
    let report = sandbox.report(&["trace"]);
    let mut joined = names(&report, "ranges");
    joined.sort_unstable();
    assert_eq!(joined, ["rank0", "rank1"]);
    assert_eq!(names(&sandbox.report(&["trace-2"]), "ranges"), ["stranger"]);
}

#[test]
fn a_rank_runs_whatever_is_wrong_with_its_folder() {
    let sandbox = Sandbox::new().with("RANK", "3");
    sandbox.write("file", "mine");
    sandbox.write("data/file", "mine");
    for (folder, said) in [
        ("file/trace", "rank 3 runs unrecorded"),
        ("file", "file-2"),
        ("data", "data-2"),
    ] {
        let ran = sandbox.devprof(&["record", "-o", folder, "sh", "-c", "exit 7"]);
        assert_eq!(ran.status.code(), Some(7), "{}", ran.stderr);
        assert_says(&ran.stderr, &[said]);
    }
    assert_eq!(sandbox.shell("cat file data/*").stdout, "minemine");

    // This workload starts its recordings from code, and panics if it cannot.
    sandbox.shell("ln -s no/such/folder first");
    assert_says(
        &sandbox.run(&[workload(), "restart"]).ok().stderr,
        &["rank 3 runs unrecorded"],
    );
}

#[test]
fn force_removes_only_what_devprof_wrote() {
    const USER_FILES: [&str; 6] = [
        "notes",
        "spans/plot.png",
        "memory/dump/0.parquet",
        "parts/mine.json",
        "raw/a.csv",
        "raw/0/notes",
    ];
    for fixture in ["v1", "v1-raw"] {
        let sandbox = with_fixture(fixture);
        for name in USER_FILES {
            sandbox.write(&format!("trace/{name}"), "mine");
        }
        let (_, report) = sandbox.record(&[], &[workload(), "names", "new"]);
        assert_has(&report["capture"], json!({"complete": true, "events": 1}));
        sandbox.devprof(&["demo", "-o", "other.devprof"]).ok();
        sandbox
            .devprof(&[
                "export",
                "other.devprof",
                "--format",
                "parquet",
                "-o",
                "trace",
                "--force",
            ])
            .ok();
        assert_eq!(
            sandbox.report(&["trace"])["kernels"],
            sandbox.report(&["other.devprof"])["kernels"]
        );
        for name in USER_FILES {
            assert!(
                sandbox.path(&format!("trace/{name}")).exists(),
                "{name} in {fixture}"
            );
        }
    }
}
