"""slow_steps.py STEPS SLOW_STEP...: trains a tiny model, and stalls for 1.5 s in the named steps."""

import sys
import time

import torch


def read_from_slow_disk() -> None:
    time.sleep(1.5)


def main() -> None:
    steps, *slow_steps = map(int, sys.argv[1:])
    torch.set_num_threads(1)
    weight = torch.ones(4, requires_grad=True)
    # The first backward pass and the first optimizer import much, which must be in no step.
    weight.sum().backward()
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for step in range(steps):
        with torch.profiler.record_function("turn"):
            time.sleep(0.05)
            if step in slow_steps:
                read_from_slow_disk()
            weight.square().sum().backward()
            optimizer.step()


main()
