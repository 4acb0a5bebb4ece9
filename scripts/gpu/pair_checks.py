"""The step of check.py that sets `devprof whatif` against real changes to the transformer."""

import statistics
import sys
from typing import Any

from runner import HERE, Runner, require

# Each pair has two modes of changed.py, and the fixes that `whatif` is asked about for the first.
PAIRS = [
    ("eager", "graph", "launch_bound"),
    ("eager", "compiled", "unfused_elementwise,unfused_attention"),
    ("eager", "bf16", "no_tensor_cores"),
    ("reading", "eager", "scalar_read_back"),
]
# On an H100, the host bounds the first of these batch sizes, and the kernels bound the second.
BATCHES = [8, 96]
STEPS = 40
MAX_ERROR = 0.1


def what_if(runner: Runner, mode: str, batch: int, *changes: str) -> Any:
    """Records changed.py, unless that has been done, and asks about some changes to it."""
    trace = f"pairs/{mode}-{batch}.devprof"
    if not (runner.out / trace).exists():
        (runner.out / "pairs").mkdir(exist_ok=True)
        program = (sys.executable, HERE / "changed.py", runner.device, mode, str(STEPS), str(batch))
        runner.run(runner.devprof, "record", "-o", trace, "--api", "torch", "--", *program)
    return runner.devprof_json("whatif", trace, "--step-name", "step", *changes)


def pairs(runner: Runner) -> str:
    """Predicts changes to the transformer from a recording before each, and then makes them."""
    lines = []
    errors = []
    for batch in BATCHES:
        for before, after, fixes in PAIRS:
            answer = what_if(runner, before, batch, "--fix", fixes)
            actual_ns = what_if(runner, after, batch)["measured_ns"]
            errors.append(answer["predicted_ns"] / actual_ns - 1)
            lines.append(
                f"{before} to {after}, batch {batch}: from {answer['measured_ns']} to {actual_ns} ns, "
                f"predicted {answer['predicted_ns']} ({answer['low_ns']} to {answer['high_ns']}), "
                f"{errors[-1]:+.1%}"
            )
    mean_error = statistics.mean(map(abs, errors))
    figures = "\n".join([f"a mean error of {mean_error:.1%}", *lines])
    require(mean_error <= MAX_ERROR, f"over the target of {MAX_ERROR:.0%}: {figures}")
    return figures
