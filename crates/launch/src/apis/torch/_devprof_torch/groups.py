"""Tells the compiled hook which ranks each process group has, as the groups are made."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

from . import endings
from .recorder import joined_job, patch

_C10D = "torch.distributed.distributed_c10d"
# Each of these modules may have imported the functions that make groups.
_MODULES = (_C10D, "torch.distributed", "torch.distributed.device_mesh")
_GROUP_MAKERS = ("_new_group_with_tag", "split_group")
# The members are stored with each collective, whose details have limited room.
_MAX_MEMBERS_CHARACTERS = 1000


def install(hook: ctypes.CDLL) -> None:
    c10d = sys.modules.get(_C10D)
    if c10d is None or not hasattr(c10d, "_update_default_pg"):
        return
    patch(c10d, "_update_default_pg", _beginning_job(c10d._update_default_pg, hook))
    for name in _GROUP_MAKERS:
        original = getattr(c10d, name, None)
        if original is None:
            continue
        wrapper = _declaring_result(original, hook)
        for module in map(sys.modules.get, _MODULES):
            if module is not None and vars(module).get(name) is original:
                patch(module, name, wrapper)


def _beginning_job(set_default: Callable[[Any], None], hook: ctypes.CDLL) -> Callable[[Any], None]:
    @functools.wraps(set_default)
    def wrapper(pg: Any) -> None:
        set_default(pg)
        # The group is None when the job ends. No other surprise may end the program either.
        with contextlib.suppress(Exception):
            hook.devprof_begin_job(ctypes.c_size_t(pg.rank()))
            _declare(hook, pg, list(range(pg.size())))
            joined_job(pg.rank())
            endings.mark_when_rank_ends()

    return wrapper


def _declaring_result(make_group: Callable[..., Any], hook: ctypes.CDLL) -> Callable[..., Any]:
    @functools.wraps(make_group)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        group = make_group(*args, **kwargs)
        # A rank that is not a member gets no group.
        with contextlib.suppress(Exception):
            _declare(hook, group, list(sys.modules[_C10D]._world.pg_group_ranks[group]))
        return group

    return wrapper


def _declare(hook: ctypes.CDLL, group: Any, ranks: list[int]) -> None:
    members = _as_runs(ranks)
    if len(members) <= _MAX_MEMBERS_CHARACTERS:
        hook.devprof_declare_group(group.group_name.encode(), members.encode())


def _as_runs(ranks: list[int]) -> str:
    """Writes ranks as the trace's `rank_list` module reads them, such as `0-6/2,9`."""
    runs = []
    first = 0
    while first < len(ranks):
        last = first
        step = ranks[first + 1] - ranks[first] if first + 1 < len(ranks) else 0
        while step > 0 and last + 1 < len(ranks) and ranks[last + 1] - ranks[last] == step:
            last += 1
        if last == first:
            runs.append(str(ranks[first]))
        else:
            stride = "" if step == 1 else f"/{step}"
            runs.append(f"{ranks[first]}-{ranks[last]}{stride}")
        first = last + 1
    return ",".join(runs)
