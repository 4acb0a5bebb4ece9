"""Calls a hook as soon as the program has imported a module."""

from __future__ import annotations

import sys

# Importing `typing` would slow the start of every Python process.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _ImportWatcher:
    """A module finder that leaves the finding to the others, and wraps some modules' loaders."""

    def __init__(self) -> None:
        self.hooks: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.hooks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    self._hook_after_loading(spec.loader)
                return spec
        return None

    def _hook_after_loading(self, loader: object) -> None:
        execute = getattr(loader, "exec_module")  # noqa: B009

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            # A loader may be shared by many modules, and a module may be loaded again.
            hook = self.hooks.pop(module.__name__, None)
            if hook is not None:
                hook(module)

        setattr(loader, "exec_module", execute_and_hook)  # noqa: B010


_WATCHER = _ImportWatcher()


def after_import(name: str, hook: Callable[[ModuleType], None]) -> None:
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    _WATCHER.hooks[name] = hook


def import_from(name: str, folder: str) -> None:
    """Imports a module from a folder that is not on `sys.path`."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec(name, [folder])
    if spec is not None and spec.loader is not None:
        module = module_from_spec(spec)
        sys.modules[name] = module
        spec.loader.exec_module(module)
