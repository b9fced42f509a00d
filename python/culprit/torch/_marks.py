"""Ops that are kept from a compiler, and a graph that runs in parts round them."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import fx

from ._cutting import Outline, op_of, source_of
from ._ops import draws_numbers
from ._target import Compiling


class Mark(NamedTuple):
    """An op, in terms that survive tracing the model again."""

    graph: tuple[str, ...]
    name: str
    op: str
    source: tuple[str, ...]


def mark_of(outline: Outline, op: fx.Node) -> Mark:
    return Mark(tuple(each.name for each in outline.ops), op.name, op_of(op), tuple(source_of(op)))


def marked_ops(outline: Outline, marks: set[Mark]) -> set[fx.Node]:
    """In a graph that was not searched, as when other shapes are traced, ops go by their place in the source."""
    graph = tuple(op.name for op in outline.ops)
    names = {mark.name for mark in marks if mark.graph == graph}
    places = {(mark.op, mark.source) for mark in marks if mark.graph != graph}
    return {op for op in outline.ops if op.name in names or (op_of(op), tuple(source_of(op))) in places}


def in_parts(module: fx.GraphModule, marks: set[Mark], compiler: Compiling) -> Callable[..., Any]:
    outline = Outline(module)
    eager = marked_ops(outline, marks) | {op for op in outline.ops if draws_numbers(op.target, op.args, op.kwargs)}
    end = outline.nodes[-1]
    parts = []
    for is_eager, members in itertools.groupby(outline.ops, eager.__contains__):
        ops = list(members)
        inside = {*ops, *(result for op in ops for result in outline.results(op))}
        inputs = list(dict.fromkeys(source for op in ops for source in outline.reads(op) if source not in inside))
        outputs = [result for op in ops for result in outline.results(op) if not inside.issuperset(result.users)]
        cut = outline.cut(ops, inputs, outputs, set())
        parts.append(
            (cut.program.function() if is_eager else compiler.compiled(cut.program), inputs + cut.sizes, outputs)
        )
    last = outline.cut([], outline.reads(end), end.all_input_nodes, set())
    parts.append((last.program.function(), outline.reads(end) + last.sizes, end.all_input_nodes))
    placeholders = module.graph.find_nodes(op="placeholder")
    constants = {node: outline.attribute(node) for node in outline.inputs if node.op == "get_attr"}
    last_use = {node: number for number, (_, inputs, _) in enumerate(parts[:-1]) for node in inputs}
    last_use |= dict.fromkeys(parts[-1][1], len(parts))

    def run(*args: Any) -> Any:
        known = constants | dict(zip(placeholders, args, strict=True))
        for number, (part, inputs, outputs) in enumerate(parts):
            known.update(zip(outputs, part(*(known[node] for node in inputs)), strict=True))
            for node in inputs:
                if last_use[node] == number:
                    del known[node]
        return fx.map_arg(end.args[0], known.__getitem__)

    return run
