"""A CUDA program that runs until it is stopped, for standby_check.py. It captures a graph first.

usage: server.py serve|loop

`serve` makes the file `ready`, and then replays the graph and runs one eager op in each turn, until
the file `stop` exists. It fails if any result is wrong. `loop` prints the nanoseconds of a small op.
"""

import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

ELEMENTS = 1000
BATCHES = 60
OPS_PER_BATCH = 5000


def serve(torch: Any, graph: Any, total: Any) -> None:
    turns = 0
    Path("ready").touch()
    while not Path("stop").exists():
        with torch.cuda.nvtx.range("turn"):
            graph.replay()
            doubled = total.mul(2)
        turns += 1
        assert doubled.cpu().tolist() == [2 * turns] * ELEMENTS
        time.sleep(0.002)


def loop(torch: Any, total: Any) -> None:
    op_ns = []
    for _ in range(BATCHES):
        began = time.perf_counter_ns()
        for _ in range(OPS_PER_BATCH):
            total.add_(1)
        torch.cuda.synchronize()
        op_ns.append((time.perf_counter_ns() - began) / OPS_PER_BATCH)
    print("launch_ns", statistics.median(op_ns))


def main() -> None:
    torch = import_module("torch")
    total = torch.zeros(ELEMENTS, dtype=torch.int64, device="cuda")
    total.add_(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.add_(1)
    if sys.argv[1] == "serve":
        serve(torch, graph, total)
    else:
        loop(torch, total)


if __name__ == "__main__":
    main()
