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
import os
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import standby_check

HERE = Path(__file__).resolve().parent
COMMAND_TIMEOUT_S = 300
MAX_LOGGED_CHARACTERS = 100_000
MAX_QUOTED_CHARACTERS = 2000

LAUNCHES = 200_000
ROUNDS = 7
# These targets are ratios: to the untraced launch time, and to the rates that PyTorch reaches.
MAX_OVERHEAD = 1.2
MIN_CEILING = 0.9

# These counts follow from what model.py and windows.py do.
MODEL_STEPS = 3
WINDOWS = 3
GRAPH_REPLAYS_BEFORE_HANG = 63
# These follow from launches.cu and transformer.py.
KERNELS_BY_CAPTURING_RANGE = {"first": 3, "second": 3, "third": 1, "fourth": 1}
TRANSFORMER_MODULES = {"Block", "Attention", "FeedForward", "Norm", "Linear"}
# A replay's kernels must be charged to the eager run's ops for this share of their time.
MIN_SHARE_IN_OPS = 0.9

# Each pair has two modes of changed.py, and the fixes that `whatif` is asked about for the first.
PAIRS = [
    ("eager", "graph", "launch_bound"),
    ("eager", "compiled", "unfused_elementwise,unfused_attention"),
    ("eager", "bf16", "no_tensor_cores"),
    ("reading", "eager", "scalar_read_back"),
]
PAIR_STEPS = 40
MAX_PAIR_ERROR = 0.1

Word = str | Path


class Failed(Exception):
    """A step failed, for the reason in the message."""


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise Failed(failure)


def kernel_counts(report: Any) -> list[int]:
    return [row["count"] for row in report["kernels"]]


class Runner:
    """Runs commands in the output folder, and logs what they print."""

    def __init__(self, devprof: Path, out: Path, device: str) -> None:
        self.devprof = devprof
        self.out = out
        # The transformer runs on this device of PyTorch's.
        self.device = device

    def run(self, *words: Word, cupti_dump: Path | None = None) -> str:
        # pip's NVRTC and CUPTI are found through VIRTUAL_ENV, even if it was not activated.
        variables = {"VIRTUAL_ENV": sys.prefix, **os.environ}
        variables["DEVPROF_CUPTI_DUMP"] = str(cupti_dump or "")
        line = " ".join(map(str, words))
        try:
            ran = subprocess.run(
                words,
                cwd=self.out,
                env=variables,
                capture_output=True,
                errors="replace",
                timeout=COMMAND_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Failed(f"`{line}` did not run to its end: {error}") from error
        with (self.out / "log.txt").open("a") as log:
            log.write(f"$ {line}\n{ran.stdout[:MAX_LOGGED_CHARACTERS]}{ran.stderr}\n")
        last_output = (ran.stdout + ran.stderr).strip()[-MAX_QUOTED_CHARACTERS:]
        require(ran.returncode == 0, f"`{line}` ended with {ran.returncode}:\n{last_output}")
        return ran.stdout

    def devprof_json(self, *arguments: Word) -> Any:
        return json.loads(self.run(self.devprof, *arguments, "--json"))

    def complete_report(self, trace: str) -> Any:
        report = self.devprof_json("report", trace)
        capture = report["capture"]
        require(capture["complete"], f"the capture is incomplete: {capture['warnings']}")
        return report

    def record_fixture(self, name: str, *arguments: Word) -> tuple[str, Any]:
        """Records a program, and keeps CUPTI's buffers. Returns its output and the report."""
        fixture = self.out / "cupti" / name
        trace = f"{name}.devprof"
        output = self.run(self.devprof, "record", "-o", trace, *arguments, cupti_dump=fixture)
        report = self.complete_report(trace)
        require(fixture.is_dir(), f"CUPTI gave no buffer: {report['capture']['warnings']}")
        expected = {"kernels": report["kernels"], "copies": report["copies"]}
        (fixture / "report.json").write_text(json.dumps(expected))
        return output, report

    def transformer(self, mode: str) -> tuple[float, Any]:
        """Records the transformer, unless that has been done. Returns its loss and the report."""
        trace = f"transformer/{mode}.devprof"
        loss_file = self.out / f"transformer/{mode}.loss"
        if not loss_file.exists():
            loss_file.parent.mkdir(exist_ok=True)
            options = ["--torch", "modules,lines"]
            if self.device == "cuda":
                options += ["--capture-range", "cudaProfilerApi"]
            program = (sys.executable, HERE / "transformer.py", self.device, mode)
            recording = (self.devprof, "record", "--force", "-o", trace)
            loss_file.write_text(self.run(*recording, *options, "--", *program))
        return float(loss_file.read_text()), self.complete_report(trace)

    def what_if(self, mode: str, *changes: str) -> Any:
        """Records changed.py, unless that has been done, and asks about some changes to it."""
        trace = f"pairs/{mode}.devprof"
        if not (self.out / trace).exists():
            (self.out / "pairs").mkdir(exist_ok=True)
            program = (sys.executable, HERE / "changed.py", self.device, mode, str(PAIR_STEPS))
            self.run(self.devprof, "record", "-o", trace, "--api", "torch", "--", *program)
        return self.devprof_json("whatif", trace, "--step-name", "step", *changes)

    def launches_program(self) -> Path:
        program = self.out / "launches"
        if not program.exists():
            self.run("nvcc", "-O2", "-arch=native", HERE / "launches.cu", "-ldl", "-o", program)
        return program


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
    """Checks that a node keeps its range in a clone and in a child graph, and follows an update."""
    runner.record_fixture("captures", "--", runner.launches_program(), "captures", "1")
    runner.run(runner.devprof, "export", "captures.devprof", "-o", "captures.json")
    events = json.loads((runner.out / "captures.json").read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    ranges = Counter(kernel["args"].get("captured in") for kernel in kernels)
    require(ranges == KERNELS_BY_CAPTURING_RANGE, f"the kernels were captured in {dict(ranges)}")
    return "8 kernels have the ranges that captured them"


def names_with_work(runner: Runner, report: Any, table: str) -> set[str]:
    """On the CPU no row has device time, so all count."""
    return {row["name"] for row in report[table] if row["device_ns"] or runner.device == "cpu"}


def require_modules(runner: Runner, report: Any) -> None:
    missing = TRANSFORMER_MODULES - names_with_work(runner, report, "modules")
    require(not missing, f"these modules have no work: {sorted(missing)}")


def require_same_loss(runner: Runner, loss: float) -> None:
    eager_loss, _ = runner.transformer("eager")
    require(math.isclose(loss, eager_loss, rel_tol=1e-2), f"the loss is {loss}, not {eager_loss}")


def eager(runner: Runner) -> str:
    """Records the transformer as it is written."""
    _, report = runner.transformer("eager")
    ops = names_with_work(runner, report, "ops")
    require(any("softmax" in name for name in ops), f"no softmax is among the ops {sorted(ops)}")
    require_modules(runner, report)
    return f"{len(ops)} ops, and the findings {[row['rule'] for row in report['findings']]}"


def compiled(runner: Runner) -> str:
    """Records the transformer under torch.compile, which must leave fewer kernels."""
    loss, report = runner.transformer("compiled")
    require_same_loss(runner, loss)
    names = [row["name"] for row in report["ops"] + report["ranges"]]
    require(any("Compiled" in name for name in names), "nothing was compiled")
    kernels = sum(kernel_counts(report))
    eager_kernels = sum(kernel_counts(runner.transformer("eager")[1]))
    is_fused = 0 < kernels < eager_kernels or runner.device == "cpu"
    require(is_fused, f"{kernels} kernels ran, against {eager_kernels} without compiling")
    return f"{kernels} kernels, and the findings {[row['rule'] for row in report['findings']]}"


def require_eager_ops(runner: Runner, report: Any) -> str:
    """Checks that a report on the transformer's replays has the eager run's ops and modules."""
    notes = [text for text in report["capture"]["warnings"] if "inside graphs" in text]
    require(not notes, str(notes))
    require_modules(runner, report)
    eager_ops = [row for row in runner.transformer("eager")[1]["ops"] if row["device_ns"]]
    replayed = names_with_work(runner, report, "ops")
    found_ns = sum(row["device_ns"] for row in eager_ops if row["name"] in replayed)
    share = found_ns / max(sum(row["device_ns"] for row in eager_ops), 1)
    require(share >= MIN_SHARE_IN_OPS, f"only these ops have work: {sorted(replayed)}")
    return f"the replays have the ops of {share:.0%} of the eager run's time"


def captured(runner: Runner) -> str:
    """Records replays of the transformer's step, which was captured before the capture range."""
    loss, report = runner.transformer("graph")
    require_same_loss(runner, loss)
    return require_eager_ops(runner, report)


def imported(runner: Runner) -> str:
    """Checks that torch.profiler's trace of those replays is aligned with that of their capture."""
    folder = runner.out / "transformer/profiler"
    folder.mkdir(parents=True, exist_ok=True)
    runner.run(sys.executable, HERE / "transformer.py", runner.device, "graph", folder)
    return require_eager_ops(runner, runner.devprof_json("report", folder))


def pairs(runner: Runner) -> str:
    """Predicts four changes to the transformer from a recording before each, and then makes them."""
    lines = []
    errors = []
    for before, after, fixes in PAIRS:
        answer = runner.what_if(before, "--fix", fixes)
        actual_ns = runner.what_if(after)["measured_ns"]
        errors.append(answer["predicted_ns"] / actual_ns - 1)
        lines.append(
            f"{before} to {after}: from {answer['measured_ns']} to {actual_ns} ns, predicted "
            f"{answer['predicted_ns']} ({answer['low_ns']} to {answer['high_ns']}), {errors[-1]:+.1%}"
        )
    mean_error = statistics.mean(map(abs, errors))
    figures = "\n".join([f"a mean error of {mean_error:.1%}", *lines])
    require(mean_error <= MAX_PAIR_ERROR, f"over the target of {MAX_PAIR_ERROR:.0%}: {figures}")
    return figures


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


def standby(runner: Runner) -> str:
    """Takes two windows from a running program, and times a launch while devprof stands by."""
    return standby_check.run(runner)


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
    tuning,
    probe,
    overhead,
    standby,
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
        except (Failed, LookupError, ValueError) as error:
            line = f"FAILED {step.__name__}: {error}"
            status = 1
        print(line, flush=True)
        with (out / "summary.txt").open("a") as summary:
            summary.write(line + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
