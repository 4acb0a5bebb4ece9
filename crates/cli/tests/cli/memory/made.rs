//! Made-up snapshots, for what the real ones lack: leaks, failures and damage.

use serde_json::{Value, json};

use super::snapshot::{Snapshot, pickled};
use super::{MIB, assert_parts_add_up, bytes_of_role, finding};
use crate::support::*;

fn report_on(snapshot: &Value, options: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("a.pickle", pickled(snapshot));
    sandbox.report(&[&["a.pickle"], options].concat())
}

#[test]
fn python_frames_alone_give_every_role() {
    let report = report_on(&Snapshot::of_training(8, 0).value(), &[]);
    let memory = &report["memory"][0];
    assert_parts_add_up(memory);
    let roles = [
        "parameters",
        "optimizer_state",
        "gradients",
        "activations",
        "temporaries",
    ];
    assert_eq!(
        roles.map(|role| bytes_of_role(memory, role) / MIB),
        [4, 4, 4, 9, 2]
    );
    assert_has(
        memory,
        json!({"peak_bytes": 23 * MIB, "fragmented_bytes": 1001 * MIB, "growth": null}),
    );
    assert_eq!(rules(&report), ["memory_fragmentation"]);
}

#[test]
fn a_leak_is_found_with_its_line_and_the_steps_that_are_left() {
    let snapshot = Snapshot::of_training(9, MIB / 2).value();
    let report = report_on(&snapshot, &["--spec", "memory=128MiB,bandwidth=1TB/s"]);
    assert_has(
        finding(&report, "memory_growth"),
        json!({"cost_bytes": MIB / 2, "cost_ns": 0, "predicted_gain_ns": null, "source": "train.py:24"}),
    );
    // The last whole step peaks at 23 MiB and seven leaks.
    assert_eq!(
        report["memory"][0]["growth"]["steps_left"],
        2 * (128 - 23) - 7
    );
    let on_h100 = report_on(&snapshot, &["--hardware", "H100 SXM"]);
    assert_says(
        &finding(&on_h100, "memory_growth")["message"],
        &["runs out within"],
    );
    let growth = &report_on(&snapshot, &[])["memory"][0]["growth"];
    assert_has(
        growth,
        json!({"bytes_per_step": MIB / 2, "steps_left": null}),
    );
}

#[test]
fn a_failure_is_told_as_fragmentation_real_use_or_a_limit() {
    for (in_use, device_free, cause, words) in [
        (600, 10, "fragmentation", "expandable_segments"),
        (990, 10, "real_use", "batch size"),
        (990, 900, "limit", "memory_fraction"),
    ] {
        let mut snapshot = Snapshot::new(1000 * MIB);
        snapshot.allocate(in_use * MIB, "forward model.py 7");
        snapshot.fail(200 * MIB, device_free * MIB);
        let report = report_on(&snapshot.value(), &[]);
        assert_has(
            &report["memory"][0]["out_of_memory"],
            json!({"cause": cause, "requested_bytes": 200 * MIB, "source": "model.py:8"}),
        );
        let finding = finding(&report, "out_of_memory");
        assert_says(&finding["message"], &["200 MiB"]);
        assert_says(&finding["remedy"], &[words]);
    }
}

#[test]
fn a_snapshot_that_lacks_something_says_what() {
    let whole = Snapshot::of_training(2, 0).value();
    let mut without_history = whole.clone();
    without_history["device_traces"] = json!([[]]);
    let report = report_on(&without_history, &[]);
    assert_eq!(report["memory"][0]["peak_bytes"], 8 * MIB);
    assert_says(&report["capture"]["warnings"], &["has no history"]);

    let mut without_blocks = whole;
    without_blocks["segments"][0]["blocks"] = json!([]);
    let report = report_on(&without_blocks, &[]);
    assert_eq!(report["capture"]["complete"], false);
    assert_says(&report["capture"]["warnings"], &["the peak may be wrong"]);
}

#[test]
fn a_bad_pickle_is_refused_and_nothing_in_it_is_run() {
    let sandbox = Sandbox::new();
    let whole = pickled(&Snapshot::of_training(2, 0).value());
    let makes_a_folder = b"\x80\x02}X\x08\0\0\0segmentscos\nmkdir\nX\x03\0\0\0ran\x85Rs.";
    let other = pickled(&json!({"weights": [1, 2, 3]}));
    let cases: [(&[u8], &[&str]); 3] = [
        (&whole[..whole.len() / 2], &["cut short", "copy it again"]),
        (makes_a_folder, &["runs code", "as PyTorch wrote it"]),
        (&other, &["it is a pickle, but not"]),
    ];
    for (bytes, phrases) in cases {
        sandbox.write("a.pickle", bytes);
        sandbox.devprof(&["report", "a.pickle"]).refused(phrases);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn an_expandable_segment_counts_as_it_is_mapped() {
    let mut snapshot = Snapshot::of_training(1, 0).value();
    snapshot["segments"][0]["is_expandable"] = json!(true);
    let history = snapshot["device_traces"][0].as_array_mut().unwrap();
    for (action, size) in [("segment_map", 40 * MIB), ("segment_unmap", 10 * MIB)] {
        history.push(json!({"action": action, "addr": 4096, "size": size}));
    }
    let report = report_on(&snapshot, &[]);
    assert_has(
        &report["memory"][0],
        json!({"reserved_at_peak_bytes": 994 * MIB, "peak_reserved_bytes": 1034 * MIB, "fragmented_bytes": null}),
    );
    assert!(rules(&report).is_empty());
}

#[test]
fn a_snapshot_reads_the_same_once_it_is_stored() {
    let sandbox = Sandbox::new();
    let mut snapshot = Snapshot::of_training(6, MIB);
    snapshot.fail(2000 * MIB, MIB);
    sandbox.write("a.pickle", pickled(&snapshot.value()));
    sandbox
        .devprof(&["export", "a.pickle", "-o", "a.devprof"])
        .ok();
    let stored = sandbox.report(&["a.devprof"]);
    assert_eq!(stored["memory"], sandbox.report(&["a.pickle"])["memory"]);
    assert_eq!(rules(&stored)[..2], ["out_of_memory", "memory_growth"]);
}

/// Keeps 1 MiB more in each step, and frees about as much of older buffers.
fn with_growth_beside(mut make_room: impl FnMut(&mut Snapshot, i64)) -> Value {
    let mut snapshot = Snapshot::new(1024 * MIB);
    for step in 0..9 {
        make_room(&mut snapshot, step);
        let activation = snapshot.allocate(MIB, "forward model.py 7, main train.py 20");
        let temporary = snapshot.allocate(MIB, "backward torch/_tensor.py 5, main train.py 21");
        snapshot.free(temporary, "main train.py 21");
        snapshot.free(activation, "main train.py 21");
        snapshot.allocate(MIB, "main train.py 24");
    }
    report_on(&snapshot.value(), &[])["memory"][0]["growth"].take()
}

#[test]
fn a_shrinking_buffer_hides_no_leak_but_buffers_that_replace_others_are_none() {
    let mut batch = None;
    let growth = with_growth_beside(|snapshot, step| {
        if let Some(address) = batch {
            snapshot.free(address, "main train.py 19");
        }
        batch = Some(snapshot.allocate((10 - step) * MIB, "main train.py 19"));
    });
    assert_eq!(growth["bytes_per_step"], MIB);

    let mut inputs = Vec::new();
    let growth = with_growth_beside(|snapshot, step| {
        if step == 0 {
            inputs.extend((0..9).map(|_| snapshot.allocate(MIB, "main train.py 9")));
        }
        snapshot.free(inputs.pop().unwrap(), "main train.py 19");
    });
    assert_eq!(growth, Value::Null);
}

#[test]
fn a_snapshot_with_annotations_and_no_history_keeps_its_buffers() {
    let mut snapshot = Snapshot::of_training(2, 0).value();
    snapshot["device_traces"] = json!([[]]);
    snapshot["external_annotations"] = json!([
        {"name": "step", "stage": "START", "time_us": 1_700_000_000_000_000i64},
        {"name": "step", "stage": "END", "time_us": 1_700_000_000_000_900i64},
    ]);
    let report = report_on(&snapshot, &[]);
    assert_eq!(report["memory"][0]["peak_bytes"], 8 * MIB);
    assert_has(&report["capture"], json!({"complete": true, "dropped": 0}));
}

#[test]
fn a_history_without_stacks_has_no_roles_and_says_why() {
    let mut snapshot = Snapshot::of_training(4, 0).value();
    for entry in snapshot["device_traces"][0].as_array_mut().unwrap() {
        entry["frames"] = json!([]);
    }
    let report = report_on(&snapshot, &[]);
    let memory = &report["memory"][0];
    assert_has(memory, json!({"peak_bytes": 23 * MIB, "by_role": []}));
    assert!(
        rows(memory, "live_at_peak")
            .iter()
            .all(|it| it["role"].is_null())
    );
    assert_says(&report["capture"]["warnings"], &["no stacks, which roles"]);
}
