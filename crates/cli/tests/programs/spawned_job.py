"""Three Gloo ranks under PyTorch's launcher, of which rank 1 goes wrong as the argument says.

The ranks are forked, so that PyTorch is imported once.
"""

import contextlib
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 3
BAD_RANK = 1
BAD_STEP = 3
FAULT = sys.argv[1]
TIMEOUT = timedelta(seconds=2.5)


def wait_for_file(name: str) -> None:
    while not Path(name).exists():
        time.sleep(0.2)


def wait_for_others(what: str) -> None:
    for rank in set(range(RANKS)) - {BAD_RANK}:
        wait_for_file(f"{what}-{rank}")


def fail() -> None:
    wait_for_others("called")
    if FAULT == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise ValueError("bad batch")


def exchange(rank: int, is_bad_step: bool) -> None:
    is_bad = is_bad_step and rank == BAD_RANK
    tensor = torch.ones(8)
    if FAULT == "listens":
        if is_bad:
            wait_for_file("never")
        for _ in range(RANKS - 1 if rank == 0 else 1):
            _ = dist.recv(tensor) if rank == 0 else dist.send(tensor, 0)
    elif FAULT == "root":
        dist.broadcast(tensor, 2 if is_bad else 0)
    elif FAULT == "size":
        share = torch.empty(16 if is_bad else 8)
        dist.reduce_scatter(share, [share.clone() for _ in range(RANKS)])
    elif FAULT == "oversleeps" and is_bad:
        wait_for_others("gave-up")
    elif is_bad and FAULT != "none":
        fail()
    work = dist.all_reduce(tensor, async_op=True)
    if is_bad_step:
        Path(f"called-{rank}").touch()
    if is_bad_step and FAULT == "oversleeps":
        with contextlib.suppress(RuntimeError):
            work.wait()
        Path(f"gave-up-{rank}").touch()
    else:
        work.wait()


def run_rank(rank: int) -> None:
    torch.set_num_threads(1)
    store = f"file://{Path('store').absolute()}"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    for step in range(BAD_STEP + 1):
        if step == BAD_STEP and FAULT == "oversleeps":
            dist.distributed_c10d._set_pg_timeout(TIMEOUT)
        exchange(rank, step == BAD_STEP)


mp.start_processes(run_rank, nprocs=RANKS, start_method="fork")
