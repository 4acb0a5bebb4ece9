"""Trains the transformer, and prints what PyTorch's allocator counted as JSON.

usage: allocating.py clean|leak|full|fragmented [SNAPSHOT]

`leak` keeps a tensor in each step. `full` and `fragmented` end in an out-of-memory error, which
is caught. Given a file, it saves the allocator's snapshot there.
"""

import json
import sys
from contextlib import suppress

from transformer import Trainer, torch

STEPS = 8
MIB = 1 << 20


def allocate(size: int) -> object:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def ask_for_too_much() -> None:
    _, total = torch.cuda.mem_get_info()
    halves = [allocate(total // 2)]
    halves.append(allocate(total // 2))


def ask_between_pieces() -> None:
    """Frees every other piece of one large segment, and asks for more than any hole has."""
    free, _ = torch.cuda.mem_get_info()
    piece = free // 10
    allocate(9 * piece + 64 * MIB)
    pieces = [allocate(piece) for _ in range(9)]
    del pieces[::2]
    allocate(3 * piece)


def main() -> None:
    mode, *snapshots = sys.argv[1:]
    if snapshots:
        torch.cuda.memory._record_memory_history(stacks="python")
    trainer = Trainer("cuda", is_compiled=False)
    kept = []
    for _ in range(STEPS):
        trainer.step()
        if mode == "leak":
            kept.append(torch.ones(MIB // 2, dtype=torch.uint8, device="cuda"))
    with suppress(torch.OutOfMemoryError):
        if mode == "full":
            ask_for_too_much()
        elif mode == "fragmented":
            ask_between_pieces()

    counts = torch.cuda.memory_stats()
    peaks = {
        name: counts[f"{name}_bytes.all.peak"] for name in ["allocated", "requested", "reserved"]
    }
    parameters = sum(parameter.nbytes for parameter in trainer.model.parameters())
    print(json.dumps({**peaks, "parameters": parameters}))
    if snapshots:
        torch.cuda.memory._dump_snapshot(snapshots[0])


if __name__ == "__main__":
    main()
