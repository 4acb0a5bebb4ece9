"""Marks each compile of `torch.compile` with a range, where the hook for pauses does not time it.

The report needs that to tell the ops that Dynamo only traces from those that really run.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import torch  # type: ignore[import-not-found]

from .recorder import NO_SEQUENCE, begin, end, patch

_DYNAMO = "torch._dynamo.convert_frame"
# The range has no description, but the library still needs an address for one.
_NO_WORDS = (ctypes.c_size_t * 1)()


def install() -> None:
    if "_devprof_python.compilers" in sys.modules:
        return
    if _DYNAMO in sys.modules:
        _mark_compiles()
        return
    # Importing Dynamo takes a second or two, so that is left to a program that needs it.
    original = torch.compile

    @functools.wraps(original)
    def compile_and_mark(*args: Any, **kwargs: Any) -> Any:
        compiled = original(*args, **kwargs)
        if _DYNAMO in sys.modules:
            _mark_compiles()
        return compiled

    patch(torch, "compile", compile_and_mark)


def _mark_compiles() -> None:
    original = getattr(sys.modules[_DYNAMO], "_compile", None)
    if original is None or original.__code__.co_filename == __file__:
        return

    @functools.wraps(original)
    def compile_frame(code: Any, *args: Any, **kwargs: Any) -> Any:
        name = f"torch.compile: {getattr(code, 'co_name', '')}".encode(errors="replace")
        span = begin(True, name, _NO_WORDS, 0, NO_SEQUENCE)
        try:
            return original(code, *args, **kwargs)
        finally:
            end(span)

    patch(sys.modules[_DYNAMO], "_compile", compile_frame)
