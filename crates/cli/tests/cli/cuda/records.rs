//! Tests of every kind of CUPTI record, however it is delivered, and of the warnings on lost ones.

use super::*;

/// Records a program that makes every kind of record, and checks every table of its report.
fn assert_everything(sandbox: &Sandbox) {
    let (_, report) = sandbox.record(
        &["--flush-period", "1ms"],
        &program("everything thread sync"),
    );
    assert_whole(&report);
    assert_eq!(warnings(&report), &json!([]));
    let expected = [
        ("kernel(float*)", 1),
        ("node", 6),
        ("other", 300),
        ("void scale<double>(double*)", 1),
        ("void scale<float>(float*)", 400),
    ];
    assert_eq!(kernels(&report), expected);
    let scale =
        json!({"total_ns": 800_000, "registers": 40, "shared_bytes": 1536, "measured": "device"});
    assert_has(row(&report, "kernels", "void scale<float>(float*)"), scale);
    assert_eq!(report["launch_latency"]["all"]["count"], 708);

    assert_has(
        row(&report, "copies", "host_to_device"),
        json!({"count": 2, "bytes": 5000, "blocking": 1, "total_ns": 6000}),
    );
    assert_has(
        row(&report, "copies", "device_to_host"),
        json!({"count": 1, "scalars": 1, "blocking": 1}),
    );
    assert_has(
        row(&report, "copies", "peer"),
        json!({"count": 1, "bytes": 5u64 << 30, "total_ns": 7000}),
    );
    assert_has(
        row(&report, "copies", "fill"),
        json!({"count": 1, "bytes": 64, "total_ns": 500}),
    );
    assert_has(
        &report["memory"][0],
        json!({"peak_bytes": 5000, "unfreed_bytes": 1000, "allocations": 2, "frees": 1}),
    );
    assert_eq!(
        report["overheads"],
        json!([{"name": "CUPTI: instrumenting", "count": 1, "total_ns": 600}])
    );

    for (call, count, waits) in [
        ("cudaLaunchKernel", 704, 0),
        ("cuMemcpyHtoDAsync_v2", 1, 0),
        ("cudaDeviceSynchronize", 2, 2),
        ("runtime call 4000000", 1, 0),
    ] {
        assert_has(
            row(&report, "api_calls", call),
            json!({"count": count, "waits": waits}),
        );
    }
    assert!(!names(&report, "api_calls").contains(&"cudaGetLastError"));

    let devices = rows(&report, "devices");
    assert_has(
        &devices[0],
        json!({"id": 0, "name": "Stand-in", "busy_ns": 1_176_500}),
    );
    assert_has(
        &devices[0],
        json!({"multiprocessors": 7, "memory_bytes": 5u64 << 30, "compute_capability": "8.6"}),
    );
    assert_has(&devices[1], json!({"id": 1, "name": null, "busy_ns": 7000}));
    assert_eq!(
        names(&devices[0], "queues"),
        ["stream 7, context 1", "stream 65543, context 1"]
    );
    assert_eq!(names(&devices[1], "queues"), ["stream 7, context 2"]);
}

#[test]
fn one_binary_records_every_kind_from_each_cuda() {
    for version in CUDA_VERSIONS {
        assert_everything(&needs!(Sandbox::new().with_cuda(version)));
    }
}

#[test]
fn late_and_reordered_buffers_change_nothing() {
    assert_everything(&needs!(cuda()).with("STAND_IN_LATE", "1"));
}

#[test]
fn shapes_memory_kinds_and_waits_are_kept() {
    let sandbox = needs!(cuda());
    sandbox.record(&[], &program("everything"));
    assert_eq!(
        row(&sandbox.report(&["trace", "--by-shape"]), "kernels", "node")["shape"],
        "160x12x2 in blocks of 32x4x2"
    );
    sandbox
        .devprof(&["export", "trace", "--format", "chrome", "-o", "trace.json"])
        .ok();
    let exported = std::fs::read_to_string(sandbox.path("trace.json")).unwrap();
    let copies = [
        "Memcpy HtoD (Pageable -> Device)",
        "Memcpy HtoD (Pinned -> Device)",
        "Memcpy PtoP (Device -> Device)",
        "Memset (Device)",
    ];
    assert_says(&exported, &copies);
    assert_says(
        &exported,
        &["Stream Sync", "Event Sync", "Context Sync", "from device"],
    );
    assert_eq!(
        sandbox.report(&["trace.json"])["overheads"],
        sandbox.report(&["trace"])["overheads"]
    );
}

#[test]
fn names_are_whole_and_shown_short() {
    let sandbox = needs!(cuda());
    let (ran, report) = sandbox.record(&[], &program("odd-names"));
    let all = kernels(&report);
    assert_eq!(all.len(), 4);
    assert_eq!(&all[..2], &[("first", 1), ("later", 1)][..]);
    assert!(
        all[2].0.len() > 6000 && all[2].0.ends_with(", 0>()") && all[3].0.ends_with(", 1>()"),
        "{all:?}"
    );
    assert_says(&ran.stderr, &["gemm<T00", ", 0>", ", 1>"]);
    assert!(ran.stderr.len() < 6000);
    let in_full = sandbox.devprof(&["report", "trace", "--full-names"]).ok();
    assert!(in_full.stdout.len() > 12_000);
}

#[test]
fn drops_and_untimed_work_and_unknown_kinds_are_counted() {
    let sandbox = needs!(cuda());
    let (_, report) = sandbox.record(&[], &program("launch a 0 unknown unknown launch b 0"));
    assert_whole(&report);
    assert_eq!(kernels(&report), [("a", 1), ("b", 1)]);
    assert_says(warnings(&report), &["skipped 2 records"]);

    let (_, report) = sandbox.record(
        &[],
        &program("launch a 0 drop 3 launch b 0 launch c 0 untimed sync sleep 300"),
    );
    assert_has(
        &report["capture"],
        json!({"complete": false, "dropped": 3, "untimed": 2, "unfinished": 0}),
    );
    assert_eq!(kernels(&report), [("a", 1)]);
    assert_eq!(report["devices"][0]["span_ns"], json!(1000));
    assert_says(
        warnings(&report),
        &[
            "CUPTI dropped 3 records",
            "1 launch has no kernel",
            "1 launch has no device time",
        ],
    );

    let (_, report) = sandbox.record(
        &["--flush-period", "1h"],
        &program("launch a 0 invalid launch b 0"),
    );
    assert_eq!(report["capture"]["complete"], false);
    assert_says(
        warnings(&report),
        &["could not read one of its own records"],
    );
}

#[test]
fn work_that_is_running_at_exit_is_named() {
    let (_, report) = needs!(cuda()).record(&[], &program("launch done 0 launch brief 20 hang"));
    assert_eq!(kernels(&report), [("brief", 1), ("done", 1)]);
    assert_eq!(names(&report, "unfinished"), ["stuck"]);
    assert_eq!(report["capture"]["complete"], json!(false));
}

#[test]
fn a_kill_loses_only_what_cupti_still_has_and_the_report_says_so() {
    let sandbox = needs!(cuda());
    for (last, words) in [
        ("", &["the last 20.0 ms", "may be missing"][..]),
        ("hang", &["on may be missing", "CUPTI withholds"]),
    ] {
        let _ = std::fs::remove_file(sandbox.path("go"));
        let actions = format!("pid launch early 0 sync await go {last} await never");
        let mut running = sandbox.start_recording(&["--flush-period", "20ms"], &program(&actions));
        let pid = running.program();
        wait_until(|| (rows(&sandbox.report(&["trace"]), "api_calls").len() == 2).then_some(()));
        sandbox.write("go", "");
        wait_until(|| {
            let report = sandbox.report(&["trace"]);
            let is_warned = warnings(&report).to_string().contains(words[0]);
            is_warned.then_some(())
        });
        signal(pid, libc::SIGKILL);
        running.wait();
        let report = sandbox.report(&["trace"]);
        assert_eq!(kernels(&report), [("early", 1)]);
        assert_eq!(report["capture"]["complete"], json!(false));
        assert_says(warnings(&report), words);
    }
}

#[test]
fn a_worker_that_skips_its_exit_handlers_is_not_taken_for_whole() {
    let (_, report) = needs!(cuda()).record(&[], &program("launch a 0 _exit"));
    assert_eq!(report["capture"]["complete"], false);
    assert_says(warnings(&report), &["may be missing"]);
}

#[test]
fn forks_and_signals_are_the_programs_own() {
    let (_, report) = needs!(cuda()).record(&[], &program("launch a 0 fork signal launch b 0"));
    assert_whole(&report);
    assert_eq!(kernels(&report), [("a", 1), ("b", 1)]);
    assert_eq!(names(&report, "ranges"), ["child"]);
}

#[test]
fn buffers_are_reused_and_memory_is_flat() {
    let sandbox = needs!(cuda());
    let (ran, report) = sandbox.record(&[], &program("flood 2000000"));
    let figures: Vec<f64> = ran
        .stdout
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    let [_client_ns, _walk_ns, early_kb, final_kb, buffers] = figures[..] else {
        panic!("{figures:?}")
    };
    assert!(
        final_kb - early_kb < 8192.0 && buffers <= 16.0,
        "{figures:?}"
    );
    assert_whole(&report);
    assert_eq!(total(&report, "kernels", "count"), 1_000_000);
}

#[test]
fn keep_last_keeps_the_memory_in_use() {
    let (_, report) = needs!(cuda()).record(
        &["--keep-last", "4MB"],
        &program("malloc 8 700 flood 400000 malloc 16 50 sync"),
    );
    assert!(
        number(&report["capture"]["discarded"]) > 100_000 && total(&report, "kernels", "count") > 0,
        "{:#}",
        report["capture"]
    );
    assert_has(
        &report["memory"][0],
        json!({"peak_bytes": 750, "allocations": 1}),
    );
}

#[test]
fn logs_name_work_as_it_starts_and_when_it_is_done() {
    let sandbox = needs!(cuda());
    let (ran, _) = sandbox.record(
        &["-q", "--log-start", "ops", "--log", "all"],
        &program("everything"),
    );
    assert_eq!(
        ran.stderr.matches("start kernel _Z5scaleIfEvPT_").count(),
        400
    );
    assert_says(
        &ran.stderr,
        &[
            "done kernel node threads 160x12x2 block 32x4x2 [",
            "], device 10.0 µs",
            "done copy Memset (Device) fill 64 B",
        ],
    );
    let (ran, _) = sandbox.record(&["--sync"], &["printenv", "CUDA_LAUNCH_BLOCKING"]);
    assert_eq!(ran.stdout, "1\n");
}

#[test]
fn the_watch_for_hangs_names_a_stuck_kernel_and_forgets_it_once_later_work_has_ended() {
    let sandbox = needs!(cuda());
    let actions =
        "pid launch early 0 sync sleep 300 launch slow 4000 sync await go launch late 0 sync";
    let mut running = sandbox.start_recording(&["--watch-hang", "1s"], &program(actions));
    running.program();
    wait_until(|| (names(&sandbox.report(&["trace"]), "unfinished") == ["slow"]).then_some(()));
    sandbox.write("go", "");
    running.wait();
    let report = sandbox.report(&["trace"]);
    assert_eq!(kernels(&report), [("early", 1), ("late", 1)]);
    assert_eq!(names(&report, "unfinished"), [""; 0]);
    assert_eq!(report["capture"]["untimed"], 1);
}
