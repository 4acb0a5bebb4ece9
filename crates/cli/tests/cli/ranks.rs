//! Ranks' clocks, and the rank that the others wait for.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn an_offset_added_to_one_process_is_recovered() {
    let sandbox = Sandbox::new();
    let path = needs!(corpus("traces/nsys/two-gpus-nccl.sqlite"));
    let true_ranks = sandbox.report(&[&path])["ranks"].clone();
    assert!(number(&true_ranks[1]["clock_offset_ns"]).abs() < 50_000);
    for offset in [3_000_000, -250_000_000, 7_000_000_000] {
        sandbox.write("shifted.sqlite", std::fs::read(&path).unwrap());
        let database = rusqlite::Connection::open(sandbox.path("shifted.sqlite")).unwrap();
        let on_device = ["KERNEL", "MEMCPY", "MEMSET"]
            .map(|kind| (format!("CUPTI_ACTIVITY_KIND_{kind}"), "globalPid"));
        let on_host = ["CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"]
            .map(|table| (table.to_owned(), "globalTid"));
        for (table, id) in on_device.iter().chain(&on_host) {
            // A global id has the process id in bits 24 to 47.
            let shift = format!(
                "UPDATE {table} SET start = start + ?1, end = end + ?1 \
                 WHERE {id} >> 24 & 0xffffff = 145"
            );
            assert!(database.execute(&shift, [offset]).unwrap() > 0);
        }
        let mut expected = true_ranks.clone();
        expected[1]["clock_offset_ns"] = json!(number(&true_ranks[1]["clock_offset_ns"]) + offset);
        assert_eq!(sandbox.report(&["shifted.sqlite"])["ranks"], expected);
    }
}

#[test]
fn collectives_that_do_not_pair_give_no_shift_and_no_straggler() {
    let report = Sandbox::new().report(&[&needs!(corpus("traces/kineto/two-ranks"))]);
    assert_eq!(rows(&report, "ranks").len(), 2);
    for rank in rows(&report, "ranks") {
        assert_has(rank, json!({"paired": 0, "clock_offset_ns": null}));
    }
    assert!(rules(&report).contains(&"exposed_communication"));
    assert!(!rules(&report).contains(&"straggler"));
}

/// Four ranks whose clocks are seconds apart. In each step one of them computes 300 µs longer.
fn job(slow_rank: impl Fn(i64) -> i64) -> Value {
    let sandbox = Sandbox::new();
    for rank in 0..4 {
        let mut trace = Made {
            rank: Some(rank as u32),
            ..Made::default()
        };
        for step in 0..20 {
            let at = rank * 1_000_000 + step * 1500;
            let work = if slow_rank(step) == rank { 1300 } else { 1000 };
            trace.kernel("work", at, [at + 5, work]);
            trace.kernel(
                "ncclDevKernel_AllReduce",
                at + 2,
                [at + 5 + work, 1490 - work],
            );
        }
        sandbox.write(&format!("{rank}.json"), trace.text());
    }
    sandbox.report(&["."])
}

#[test]
fn the_late_rank_is_named_whatever_the_clocks_say() {
    let report = job(|_| 2);
    assert_has(
        row(&report, "findings", "straggler"),
        json!({"rank": 2, "count": 20, "cost_ns": 6_000_000}),
    );
    assert_has(
        &report["ranks"][3],
        json!({"clock_offset_ns": 3_000_000_000i64, "waited_ns": 6_000_000}),
    );
    assert!(!rules(&job(|step| step % 4)).contains(&"straggler"));
}

#[test]
fn a_sleeping_rank_of_a_real_gloo_job_is_the_straggler() {
    let sandbox = Sandbox::new().with("GLOO_SOCKET_IFNAME", "lo");
    let torch = needs!(torch());
    let script = project("crates/cli/tests/programs/with_torch.py");
    let ranks = ["0", "1"].map(|rank| sandbox.start(&[&torch, &script, "gloo", rank]));
    for mut rank in ranks {
        rank.wait().ok();
    }
    let report = sandbox.report(&["rank0.json", "rank1.json"]);
    assert_has(
        &report["collectives"][0],
        json!({"kind": "all_reduce", "bytes": 4096, "ranks": 2, "count": 40, "measured": "host"}),
    );
    // On a busy machine the ends may scatter too much to pair, but the wrong rank is never named.
    let blamed = rows(&report, "findings")
        .iter()
        .filter(|finding| finding["rule"] == "straggler")
        .map(|finding| number(&finding["rank"]))
        .collect::<Vec<_>>();
    if report["ranks"][1]["paired"] == 0 {
        assert_eq!(blamed, Vec::<i64>::new());
    } else {
        assert_eq!(blamed, [1]);
    }
}
