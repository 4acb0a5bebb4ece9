"""Does a little work for each line on stdin, and prints the nanoseconds that one piece of it took.

usage: in_turns.py step|op|op-after-capture

`step` trains the transformer, which the host bounds. `op` adds to a small tensor.
"""

import sys
import time
from collections.abc import Callable

from transformer import Trainer, torch, warm_up

STEPS_PER_TURN = 5
OPS_PER_TURN = 5000


def small_op(captures_first: bool) -> Callable[[], object]:
    total = torch.zeros(1000, device="cuda").add_(1)
    if captures_first:
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            total.add_(1)
    return lambda: total.add_(1)


def main() -> None:
    mode = sys.argv[1]
    work: Callable[[], object]
    if mode == "step":
        work, count = warm_up(Trainer("cuda", is_compiled=False)), STEPS_PER_TURN
    else:
        work, count = small_op(captures_first=mode == "op-after-capture"), OPS_PER_TURN
    for _ in sys.stdin:
        # The first piece also pays for the change from another process.
        work()
        torch.cuda.synchronize()
        began = time.perf_counter_ns()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        print((time.perf_counter_ns() - began) / count, flush=True)


if __name__ == "__main__":
    main()
