//! What `scripts/gpu/check.py` recorded on an H100, with PyTorch 2.11 and CUDA 13.0.
//!
//! The right values follow from the programs in that folder, or are PyTorch's own counts.

use serde_json::Value;

use crate::support::*;

/// `transformer.py` has four blocks, and three steps are recorded.
const CALLS_OF_MODULES: [(&str, i64); 5] = [
    ("Block", 4 * 3),
    ("Attention", 4 * 3),
    ("FeedForward", 4 * 3),
    ("Norm", (2 * 4 + 1) * 3),
    ("Linear", (4 * 4 + 1) * 3),
];
const PARAMETER_BYTES: i64 = 44_136_448;

fn fixture(name: &str) -> String {
    project(&format!("crates/cli/tests/fixtures/h100/{name}"))
}

fn report_on(name: &str) -> Value {
    Sandbox::new().report(&[&fixture(name), "--step-name", "step"])
}

#[track_caller]
fn assert_same_device_time(reports: [&Value; 2], table: &str, name: &str, tolerance: f64) {
    let [a, b] = reports.map(|report| number(&row(report, table, name)["device_ns"]) as f64);
    assert!((a / b - 1.0).abs() <= tolerance, "{name}: {a} and {b}");
}

#[test]
fn the_eager_transformer_has_its_modules_its_ceilings_and_its_findings() {
    let report = report_on("eager.devprof");
    for (module, calls) in CALLS_OF_MODULES {
        assert_eq!(row(&report, "modules", module)["count"], calls);
    }
    // The backward pass has two products for each one of the forward pass.
    let linear = row(&report, "modules", "Linear");
    let backward_share =
        number(&linear["backward_ns"]) as f64 / number(&linear["device_ns"]) as f64;
    assert!((0.6..0.7).contains(&backward_share), "{backward_share}");

    assert_eq!(
        report["devices"][0]["ceilings"]["hardware"],
        "NVIDIA H100 SXM"
    );
    assert!(
        rows(&report, "classes")
            .iter()
            .all(|it| it["class"] != "other")
    );
    let found = rules(&report).join(" ");
    assert_says(
        &found,
        &[
            "no_tensor_cores",
            "unfused_elementwise",
            "unfused_attention",
        ],
    );
}

#[test]
fn compiling_ends_the_finding_about_elementwise_kernels() {
    let report = report_on("compiled.devprof");
    assert!(!rules(&report).contains(&"unfused_elementwise"));
    assert!(rules(&report).contains(&"no_tensor_cores"));
}

#[test]
fn a_graph_has_the_eager_ops_whether_its_capture_was_recorded_or_is_aligned() {
    let [eager, recorded, aligned] = ["eager.devprof", "graph.devprof", "profiler"].map(report_on);
    for op in ["aten::addmm", "aten::mm", "aten::bmm", "aten::_softmax"] {
        assert_eq!(
            row(&recorded, "ops", op)["count"],
            row(&eager, "ops", op)["count"]
        );
        assert_same_device_time([&recorded, &eager], "ops", op, 0.02);
        assert_same_device_time([&recorded, &aligned], "ops", op, 0.01);
    }
    for (module, calls) in CALLS_OF_MODULES {
        assert_eq!(row(&recorded, "modules", module)["count"], calls);
        assert_same_device_time([&recorded, &aligned], "modules", module, 0.01);
    }
    for report in [&recorded, &aligned] {
        assert_eq!(rows(&report["capture"], "warnings").len(), 1);
        assert_says(&report["capture"]["warnings"], &["its forward pass alone"]);
    }
}

#[test]
fn fusing_a_step_that_the_host_bounds_saves_its_launches() {
    let what_if = |name, question: &[&str]| {
        let start = ["whatif", "--json", "--step-name", "step", &fixture(name)];
        Sandbox::new().devprof(&[&start, question].concat()).json()
    };
    let answer = what_if(
        "eager.devprof",
        &["--fix", "unfused_elementwise,unfused_attention"],
    );
    let compiled_ns = number(&what_if("compiled.devprof", &[])["measured_ns"]);
    let range = number(&answer["low_ns"])..number(&answer["high_ns"]);
    assert!(
        range.contains(&compiled_ns),
        "{compiled_ns} is not in {range:?}"
    );
    assert!(range.end < number(&answer["measured_ns"]));
}

#[test]
fn the_workspaces_of_cublas_are_neither_parameters_nor_gradients_and_the_leak_is_found() {
    for name in ["leak.devprof", "leak.pickle.gz"] {
        let report = Sandbox::new().report(&[&fixture(name)]);
        let mut allocators = rows(&report, "memory")
            .iter()
            .filter(|it| it["growth"].is_object());
        let gpu = allocators.next().unwrap();
        assert_eq!(gpu["growth"]["bytes_per_step"], 512 * 1024);
        assert_eq!(gpu["peak_reserved_bytes"], 622_854_144);
        assert_eq!(row(gpu, "by_role", "parameters")["bytes"], PARAMETER_BYTES);
        assert!(number(&row(gpu, "by_role", "gradients")["bytes"]) < PARAMETER_BYTES / 2);
    }
}

#[test]
fn mfu_leaves_out_the_warm_up_as_the_verdict_does() {
    let mfu = |options: &[&str]| {
        let report = Sandbox::new().report(&[&[&*fixture("leak.devprof")], options].concat());
        report["devices"][0]["mfu"].as_f64().unwrap()
    };
    assert!((mfu(&[]) / mfu(&["--steps", "2-7"]) - 1.0).abs() < 0.1);
    assert!(mfu(&["--from", "0"]) < mfu(&[]) / 2.0);
}

#[test]
fn a_diff_is_not_explained_by_modules_that_only_lost_their_work() {
    for after in ["graph.devprof", "compiled.devprof"] {
        let words = [
            "diff",
            "--json",
            "--step-name",
            "step",
            &fixture("eager.devprof"),
            &fixture(after),
        ];
        let diff = Sandbox::new().devprof(&words).json();
        let explanation = diff["explanation"].as_str().unwrap();
        assert!(
            explanation.contains("idle time") && !explanation.contains("By module"),
            "{explanation}"
        );
    }
}
