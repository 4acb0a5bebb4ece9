//! A real PyTorch program on the CPU, under `--torch memory`.

use serde_json::{Value, json};

use super::{MIB, assert_parts_add_up, assert_within, bytes_of_role, finding};
use crate::support::*;

fn script() -> String {
    project("crates/cli/tests/programs/memory.py")
}

fn line_with(text: &str) -> String {
    let source = std::fs::read_to_string(script()).unwrap();
    let index = source.lines().position(|line| line.contains(text));
    format!("{}:{}", script(), index.unwrap() + 1)
}

fn record(python: &str, words: &[&str]) -> (Ran, Value) {
    let script = script();
    let command = [&[python, &script], words].concat();
    crate::torch::sandbox().record(&["--torch", "memory"], &command)
}

#[test]
fn a_planted_leak_is_found_with_its_line_and_so_is_a_failure() {
    let (ran, report) = record(&needs!(torch()), &["leak", "fail"]);
    assert_has(
        finding(&report, "memory_growth"),
        json!({"cost_bytes": MIB / 2, "source": line_with("This is 0.5 MiB")}),
    );
    assert_has(
        finding(&report, "out_of_memory"),
        json!({"cost_bytes": 1i64 << 60, "source": line_with("1 << 60")}),
    );
    // No GPU has a part in either.
    assert_says(
        &finding(&report, "memory_growth")["message"],
        &["host's memory"],
    );
    assert_says(
        &finding(&report, "out_of_memory")["remedy"],
        &["host's memory"],
    );
    assert_says(&ran.stderr, &["memory_growth", "out_of_memory"]);
}

#[test]
fn a_clean_run_has_no_leak_and_its_roles_are_those_of_the_model() {
    let (ran, report) = record(&needs!(torch()), &[]);
    assert!(!rules(&report).contains(&"memory_growth"));
    let memory = &report["memory"][0];
    assert_parts_add_up(memory);
    let model_bytes: i64 = ran.stdout.trim().parse().unwrap();
    assert_eq!(bytes_of_role(memory, "parameters"), model_bytes);
    assert_within(bytes_of_role(memory, "optimizer_state"), 2 * model_bytes, 1);
    assert!(number(&row(memory, "by_module", "Mixer")["bytes"]) > 0);
}

#[test]
fn the_savings_are_near_what_the_changes_really_gain() {
    let python = needs!(torch());
    let (_, before) = record(&python, &["long"]);
    let peak_bytes = number(&before["memory"][0]["peak_bytes"]);
    for (rule, change) in [
        ("activation_memory", "checkpoint"),
        ("attention_memory", "fused"),
    ] {
        let (_, after) = record(&python, &["long", change]);
        let gained = peak_bytes - number(&after["memory"][0]["peak_bytes"]);
        let predicted = number(&finding(&before, rule)["cost_bytes"]);
        println!("{rule}: {predicted} predicted, and {gained} gained, of {peak_bytes}");
        assert_within(predicted, gained, 15);
        assert!(!rules(&after).contains(&rule), "{rule}");
    }
    assert!(!rules(&before).contains(&"loss_memory"));
}

#[test]
fn a_large_vocabulary_calls_for_a_fused_loss() {
    let (_, report) = record(&needs!(torch()), &["vocabulary"]);
    assert!(rules(&report).contains(&"loss_memory"));
    // The log-probabilities, their gradient and that of the logits are live at once.
    let logits_bytes = 4 * 40 * 100_000 * 4;
    assert_has(
        &report["memory"][0]["savings"][0],
        json!({"change": "fused_loss", "bytes": 3 * logits_bytes}),
    );
}
