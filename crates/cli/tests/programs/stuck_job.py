"""Eight Gloo ranks, of which one goes wrong in the way that the first argument names.

The ranks are forked, so that PyTorch is imported once. With a second argument, each rank that can
writes its flight recorder's dump into that folder, in both forms, once it has ended or failed.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch._dynamo  # DDP would import this in each rank, which takes seconds.
import torch.distributed as dist

RANKS = 8
STEPS = 30
BAD_RANK = 5
BAD_STEP = 21
NAP_S = 6
FAULT = sys.argv[1]
DUMPS = Path(sys.argv[2]) if len(sys.argv) > 2 else None


def read_shard() -> None:
    time.sleep(NAP_S if FAULT == "naps" else 600)  # sleeps


def stop() -> None:
    os.kill(os.getpid(), signal.SIGSTOP)  # stopped


def crash() -> None:
    # Both calls are on one line, which the sleep gives the sampler time to see.
    time.sleep(1) or os.kill(os.getpid(), signal.SIGKILL)  # killed


def train(rank: int) -> None:
    pairs = [dist.new_group([first, first + 4]) for first in range(4)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    model(torch.ones(4)).sum().backward()
    gradient = torch.ones(100)
    if rank == 0:
        dist.send(gradient, 1)
    elif rank == 1:
        dist.recv(gradient, 0)
    for step in range(STEPS):
        fault = FAULT if (rank, step) == (BAD_RANK, BAD_STEP) else None
        if fault in ("sleeps", "naps"):
            read_shard()
        elif fault == "stopped":
            stop()
        elif fault == "killed":
            crash()
        if fault != "skips_pair":
            dist.all_reduce(gradient, group=pairs[rank % 4])  # pair
        if fault != "skips":
            dist.all_reduce(gradient)  # all
        dist.barrier()  # barrier


def run_rank(rank: int) -> None:
    torch.set_num_threads(1)
    store = f"file://{Path('store').absolute()}"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    try:
        train(rank)
    finally:
        if DUMPS:
            dump(DUMPS, rank)
    dist.destroy_process_group()


def dump(folder: Path, rank: int) -> None:
    c10d = torch._C._distributed_c10d
    for form, contents in [("pickle", c10d._dump_fr_trace()), ("json", c10d._dump_fr_trace_json())]:
        (folder / form).mkdir(parents=True, exist_ok=True)
        (folder / form / f"trace_rank_{rank}").write_bytes(contents)


def main() -> None:
    for rank in range(RANKS):
        if os.fork() == 0:
            run_rank(rank)
            return
    for _ in range(RANKS):
        os.waitpid(-1, 0)


main()
