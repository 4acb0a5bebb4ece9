"""The steps of check.py that measure what sampling and standing by cost a PyTorch program.

Whole runs scatter by more than these costs. So several copies of the program run under each way of
recording, and take short turns.
"""

import statistics
import subprocess
import sys
from contextlib import ExitStack

from runner import HERE, Runner, require

COPIES = 4
ROUNDS = 25
MAX_SAMPLING_COST = 1.02
MAX_WAITING_COST = 1.01

# The flags of `devprof record`, or None for a program that is not recorded.
Way = list[str] | None


def take_turn(copy: "subprocess.Popen[str]") -> float:
    assert copy.stdin and copy.stdout
    print(file=copy.stdin, flush=True)
    return float(copy.stdout.readline())


def times_ns(runner: Runner, mode: str, ways: list[Way]) -> list[float]:
    """Returns the median time of one piece of in_turns.py's work, for each way."""
    turns: list[list[float]] = [[] for _ in ways]
    with ExitStack() as stack:
        copies = []
        for number, way in enumerate(ways * COPIES):
            command = [sys.executable, str(HERE / "in_turns.py"), mode]
            if way is not None:
                recording = ["record", "-q", "--force", "-o", f"turns-{number}.devprof", *way, "--"]
                command = [str(runner.devprof), *recording, *command]
            pipe = subprocess.PIPE
            copy = subprocess.Popen(command, cwd=runner.out, stdin=pipe, stdout=pipe, text=True)
            copies.append(stack.enter_context(copy))
        # The first round waits for all to start.
        for copy in copies:
            take_turn(copy)
        for _ in range(ROUNDS):
            for number, copy in enumerate(copies):
                turns[number % len(ways)].append(take_turn(copy))
    return [statistics.median(times) for times in turns]


def sampling(runner: Runner) -> str:
    """Times a step that the host bounds: unrecorded, with CUDA alone, with ops, and with samples."""
    unsampled = ["--sample-rate", "0"]
    ways: list[Way] = [None, unsampled, ["--api", "torch", *unsampled], ["--api", "torch"]]
    alone, with_cuda, with_ops, sampled = times_ns(runner, "step", ways)
    figures = (
        f"a step of {alone / 1e6:.2f} ms takes {with_cuda / alone:.3f} x with CUDA, "
        f"{with_ops / alone:.3f} x with ops too, and {sampled / with_ops:.3f} x of that with samples"
    )
    is_cheap = sampled / with_ops <= MAX_SAMPLING_COST
    require(is_cheap, f"over the target of {MAX_SAMPLING_COST} x: {figures}")
    return figures


def waiting(runner: Runner) -> str:
    """Times a small op while devprof stands by. Once a graph has been captured, CUPTI stays attached."""
    ratios = {}
    for mode in ["op", "op-after-capture"]:
        alone, standing_by = times_ns(runner, mode, [None, ["--standby", "--api", "torch"]])
        ratios[f"{mode} of {alone:.0f} ns"] = round(standing_by / alone, 3)
    is_cheap = max(ratios.values()) <= MAX_WAITING_COST
    require(is_cheap, f"over the target of {MAX_WAITING_COST} x: {ratios}")
    return str(ratios)
