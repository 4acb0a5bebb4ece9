"""Tunes the matrix product of an OpenCL spec with Kernel Tuner. Prints its seconds and its candidates."""

import sys
import time
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np


def main() -> None:
    path = Path(sys.argv[1])
    spec = tomllib.loads(path.read_text())
    size: int = spec["constants"]["N"]
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, size, size)).astype(np.float32)
    source = f"#define N {size}\n" + (path.parent / spec["source"]).read_text()
    tune_kernel = import_module("kernel_tuner").tune_kernel

    def threads(config: dict[str, int]) -> tuple[int, ...]:
        return tuple(eval(text, {"N": size}, config) for text in spec["threads"])

    began = time.perf_counter()
    results, _ = tune_kernel(
        spec["entry"],
        source,
        threads,
        [np.zeros_like(a), a, b],
        spec["parameters"],
        block_size_names=spec["block"],
        restrictions=spec["constraints"],
        answer=[a @ b, None, None],
        atol=1e-3,
        lang="OpenCL",
        quiet=True,
    )
    print(time.perf_counter() - began, sum(isinstance(result["time"], float) for result in results))


if __name__ == "__main__":
    main()
