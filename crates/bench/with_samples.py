"""The workloads of the benchmark `sampling`.

`loop [profiled]` prints the nanoseconds that a loop of Python takes. `pairs` prints how much slower
its parent, `devprof record`, makes that loop. `threads SECONDS` keeps eight threads busy in stacks
that keep changing, and prints its parent's memory in KiB each second.
"""

from __future__ import annotations

import contextlib
import gc
import os
import random
import signal
import statistics
import sys
import threading
import time
import zlib
from typing import Any

DEPTH = 30
ITEMS = 150_000
PAIRS = 400


def tokenize(text: str) -> list[str]:
    return [word.lower() for word in text.split()]


def collate(depth: int, items: int = ITEMS) -> int:
    """It makes many small objects, so that the collector and its hook run too."""
    if depth:
        return collate(depth - 1, items)
    batch = [{"id": index, "words": tokenize("A Few Short Words")} for index in range(items)]
    return len(batch)


def loop(is_profiled: bool) -> None:
    profiler: Any = contextlib.nullcontext()
    if is_profiled:
        import torch  # type: ignore[import-not-found]

        profiler = torch.profiler.profile(with_stack=True)
    # A sampler needs a moment to find the interpreter.
    time.sleep(0.2)
    with profiler:
        start = time.perf_counter_ns()
        collate(DEPTH)
        print(time.perf_counter_ns() - start, flush=True)
        # Stopping PyTorch's profiler takes long, and is not measured.
        os._exit(0)


def pairs() -> None:
    """The machine's speed drifts by far more than sampling costs, so each pair takes only a moment."""
    hooks = list(gc.callbacks)

    def time_loop(is_recorded: bool) -> float:
        os.kill(os.getppid(), signal.SIGCONT if is_recorded else signal.SIGSTOP)
        gc.callbacks[:] = hooks if is_recorded else []
        gc.collect()
        start = time.perf_counter()
        for _ in range(10):
            collate(DEPTH, ITEMS // 30)
        return time.perf_counter() - start

    ratios = []
    for _ in range(PAIRS):
        alone = time_loop(is_recorded=False)
        ratios.append(time_loop(is_recorded=True) / alone)
    print(statistics.median(ratios))


def wander(depth: int, noise: bytes) -> None:
    """Reaches one of 1,024 stacks, and works there without the GIL."""
    if depth == 0:
        zlib.compress(noise)
    elif depth > 10:
        wander(depth - 1, noise)
    elif random.random() < 0.5:
        wander_further(depth - 1, noise)
    else:
        wander(depth - 1, noise)


def wander_further(depth: int, noise: bytes) -> None:
    wander(depth, noise)


def keep_busy() -> None:
    noise = os.urandom(1 << 18)
    while True:
        wander(DEPTH, noise)


def threads(seconds: int) -> None:
    for _ in range(8):
        threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(seconds):
        time.sleep(1)
        with open(f"/proc/{os.getppid()}/status") as status:
            print(next(line.split()[1] for line in status if line.startswith("RssAnon")))
    raw = os.environ["DEVPROF_SESSION"]
    print(sum(os.path.getsize(os.path.join(raw, name)) for name in os.listdir(raw)))


if sys.argv[1] == "loop":
    loop("profiled" in sys.argv)
elif sys.argv[1] == "pairs":
    pairs()
else:
    threads(int(sys.argv[2]))
