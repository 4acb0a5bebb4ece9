"""The step `standby` of check.py: two windows of a running program, and what waiting for one costs."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from runner import HERE, Runner, Word, require

SERVER = HERE / "server.py"
WINDOW = "2s"
MIN_TURNS = 50
# A window's two edges may each cut one turn.
MAX_CUT_TURNS = 2
LAUNCHES = 500_000
ROUNDS = 11
TORCH_ROUNDS = 5
MAX_OVERHEAD = 1.01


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
        server = pool.submit(runner.run, *recording, sys.executable, SERVER, "serve")
        try:
            while not (runner.out / "ready").exists() and not server.done():
                time.sleep(0.1)
            turns = [check_window(runner, f"window-{number}.devprof") for number in (1, 2)]
        finally:
            (runner.out / "stop").touch()
            # This fails if the server got a wrong result.
            server.result()
    return turns


def waiting_ratio(runner: Runner, rounds: int, options: list[str], *program: Word) -> float:
    """Returns the time of a launch while devprof stands by, over its time unrecorded."""

    def launch_ns(*wrapper: Word) -> float:
        return float(runner.run(*wrapper, *program).partition("launch_ns")[2].split()[0])

    recording = standing_by(runner, "waiting.devprof", *options)
    ratios = []
    # The two take turns to go first.
    for index in range(rounds):
        if index % 2 == 0:
            alone = launch_ns()
            waiting = launch_ns(*recording)
        else:
            waiting = launch_ns(*recording)
            alone = launch_ns()
        ratios.append(waiting / alone)
    return statistics.median(ratios)


def standby(runner: Runner) -> str:
    """Takes two windows from a running program, and times a launch while devprof stands by."""
    turns = take_windows(runner)
    plain = waiting_ratio(runner, ROUNDS, [], runner.launches_program(), "loop", str(LAUNCHES))
    # Once PyTorch has captured a graph, CUPTI stays attached.
    torch = waiting_ratio(runner, TORCH_ROUNDS, ["--api", "torch"], sys.executable, SERVER, "loop")
    figures = (
        f"two complete windows of {turns} turns; while waiting, a launch takes {plain:.3f} x, "
        f"and a PyTorch op after a capture {torch:.3f} x"
    )
    require(max(plain, torch) <= MAX_OVERHEAD, f"over the target of {MAX_OVERHEAD} x: {figures}")
    return figures
