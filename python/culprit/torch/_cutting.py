"""Regions of an FX graph, as programs of their own."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from . import _private
from ._memory import is_plain
from ._places import frames_in
from ._program import Program

LARGEST_LITERAL = 8  # elements
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def example_of(node: fx.Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def op_of(node: fx.Node) -> str:
    is_aten = isinstance(node.target, _private.Op)
    return str(node.target) if is_aten else getattr(node.target, "__name__", str(node.target))


def source_of(node: fx.Node) -> list[str]:
    """A node that the compiler has added, such as the write to a buffer, goes with its neighbour."""
    for near in (node, *reversed(node.all_input_nodes), *node.users):
        frames = frames_in(near.meta.get("stack_trace") or "")
        if frames and (near is node or near.op != "placeholder"):
            return frames
    return []


def module_of(node: fx.Node, paths: dict[str, str]) -> str:
    """`paths` has those of the modules that are known, by their ids."""
    stack = _private.module_stack_of(node)
    return paths.get(*stack[-1]) if stack else ""


def sources_behind(model: object) -> dict[str, list[str]]:
    """For each line of a GraphModule's generated code, the frames that its node was traced from."""
    if not isinstance(model, fx.GraphModule):
        return {}
    nodes, lines = {node.name: node for node in model.graph.nodes}, model.code.splitlines()
    file = model.forward.__code__.co_filename
    made = {number: nodes.get(re.split(r"[ :]", line.strip())[0]) for number, line in enumerate(lines, 1)}
    return {f"{file}:{number}": source_of(node) for number, node in made.items() if node and source_of(node)}


def may_be_cut_after(node: fx.Node) -> bool:
    """Not after a view that is only a step within one of the user's ops, such as the expand in repeat_interleave. Nor
    before as_strided, which may read what its operand does not view."""
    origins = [each.meta.get("source_fn_stack") for each in (node, *node.users)]
    is_inner = len(origins) == 2 and bool(origins[0]) and origins[0] == origins[1]
    is_restrided = any("as_strided" in op_of(user) for user in node.users)
    return not (getattr(node.target, "is_view", False) and (is_inner or is_restrided))


def static_axes_of(nodes: Iterable[fx.Node]) -> list[list[int]]:
    shapes = [getattr(example_of(node), "shape", ()) for node in nodes]
    return [[axis for axis, size in enumerate(shape) if not isinstance(size, torch.SymInt)] for shape in shapes]


def copy_of(module: fx.GraphModule) -> fx.GraphModule:
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    return fx.GraphModule(module, graph)


def whole_program(module: fx.GraphModule) -> Program:
    placeholders = module.graph.find_nodes(op="placeholder")
    is_dynamic = any(isinstance(example_of(node), torch.SymInt) for node in placeholders)
    return Program.of(module.graph, module, static_axes_of(placeholders) if is_dynamic else None)


def _read_after_writes(graph: fx.Graph) -> None:
    """After `x.add_(1)`, what reads x reads that op's result. It is the same tensor, and now the edges show it."""
    order = {node: number for number, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        is_in_place = node.op == "call_method" and re.fullmatch(r"[a-z]\w*[a-z\d]_", node.target)
        if is_in_place and isinstance(example_of(node.args[0]), torch.Tensor):
            for user in [user for user in node.args[0].users if order[user] > order[node]]:
                user.replace_input_with(node.args[0], node)


@dataclass
class Cut:
    """It takes the values of the region's inputs, and then those of the `sizes`."""

    program: Program
    sizes: list[fx.Node]


class Outline:
    """An FX graph as the search sees it. Sizes, submodules and the unpacking of tuples are no ops: they travel with
    the ops that need them."""

    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        _read_after_writes(module.graph)
        self.nodes = list(module.graph.nodes)
        self.travelling: set[fx.Node] = set()
        for node in self.nodes:
            example = example_of(node)
            if isinstance(example, SYMBOLIC) and (node.op == "placeholder" or self._is_size(node)):
                self.travelling.add(node)
            if node.op == "get_attr" and (not isinstance(self.attribute(node), torch.Tensor) or self._is_literal(node)):
                self.travelling.add(node)
        plain = [node for node in self.nodes if node not in self.travelling]
        self.inputs = [node for node in plain if node.op in ("placeholder", "get_attr")]
        self.ops = [node for node in plain if node.op.startswith("call") and not self._unpacks(node)]
        self.dynamic = any(isinstance(example_of(node), torch.SymInt) for node in self.travelling)

    def _is_literal(self, node: fx.Node) -> bool:
        """A few numbers from the source, which a compiler folds. As an input they would give other code."""
        value = self.attribute(node)
        is_lifted = all("lift_fresh" in op_of(user) for user in node.users)
        return is_lifted and is_plain(value) and 0 < value.numel() <= LARGEST_LITERAL

    def _is_size(self, node: fx.Node) -> bool:
        return bool(node.all_input_nodes) and all(source in self.travelling for source in node.all_input_nodes)

    @staticmethod
    def _is_tuple(node: fx.Node) -> bool:
        is_unpacked = all(user.target is operator.getitem and isinstance(user.args[1], int) for user in node.users)
        return (
            node.op.startswith("call")
            and isinstance(example_of(node), tuple | list)
            and bool(node.users)
            and is_unpacked
        )

    def _unpacks(self, node: fx.Node) -> bool:
        whole = node.args[0] if node.target is operator.getitem else None
        return isinstance(whole, fx.Node) and self._is_tuple(whole) and not self._unpacks(whole)

    def attribute(self, node: fx.Node) -> Any:
        return operator.attrgetter(str(node.target))(self.module)

    def results(self, op: fx.Node) -> list[fx.Node]:
        return list(op.users) if self._is_tuple(op) else [op]

    def reads(self, op: fx.Node) -> list[fx.Node]:
        return [source for source in op.all_input_nodes if source not in self.travelling]

    def cut(self, ops: Iterable[fx.Node], inputs: list[fx.Node], outputs: list[fx.Node], copied: set[fx.Node]) -> Cut:
        """Outputs in `copied` are cloned when they are made, since a later op writes to their memory."""
        graph = fx.Graph()
        made = {node: graph.placeholder(node.name) for node in inputs}
        sizes: list[fx.Node] = []
        shapes = [getattr(example_of(node), "shape", ()) for node in inputs]
        # A size that is read from an input stays the same symbol, which a number would not.
        axes = {
            str(size): (made[node], axis)
            for node, shape in zip(inputs, shapes, strict=True)
            for axis, size in enumerate(shape)
            if isinstance(size, torch.SymInt)
        }

        def fetch(node: fx.Node) -> fx.Node:
            if node in made:
                return made[node]
            if isinstance(example_of(node), torch.SymInt) and str(example_of(node)) in axes:
                made[node] = graph.call_method("size", axes[str(example_of(node))])
            elif node.op == "get_attr" and self._is_literal(node):
                value = self.attribute(node)
                made[node] = graph.call_function(
                    torch.tensor, (value.tolist(),), {"dtype": value.dtype, "device": value.device}
                )
            elif node.op == "placeholder":
                sizes.append(node)
                with (
                    graph.inserting_after(graph.find_nodes(op="placeholder")[-1])
                    if len(inputs) + len(sizes) > 1
                    else graph.inserting_before(None)
                ):
                    made[node] = graph.placeholder(node.name)
            else:
                for source in node.all_input_nodes:
                    fetch(source)
                made[node] = graph.node_copy(node, made.__getitem__)
                made[node].meta, made[node].type = {}, None
            return made[node]

        exposed = {}
        for op in ops:
            for result in self.results(op):
                fetch(result)
                if result in copied and result in outputs:
                    exposed[result] = graph.call_function(torch.ops.aten.clone.default, (made[result],))
        graph.output(tuple(exposed.get(node) or fetch(node) for node in outputs))
        return Cut(Program.of(graph, self.module, static_axes_of(inputs) if self.dynamic else None, len(sizes)), sizes)
