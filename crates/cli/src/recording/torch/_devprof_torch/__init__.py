"""Hooks PyTorch, which has been imported."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import shlex
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]

HERE = Path(__file__).parent
# What takes the hooks off again.
UNDO = contextlib.ExitStack()
# Its calls are short, so they keep the interpreter's lock.
RECORDER = ctypes.PyDLL(os.environ["DEVPROF_LIBRARY"])
NO_WORDS = (c_size_t * 1)()


def function(name: str, result: Any, *arguments: Any) -> Any:
    found = getattr(RECORDER, f"devprof_{name}")
    found.restype, found.argtypes = result, arguments
    return found


begin = function("torch_begin", c_uint64, c_bool, c_char_p, c_void_p, c_size_t)
end = function("v1_end", None, c_uint64)
step = function("torch_step", None)
copy = function("torch_copy", c_uint64, c_char_p, c_char_p, c_uint64, c_bool)
memory = function("torch_memory", None)
say = function("torch_say", None, c_char_p, c_bool)


def compiled() -> Path:
    """The fast hook, built once for each installation of PyTorch."""
    own = Path(torch.__file__).parent
    made = (
        HERE
        / f"hook-{hashlib.sha256(f'{own} {torch.__version__} {torch.version.git_version}'.encode()).hexdigest()[:16]}.so"
    )
    with open(made.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if made.exists():
            return made
        say(b"compiling the hook for this PyTorch, which happens once", False)
        command = shlex.split(os.environ.get("CXX", "c++")) + [
            "-O2",
            "-DNDEBUG",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-w",
        ]
        command += ["-std=c++20" if torch.__version__ >= "2.10" else "-std=c++17"]
        command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", f"-I{own}/include"]
        # conda keeps the headers apart.
        command += ["-idirafter", f"{sys.prefix}/include", str(HERE / "hook.cpp"), "-o", f"{made}.draft"]
        command += [f"-L{own}/lib", f"-Wl,-rpath,{own}/lib", "-lc10", "-ltorch_cpu"]
        command += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            errors = [line for line in ran.stderr.splitlines() if "error" in line]
            raise OSError(errors[0] if errors else f"{command[0]} failed")
        os.replace(f"{made}.draft", made)
    return made


def hook_quickly(wanted: list[str]) -> None:
    table = (c_void_p * 5)(*(ctypes.cast(own, c_void_p) for own in (begin, end, step, copy, memory)))
    hook = ctypes.PyDLL(str(compiled()))
    hook.devprof_install(table, c_bool("lines" in wanted))
    UNDO.callback(hook.devprof_remove)
    if "memory" in wanted:
        hook.devprof_switch_memory.restype, hook.devprof_switch_memory.argtypes = c_bool, [c_bool]
        track_memory(hook.devprof_switch_memory)


def track_memory(switch: Callable[[bool], bool]) -> None:
    """The allocators report to one profiler, so ours makes way for PyTorch's own, which would crash beside it."""
    lack = b"PyTorch's own profiler ran, and the allocations and frees of that time are missing from the memory tables"
    paused: set[int] = set()

    def pausing(start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if switch(False):
            paused.add(threading.get_ident())
            say(lack, True)
        return start(*args, **kwargs)

    def resuming(stop: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = stop(*args, **kwargs)
        if threading.get_ident() in paused and switch(True):
            paused.discard(threading.get_ident())
        return result

    starts = ("_prepare_profiler", "_enable_profiler", "_enable_profiler_legacy")
    for suffix in ("", ".profiler", ".profiler_legacy"):
        module = sys.modules.get(f"torch.autograd{suffix}")
        for name in (*starts, "_disable_profiler", "_disable_profiler_legacy"):
            if own := getattr(module, name, None):
                setattr(module, name, functools.partial(pausing if name in starts else resuming, own))
                UNDO.callback(setattr, module, name, own)
    UNDO.callback(switch, False)
    if not switch(True):
        paused.add(threading.get_ident())
        say(lack, True)


@functools.cache
def address(text: str) -> int:
    """Of a string that lasts."""
    strdup = ctypes.CDLL(None).strdup
    strdup.restype = c_size_t
    return int(strdup(text.encode()))


def hook_slowly() -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook  # type: ignore[import-not-found]
    from torch.utils._python_dispatch import TorchDispatchMode  # type: ignore[import-not-found]

    def dispatch(_self: Any, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        words: list[int] = []
        for own in args:
            if (
                type(own) in (torch.Tensor, torch.nn.Parameter)
                and own.layout == torch.strided
                and not own.is_nested
            ):
                words += [1 | own.dim() << 8 | 1 << 16, address(str(own.dtype)[6:]), address(str(own.device))]
                words += [*own.shape, *own.stride()]
        name = op._schema.name if hasattr(op, "_schema") else str(op)
        span = begin(False, name.encode(), (c_size_t * (len(words) + 1))(*words), len(words))
        try:
            return op(*args, **(kwargs or {}))
        finally:
            end(span)

    members = {
        "__torch_dispatch__": dispatch,
        # Without these, `torch.cond` and `torch.compile(fullgraph=True)` refuse to run.
        "supports_higher_order_operators": True,
        "ignore_compile_internals": staticmethod(lambda: True),
    }
    UNDO.enter_context(type("Recording", (TorchDispatchMode,), members)())
    UNDO.enter_context(register_optimizer_step_post_hook(eagerly(step)))


def eagerly(act: Callable[[], None]) -> Callable[..., None]:
    def unless_compiling(*_: Any) -> None:
        if not torch.compiler.is_compiling():
            act()

    return unless_compiling


def begin_the_first_step() -> None:
    """It begins as the first optimizer is made, and each ends with an optimizer's step."""
    make, is_made = torch.optim.Optimizer.__init__, threading.Event()

    @functools.wraps(make)
    def make_and_mark(*args: Any, **kwargs: Any) -> None:
        make(*args, **kwargs)
        if not torch.compiler.is_compiling() and not is_made.is_set():
            is_made.set()
            step()

    setattr(torch.optim.Optimizer, "__init__", make_and_mark)  # noqa: B010


def name_modules() -> None:
    # By identity, since a module that defines `==` has no hash.
    names: dict[int, bytes] = {}
    open_spans: dict[int, list[tuple[int, int]]] = {}

    def name_all(module: Any, path: str, seen: set[int]) -> None:
        if id(module) not in names:
            weakref.finalize(module, names.pop, id(module), None)
        kind = type(module).__name__
        names[id(module)] = (f"{path} ({kind})" if path else kind).encode(errors="replace")
        seen.add(id(module))
        for name, inner in getattr(module, "_modules", {}).items():
            if inner is not None and id(inner) not in seen:
                name_all(inner, f"{path}.{name}" if path else name, seen)

    def before(module: Any, _inputs: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if id(module) not in names:
            name_all(module, "", set())
        open_spans.setdefault(threading.get_ident(), []).append(
            (id(module), begin(True, names[id(module)], NO_WORDS, 0))
        )

    def after(module: Any, _inputs: Any, _output: Any) -> None:
        if torch.compiler.is_compiling():
            return
        own = open_spans.get(threading.get_ident())
        if own and own[-1][0] == id(module):
            end(own.pop()[1])

    UNDO.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(before))
    UNDO.enter_context(torch.nn.modules.module.register_module_forward_hook(after, always_call=True))


def hook(wanted: list[str]) -> None:
    try:
        hook_quickly(wanted)
    except OSError as why:
        text = (
            f"PyTorch's fast hook cannot be used ({why}); install a C++ compiler, or name one in CXX. The slower one that "
            "stands in sees only the ops that are dispatched on the main thread and in its backward pass, and no ranges, "
            "copies, fallbacks, lines or memory"
        )
        say(text.encode(errors="replace"), True)
        hook_slowly()
    if "modules" in wanted:
        name_modules()


def install(wanted: list[str], is_for_a_block: bool) -> None:
    """The words are those of `--torch`. A block's first step begins with it."""
    try:
        hook(wanted)
        if is_for_a_block:
            step()
        else:
            begin_the_first_step()
    except Exception as failure:  # noqa: BLE001
        text = f"PyTorch {torch.__version__} may not be recorded in full: {failure!r}"
        say(text.encode(errors="replace"), True)
