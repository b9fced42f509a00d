"""An FX graph in the terms of the library's search."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx

from .._failures import Ending, attempt
from .._request import Answer, FailingRegion, Kind, Outline, OutlineNode
from . import _cutting
from ._cutting import Cut, may_be_cut_after, module_of, op_of, source_of
from ._memory import copies
from ._report import Outcome
from ._reproducer import Reproducer


class NumberedGraph:
    """`given` has the values of the graph's inputs, and those of the `fixed` ops, which count as inputs too."""

    def __init__(
        self, outline: _cutting.Outline, given: dict[fx.Node, Any], fixed: Collection[fx.Node], written: set[fx.Node]
    ) -> None:
        self.outline, self.fixed, self.written = outline, fixed, written
        self.given = given | {node: outline.attribute(node) for node in outline.inputs if node.op == "get_attr"}
        self.numbers = {node: number for number, node in enumerate(outline.nodes)}
        self.members = [*outline.inputs, *sorted(outline.ops, key=self._place_of)]
        self.constants: set[fx.Node] = set()  # placeholders that travel with the ops that read them
        self.behind: dict[str, list[str]] = {}  # the frames that a line of generated code stands for
        self.module_paths: dict[str, str] = {}

    def _place_of(self, op: fx.Node) -> float:
        """AOTAutograd moves writes to the end. The search looks among neighbours first, so here they are moved back."""
        is_write = op.target is torch.ops.aten.copy_.default and not op.users
        return max(map(self.numbers.__getitem__, op.all_input_nodes)) + 0.5 if is_write else self.numbers[op]

    def _is_input(self, node: fx.Node) -> bool:
        return node in self.fixed or not node.op.startswith("call")

    def _numbered(self, nodes: Sequence[fx.Node]) -> list[int]:
        return [self.numbers[node] for node in nodes]

    def described(self) -> Outline:
        outline, nodes = self.outline, []
        returned = outline.reads(outline.nodes[-1])
        for node in self.members:
            is_input, reads = self._is_input(node), outline.reads(node)
            made = self._numbered(outline.results(node))
            kind: Kind = "constant" if node in self.constants else "input" if is_input else "op"
            nodes.append(
                OutlineNode(
                    node.name,
                    op_of(node),
                    kind,
                    self._numbered([] if is_input else reads),
                    made,
                    may_be_cut_after(node),
                )
            )
            returned += reads if is_input else []
            # A write is a result, though nothing reads it.
            returned += [node] if not is_input and not node.users and self.written.intersection(reads) else []
        return Outline(nodes, [node.name for node in outline.nodes], self._numbered(list(dict.fromkeys(returned))))

    def inputs(self) -> list[Any]:
        given = [node for node in self.members if self._is_input(node) and node not in self.constants]
        return [self.given[result] for node in given for result in self.outline.results(node)]

    def whole(self) -> tuple[list[int], list[int], list[int], list[Any]]:
        """The arguments of a runner, for all of the graph."""
        described = self.described()
        ops = [number for number, node in enumerate(described.nodes) if node.kind == "op"]
        read = {value for number in ops for value in described.nodes[number].reads}
        made = {value for number in ops for value in described.nodes[number].makes}
        inputs = sorted(read - made - set(self._numbered(list(self.constants))))
        return (
            ops,
            inputs,
            [value for value in described.outputs if value in made],
            [self.given[self.outline.nodes[n]] for n in inputs],
        )

    def cut(self, ops: list[int], inputs: list[int], outputs: list[int]) -> Cut:
        entering, leaving = ([self.outline.nodes[number] for number in ids] for ids in (inputs, outputs))
        chosen = sorted((self.members[number] for number in ops), key=self.numbers.__getitem__)
        return self.outline.cut(chosen, entering, leaving, self.written)

    def arguments(self, cut: Cut, values: list[Any]) -> list[Any]:
        return [*values, *(self.given[size] for size in cut.sizes)]

    def eagerly(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], _: Any = None
    ) -> Ending:
        cut = self.cut(ops, inputs, outputs)
        is_written = any(self.outline.nodes[number] in self.written for number in inputs)
        with torch.no_grad():
            return attempt(
                lambda: list(cut.program.function()(*self.arguments(cut, copies(values) if is_written else values)))
            )

    def values_entering(self, region: FailingRegion) -> list[Any]:
        """As the reference makes them."""
        ops, inputs, _, values = self.whole()
        nodes = [self.outline.nodes[number] for number in region.inputs]
        inner = [self.numbers[node] for node in nodes if node not in self.given]
        made = iter(self.eagerly(ops, inputs, inner, values).result if inner else [])
        return [self.given[node] if node in self.given else next(made) for node in nodes]

    def source_of(self, op: fx.Node) -> list[str]:
        return [real for frame in source_of(op) for real in self.behind.get(frame, [frame])]

    def frames_of(self, region: FailingRegion) -> list[str]:
        return [frame for number in region.ops for frame in self.source_of(self.members[number])[-1:]]

    def places(self) -> dict[str, tuple[list[str], str]]:
        return {op.name: (self.source_of(op), module_of(op, self.module_paths)) for op in self.outline.ops}

    def outcome(self, answer: Answer, reproducers: list[Reproducer]) -> Outcome:
        outcome = Outcome(answer.document, answer.text, answer.page, reproducers)
        outcome.annotate(self.places())
        return outcome
