//! Each rule on a trace that has its fault, and none on traces that do not.

use serde_json::json;

use crate::support::*;

#[test]
fn a_slow_data_loader_is_found_and_a_fast_one_is_not() {
    let sandbox = Sandbox::new();
    let starved = sandbox.report(&[&needs!(kineto("resnet50-0-workers"))]);
    assert_has(
        &starved["findings"][0],
        json!({
            "rule": "data_loader",
            "cost_ns": 355_571_000,
            "source": "resnet50_profiler_api.py:42",
        }),
    );
    assert_says(
        &starved["findings"][0],
        &["356 ms of its 462 ms", "num_workers"],
    );
    assert!(rows(&starved, "findings").is_sorted_by_key(|finding| -number(&finding["cost_ns"])));
    let fed = sandbox.report(&[&needs!(kineto("resnet50-4-workers"))]);
    assert!(!rules(&fed).contains(&"data_loader"));
}

#[test]
fn healthy_traces_get_none_and_tiny_kernels_are_launch_bound() {
    let sandbox = Sandbox::new();
    for name in ["mi300-vllm-graph", "cpu-only"] {
        assert_eq!(
            sandbox.report(&[&needs!(kineto(name))])["findings"],
            json!([]),
            "{name}"
        );
    }
    assert_eq!(
        rules(&sandbox.report(&[&needs!(kineto("h100-bert"))])),
        ["launch_bound"]
    );
    // This device is never idle for long, but it trains in F32.
    assert_eq!(
        rules(&sandbox.report(&[&needs!(kineto("v100-nanoseconds"))])),
        ["no_tensor_cores", "unfused_elementwise"]
    );
}

/// Ten rounds, each a 1 ms kernel with the fault during it, and 200 µs of idle time after it.
fn rounds(fault: impl Fn(&mut Made, i64)) -> Made {
    let mut trace = Made::default();
    for at in (0..10).map(|round| round * 1200) {
        trace.kernel("work", at, [at + 5, 1000]);
        fault(&mut trace, at);
    }
    trace.kernel("work", 12_000, [12_005, 1000]);
    trace
}

/// Rounds in which the runtime call `call` blocks until its copy or memset, `name`, has ended.
fn blocking_rounds(call: &str, name: &str, bytes: u32) -> Made {
    rounds(|trace, at| {
        trace.launch(
            (call, [at + 10, 1010]),
            (name, [at + 1005, 10]),
            json!({"bytes": bytes}),
        )
    })
}

#[test]
fn each_stall_is_named_and_costs_the_idle_time_after_it() {
    let cases = [
        (
            "scalar_read_back",
            blocking_rounds("cudaMemcpyAsync", "Memcpy DtoH (Device -> Pageable)", 4),
        ),
        (
            "pageable_copy",
            blocking_rounds("cudaMemcpyAsync", "Memcpy HtoD (Pageable -> Device)", 4096),
        ),
        (
            "blocking_copy",
            blocking_rounds("cudaMemcpy", "Memcpy HtoD (Pinned -> Device)", 4096),
        ),
        (
            "blocking_fill",
            blocking_rounds("cudaMemset", "Memset (Device)", 4096),
        ),
        (
            "synchronisation",
            rounds(|trace, at| trace.call("cudaDeviceSynchronize", [at + 10, 1000])),
        ),
    ];
    for (rule, trace) in cases {
        let report = trace.report(&[]);
        assert_eq!(rules(&report), [rule]);
        assert_has(
            &report["findings"][0],
            json!({"count": 10, "cost_ns": 2_000_000, "device": 0}),
        );
    }
    let allocating = rounds(|trace, at| trace.call("cudaMalloc", [at + 10, 1100])).report(&[]);
    assert_has(
        row(&allocating, "findings", "steady_allocation"),
        json!({"count": 8, "cost_ns": 1_600_000}),
    );
}

#[test]
fn a_wait_or_a_load_that_leaves_the_device_busy_costs_nothing() {
    let mut trace = Made::default();
    for number in 0..100 {
        trace.kernel("work", number * 3, [10 + number * 22, 20]);
    }
    trace.range(
        "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
        [300, 1000],
    );
    trace.call("cudaDeviceSynchronize", [1400, 900]);
    assert_eq!(trace.report(&[])["findings"], json!([]));
}

#[test]
fn a_long_gap_and_low_utilisation_are_found() {
    for (rule, gap) in [("long_gap", 600_000), ("low_utilisation", 400_000)] {
        let mut trace = Made::default();
        trace.kernel("work", 0, [5, 1000]);
        trace.host("cpu_op", "aten::late", [gap + 1000, 10], json!({}));
        trace.kernel("work", gap + 1000, [gap + 1005, 1000]);
        let report = trace.report(&[]);
        assert_eq!(rules(&report), [rule]);
        // The op explains the last 5 µs of the gap.
        assert_has(
            &report["findings"][0],
            json!({"cost_ns": (gap - 5) * 1000, "inside": "aten::late"}),
        );
        assert_eq!(trace.report(&["--min-cost", "100%"])["findings"], json!([]));
    }
}

#[test]
fn a_fallback_is_charged_with_its_copies() {
    let trace = rounds(|trace, at| {
        trace.host("cpu_op", "aten::unique", [at + 10, 1180], json!({}));
        trace.host("cpu_op", "aten::_to_cpu", [at + 11, 1010], json!({}));
        trace.launch(
            ("cudaMemcpy", [at + 12, 1005]),
            ("Memcpy DtoH (Device -> Pageable)", [at + 1005, 10]),
            json!({"bytes": 1024}),
        );
    });
    let report = trace.report(&[]);
    assert_eq!(rules(&report), ["cpu_fallback"]);
    assert_says(
        &report["findings"][0],
        &["10 ops", "10.0 KiB", "aten::unique"],
    );
    assert_has(
        &report["fallbacks"][0],
        json!({"name": "aten::unique", "count": 10, "copy_bytes": 10_240}),
    );
}

#[test]
fn pytorchs_real_fallbacks_are_counted_as_it_counts_them_and_are_new_in_a_diff() {
    let sandbox = Sandbox::new();
    let torch = needs!(torch());
    let script = project("crates/cli/tests/programs/with_torch.py");
    let counts = sandbox.run(&[&torch, &script, "fallbacks"]).json();
    let report = sandbox.report(&["after.json"]);
    let ours = rows(&report, "fallbacks")
        .iter()
        .map(|row| (row["name"].as_str().unwrap().into(), row["count"].clone()));
    assert_eq!(serde_json::Value::Object(ours.collect()), counts);
    assert_says(
        &row(&report, "findings", "cpu_fallback")["source"],
        &["with_torch.py"],
    );
    let diff = sandbox.devprof(&["diff", "before.json", "after.json"]).ok();
    assert_says(&diff.stdout, &["2 new CPU fallbacks"]);
}

#[test]
fn late_launches_are_not_blamed_for_work_that_was_long_queued() {
    let report = Sandbox::new().report(&[&needs!(kineto("mi300-sglang-graph"))]);
    assert!(number(&report["devices"][0]["idle_causes"]["dependency_ns"]) > 460_000_000);
    assert_eq!(rules(&report), ["host_function"]);
    assert_says(&report["findings"][0], &["Work was already queued"]);
}

#[test]
fn one_step_keeps_its_diagnosis_and_transfers_alone_are_a_finding() {
    let sandbox = Sandbox::new();
    let step = sandbox.report(&[&needs!(kineto("resnet50-0-workers")), "--step", "7"]);
    assert_eq!(rules(&step)[0], "data_loader");
    assert_eq!(
        step["devices"][0]["idle_ns"],
        step["steps"][0]["devices"][0]["idle_ns"]
    );
    assert_eq!(
        rules(&sandbox.report(&[&needs!(corpus("traces/nsys/h100-two-gpus.sqlite"))])),
        ["exposed_copies"]
    );
}

#[test]
fn a_device_whose_kernels_are_missing_is_not_called_idle() {
    let mut trace = rounds(|trace, at| {
        trace.launch(
            ("cudaMemcpyAsync", [at + 9, 1]),
            ("Memcpy DtoD", [at + 1005, 10]),
            json!({}),
        )
    });
    trace.events.retain(|event| event["cat"] != "kernel");
    let report = trace.report(&[]);
    assert_eq!(report["findings"], json!([]));
    assert_says(&report["capture"]["warnings"], &["idle time means nothing"]);
}
