"""Two ranks that meet in an all-reduce. The second also writes a log in each step."""

import time

import torch
import torch.distributed as dist


def write_log():
    time.sleep(0.1)


dist.init_process_group("gloo")
torch.set_num_threads(1)
gradient = torch.ones(100)
dist.barrier()
for _ in range(25):
    gradient = gradient * 0.5
    if dist.get_rank() == 1:
        write_log()
    dist.all_reduce(gradient)
dist.destroy_process_group()
