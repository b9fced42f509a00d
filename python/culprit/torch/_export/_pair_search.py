"""The library's search of two graphs, for one call."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from ... import _core
from ..._compare import Rule
from ..._failures import Ending
from ..._request import FailingRegion, Request
from ..._values import split
from .._judge import Judge
from .._report import Options, Outcome
from .._reproducer import Reproducer, limits_for
from .._survey import Replay
from ._capture import Exported
from ._side import FULL, Graph, Precision

CONVERSIONS = ["QuantizeLinear", "DequantizeLinear", "Cast", "aten._to_copy.default", "aten.to.dtype"]
LARGEST_KEPT_RUN = 256  # ops; a culprit's piece is smaller


def in_dtype_of(expected: Any, actual: Any) -> Any:
    """Another side may keep its numbers in another width, but not as another kind."""
    if not isinstance(expected, Tensor) or not isinstance(actual, Tensor):
        return actual
    kinds = [(each.is_floating_point(), each.is_complex()) for each in (expected, actual)]
    return actual.to(expected.dtype) if kinds[0] == kinds[1] and actual.itemsize < expected.itemsize else actual


class PairSearch:
    def __init__(self, first: Exported, second: Graph, precision: Precision, rule: Rule, options: Options) -> None:
        self.graph, self.second, self.precision, self.rule, self.options = first.graph, second, precision, rule, options
        self.runs: list[tuple[list[int], list[int], list[int], list[Any]]] = []
        given = list(self.graph.given.values())
        self.judge = Judge(rule, lambda mode, read: Replay(self.graph.outline, {}).values(given, mode, read))

    def _candidate(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]
    ) -> Ending:
        if len(ops) <= LARGEST_KEPT_RUN:
            self.runs = [*(run for run in self.runs if run[0] != ops), (ops, inputs, outputs, values)]
        return self.second.run(ops, inputs, outputs, values, off)

    def _judged(self, name: str, expected: Any, actual: Any) -> _core.Figures:
        if not isinstance(expected, Tensor):  # a size, which a file holds in a tensor
            return _core.compare(split(expected), split(actual), rule=self.rule, as_search=True)
        return self.judge(name, expected, in_dtype_of(expected, actual))

    def run(self, compared: list[int], max_probes: int | None) -> Outcome:
        """`compared` are the outputs of the first graph that the second has too."""
        outline = self.graph.described()
        answer = Request(
            graph=outline._replace(outputs=[each for each in outline.outputs if each in compared]),
            second=self.second.outline,
            inputs=self.graph.inputs(),
            reference=self.graph.eagerly,
            candidate=self._candidate,
            split=split,
            rule=self.rule,
            judge=self._judged,
            rounding=self.precision.rounding,
            conversions=CONVERSIONS if self.precision != FULL else [],
            max_probes=max_probes,
            progress=self.options.progress,
        ).answer()
        self.regions, places = answer.regions, self.second.places()
        culprits = list(zip(answer.document["culprits"], answer.regions, strict=False))
        for node in (node for found, _ in culprits for node in found["counterpart"]):
            node["source"], node["module"] = places.get(node["name"], ([], ""))
        made = [self._reproducer(found, region) for found, region in culprits]
        return self.graph.outcome(answer, [each for each in made if each])

    def _reproducer(self, found: dict[str, Any], region: FailingRegion) -> Reproducer | None:
        """The second graph's piece, with the values that it was last given."""
        names = {node["name"] for node in found["counterpart"]}
        holding = [run for run in self.runs if names <= {self.second.outline.nodes[op].name for op in run[0]}]
        if not holding:
            return None
        ops, inputs, outputs, values = min(holding, key=lambda run: len(run[0]))
        wrong = next(iter(region.broken_limits), region.outputs[0])
        (expected,) = self.graph.eagerly(region.ops, region.inputs, [wrong], self.graph.values_entering(region)).result
        output = outputs[min(region.outputs.index(wrong), len(outputs) - 1)]
        limits = [limits_for(expected, region.broken_limits.get(wrong), self.rule)]
        return replace(
            self.second.reproducer(ops, inputs, output, values, expected),
            limits=limits,
            frames=self.graph.frames_of(region),
        )
