//! Real training loops, on the CPU.

use super::{assert_from, finding, program, source_of};
use crate::support::*;

const HOST_RULES: [&str; 4] = [
    "host_function",
    "blocking_io",
    "garbage_collection",
    "compilation",
];

fn fine_tune(options: &[&str], faults: &[&str]) -> Needed<serde_json::Value> {
    let python = torch()?;
    let script = program("fine_tune.py");
    let (_, report) =
        crate::torch::sandbox().record(options, &[&[&*python, &script], faults].concat());
    Ok(report)
}

#[test]
fn each_fault_of_a_trainer_becomes_a_finding_with_its_line() {
    let faults = ["collate", "collect", "shapes", "save"];
    let report = needs!(fine_tune(&["--api", "torch"], &faults));
    let line = |text| source_of("fine_tune.py", text);
    let collate = finding(
        &report,
        "host_function",
        "a data loader's worker that was in collate",
    );
    assert_from(collate, &line("# slow collate"));
    assert_from(
        finding(&report, "garbage_collection", "generation 2"),
        &line("# collection"),
    );
    assert_from(
        finding(&report, "compilation", "size mismatch"),
        &line("# recompile"),
    );
    // Whether most of a checkpoint's time is in writing depends on the disk.
    let mut all = rows(&report, "findings")
        .iter()
        .filter(|it| it["rule"] != "slow_step");
    let checkpoint = all.find(|it| it["message"].as_str().unwrap().contains("_save_checkpoint"));
    assert_from(checkpoint.unwrap(), &line("# checkpoint"));
}

#[test]
fn a_clean_trainer_gets_none_of_those_findings() {
    let report = needs!(fine_tune(&["--api", "torch"], &[]));
    let found = rules(&report);
    assert!(
        !HOST_RULES.iter().any(|it| found.contains(it)),
        "{:#}",
        report["findings"]
    );
    // Its one compile is in the warm-up.
    assert_eq!(row(&report, "pauses", "torch.compile: squash")["count"], 1);
    assert_eq!(report["steps"][0]["warm_up"], true);
}

#[test]
fn samples_alone_find_a_slow_worker() {
    let report = needs!(fine_tune(&[], &["collate"]));
    let collate = finding(
        &report,
        "host_function",
        "a data loader's worker that was in collate",
    );
    assert_from(collate, &source_of("fine_tune.py", "# slow collate"));
}

#[test]
fn a_straggler_is_explained_by_what_only_it_did() {
    let python = needs!(torch());
    let launcher = [
        &*python,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ];
    let script = program("straggles.py");
    let job = [&launcher[..], &["--nproc-per-node=2", &script]].concat();
    let sandbox = crate::torch::sandbox().with("GLOO_SOCKET_IFNAME", "lo");
    let (_, report) = sandbox.record(&["--api", "torch"], &job);
    let straggler = finding(&report, "straggler", "more in write_log (straggles.py:");
    assert_eq!(straggler["rank"], 1);
}
