"""The functions of the injected library that time pauses. Its `pauses` module defines them."""

from __future__ import annotations

import ctypes
import gc
import os

# These calls need the GIL, which `PyDLL` does not release.
_LIBRARY = ctypes.PyDLL(os.environ["DEVPROF_LIBRARY"])
_LIBRARY.devprof_collection_callback.restype = ctypes.py_object
_LIBRARY.devprof_compiled.restype = None
_LIBRARY.devprof_compiled.argtypes = [ctypes.c_uint64, ctypes.c_char_p, ctypes.c_char_p]


def time_collections() -> None:
    """Raises `ValueError` if this is not CPython."""
    gc.callbacks.append(_LIBRARY.devprof_collection_callback())


def report_compile(seconds: float, name: str, reason: str = "") -> None:
    """Reports a compile that has just ended."""
    length_ns = max(0, int(seconds * 1e9))
    _LIBRARY.devprof_compiled(
        length_ns, name.encode(errors="replace"), reason.encode(errors="replace")
    )
