//! Garbage collections and compiles, as the hooks inside Python time them.

use serde_json::json;

use super::{assert_from, program, source_of};
use crate::support::*;

#[test]
fn jax_compiles_once_for_each_shape() {
    let words = [&needs!(python("jax")), &program("compiles.py"), "jax"];
    let (_, report) = Sandbox::new().record(&[], &words);
    let compiles = row(&report, "pauses", "JAX: jit(scale)");
    assert_has(compiles, json!({"kind": "compile", "count": 3}));
    assert_from(compiles, &source_of("compiles.py", "# jax"));
}

#[test]
fn a_recompile_of_triton_says_which_constant_changed() {
    let words = [&needs!(python("triton")), &program("compiles.py"), "triton"];
    let (_, report) = Sandbox::new().record(&[], &words);
    let compiles = row(&report, "pauses", "Triton: fill");
    assert_has(
        compiles,
        json!({"count": 2, "reason": "BLOCK is 128, and was 64"}),
    );
    assert_from(compiles, &source_of("compiles.py", "# triton"));
}

#[test]
fn ops_that_dynamo_only_traces_are_not_counted() {
    let words = [&needs!(torch()), &program("compiles.py"), "torch"];
    // The second leaves out the hook for pauses, as `with devprof.record()` does.
    for apis in ["torch", "torch,none"] {
        let (_, report) = crate::torch::sandbox().record(&["--api", apis], &words);
        assert_eq!(row(&report, "ops", "aten::cos")["count"], 3);
        assert_eq!(row(&report, "pauses", "torch.compile: bend")["count"], 2);
    }
}

#[test]
fn a_signal_during_a_collection_still_reaches_the_program() {
    let script = "
import gc, signal
def interrupt(*_): raise KeyboardInterrupt
garbage = [[] for _ in range(2_000_000)]
signal.signal(signal.SIGALRM, interrupt)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.005)
    for _ in range(20): gc.collect()
except KeyboardInterrupt:
    print('interrupted')
";
    let (ran, report) = Sandbox::new().record(&[], &[&needs!(tool("python3")), "-c", script]);
    assert_eq!(ran.stdout, "interrupted\n");
    assert_eq!(row(&report, "pauses", "generation 2")["kind"], "collection");
}

#[test]
fn the_environments_own_sitecustomize_runs_and_its_errors_are_shown() {
    let python = needs!(tool("python3"));
    let sandbox = Sandbox::new().with("PYTHONPATH", "site");
    let words = [
        &python,
        "-c",
        "import sitecustomize; print(sitecustomize.MARK)",
    ];
    sandbox.write("site/sitecustomize.py", "MARK = 'ours'");
    assert_eq!(sandbox.record(&[], &words).0.stdout, "ours\n");
    sandbox.write("site/sitecustomize.py", "import no_such_module");
    let (ran, _) = sandbox.record(&[], &[&python, "-c", "pass"]);
    assert_says(&ran.stderr, &["no_such_module"]);
}

#[test]
fn the_hooks_hide_none_of_the_programs_own_modules() {
    let sandbox = Sandbox::new();
    sandbox.write("struct.py", "MINE = 1");
    sandbox.write("main.py", "import struct; print(struct.MINE)");
    // No package is installed for this Python, so nothing else imports modules as it starts.
    let python = needs!(tool(&test_tool("python-3.13/bin/python")));
    let (ran, _) = sandbox.record(&[], &[&python, "main.py"]);
    assert_eq!(ran.stdout, "1\n");
}

#[test]
fn a_script_that_replaces_pythonpath_gets_a_warning() {
    let python = needs!(tool("python3"));
    let script = format!("PYTHONPATH=. {python} -c 'import time; time.sleep(1.5)'");
    let (_, report) = Sandbox::new().record(&[], &["sh", "-c", &script]);
    assert_says(&report["capture"]["warnings"], &["PYTHONPATH replaced"]);
}
