"""The step `standby` of check.py: two windows of a running program."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from runner import HERE, Runner, Word, require

SERVER = HERE / "server.py"
WINDOW = "2s"
MIN_TURNS = 50
# A window's two edges may each cut one turn.
MAX_CUT_TURNS = 2


def standing_by(runner: Runner, trace: str, *options: str) -> tuple[Word, ...]:
    return (runner.devprof, "record", "--standby", "-q", "--force", "-o", trace, *options, "--")


def check_window(runner: Runner, trace: str) -> int:
    """Takes a window of the server, checks its report, and returns its number of turns."""
    runner.run(runner.devprof, "window", "server.devprof", "--next", WINDOW, "-o", trace)
    report = runner.complete_report(trace)
    turns: int = sum(row["count"] for row in report["ranges"] if row["name"] == "turn")
    counts = [row["count"] for row in report["kernels"]]
    has_all = len(counts) == 2 and all(abs(count - turns) <= MAX_CUT_TURNS for count in counts)
    require(turns >= MIN_TURNS and has_all, f"{trace} has {turns} turns, and kernels {counts}")
    # The first op is only in the graph, which was captured before any window.
    ops = {row["name"] for row in report["ops"] if row["device_ns"]}
    require({"aten::add_", "aten::mul"} <= ops, f"in {trace}, only these ops have work: {ops}")
    require(report["capture"]["samples"] > 0, f"{trace} has no samples of the host")
    return turns


def take_windows(runner: Runner) -> list[int]:
    recording = standing_by(runner, "server.devprof", "--api", "torch")
    with ThreadPoolExecutor() as pool:
        server = pool.submit(runner.run, *recording, sys.executable, SERVER)
        try:
            while not (runner.out / "ready").exists() and not server.done():
                time.sleep(0.1)
            turns = [check_window(runner, f"window-{number}.devprof") for number in (1, 2)]
        finally:
            (runner.out / "stop").touch()
            # This fails if the server got a wrong result.
            server.result()
    return turns


def standby(runner: Runner) -> str:
    """Takes two windows from a running program."""
    return f"two complete windows of {take_windows(runner)} turns"
