"""A model that is compiled, but for some ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from .._marks import Mark, in_parts
from .._settings import changed, without_autocast
from ._capture import Level, at_level
from ._compiler import Compiler


def _without_autograd(run: Callable[..., Any]) -> Callable[..., Any]:
    """An ATen graph has had its gradients and its casts worked out already."""

    def call(*args: Any) -> Any:
        with torch.no_grad(), changed(without_autocast()):
            return run(*(arg.detach() if isinstance(arg, torch.Tensor) else arg for arg in args))

    return call


def healing_backend(level: Level, marks: set[Mark], compiler: Compiler) -> Callable[..., Any]:
    def compile_graph(module: fx.GraphModule) -> Callable[..., Any]:
        run = in_parts(module, marks, compiler)
        return run if level == "dynamo" else _without_autograd(run)

    return at_level(level, compile_graph)
