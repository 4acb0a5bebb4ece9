"""Runs three NCCL ranks on one GPU. Rank 1 is late for one all-reduce, and then the job goes on.

usage: stuck.py late|kernel

`late` sleeps on the host, and `kernel` runs a long kernel.
"""

import os
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

torch = import_module("torch")
dist = import_module("torch.distributed")

RANKS = 3
STEPS = 10
BAD_RANK = 1
BAD_STEP = 6
DELAY_S = 10


def read_shard() -> None:
    time.sleep(DELAY_S)


def run_rank(rank: int, fault: str, store: Path) -> None:
    # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
    os.environ.update(NCCL_HOSTID=f"host-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    dist.init_process_group("nccl", init_method=store.as_uri(), rank=rank, world_size=RANKS)
    gradient = torch.ones(1024, device="cuda")
    for step in range(STEPS):
        if (rank, step) == (BAD_RANK, BAD_STEP):
            if fault == "late":
                read_shard()
            else:
                cycles_per_s = torch.cuda.get_device_properties().clock_rate * 1000
                torch.cuda._sleep(DELAY_S * cycles_per_s)
        dist.all_reduce(gradient)
        gradient.sum().item()
    dist.destroy_process_group()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (sys.argv[1], Path(folder, "store")), nprocs=RANKS)
