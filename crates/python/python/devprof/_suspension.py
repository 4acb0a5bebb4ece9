"""Wrappers for coroutines and generators, whose span says when it is suspended. `suspension.rs` records that."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

from . import _native


def _reporting(inner: Any, frame: int) -> Generator[Any, Any, Any]:
    """Passes everything between a generator or coroutine and its caller, as `yield from` does."""
    # Values travel in a list, so that no variable keeps a batch or a traceback alive.
    advance = inner.send
    passed: list[Any] = [None]
    while True:
        try:
            passed.append(advance(passed.pop()))
        except StopIteration as stop:
            return stop.value
        _native.suspend(frame)
        try:
            passed.append((yield passed.pop()))
            advance = inner.send
        except BaseException as thrown:  # noqa: BLE001
            passed.append(thrown)
            advance = inner.throw
        _native.resume(frame)


@types.coroutine
def _awaiting(inner: Any, frame: int) -> Generator[Any, Any, Any]:
    return (yield from _reporting(inner, frame))


def wrapper_for(function: Callable[..., Any], name: str) -> Callable[..., Any] | None:
    """`None` for a function that cannot be suspended."""

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        span = _native.begin(name, sys._getframe(), True)
        try:
            return await _awaiting(function(*args, **kwargs), id(sys._getframe()))
        finally:
            _native.end(span)

    def iterated(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        span = _native.begin(name, sys._getframe(), True)
        try:
            return (yield from _reporting(function(*args, **kwargs), id(sys._getframe())))
        finally:
            _native.end(span)

    async def streamed(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        span = _native.begin(name, sys._getframe(), True)
        frame = id(sys._getframe())
        try:
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await _awaiting(step, frame)
                except StopAsyncIteration:
                    return
                _native.suspend(frame)
                try:
                    step = inner.asend((yield item))
                except BaseException as thrown:  # noqa: BLE001
                    step = inner.athrow(thrown)
                _native.resume(frame)
        finally:
            _native.end(span)

    if inspect.iscoroutinefunction(function):
        return awaited
    if inspect.isgeneratorfunction(function):
        return iterated
    return streamed if inspect.isasyncgenfunction(function) else None
