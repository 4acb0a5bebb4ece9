"""Has the compiled hook follow the windows of a recording that stands by."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from .graphs import graph_classes
from .recorder import patch, stands_by, wants_ops


def install(hook: ctypes.CDLL) -> None:
    if not stands_by():
        return
    hook.devprof_stand_by(ctypes.cast(wants_ops, ctypes.c_void_p))
    os.register_at_fork(after_in_child=hook.devprof_stand_by_after_fork)
    for graph_class in graph_classes():
        _see_captures_of(graph_class, hook)


def _see_captures_of(graph_class: Any, hook: ctypes.CDLL) -> None:
    """A capture's first op may come at once, and the hook's thread would notice it too late."""
    original = graph_class.capture_begin

    @functools.wraps(original)
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        hook.devprof_hold_callback(1)
        try:
            return original(*args, **kwargs)
        finally:
            # From here on, the capture itself keeps the callback on.
            hook.devprof_hold_callback(-1)

    patch(graph_class, "capture_begin", capture_begin)
