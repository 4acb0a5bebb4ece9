"""Makes a second set of inputs from the user's, to catch a candidate that keeps its first answer.

The command draws two sets at random. A user's arrays may have a structure that candidates rely on, such as being
sorted or positive definite, so they are changed no more than it takes to change the output.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._arena import is_tensor, type_of

# Runs the reference or a candidate on copies of some inputs, and returns its outputs.
Run = Callable[[Sequence[Any]], list[Any]]

# Of an output's largest element. A change of this much is beyond the default tolerance of 16-bit floats.
_PLAIN_CHANGE = 0.1


def _library(array: Any) -> Any:
    return sys.modules["torch" if is_tensor(array) else "numpy"]


def _is_complex(array: Any) -> bool:
    return "complex" in type_of(array)


def _is_floating(array: Any) -> bool:
    return "float" in type_of(array) or _is_complex(array)


def _computable(array: Any) -> Any:
    """PyTorch has next to no arithmetic for 8-bit floats, or for unsigned integers wider than a byte."""
    if not is_tensor(array):
        return array
    if type_of(array).startswith("float8"):
        return array.detach().float()
    return array.long() if type_of(array) in ("uint16", "uint32", "uint64") else array.detach()


def _has_fractions(array: Any) -> bool:
    """Floats with none are often masks, labels or counts."""
    return _is_complex(array) or _is_floating(array) and not (array == array.round()).all()


def _halved(array: Any, _place: int) -> Any:
    """This is exact, and keeps order, ties, zeros, signs, symmetry and definiteness."""
    return array * 0.5 if _has_fractions(array) else array


def _scaled_unequally(array: Any, place: int) -> Any:
    """For outputs that depend only on ratios, such as the solution of a linear system. Whole numbers stay whole."""
    if not _is_floating(array):
        return array
    factor = 2 << place % 3
    return array / factor if _has_fractions(array) else array * factor


def _rotated(array: Any, _place: int) -> Any:
    """For outputs that do not depend on scale, such as an argmax. What is sorted, as offsets are, stays so."""
    flat = array.reshape(-1)
    is_sorted = not _is_complex(array) and (flat[1:] >= flat[:-1]).all()
    return array if is_sorted else _library(array).roll(flat, 1).reshape(array.shape)


def _first_half_twice(array: Any, _place: int) -> Any:
    """For outputs that depend on neither scale nor order, such as a sum of integers. It keeps to the array's range."""
    flat = array.reshape(-1)
    return flat[_library(array).arange(len(flat)) // 2].reshape(array.shape)


def _change(before: Any, after: Any) -> float:
    """How far one output has moved, as a share. It raises if the new one is less usable than the old."""
    if before.shape != after.shape:
        raise ValueError("the output's shape depends on the inputs' values")
    if not _is_floating(before):
        return float((before != after).any())
    is_finite = _library(before).isfinite(before)
    old = before[is_finite]
    new = after[is_finite]
    if not _library(new).isfinite(new).all():
        raise ValueError("the output is no longer finite")
    if (old == new).all():
        return 0.0
    return float(abs(new - old).max() / max(abs(old).max(), abs(new).max()))


def _attempt(run: Run, inputs: Sequence[Any]) -> list[Any] | None:
    try:
        return [_computable(output) for output in run(inputs)]
    except Exception:  # noqa: BLE001
        return None


def _change_on(run: Run, before: list[Any], inputs: Sequence[Any]) -> float:
    """0 if these inputs are of no use."""
    after = _attempt(run, inputs)
    try:
        return 0.0 if after is None else max(_change(*pair) for pair in zip(before, after, strict=True))
    except (ValueError, TypeError, RuntimeError):
        return 0.0


def derive(inputs: Sequence[Any], runs: Sequence[Run]) -> list[Any] | None:
    """`None` if no change to the inputs is accepted by one of `runs` and changes its output."""
    baselines = [(run, before) for run in runs if (before := _attempt(run, inputs)) is not None]
    best = None
    best_change = 0.0
    for alter in (_halved, _scaled_unequally, _rotated, _first_half_twice):
        altered = [alter(_computable(array), place) for place, array in enumerate(inputs)]
        change = max((_change_on(run, before, altered) for run, before in baselines), default=0.0)
        if change > best_change:
            best = altered
            best_change = change
        if change > _PLAIN_CHANGE:
            break
    return best
