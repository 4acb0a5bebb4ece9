//! Tests of windows and slow steps on real PyTorch.

use std::fs;

use super::*;

fn callbacks_during(sandbox: &Sandbox, request: u32) -> String {
    fs::read_to_string(sandbox.path(&format!("callbacks-{request}"))).unwrap()
}

#[test]
fn two_windows_have_the_ops_and_samples_of_both_processes_and_the_answers_are_unchanged() {
    let sandbox = crate::torch::sandbox();
    let python = needs!(torch());
    let script = project("crates/cli/tests/programs/torch_server.py");
    let program = [python.as_str(), &script];
    let mut server = sandbox.start_recording(&["--standby", "--api", "torch"], &program);
    ask(&sandbox, 0);
    let first = window_around(&sandbox, "first", || ask(&sandbox, 1));
    ask(&sandbox, 2);
    let second = window_around(&sandbox, "second", || ask(&sandbox, 3));
    let ran = stop(&sandbox, &mut server);

    for (report, products) in [(&first, 2), (&second, 4)] {
        assert_eq!(row(report, "ops", "aten::mm")["count"], 2 * products);
        assert!(number(&report["capture"]["samples"]) > 0);
    }
    assert_eq!(
        [0, 1, 2, 3].map(|request| callbacks_during(&sandbox, request)),
        ["False False", "True True", "False False", "True True"]
    );
    assert_eq!(ran.stdout.lines().count(), 4);
    assert_eq!(ran.stdout, sandbox.run(&program).ok().stdout);

    let diff = sandbox
        .devprof(&["diff", "first", "second", "--json"])
        .json();
    // A diff counts for each process.
    let counts = json!({"before_count": 2.0, "after_count": 4.0});
    assert_has(row(&diff, "ops", "aten::mm"), counts);
    let trace = devprof_trace::Part::new(&sandbox.path("second"), 0).load();
    assert!(trace.unwrap().names.iter().any(|name| name == "answer"));
}

fn train(options: &str, steps: &str) -> Needed<(Sandbox, Ran)> {
    let sandbox = crate::torch::sandbox();
    let python = torch()?;
    let script = project("crates/cli/tests/programs/slow_steps.py");
    let mut program = vec![python.as_str(), &script];
    program.extend(steps.split_whitespace());
    let options: Vec<_> = options.split_whitespace().collect();
    let ran = sandbox.start_recording(&options, &program).wait().ok();
    Ok((sandbox, ran))
}

#[test]
fn a_planted_slow_step_is_saved_with_the_steps_around_it() {
    let (sandbox, ran) = needs!(train("--api torch --save-slow-steps 1.2s", "120 60"));
    assert_says(&ran.stderr, &["a step took", "trace-slow-step.devprof"]);
    assert!(!sandbox.path("trace-slow-step-2.devprof").exists());

    let report = complete_report(&sandbox, "trace-slow-step.devprof");
    assert_says(&report["capture"]["warnings"], &["around a step that took"]);
    let turns = row(&report, "ranges", "turn");
    assert!(number(&turns["host"]["max_ns"]) >= 1_500_000_000, "{turns}");
    assert!((3..120).contains(&number(&turns["count"])), "{turns}");
    sandbox.devprof(&["whatif", "trace-slow-step.devprof"]).ok();
}

#[test]
fn no_more_slow_steps_are_saved_than_the_limit() {
    let options = "--api torch --save-slow-steps 1.2s --step-name turn --max-saves 2";
    let (sandbox, ran) = needs!(train(options, "100 5 50 95"));
    assert_says(&ran.stderr, &["no more slow steps", "--max-saves"]);
    assert_says(&ran.stderr, &["trace-slow-step.devprof --step-name turn`"]);
    complete_report(&sandbox, "trace-slow-step-2.devprof");
    assert!(!sandbox.path("trace-slow-step-3.devprof").exists());
}

#[test]
fn a_program_without_steps_is_told_how_to_mark_them() {
    let sandbox = Sandbox::new();
    let (ran, _) = sandbox.record(&["--save-slow-steps", "1s"], &["true"]);
    assert_says(&ran.stderr, &["saw no step", "--step-name"]);
}
