"""Tells the recorder that a CUDA graph is about to be captured.

Before its window opens, the recorder has not attached CUPTI, and would otherwise miss the capture.
"""

from __future__ import annotations

import functools
from typing import Any

import torch  # type: ignore[import-not-found]

from .recorder import installed, patch, will_capture_graph


def install() -> None:
    installed()
    for graph_class in graph_classes():
        _announce_captures_of(graph_class)


def graph_classes() -> list[Any]:
    classes = [torch.cuda.CUDAGraph]
    # Only recent versions of PyTorch have graphs for any accelerator.
    generic_graph = getattr(getattr(torch, "accelerator", None), "Graph", None)
    if generic_graph is not None:
        classes.append(generic_graph)
    return classes


def _announce_captures_of(graph_class: Any) -> None:
    original = graph_class.capture_begin

    @functools.wraps(original)
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        will_capture_graph()
        return original(*args, **kwargs)

    patch(graph_class, "capture_begin", capture_begin)
