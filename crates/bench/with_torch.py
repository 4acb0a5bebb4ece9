"""with_torch.py OPS [profiled]: prints the nanoseconds of a small op, those that stopping adds for each, and the peak KiB."""

import contextlib
import resource
import sys
import time

import torch  # type: ignore[import-not-found]

count, is_profiled = int(sys.argv[1]), len(sys.argv) > 2
torch.set_num_threads(1)
x, y = torch.ones(4, 4), torch.ones(4, 4)
with torch.profiler.profile(record_shapes=True) if is_profiled else contextlib.nullcontext():
    stretches = []
    for _ in range(count // 5000):
        began = time.perf_counter_ns()
        for _ in range(5000):
            torch.add(x, y)
        stretches.append((time.perf_counter_ns() - began) / 5000)
    began = time.perf_counter_ns()
print(
    sorted(stretches)[len(stretches) // 2],
    (time.perf_counter_ns() - began) / count,
    resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
)
