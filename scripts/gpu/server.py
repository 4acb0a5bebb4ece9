"""A CUDA program that runs until it is stopped, for standby_check.py. It captures a graph first.

It makes the file `ready`, and then replays the graph and runs one eager op in each turn, until
the file `stop` exists. It fails if any result is wrong.
"""

import time
from importlib import import_module
from pathlib import Path
from typing import Any

ELEMENTS = 1000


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


def main() -> None:
    torch = import_module("torch")
    total = torch.zeros(ELEMENTS, dtype=torch.int64, device="cuda")
    total.add_(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.add_(1)
    serve(torch, graph, total)


if __name__ == "__main__":
    main()
