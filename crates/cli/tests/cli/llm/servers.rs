//! Tests of phases and requests, on the real `llama-server` and on traces of vLLM and SGLang.

use super::*;
use crate::standby::{ask, stop, window_around};

const ALL_BUILDS: [&str; 4] = ["5649", "7880", "9222", "debian"];
const NS_PER_MS: f64 = 1e6;

/// What the client of `llama_client.py` saw, by the names of its requests, and the report.
struct Served {
    client: Value,
    report: Value,
}

fn client_command(build: &str, scenario: &str, options: &str) -> Needed<Vec<String>> {
    let mut command = vec![
        python("gguf")?,
        project("crates/cli/tests/programs/llama_client.py"),
        scenario.into(),
        llama(build, "llama-server")?,
    ];
    let options = format!("-m m.gguf -t 1 -c 4096 {options}");
    command.extend(options.split_whitespace().map(String::from));
    Ok(command)
}

fn serve(sandbox: &Sandbox, build: &str, scenario: &str, options: &str) -> Needed<Served> {
    let command = client_command(build, scenario, options)?;
    let words: Vec<&str> = command.iter().map(String::as_str).collect();
    let (ran, report) = sandbox.record(&["--quiet", "--api", "ggml"], &words);
    Ok(Served {
        client: ran.json(),
        report,
    })
}

fn phase<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = rows(report, "phases")
        .iter()
        .find(|row| row["phase"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {:#}", report["phases"]))
}

/// Asserts that the phases have all of the report's work, each piece once and in its class.
#[track_caller]
fn assert_classes_add_up(report: &Value) {
    assert!(rows(report, "classes").len() > 2, "{:#}", report["classes"]);
    for class in rows(report, "classes") {
        let of_phases = rows(report, "phases")
            .iter()
            .flat_map(|phase| rows(phase, "classes"));
        let of_class = of_phases.filter(|row| row["class"] == class["class"]);
        let total_ns: i64 = of_class.map(|row| number(&row["total_ns"])).sum();
        assert_eq!(total_ns, number(&class["total_ns"]), "{class}");
    }
}

/// Both figures are of the same moments, but the server may lose its CPU between the two readings.
#[track_caller]
fn assert_same_time(ours_ns: i64, theirs_ms: &Value) {
    let difference_ms = ours_ns as f64 / NS_PER_MS - float(theirs_ms);
    assert!(
        difference_ms.abs() < 100.0,
        "{ours_ns} ns and {theirs_ms} ms"
    );
}

#[track_caller]
fn assert_agrees(ours: &Value, theirs: &Value) {
    let timings = &theirs["timings"];
    assert_has(
        ours,
        json!({
            "slot": theirs["slot"],
            "prompt_tokens": timings["prompt_n"],
            "generated_tokens": timings["predicted_n"],
        }),
    );
    if let Some(cached) = timings.get("cache_n") {
        assert_eq!(&ours["cached_tokens"], cached);
    }
    let first_token_ns = number(&ours["time_to_first_token_ns"]);
    assert!(
        first_token_ns < number(&theirs["token_ns"][0]),
        "{ours:#} {theirs}"
    );
    assert_same_time(number(&ours["prefill_ns"]), &timings["prompt_ms"]);
    assert_same_time(
        number(&ours["duration_ns"]) - first_token_ns,
        &timings["predicted_ms"],
    );
}

#[test]
fn requests_that_reuse_a_slot_and_its_cache_are_told_apart_and_get_the_same_text() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    let names = ["cold", "cached", "longer", "one token", "grammar", "ids"];
    for build in ALL_BUILDS {
        let Served { client, report } = needs!(serve(&sandbox, build, "in_turn", "-np 1 -b 64"));
        let command = needs!(client_command(build, "in_turn", "-np 1 -b 64"));
        let unrecorded = sandbox
            .run(&Vec::from_iter(command.iter().map(String::as_str)))
            .json();
        assert_eq!(rows(&report, "requests").len(), names.len(), "{build}");
        for (ours, name) in rows(&report, "requests").iter().zip(names) {
            assert_agrees(ours, &client[name]);
            assert_eq!(client[name]["content"], unrecorded[name]["content"]);
            assert_eq!(ours["queue_ns"].is_null(), name == "ids", "{build} {name}");
            assert_eq!(ours["stall_ns"], 0);
        }
        // The warm-up is left out, and a cached prompt's one token is still prefill.
        assert_has(
            phase(&report, "prefill"),
            json!({"batches": 8, "tokens": total(&report, "requests", "prompt_tokens")}),
        );
        assert_has(
            phase(&report, "decode"),
            json!({"batches": 20, "tokens": 20}),
        );
    }
    assert_says(
        &sandbox
            .run_line(DEVPROF, "report trace --only requests,each-request")
            .ok()
            .stdout,
        &[
            "time to first token 6",
            "For 1 of them no arrival was seen",
            "#5 3 7",
        ],
    );
}

#[test]
fn a_long_prompt_stalls_a_stream_and_a_third_request_queues() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    for build in ALL_BUILDS {
        let Served { client, report } =
            needs!(serve(&sandbox, build, "overlapping", "-np 2 -b 256"));
        let [stream, long, queued] = rows(&report, "requests") else {
            panic!("{build}: {:#}", report["requests"]);
        };
        assert_agrees(stream, &client["stream"]);
        assert_agrees(long, &client["long"]);
        assert_agrees(queued, &client["queued"]);

        let mut stalls = rows(stream, "stalled_by").iter();
        let by_long = stalls.find(|stall| stall["request"] == 1).unwrap();
        let stall_ns = number(&by_long["stall_ns"]);
        assert!(
            0 < stall_ns && stall_ns < number(&long["prefill_ns"]),
            "{stream:#}"
        );
        assert_eq!(stream["decode_stall_ns"], stream["stall_ns"]);
        // The long prompt took four batches, in each of which the stream got one token.
        assert!(4 * number(&stream["time_per_token"]["max_ns"]) > stall_ns);
        assert!(number(&phase(&report, "mixed")["batches"]) >= 4);
        assert_eq!(phase(&report, "mixed")["max_batch_size"], 2);

        let first_free_at = [stream, long]
            .map(|row| number(&row["start_ns"]) + number(&row["duration_ns"]))
            .into_iter()
            .min();
        let got_slot_at = number(&queued["start_ns"]) + number(&queued["queue_ns"]);
        assert!(
            Some(got_slot_at) > first_free_at,
            "{:#}",
            report["requests"]
        );
    }
}

#[test]
fn only_the_drafted_tokens_that_were_kept_count_for_a_request() {
    let old = "-md draft.gguf --draft-max 4 --draft-min 0 --draft-p-min 0";
    let new = "-md draft.gguf --spec-type draft-simple --spec-draft-n-max 4 --spec-draft-p-min 0";
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("draft.gguf", "layers=2"));
    // A hybrid model's cache cannot drop single tokens, so the server starts a rejected draft over.
    for (build, shape, options) in [
        ("5649", "", old),
        ("7880", "", old),
        ("9222", "kind=lfm2", new),
        ("debian", "", new),
        ("debian", "kind=lfm2", new),
    ] {
        needs!(sandbox.make_model("m.gguf", shape));
        let Served { client, report } = needs!(serve(&sandbox, build, "single", options));
        assert!(number(&client["only"]["timings"]["draft_n"]) > 0);
        assert_eq!(rows(&report, "requests").len(), 1);
        assert_agrees(&report["requests"][0], &client["only"]);
        assert_eq!(
            phase(&report, "prefill")["tokens"],
            client["only"]["timings"]["prompt_n"]
        );
        assert!(number(&phase(&report, "draft")["batches"]) > 0);
    }
}

#[test]
fn completions_of_one_prompt_and_tokens_sampled_by_the_back_end_are_followed() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    for build in ["7880", "debian"] {
        let options = "-np 2 --backend-sampling";
        let report = needs!(serve(&sandbox, build, "choices", options)).report;
        let [first, second] = rows(&report, "requests") else {
            panic!("{build}: {:#}", report["requests"]);
        };
        assert_ne!(first["slot"], second["slot"]);
        assert_eq!(first["start_ns"], second["start_ns"]);
        assert_eq!(total(&report, "requests", "generated_tokens"), 16);
        assert_eq!(total(&report, "requests", "stall_ns"), 0);
    }
}

#[test]
fn nothing_in_a_trace_identifies_a_prompt() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    let mut digests = Vec::new();
    for _ in 0..2 {
        needs!(serve(&sandbox, "9222", "single", ""));
        sandbox
            .run_line(DEVPROF, "export trace --force -o trace.json")
            .ok();
        let exported = sandbox.run(&["cat", "trace.json"]).json();
        for event in rows(&exported, "traceEvents") {
            if event["name"] == "llama token" {
                let keys = Vec::from_iter(event["args"].as_object().unwrap().keys().cloned());
                assert!(
                    keys.iter()
                        .all(|key| ["context", "index", "sampler"].contains(&&**key))
                );
            } else if event["name"] == "llama prompt" {
                digests.push(event["args"]["digest"].as_u64().unwrap());
            }
        }
    }
    assert_eq!(digests.len(), 2);
    assert_ne!(
        digests[0], digests[1],
        "the same prompt had the same digest twice"
    );
}

#[test]
fn a_benchmark_has_phases_and_no_requests() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    for build in ["9222", "debian"] {
        let bench = needs!(llama(build, "llama-bench"));
        let mut command = vec![bench.as_str()];
        // The prompt's last graph has one token, as a graph that decodes does.
        command.extend("-m m.gguf -p 33 -ub 16 -n 5 -r 2 -t 1 --no-warmup".split(' '));
        let (_, report) = sandbox.record(&[], &command);
        assert_has(
            phase(&report, "prefill"),
            json!({"batches": 2, "tokens": 66}),
        );
        assert_has(
            phase(&report, "decode"),
            json!({"batches": 10, "mean_batch_size": 1.0}),
        );
        assert_eq!(report["requests"], json!([]));
        assert_classes_add_up(&report);
    }
}

#[test]
fn the_arguments_of_an_older_llama_cpp_pass_unread_with_and_without_the_recorder() {
    let sandbox = Sandbox::new();
    let source = project("crates/cli/tests/programs/old_llama.c");
    needs!(tool("cc"));
    sandbox.shell(&format!(
        "cc -shared -fPIC -DLIBRARY {source} -o libold.so; cc {source} ./libold.so -o old"
    ));
    let (ran, _) = sandbox.record(
        &["--quiet"],
        &["sh", "-ec", "./old; DEVPROF_LIBRARY= ./old"],
    );
    assert_eq!(
        ran.stdout,
        "10 1 2 3 4 5 6 7 8 9; 1 2 3 4 5 6 7; 0 3\n".repeat(2)
    );
}

#[test]
fn real_decode_steps_of_vllm_and_sglang_are_timed_on_the_device() {
    let sandbox = Sandbox::new();
    // These are the times from the first kernel's start to the last one's end, read from the files.
    // SGLang's leaves out a tiny kernel on the scheduler's stream, which runs 463 ms earlier.
    for (name, kernels_span_ns) in [("vllm", 10_699_981), ("sglang", 10_441_290)] {
        let report = sandbox.report(&[&needs!(kineto(&format!("mi300-{name}-graph")))]);
        assert_eq!(rows(&report, "phases").len(), 1);
        assert_classes_add_up(&report);
        let decode = phase(&report, "decode");
        assert_has(
            decode,
            json!({"batches": 1, "max_batch_size": 32, "tokens": 32}),
        );
        assert!(
            (number(&decode["total_ns"]) - kernels_span_ns).abs() < 1000,
            "{decode:#}"
        );
    }
}

#[test]
fn two_windows_of_a_running_server_are_complete_and_its_answers_are_unchanged() {
    let sandbox = Sandbox::new();
    needs!(sandbox.make_model("m.gguf", ""));
    let command = needs!(client_command("9222", "on_request", "-np 1"));
    let words: Vec<&str> = command.iter().map(String::as_str).collect();
    let mut server = sandbox.start_recording(&["--standby"], &words);
    ask(&sandbox, 0);
    let first = window_around(&sandbox, "first", || ask(&sandbox, 1));
    ask(&sandbox, 2);
    let second = window_around(&sandbox, "second", || ask(&sandbox, 3));
    let answers = stop(&sandbox, &mut server).json();

    for (report, name) in [(&first, "1"), (&second, "3")] {
        let [request] = rows(report, "requests") else {
            panic!("{:#}", report["requests"]);
        };
        assert_agrees(request, &answers[name]);
        assert!(number(&row(report, "ops", "MUL_MAT")["count"]) > 0);
    }
    // The requests are still there, so this run answers them all at once.
    let unrecorded = sandbox.run(&words).json();
    for name in ["0", "1", "2", "3"] {
        assert_ne!(answers[name]["content"], "");
        assert_eq!(answers[name]["content"], unrecorded[name]["content"]);
    }
}

#[test]
fn a_servers_idle_time_is_no_slow_step_and_its_graphs_are_steps() {
    for (limit, is_saved) in [("2s", false), ("1us", true)] {
        let sandbox = Sandbox::new();
        needs!(sandbox.make_model("m.gguf", ""));
        let command = needs!(client_command("9222", "on_request", "-np 1"));
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let options = ["--save-slow-steps", limit, "--max-saves", "1"];
        let mut server = sandbox.start_recording(&options, &words);
        ask(&sandbox, 0);
        std::thread::sleep(std::time::Duration::from_millis(2500));
        ask(&sandbox, 1);
        let ran = stop(&sandbox, &mut server);
        let saved = sandbox.path("trace-slow-step.devprof");
        assert_eq!(saved.exists(), is_saved, "{}", ran.stderr);
    }
}
