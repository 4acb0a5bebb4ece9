"""Installs the compiled hook, which sees every op and, on request, every allocation."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from collections.abc import Callable
from ctypes import c_bool, c_void_p
from typing import Any

from . import endings, groups, recorder, standby
from .build import compiled_hook
from .recorder import CLEANUP, patch, warn

# PyTorch's profiler starts and stops through these functions, which each of the modules may import.
_PROFILER_MODULES = ("torch.autograd", "torch.autograd.profiler", "torch.autograd.profiler_legacy")
_PROFILER_STARTS = ("_prepare_profiler", "_enable_profiler", "_enable_profiler_legacy")
_PROFILER_STOPS = ("_disable_profiler", "_disable_profiler_legacy")


def install(extras: list[str]) -> None:
    """Raises `OSError` if the hook cannot be compiled or loaded."""
    # These are the fields of `Recorder` in `hook.cpp`.
    functions = [
        recorder.begin,
        recorder.end,
        recorder.copy,
        recorder.memory,
        recorder.out_of_memory,
    ]
    addresses = [ctypes.cast(function, c_void_p) for function in functions]
    table = (c_void_p * len(addresses))(*addresses)

    hook = ctypes.PyDLL(str(compiled_hook()))
    hook.devprof_install(table, c_bool("lines" in extras))
    CLEANUP.callback(hook.devprof_remove)
    groups.install(hook)
    standby.install(hook)
    endings.install()
    if "memory" in extras:
        hook.devprof_switch_memory.restype = c_bool
        hook.devprof_switch_memory.argtypes = [c_bool]
        _MemoryTracker(hook.devprof_switch_memory).start()


class _MemoryTracker:
    """Records allocations, except while PyTorch's profiler runs.

    The allocators report to one profiler for each thread, and PyTorch's would crash beside ours.
    """

    def __init__(self, switch: Callable[[bool], bool]) -> None:
        # This turns tracking on or off for the calling thread, and returns whether that changed it.
        self._switch = switch
        self._paused_threads: set[int] = set()

    def start(self) -> None:
        for module_name in _PROFILER_MODULES:
            module = sys.modules.get(module_name)
            for name in _PROFILER_STARTS:
                _wrap_if_present(module, name, self._pause_before)
            for name in _PROFILER_STOPS:
                _wrap_if_present(module, name, self._resume_after)
        CLEANUP.callback(self._switch, False)
        if not self._switch(True):
            # PyTorch's profiler is running already.
            self._note_pause()

    def _pause_before(self, start_profiler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._switch(False):
            self._note_pause()
        return start_profiler(*args, **kwargs)

    def _resume_after(self, stop_profiler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = stop_profiler(*args, **kwargs)
        thread = threading.get_ident()
        if thread in self._paused_threads and self._switch(True):
            self._paused_threads.discard(thread)
        return result

    def _note_pause(self) -> None:
        self._paused_threads.add(threading.get_ident())
        warn(
            "PyTorch's own profiler ran, and the allocations and frees of that time are missing "
            "from the memory tables"
        )


def _wrap_if_present(module: object, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(module, name, None)
    if original is not None:
        patch(module, name, functools.partial(wrapper, original))
