"""The library's search, on one call of one graph."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from .. import _core
from .._compare import split
from .._failures import Ending, attempt
from .._report import Culprit, culprits_in
from .._request import Outline, Request
from ._capture import Call, Survey, copies
from ._cutting import Cut, is_inner_view, op_of, source_of, sources_behind
from ._heal import Mark, mark_of
from ._job import Backend, Job, known_settings
from ._observe import without_noise
from ._reproducer import Reproducer


@dataclass
class Outcome:
    document: dict[str, Any]
    text: str
    page: str
    culprits: list[Culprit]
    reproducers: list[Reproducer]
    eager: set[Mark]  # the ops that the plan keeps from the compiler


class GraphSearch:
    """The results of random ops are inputs here, so both sides see the same numbers."""

    def __init__(self, job: Job, call: Call) -> None:
        self.job, self.outline, self.survey = job, call.outline, Survey(call)
        outline = call.outline
        self.given = dict(zip(outline.module.graph.find_nodes(op="placeholder"), call.args, strict=True))
        self.given |= {node: outline.attribute(node) for node in outline.inputs if node.op == "get_attr"}
        self.given |= self.survey.fixed
        self.behind = sources_behind(job.model)
        self.is_backward = any(node.name.startswith("tangents_") for node in outline.inputs)
        self.numbers = {node: number for number, node in enumerate(outline.nodes)}
        self.members = [*outline.inputs, *sorted(outline.ops, key=self.place_of)]

    def place_of(self, op: fx.Node) -> float:
        """AOTAutograd moves writes to the end. The search looks among neighbours first, so here they are moved back."""
        is_write = op.target is torch.ops.aten.copy_.default and not op.users
        return max(map(self.numbers.__getitem__, op.all_input_nodes)) + 0.5 if is_write else self.numbers[op]

    def source_of(self, op: fx.Node) -> list[str]:
        return [real for frame in source_of(op) for real in self.behind.get(frame, [frame])]

    def split(self, value: Any) -> tuple[list[Any], str]:
        return split(without_noise(value, self.job.largest_gradient) if self.is_backward else value)

    def cut(self, ops: list[int], inputs: list[int], outputs: list[int]) -> Cut:
        entering, leaving = ([self.outline.nodes[number] for number in ids] for ids in (inputs, outputs))
        chosen = sorted((self.members[number] for number in ops), key=self.numbers.__getitem__)
        return self.outline.cut(chosen, entering, leaving, self.survey.written)

    def arguments(self, cut: Cut, inputs: list[int], values: list[Any]) -> list[Any]:
        is_written = any(self.outline.nodes[number] in self.survey.written for number in inputs)
        return [*(copies(values) if is_written else values), *(self.given[size] for size in cut.sizes)]

    def eagerly(self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], _: list[str]) -> Ending:
        cut = self.cut(ops, inputs, outputs)
        with torch.no_grad():
            return attempt(lambda: list(cut.module(*self.arguments(cut, inputs, values))))

    def compiled(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]
    ) -> Ending:
        cut = self.cut(ops, inputs, outputs)
        self.first_values.setdefault((*ops, -1, *outputs), values)

        def run(backend: Backend) -> list[Any]:
            with torch.no_grad():
                return list(cut.compiled(backend)(*self.arguments(cut, inputs, values)))

        ending = self.job.apart(lambda: run(self.job.backend), off)
        # Dynamo may be unable to trace the cut, though it traced the model.
        if ending[0] == "error" and self.job.apart(lambda: run("eager"), [])[0] != "pass":
            return "invalid", *ending[1:]
        return ending

    def run(self, max_probes: int | None) -> Outcome:
        outline, unrepeatable = self.outline, self.survey.unrepeatable
        nodes, inputs, returned = [], [], outline.reads(outline.nodes[-1])
        for node in self.members:
            is_input = node in unrepeatable or not node.op.startswith("call")
            reads = [] if is_input else [self.numbers[source] for source in outline.reads(node)]
            results = outline.results(node)
            made, may_be_cut = [self.numbers[result] for result in results], not is_inner_view(node)
            nodes.append((node.name, op_of(node), is_input, reads, made, may_be_cut))
            inputs += [self.given[result] for result in results] if is_input else []
            returned += outline.reads(node) if is_input else []
            # A write is a result, though nothing reads it.
            is_write = not is_input and not node.users and self.survey.written.intersection(node.all_input_nodes)
            returned += [node] if is_write else []
        passes = list(known_settings()) if self.job.backend == "inductor" else []
        names, outputs = [node.name for node in outline.nodes], [self.numbers[node] for node in returned]
        self.first_values: dict[tuple[int, ...], list[Any]] = {}
        report, text, page, regions = Request(
            graph=Outline(nodes, names, outputs),
            inputs=inputs,
            reference=self.eagerly,
            candidate=self.compiled,
            split=self.split,
            passes=passes,
            rule=self.job.rule,
            max_probes=max_probes,
            progress=self.job.progress,
        ).answer()
        by_name = {op.name: op for op in outline.ops}
        kept = [by_name[name] for part in report["plan"] if part["backend"] == "reference" for name in part["nodes"]]
        culprits = culprits_in(report, {name: self.source_of(op) for name, op in by_name.items()})
        return Outcome(
            report,
            text,
            page,
            culprits,
            [self.reproducer(*region) for region in regions],
            {mark_of(outline, op) for op in kept},
        )

    def reproducer(self, ops: list[int], inputs: list[int], outputs: list[int], broken: dict[int, str]) -> Reproducer:
        cut, given = self.cut(ops, inputs, outputs), self.first_values[(*ops, -1, *outputs)]
        values = copies(self.arguments(cut, inputs, given))
        limits = []
        for output, right in zip(outputs, self.eagerly(ops, inputs, outputs, given, [])[1], strict=True):
            usual = _core.compare(self.split(right), self.split(right), rule=self.job.rule, as_search=True).limit
            limits.append([usual, broken[output]] if broken.get(output, usual) != usual else [usual])
        frames = [frame for number in ops for frame in self.source_of(self.members[number])[-1:]]
        return Reproducer.of(cut, values, self.job, frames, limits)
