"""The two levels at which the graphs of a call can be taken."""

from collections.abc import Callable
from typing import Any, Literal

from torch import fx

from .. import _private

Level = Literal["dynamo", "aten"]


def at_level(level: Level, compile_graph: Callable[[fx.GraphModule], Callable[..., Any]]) -> Callable[..., Any]:
    """A backend that hands over Dynamo's graphs, or the ATen graphs that AOTAutograd makes of them."""
    return (
        (lambda module, _: compile_graph(module)) if level == "dynamo" else _private.through_aot_autograd(compile_graph)
    )
