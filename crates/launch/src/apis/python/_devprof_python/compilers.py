"""Times the compiles of `torch.compile`, Triton and JAX.

Their internals change between releases. A hook that does not find what it wraps does nothing, and
each wrapper passes on whatever arguments it gets.
"""

from __future__ import annotations

import _thread
import time

from .imports import after_import
from .library import report_compile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType
    from typing import Any

_JAX_PHASES = {
    "/jax/core/compile/jaxpr_trace_duration": "JAX tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "JAX lowering",
    "/jax/core/compile/backend_compile_duration": "JAX",
}


def install() -> None:
    after_import("torch._dynamo.convert_frame", _hook_dynamo)
    after_import("torch._dynamo.callback", _hook_backward_compiles)
    after_import("triton.compiler", _hook_triton)
    after_import("jax.monitoring", _hook_jax)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Has `wrapper` called in place of a function, with that function as its first argument."""
    import functools

    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _hook_dynamo(convert_frame: ModuleType) -> None:
    # For each thread, why the frame that it is compiling needs that again.
    reasons: dict[int, str] = {}

    def note_reason(find_reasons: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        found = find_reasons(*args, **kwargs)
        if isinstance(found, list) and found:
            # A reason begins with the id of the earlier compile, and may end with advice.
            guard = str(found[0]).split("\n")[0].split("  #")[0]
            reasons[_thread.get_ident()] = guard.lstrip("0123456789/_:").strip()
        return found

    def compile_frame(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        start = time.monotonic()
        try:
            return original(*args, **kwargs)
        finally:
            function = getattr(args[0], "co_name", "") if args else ""
            reason = reasons.pop(_thread.get_ident(), "")
            report_compile(time.monotonic() - start, f"torch.compile: {function}", reason)

    _wrap(convert_frame, "_compile", compile_frame)
    # Older releases have the second name.
    _wrap(convert_frame, "get_and_maybe_log_recompilation_reasons", note_reason)
    _wrap(convert_frame, "get_and_maybe_log_recompilation_reason", note_reason)


def _hook_backward_compiles(callback: ModuleType) -> None:
    """PyTorch compiles a backward graph only when that first runs."""
    import contextlib

    @contextlib.contextmanager
    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        start = time.monotonic()
        with original(*args, **kwargs) as result:
            yield result
        if any(getattr(argument, "name", "") == "LAZY_BACKWARD" for argument in args):
            report_compile(time.monotonic() - start, "torch.compile: the backward pass")

    _wrap(getattr(callback, "CompilationCallbackHandler", None), "install_callbacks", around)


def _hook_triton(compiler: ModuleType) -> None:
    # For each kernel, the types and constants that it was last compiled for.
    last_choices: dict[str, dict[str, str]] = {}

    def compile_kernel(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        start = time.monotonic()
        kernel = original(*args, **kwargs)
        seconds = time.monotonic() - start
        source = args[0] if args else kwargs.get("src")
        name = str(getattr(source, "name", "a kernel"))
        choices = _triton_choices(source)
        before = last_choices.get(name, choices)
        last_choices[name] = choices
        changes = [
            f"{key} is {value}, and was {before[key]}"
            for key, value in choices.items()
            if before.get(key, value) != value
        ]
        report_compile(seconds, f"Triton: {name}", "; ".join(changes))
        return kernel

    _wrap(compiler, "compile", compile_kernel)


def _triton_choices(source: Any) -> dict[str, str]:
    """The type of each of a kernel's parameters, or its value if it is a constant."""
    try:
        choices = {str(name): str(kind) for name, kind in source.signature.items()}
        for path, value in source.constants.items():
            # Newer releases give a parameter by its position, in a tuple.
            name = source.fn.arg_names[path[0]] if isinstance(path, tuple) else path
            choices[str(name)] = str(value)
    except (AttributeError, LookupError, TypeError):
        return {}
    return choices


def _hook_jax(monitoring: ModuleType) -> None:
    def on_duration(event: str, seconds: float, **facts: object) -> None:
        if event in _JAX_PHASES:
            report_compile(seconds, f"{_JAX_PHASES[event]}: {facts.get('fun_name', 'a function')}")

    register = getattr(monitoring, "register_event_duration_secs_listener", None)
    if register is not None:
        register(on_duration)
