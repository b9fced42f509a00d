"""Eager runs of an FX graph, for what only running it shows."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, fx

from . import _private
from ._cutting import Outline, op_of
from ._memory import copies
from ._ops import draws_numbers


class _OnCopies(fx.Interpreter):
    """Dynamo keeps an optimizer's tensors on the graph, which then writes to them."""

    def get_attr(self, *target: Any) -> Any:
        with _private.unwatched():
            return copies([super().get_attr(*target)])[0]


class _Dice(_private.Mode):
    throws = 0

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.throws += draws_numbers(op, args, kwargs)
        return op(*args, **kwargs)


class Survey(_OnCopies):
    """It finds the values that are written to, and the ops that do not repeat themselves. The results of those, and of
    the `spared` ops, are kept."""

    def __init__(self, outline: Outline, args: list[Any], spared: set[fx.Node]) -> None:
        super().__init__(outline.module, garbage_collect_values=False)
        self.outline, self.spared, self.dice = outline, spared, _Dice()
        self.versions: dict[fx.Node, int | None] = {}
        self.unrepeatable: set[fx.Node] = set()
        self.kept: dict[fx.Node, Any] = {}
        given = copies(args)
        with torch.no_grad(), self.dice:
            self.run(*given)
        self.written = {
            node for node, version in self.versions.items() if _private.version_of(self.env[node]) != version
        }
        self.env.clear()

    def run_node(self, node: fx.Node) -> Any:
        throws = self.dice.throws
        result = super().run_node(node)
        if isinstance(result, Tensor):
            self.versions[node] = _private.version_of(result)
        if node.op.startswith("call") and ("empty" in op_of(node) or throws != self.dice.throws):
            self.unrepeatable.add(node)
        makers = [op for op in (node, *node.all_input_nodes) if op in self.unrepeatable or op in self.spared]
        if any(node in self.outline.results(op) for op in makers):
            self.kept[node] = copies([result])[0]
        return result


class Replay(_OnCopies):
    """An eager run for the referee, in which some values are given."""

    def __init__(self, outline: Outline, fixed: dict[fx.Node, Any]) -> None:
        super().__init__(outline.module)
        self.fixed = fixed

    def values(
        self, args: list[Any], mode: AbstractContextManager[Any], read: Callable[[Tensor], Tensor]
    ) -> dict[str, Any]:
        self.read, self.seen, given = read, dict[str, Any](), copies(args)
        with torch.no_grad(), mode:
            self.run(*given)
        return self.seen

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        with _private.unwatched():
            result = copies([self.fixed[node]])[0] if node in self.fixed else result
            if isinstance(result, Tensor) and node.op.startswith("call"):
                self.seen[node.name] = self.read(result)
        return result
