#!/usr/bin/env python3
"""Checks a built devprof on a machine with an NVIDIA GPU, nvcc and PyTorch. It needs no Rust.

Every step runs, even if an earlier one failed. OUT gets summary.txt, the output of each command in
log.txt, and the traces. OUT/cupti gets CUPTI's raw buffers: copy its folders into
crates/cli/tests/fixtures/cupti, where the tests replay them. OUT/transformer gets the recordings of
a small transformer, which are fit to be kept as fixtures too.
"""

import argparse
import json
import math
import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cost_checks import sampling, waiting
from failure_checks import hangs, memory
from pair_checks import pairs
from runner import HERE, Failed, Runner, Word, kernel_counts, require
from standby_check import standby
from transformer_checks import captured, compiled, eager, imported

LAUNCHES = 200_000
ROUNDS = 7
# These targets are ratios: to the untraced launch time, and to the rates that PyTorch reaches.
MAX_OVERHEAD = 1.2
MIN_CEILING = 0.9

# These counts follow from what model.py and windows.py do.
MODEL_STEPS = 3
WINDOWS = 3
GRAPH_REPLAYS_BEFORE_HANG = 63
# These follow from launches.cu.
KERNELS_BY_CAPTURING_RANGE = {"first": 2, "second": 2, "third": 1, "fourth": 1, None: 2}


def devices(runner: Runner) -> str:
    """Runs devprof's own check of recording."""
    return "\n" + runner.run(runner.devprof, "devices", "--check", "--device", "cuda")


def pytorch(runner: Runner) -> str:
    """Checks that a model has the same losses and kernels as under torch.profiler."""
    model = (sys.executable, HERE / "model.py", "cuda")
    their_losses = runner.run(*model, "torch.json")
    events = json.loads((runner.out / "torch.json").read_text())["traceEvents"]
    their_kernels = Counter(event["name"] for event in events if event.get("cat") == "kernel")

    capture_range = ("--capture-range", "cudaProfilerApi")
    our_losses, report = runner.record_fixture("pytorch", *capture_range, "--", *model)
    for our_loss, their_loss in zip(our_losses.split(), their_losses.split(), strict=True):
        require(math.isclose(float(our_loss), float(their_loss), rel_tol=1e-3), "the losses differ")

    # The two profilers demangle a little differently, so counts are compared and names are not.
    ours = sorted(kernel_counts(report))
    theirs = sorted(their_kernels.values())
    require(bool(ours) and ours == theirs, f"the kernels ran {ours} times, not {theirs}")

    steps = [row for row in report["ranges"] if row["name"] == "step"]
    has_steps = bool(steps) and steps[0]["count"] == MODEL_STEPS and steps[0]["device_ns"] > 0
    require(has_steps, f"the ranges are {steps}")
    return f"{sum(ours)} kernels of {len(ours)} kinds, as in torch.profiler"


def graph(runner: Runner) -> str:
    """Checks that every kernel of a CUDA graph is recorded, and is tied to its launch."""
    _, report = runner.record_fixture("graph", "--", runner.launches_program(), "graph", "50")
    counts = {row["name"]: row["count"] for row in report["kernels"]}
    expected = {"void add<1>(int*)": 50, "void add<2>(int*)": 100}
    require(counts == expected, f"the kernels are {counts}")
    linked = (report["launch_latency"]["all"] or {}).get("count")
    require(linked == 150, f"{linked} of 150 kernels have a launch")
    return "150 kernels from 50 launches"


def captures(runner: Runner) -> str:
    """Checks that a node keeps its range in a clone, follows an update, and gets none in a child."""
    runner.record_fixture("captures", "--", runner.launches_program(), "captures", "1")
    runner.run(runner.devprof, "export", "captures.devprof", "-o", "captures.json")
    events = json.loads((runner.out / "captures.json").read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    ranges = Counter(kernel["args"].get("captured in") for kernel in kernels)
    require(ranges == KERNELS_BY_CAPTURING_RANGE, f"the kernels were captured in {dict(ranges)}")
    return "6 kernels have the ranges that captured them, and those of a child graph have none"


def windows(runner: Runner) -> str:
    """Checks repeated capture ranges, by each of their triggers."""
    triggers = {"cuda": "--capture-range=cudaProfilerApi", "nvtx": "--nvtx-capture=turn"}
    program = (sys.executable, HERE / "windows.py")
    for name, trigger in triggers.items():
        trace = f"{name}.devprof"
        options = ("-o", trace, trigger, "--capture-range-end=repeat")
        runner.run(runner.devprof, "record", *options, "--", *program)
        report = runner.complete_report(trace)

        counts = kernel_counts(report)
        has_all = counts == [WINDOWS, WINDOWS] and len(report["devices"]) == WINDOWS
        require(has_all, f"by {name}, the kernels ran {counts} times")
        kernels_ns = sum(row["total_ns"] for row in report["kernels"])
        ranges = report["ranges"]
        require(ranges[0]["device_ns"] == kernels_ns, f"by {name}, the ranges are {ranges}")
    return "three ranges by each trigger, with a graph that outlives them"


def kill(runner: Runner) -> str:
    """Checks what survives when a program is killed behind a kernel that hangs."""
    program = (sys.executable, HERE / "windows.py", "hang")
    recording = (runner.devprof, "record", "-o", "killed.devprof", "--", *program)
    # The shell's `!` turns the expected failure into a success.
    runner.run("sh", "-c", '! "$@"', "-", *recording)

    report = runner.devprof_json("report", "killed.devprof")
    kept = max(kernel_counts(report))
    warnings = report["capture"]["warnings"]
    require(
        kept == GRAPH_REPLAYS_BEFORE_HANG and "CUPTI withholds" in str(warnings),
        f"{kept} of {GRAPH_REPLAYS_BEFORE_HANG} kernels are kept, with {warnings}",
    )
    return "everything before the hung kernel is kept"


def tuning(runner: Runner) -> str:
    """Checks that every candidate of the CUDA example is correct."""
    spec = HERE.parent.parent / "examples/matmul/cuda.toml"
    results = runner.devprof_json("tune", spec, "--fresh")
    verdicts = Counter(row["verdict"] for row in results["candidates"])
    require(set(verdicts) == {"ok"}, f"the verdicts are {verdicts}")
    best = results["best"]
    return f"{verdicts['ok']} candidates; {best['parameters']} takes {best['median_ns']} ns"


def probe(runner: Runner) -> str:
    """Checks that no measured ceiling is far below the rate that PyTorch reaches."""
    profile = runner.devprof_json("probe", "-o", "machine.json")
    gpus = [gpu for gpu in profile["gpus"] if gpu["apis"][0] == "cuda"]
    require(bool(gpus), f"no GPU was measured through CUDA: {profile['apis']}")
    gpu = gpus[0]
    reasons = []
    for figures in [gpu, *gpu["products"]]:
        reasons += figures["reasons"].values()
    require(not reasons, f"figures are missing: {reasons}")

    theirs = json.loads(runner.run(sys.executable, HERE / "rates.py"))
    ours = {"bytes": gpu["memory_bytes_per_s"], **gpu["flops_per_s"]}
    ratios = {name: round((ours[name] or 0) / rate, 2) for name, rate in theirs.items()}
    require(
        min(ratios.values()) >= MIN_CEILING, f"a ceiling is below what PyTorch reaches: {ratios}"
    )
    return f"over PyTorch's rates: {ratios}"


def launch_ns(runner: Runner, wrapper: tuple[Word, ...]) -> float:
    output = runner.run(*wrapper, runner.launches_program(), "loop", str(LAUNCHES))
    return float(output.partition("launch_ns")[2].split()[0])


def overhead(runner: Runner) -> str:
    """Times a launch-bound loop with and without recording."""
    recording = (runner.devprof, "record", "-q", "--force", "-o", "loop.devprof", "--")
    untraced = []
    traced = []
    # The two take turns to go first.
    for index in range(ROUNDS):
        if index % 2 == 0:
            untraced.append(launch_ns(runner, ()))
            traced.append(launch_ns(runner, recording))
        else:
            traced.append(launch_ns(runner, recording))
            untraced.append(launch_ns(runner, ()))

    recorded = sum(kernel_counts(runner.complete_report("loop.devprof")))
    require(recorded == LAUNCHES, f"{recorded} of {LAUNCHES} kernels were recorded")
    ratio = statistics.median(slow / fast for slow, fast in zip(traced, untraced, strict=True))
    figures = (
        f"untraced {statistics.median(untraced):.0f} ns, "
        f"devprof {statistics.median(traced):.0f} ns ({ratio:.2f} x)"
    )
    require(ratio <= MAX_OVERHEAD, f"over the target of {MAX_OVERHEAD} x: {figures}")
    return figures


# Each step returns a line for the summary, or raises Failed.
STEPS: list[Callable[[Runner], str]] = [
    devices,
    pytorch,
    graph,
    captures,
    eager,
    compiled,
    captured,
    imported,
    pairs,
    windows,
    kill,
    hangs,
    memory,
    tuning,
    probe,
    overhead,
    sampling,
    standby,
    waiting,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devprof", type=Path, help="the binary")
    parser.add_argument("out", type=Path, metavar="OUT", help="a new or empty folder")
    names = [step.__name__ for step in STEPS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the steps to run")
    parser.add_argument(
        "--device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="where the transformer runs; only the steps `eager` and `compiled` work on the CPU",
    )
    arguments = parser.parse_args()
    out: Path = arguments.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder; name another")
    out.mkdir(parents=True, exist_ok=True)
    devprof = Path(shutil.which(arguments.devprof) or arguments.devprof).resolve()
    runner = Runner(devprof, out, arguments.device)

    status = 0
    for step in STEPS:
        if step.__name__ not in arguments.only:
            continue
        try:
            line = f"passed {step.__name__}: {step(runner)}"
        except (Failed, LookupError, OSError, ValueError) as error:
            line = f"FAILED {step.__name__}: {error}"
            status = 1
        print(line, flush=True)
        with (out / "summary.txt").open("a") as summary:
            summary.write(line + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
