"""Compiles one function several times, with the compiler that the argument names."""

import sys


def with_jax():
    import jax
    import numpy as np

    @jax.jit
    def scale(x):
        return jax.numpy.tanh(x) * 2

    for size in (1, 2, 3, 3):
        scale(np.ones(size))  # jax


def with_triton():
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    globals()["tl"] = tl

    @triton.jit
    def fill(out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), 1.0)

    for block in (64, 128):
        types = {"out": "*fp32", "BLOCK": "constexpr"}
        source = triton.compiler.ASTSource(fill, types, {"BLOCK": block})
        triton.compile(source, target=GPUTarget("cuda", 80, 32))  # triton


def with_torch():
    import torch

    @torch.compile(backend="eager", dynamic=False)
    def bend(x):
        return torch.cos(x)

    for size in (2, 3, 3):
        bend(torch.ones(size))  # torch


globals()[f"with_{sys.argv[1]}"]()
