//! Explaining a busy device: classes, modules, efficiency, the findings for those, and their diff.
//!
//! The right values for real traces are from the corpus's README.

use serde_json::{Value, json};

use crate::support::*;

const RULES_FOR_BUSY_TIME: [&str; 7] = [
    "unfused_elementwise",
    "unfused_attention",
    "unfused_optimizer",
    "no_tensor_cores",
    "misaligned_matmul",
    "needless_conversion",
    "low_occupancy",
];

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    let value = value.as_f64().unwrap();
    assert!(
        (value / expected - 1.0).abs() <= tolerance,
        "{value} is not {expected}"
    );
}

fn of_class(report: &Value, class: &str, key: &str) -> f64 {
    let row = rows(report, "classes")
        .iter()
        .find(|row| row["class"] == class);
    row.map_or(0.0, |row| row[key].as_f64().unwrap())
}

fn finding<'a>(report: &'a Value, rule: &str) -> &'a Value {
    let found = rows(report, "findings")
        .iter()
        .find(|row| row["rule"] == rule);
    found.unwrap_or_else(|| panic!("no {rule} among {:?}", rules(report)))
}

#[test]
fn qwen_has_its_modules_its_mfu_and_leads_with_unfused_kernels() {
    let report = Sandbox::new().report(&[&needs!(kineto("h100-qwen"))]);
    for (module, ns) in [
        ("Qwen2Attention", 15_548_670.0),
        ("Linear", 8_997_754.0),
        ("Qwen2MLP", 8_042_784.0),
        ("Qwen2RMSNorm", 7_377_993.0),
    ] {
        assert_near(&row(&report, "modules", module)["device_ns"], ns, 0.01);
    }
    assert_near(&report["devices"][0]["mfu"], 0.17, 0.05);
    assert_eq!(report["verdict"]["bound_by"], "kernels");
    assert_eq!(rules(&report)[0], "unfused_elementwise");
    assert_says(
        &report["findings"][0]["message"],
        &["Qwen2Attention", "Qwen2RMSNorm"],
    );
    assert_has(
        row(&report, "tree", "Qwen2DecoderLayer"),
        json!({"instances": 24, "odd_instance": null}),
    );

    let excess: Vec<_> = rows(&report, "rates")
        .iter()
        .map(|row| row["excess_ns"].as_i64())
        .collect();
    assert!(excess.is_sorted_by(|a, b| a >= b) && excess[0] > Some(0));
}

#[test]
fn the_default_text_is_one_screen_and_all_shows_each_kernel_once() {
    let sandbox = Sandbox::new();
    for (path, _) in needs!(real_traces()) {
        let text = sandbox.devprof(&["report", &path]).ok().stdout;
        assert!(text.lines().count() <= 55, "{path}:\n{text}");
    }
    let qwen = needs!(kineto("h100-qwen"));
    let text = sandbox.devprof(&["report", &qwen]).ok().stdout;
    let parts = [
        "its kernels bound it",
        "1. unfused_elementwise",
        "by class",
        "Modules",
    ];
    let places = parts.map(|part| {
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .find(part)
    });
    assert!(places[0].is_some() && places.is_sorted(), "{text}");

    let all = sandbox.devprof(&["report", &qwen, "--all"]).ok().stdout;
    assert_says(
        &all,
        &[
            "Model tree",
            "Qwen2DecoderLayer ×24",
            "has no formula",
            "API calls",
        ],
    );
    let ops = sandbox
        .devprof(&["report", &qwen, "--only", "ops"])
        .ok()
        .stdout;
    assert!(
        ops.contains("aten::mm") && !ops.contains("aten::linear") && !ops.contains("aten::matmul")
    );
}

#[test]
fn timesformer_has_unfused_attention_and_a_size_to_pad() {
    let report = Sandbox::new().report(&[&needs!(kineto("h100-timesformer"))]);
    assert!(
        rules(&report)[..2].contains(&"unfused_attention"),
        "{:?}",
        rules(&report)
    );
    assert_eq!(
        finding(&report, "unfused_attention")["module"],
        "TimesformerSelfAttention"
    );
    assert_says(
        &finding(&report, "misaligned_matmul")["message"],
        &["3137", "pad it to 3144"],
    );
}

#[test]
fn resnet_on_a_v100_uses_no_tensor_cores() {
    let report = Sandbox::new().report(&[&needs!(kineto("resnet50-4-workers"))]);
    let cost_ns = number(&finding(&report, "no_tensor_cores")["cost_ns"]) as f64;
    assert!(cost_ns < of_class(&report, "convolution", "total_ns"));
    // This trace lacks the arguments of its convolutions, so an MFU would be of the last layer alone.
    assert_eq!(report["devices"][0]["mfu"], Value::Null);
}

#[test]
fn tuned_servers_get_no_finding_for_busy_time() {
    let sandbox = Sandbox::new();
    let vllm = needs!(kineto("mi300-vllm-graph"));
    let capture = needs!(kineto("mi300-vllm-capture"));
    let sglang = needs!(kineto("mi300-sglang-graph"));
    // SGLang's trace is mostly one long gap, so 0.04% of it is 2% of its step.
    for arguments in [
        &[&vllm[..]][..],
        &[&vllm, "--graphs", &capture],
        &[&sglang, "--min-cost", "0.04"],
    ] {
        let report = sandbox.report(arguments);
        let found = rules(&report);
        assert!(
            !found.iter().any(|rule| RULES_FOR_BUSY_TIME.contains(rule)),
            "{found:?}"
        );
    }
}

#[test]
fn kernels_of_graphs_have_classes_and_with_their_capture_ops() {
    let sandbox = Sandbox::new();
    let sglang = sandbox.report(&[&needs!(kineto("mi300-sglang-graph"))]);
    for (class, share) in [
        ("matmul", 0.59),
        ("attention", 0.235),
        ("normalisation", 0.07),
    ] {
        assert_near(&of_class(&sglang, class, "share").into(), share, 0.02);
    }
    let capture = needs!(kineto("mi300-vllm-capture"));
    let vllm = sandbox.report(&[&needs!(kineto("mi300-vllm-graph")), "--graphs", &capture]);
    for (op, us, runs) in [
        ("vllm::moe_forward", 7666.0, 24),
        ("aten::addmm", 954.0, 72),
        ("vllm::unified_attention_with_output", 724.0, 24),
    ] {
        let row = row(&vllm, "ops", op);
        assert_near(&row["device_ns"], us * 1000.0, 0.01);
        assert_eq!(row["count"], runs, "{op}");
    }
    assert!(
        row(&vllm, "rates", "aten::addmm")["share"]
            .as_f64()
            .unwrap()
            > 0.0
    );
}

#[test]
fn every_kernel_has_one_class_and_few_are_other() {
    let sandbox = Sandbox::new();
    let mut other_shares = Vec::new();
    for (path, _) in needs!(real_traces()) {
        let report = sandbox.report(&[&path]);
        if rows(&report, "kernels").is_empty() {
            continue;
        }
        for key in ["count", "total_ns"] {
            assert_eq!(
                total(&report, "classes", key),
                total(&report, "kernels", key),
                "{path}"
            );
        }
        let tree_ns = total(&report, "tree", "self_device_ns");
        assert!(tree_ns >= total(&report, "kernels", "total_ns"), "{path}");
        let other_ns = of_class(&report, "other", "total_ns");
        other_shares.push((other_ns, total(&report, "kernels", "total_ns") as f64));
    }
    let other_ns: f64 = other_shares.iter().map(|(other_ns, _)| other_ns).sum();
    let all_ns: f64 = other_shares.iter().map(|(_, all_ns)| all_ns).sum();
    assert!(other_ns < 0.05 * all_ns, "{other_shares:?}");
}

#[test]
fn xla_gives_scopes_and_states_its_own_work() {
    let sandbox = Sandbox::new();
    let gpu = sandbox.report(&[&needs!(corpus("traces/xplane/fused-attention.xplane.pb"))]);
    let step = row(&gpu, "tree", "loss_fn");
    assert!(
        number(&step["backward_ns"]) > 0
            && number(&step["backward_ns"]) < number(&step["device_ns"])
    );
    assert_eq!(gpu["classes"][0]["class"], "attention");

    let tpu = sandbox.report(&[&needs!(corpus("traces/xplane/tpu-v6e.xplane.pb"))]);
    let costliest = &tpu["rates"][0];
    assert_eq!(costliest["bound"], "memory");
    assert_eq!(number(&costliest["bytes"]) % 10_737_418_240, 0);
}

#[test]
fn a_diff_across_vendors_is_explained_and_renames_are_not_new() {
    let before = needs!(kineto("h100-timesformer"));
    let after = needs!(kineto("mi300-timesformer"));
    let diff = Sandbox::new()
        .devprof(&["diff", &before, &after, "--json"])
        .json();
    assert_says(
        &diff["explanation"],
        &[
            "normalisation -",
            "TimesformerSelfAttention -",
            "aten::_softmax",
        ],
    );
    let text = Sandbox::new()
        .devprof(&["diff", &before, &after, "--top", "0"])
        .ok()
        .stdout;
    assert!(
        text.contains("aten::bmm") && !text.contains("aten::matmul"),
        "{text}"
    );
    let change_ns = number(&row(&diff, "overall", "device time")["change_ns"]);
    assert_near(
        &total(&diff, "modules", "change_ns").into(),
        change_ns as f64,
        0.001,
    );
    for table in ["kernels", "waits", "classes", "modules"] {
        let new = rows(&diff, table)
            .iter()
            .find(|row| row["verdict"] == "new");
        assert_eq!(new, None, "{table}");
    }
}

#[test]
fn a_diff_says_when_the_change_is_on_the_host() {
    let before = needs!(kineto("resnet50-0-workers"));
    let after = needs!(kineto("resnet50-4-workers"));
    let diff = Sandbox::new()
        .devprof(&["diff", &before, &after, "--json"])
        .json();
    assert_says(&diff["explanation"], &["idle time", "DataLoader"]);
    assert!(!diff["explanation"].as_str().unwrap().contains("By class"));
}

#[test]
fn exports_have_the_tree_and_the_labels() {
    let sandbox = Sandbox::new();
    let qwen = needs!(kineto("h100-qwen"));
    let report = sandbox.report(&[&qwen, "--step", "6"]);
    sandbox
        .devprof(&["export", &qwen, "--step", "6", "-o", "tree.speedscope.json"])
        .ok();
    let file = std::fs::read(sandbox.path("tree.speedscope.json")).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let frames = rows(&file["shared"], "frames");
    let mlp = json!(
        frames
            .iter()
            .position(|frame| frame["name"] == "Qwen2MLP")
            .unwrap()
    );
    let profile = &file["profiles"][0];
    let samples = rows(profile, "samples")
        .iter()
        .zip(rows(profile, "weights"));
    let in_mlp = samples.filter(|(stack, _)| stack.as_array().unwrap().contains(&mlp));
    let mlp_ns: i64 = in_mlp.map(|(_, ns)| number(ns)).sum();
    assert_eq!(mlp_ns, row(&report, "modules", "Qwen2MLP")["device_ns"]);

    let csv = sandbox
        .devprof(&["export", &qwen, "--step", "6", "--format", "csv", "-o", "-"])
        .ok()
        .stdout;
    assert!(
        csv.lines()
            .next()
            .unwrap()
            .ends_with(",step,op,module,class,shape")
    );
    let activations = csv.matches(",6,aten::silu,SiLU,elementwise,\"c10::BFloat16[16,559,2816]\"");
    assert_eq!(activations.count(), 24);
}

/// Records `programs/blocks.py`, and reports on its passes after the first.
fn record_blocks(python: &str, way: &str) -> Value {
    let sandbox = crate::torch::sandbox().with(
        "TORCHINDUCTOR_CACHE_DIR",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/cache/inductor"),
    );
    let script = project("crates/cli/tests/programs/blocks.py");
    sandbox.record(&["--torch", "modules,lines"], &[python, &script, way]);
    sandbox.report(&["trace", "--step-name", "pass", "--step", "0-2"])
}

#[test]
fn on_the_cpu_each_finding_is_gone_after_its_fix() {
    let python = needs!(torch());
    let unfused = record_blocks(&python, "unfused");
    assert_eq!(
        finding(&unfused, "unfused_attention")["module"],
        "Attention"
    );

    let with_fused_attention = record_blocks(&python, "fused");
    assert!(!rules(&with_fused_attention).contains(&"unfused_attention"));
    let chains = finding(&with_fused_attention, "unfused_elementwise");
    assert_says(&chains["source"], &["blocks.py:"]);
    assert_eq!(chains["module"], "Mlp");

    let compiled = record_blocks(&python, "compiled");
    assert!(of_class(&compiled, "matmul", "count") > 0.0);
    // These two may be true, since other tests load the machine.
    let mut found = rules(&compiled);
    found.retain(|rule| !["too_few_cpus", "slow_step"].contains(rule));
    assert_eq!(found, [""; 0]);
}

#[test]
fn backward_ops_are_under_their_modules_in_our_recording_and_in_pytorchs() {
    let python = needs!(torch());
    let sandbox = Sandbox::new();
    sandbox
        .run(&[
            &python,
            &project("crates/cli/tests/programs/blocks.py"),
            "profiled",
        ])
        .ok();
    for report in [
        record_blocks(&python, "training"),
        sandbox.report(&["profiled.json"]),
    ] {
        let mut path: Vec<&Value> = Vec::new();
        let mut places_of_gradient = Vec::new();
        for node in rows(&report, "tree") {
            path.truncate(number(&node["depth"]) as usize);
            if node["name"] == "aten::tanh_backward" {
                assert_eq!(node["backward_ns"], node["device_ns"]);
                places_of_gradient.push(path[path.len() - 1]["name"].as_str().unwrap());
            }
            path.push(node);
        }
        assert!(
            matches!(places_of_gradient[..], ["mlp (Mlp)" | "Mlp"]),
            "{places_of_gradient:?}"
        );
        assert_eq!(
            row(&report, "modules", "Block")["count"],
            row(&report, "modules", "Mlp")["count"]
        );
    }
}
