"""The functions of the injected library that the hooks call. Its `torch` module defines them."""

from __future__ import annotations

import contextlib
import ctypes
import os
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

# Each hook adds what removes it to this stack.
CLEANUP = contextlib.ExitStack()
# The calls are short, so `PyDLL` is used, which does not release the GIL around them.
_LIBRARY = ctypes.PyDLL(os.environ["DEVPROF_LIBRARY"])


def _declare(name: str, result_type: Any, argument_types: list[Any]) -> Any:
    function = getattr(_LIBRARY, name)
    function.restype = result_type
    function.argtypes = argument_types
    return function


# begin(is_range, name, words, word_count, sequence) returns the id of a span.
begin = _declare("devprof_torch_begin", c_uint64, [c_bool, c_char_p, c_void_p, c_size_t, c_int64])
NO_SEQUENCE = -1
# end(span_id)
end = _declare("devprof_torch_end", None, [c_uint64])
installed = _declare("devprof_torch_installed", None, [])
stands_by = _declare("devprof_torch_stands_by", c_bool, [])
will_capture_graph = _declare("devprof_torch_will_capture_graph", None, [])
begin_first_step = _declare("devprof_torch_begin_first_step", None, [])
# optimizer_stepped(optimizer_number, is_new)
optimizer_stepped = _declare("devprof_torch_optimizer_stepped", None, [c_uint64, c_bool])
# joined_job(rank)
joined_job = _declare("devprof_torch_joined_job", None, [c_uint64])
left_job = _declare("devprof_torch_left_job", None, [])
# Only `hook.cpp` calls these four, so Python needs just their addresses.
copy = _LIBRARY.devprof_torch_copy
memory = _LIBRARY.devprof_torch_memory
out_of_memory = _LIBRARY.devprof_torch_out_of_memory
wants_ops = _LIBRARY.devprof_torch_wants_ops
# _say(text, is_kept_for_report)
_say = _declare("devprof_torch_say", None, [c_char_p, c_bool])


def notify(text: str) -> None:
    """Prints a message."""
    _say(text.encode(errors="replace"), False)


def warn(text: str) -> None:
    """Prints a message, and keeps it for the report."""
    _say(text.encode(errors="replace"), True)


def patch(owner: object, name: str, value: object) -> None:
    """Replaces an attribute until the hooks are removed."""
    CLEANUP.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
