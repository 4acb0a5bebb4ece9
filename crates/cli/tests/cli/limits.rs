//! Size caps, full disks, windows and keep-last.

use serde_json::{Value, json};

use crate::support::*;

fn kept_and(report: &Value, lost: &str) -> i64 {
    assert!(
        number(&report["capture"][lost]) > 0 && number(&report["capture"]["events"]) > 0,
        "{}",
        report["capture"]
    );
    assert_eq!(report["capture"]["complete"], false);
    number(&report["capture"]["events"]) + number(&report["capture"][lost])
}

fn disk_use(sandbox: &Sandbox) -> u64 {
    sandbox.path("trace/raw/0").read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

/// The times, in milliseconds, that name the `paced` workload's ranges.
fn moments(report: &Value) -> Vec<i64> {
    let mut moments: Vec<_> =
        names(report, "ranges").iter().filter_map(|name| name.strip_prefix("at ")?.parse().ok()).collect();
    moments.sort_unstable();
    moments
}

#[test]
fn at_the_size_cap_kept_and_dropped_add_up() {
    for (cap, threads) in [("64kB", 1), ("1MB", 1), ("1MB", 4), ("100kB", 16)] {
        let (ran, report) = Sandbox::new()
            .record(&["--max-size", cap], &[workload(), "spans", "200000", &threads.to_string()]);
        assert_eq!(ran.stdout, "survived\n");
        assert_eq!(kept_and(&report, "dropped"), 200_000 * threads, "{cap}, {threads} threads");
        assert_says(&report["capture"]["warnings"], &["size cap", "--max-size"]);
        assert_eq!(report["capture"]["unfinished"], 0);
    }
    let sandbox = Sandbox::new().with("DEVPROF_OUTPUT", "trace").with("DEVPROF_MAX_SIZE", "1MB");
    sandbox.run(&[workload(), "spans", "200000", "4"]).ok();
    assert!((500_000..=1_000_000).contains(&disk_use(&sandbox)));
}

#[test]
fn the_cap_counts_opencl_events_too() {
    let (sandbox, program) =
        (needs!(Driver::Pocl.sandbox()), [needs!(c_program("launches")), "20000", "100", "0"]);
    let sent = number(&sandbox.record(&[], &program).1["capture"]["events"]);
    assert_eq!(kept_and(&sandbox.record(&["--max-size", "300kB"], &program).1, "dropped"), sent);
}

#[test]
fn so_they_do_on_a_full_disk() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("disk")).unwrap();
    let on_small_disk = |then: &str| {
        sandbox.run(&["unshare", "-rm", "sh", "-ec", &format!("mount -t tmpfs -o size=1m none disk; {then}")])
    };
    needs!(
        tool("unshare").ok().filter(|_| on_small_disk("true").status.success()).ok_or("a mount namespace")
    );

    let ran = on_small_disk(&format!(
        "{DEVPROF} record -o disk/trace -- {} spans 200000 3; cp -r disk/trace .",
        workload()
    ))
    .ok();
    assert_eq!(ran.stdout, "survived\n");
    let report = sandbox.report(&["trace"]);
    assert_eq!(kept_and(&report, "dropped"), 600_000);
    assert_says(&ran.stderr, &["INCOMPLETE", "No space left"]);

    // With no room for the tables, the raw files stay.
    let fill = format!("{} everything; cat /dev/zero > disk/all; true", workload());
    let ran = on_small_disk(&format!("{DEVPROF} record -o disk/raw sh -c '{fill}'; cp -r disk/raw .")).ok();
    assert_says(&ran.stderr, &["matmul", "No space left", "devprof finish disk/raw"]);
    crate::api::assert_everything(&sandbox.report(&["raw"]));
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_program() {
    let script = format!("ulimit -f 400; exec {} spans 200000 1", workload());
    assert_eq!(kept_and(&Sandbox::new().record(&[], &["sh", "-c", &script]).1, "dropped"), 200_000);
}

#[test]
fn a_window_keeps_its_own_events_and_never_kills() {
    let (ran, report) =
        Sandbox::new().record(&["--delay", "1s", "--duration", "500ms"], &[workload(), "paced", "2500"]);
    assert!(ran.stdout.ends_with('\n'), "the program ran to its end");
    assert_says(&ran.stderr, &["--duration is over"]);
    assert_eq!(report["capture"]["complete"], true, "{}", ran.stderr);
    let (device, moments) = (&report["devices"][0], moments(&report));
    assert!(number(&device["start_ns"]) >= 999_000_000);
    assert!(moments[moments.len() - 1] - moments[0] <= 501, "{moments:?}");
    assert_eq!(report["memory"][0]["peak_bytes"], 4096, "memory from before the window is known");
}

#[test]
fn keep_last_holds_the_end_with_its_names_and_clock() {
    for keep in ["400ms", "400kB"] {
        let (ran, report) = Sandbox::new().record(&["--keep-last", keep], &[workload(), "paced", "2000"]);
        let moments = moments(&report);
        assert!(
            moments[0] > 0 && (keep != "400ms" || moments[moments.len() - 1] - moments[0] < 1000),
            "{moments:?}"
        );
        assert_eq!(kept_and(&report, "discarded"), ran.stdout.trim().parse::<i64>().unwrap());
        assert!(number(&report["capture"]["kept_from_ns"]) > 0);
        assert_has(&report["capture"], json!({"dropped": 0, "unfinished": 0}));
        assert_has(row(&report, "kernels", "kernel"), json!({"measured": "device"}));
        assert!(number(&row(&report, "ranges", "tick")["count"]) > 1000);
        assert_eq!(report["devices"][0]["name"], "paced device");
        assert_eq!(report["memory"][0]["unfreed_bytes"], 4096);
    }
}

#[test]
fn keep_last_bounds_the_disk() {
    let sandbox = Sandbox::new().with("DEVPROF_OUTPUT", "trace").with("DEVPROF_KEEP_LAST", "1MB");
    sandbox.run(&[workload(), "spans", "1000000", "1"]).ok();
    assert!(disk_use(&sandbox) <= 1_000_000);
    assert_eq!(kept_and(&sandbox.report(&["trace"]), "discarded"), 1_000_000);
}

#[test]
fn work_whose_end_was_discarded_with_another_threads_log_is_not_unfinished() {
    let (_, report) = Sandbox::new().record(&["--keep-last", "200kB"], &[workload(), "handed-over"]);
    assert_eq!((kept_and(&report, "discarded"), &report["capture"]["unfinished"]), (200_020, &json!(0)));
}

#[test]
fn a_span_that_outlives_the_window_gets_no_self_time_after_it() {
    let (ran, report) = Sandbox::new().record(&["--duration", "1s"], &[workload(), "outliving"]);
    let outer = row(&report, "ranges", "outer");
    assert!(
        number(&outer["host_ns"]) >= 2_000_000_000 && number(&outer["self_host_ns"]) <= 1_000_000_000,
        "{outer}"
    );
    assert_says(&ran.stderr, &["between 0 ns and 1.00 s of the run"]);
}
