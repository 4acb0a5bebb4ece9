"""Trains the transformer with one change, to set `devprof whatif`'s predictions against.

usage: changed.py DEVICE eager|graph|compiled|bf16|reading STEPS BATCH

`bf16` uses autocast, and `reading` reads the loss back in each step. Each step after the warm-up is
a range called `step`.
"""

import sys

import transformer
from transformer import Trainer, torch, warm_up, warm_up_and_capture


def main() -> None:
    device, change, steps, batch = sys.argv[1:]
    transformer.BATCH = int(batch)
    trainer = Trainer(device, is_compiled=change == "compiled")
    # A cached cast of the weights would outlive the optimizer's step.
    with torch.autocast(device, torch.bfloat16, enabled=change == "bf16", cache_enabled=False):
        step = warm_up_and_capture(trainer) if change == "graph" else warm_up(trainer)
        trainer.loss.item()
        for _ in range(int(steps)):
            with torch.profiler.record_function("step"):
                step()
                if change == "reading":
                    trainer.loss.item()
    print(trainer.loss.item())


if __name__ == "__main__":
    main()
