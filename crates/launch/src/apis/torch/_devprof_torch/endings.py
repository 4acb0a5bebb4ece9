"""Notes how the processes that `multiprocessing` starts have ended.

When one rank of `mp.spawn` fails, the others are terminated within milliseconds. None of them need
run its exit handlers, so without these notes the trace would not show which came first.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import multiprocessing.util
import os
import signal
from multiprocessing.process import BaseProcess
from pathlib import Path

from .recorder import left_job, patch

# Other signals, such as SIGTERM, are how a launcher normally tells its workers to stop.
_FATAL_NAMES = {"SIGKILL", "SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE"}
_FATAL_SIGNALS = {number for number in signal.Signals if number.name in _FATAL_NAMES}
# This is the priority of the finalizer that runs first.
_BEFORE_OTHER_FINALIZERS = 1000


def install() -> None:
    join = BaseProcess.join

    @functools.wraps(join)
    def wrapper(self: BaseProcess, timeout: float | None = None) -> None:
        join(self, timeout)
        with contextlib.suppress(Exception):
            _note_if_killed(self)

    patch(BaseProcess, "join", wrapper)


def mark_when_rank_ends() -> None:
    """A finalizer runs when a process's target returns or raises, and not after a signal."""
    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, left_job, exitpriority=_BEFORE_OTHER_FINALIZERS)


def _note_if_killed(child: BaseProcess) -> None:
    """Creates the same file as `preload.c` does, which is not loaded for every list of APIs."""
    number = -(child.exitcode or 0)
    if number in _FATAL_SIGNALS:
        Path(os.environ["DEVPROF_SESSION"], f"{child.pid}.{number}.killed").touch()
