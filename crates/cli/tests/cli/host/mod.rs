//! Explaining idle time by what the host was doing.

mod imported;
mod pauses;
mod planted;
mod sampling;
mod training;

use serde_json::Value;

use crate::support::*;

fn program(name: &str) -> String {
    project(&format!("crates/cli/tests/programs/{name}"))
}

/// Finds the line of a test program that has a text, and writes it as a finding's source.
fn source_of(name: &str, text: &str) -> String {
    let code = std::fs::read_to_string(program(name)).unwrap();
    let index = code.lines().position(|line| line.contains(text)).unwrap();
    format!("{name}:{}", index + 1)
}

/// The costliest row of `host_functions` for a function of this name.
#[track_caller]
fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    let all = rows(report, "host_functions").iter();
    let named = all.filter(|row| row["function"] == name);
    let costliest = named.max_by_key(|row| number(&row["idle_ns"]));
    costliest.unwrap_or_else(|| panic!("{name} is not in {:#}", report["host_functions"]))
}

/// Finds the finding of a rule whose message has a text.
#[track_caller]
fn finding<'a>(report: &'a Value, rule: &str, text: &str) -> &'a Value {
    let mut all = rows(report, "findings").iter();
    let found = all.find(|it| it["rule"] == rule && it["message"].as_str().unwrap().contains(text));
    found.unwrap_or_else(|| panic!("no {rule} with {text:?} in {:#}", report["findings"]))
}

#[track_caller]
fn assert_from(row: &Value, source: &str) {
    let found = row["source"].as_str().unwrap_or_default();
    assert!(found.ends_with(source), "{row:#} is not from {source}");
}
