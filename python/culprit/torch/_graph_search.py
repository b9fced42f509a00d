"""The library's search, on one run of one graph."""

import difflib
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from .. import _core
from .._failures import Ending
from .._request import FailingRegion, Request
from .._worker import WORKER, CannotSend
from ._cutting import Outline
from ._fx_search import NumberedGraph
from ._judge import Judge, measure, split_typed
from ._marks import Mark, mark_of
from ._memory import Packed, copies
from ._observe import ALIASING
from ._report import Options, Outcome
from ._reproducer import Reproducer, limits_for
from ._survey import Replay, Survey
from ._target import Target, shared_memory

BY_TURNS = "it crashes or gives wrong values"


@dataclass(frozen=True)
class Focus:
    """What a search looks at, beside values."""

    aliasing: bool = False  # a cut changes what may share memory, so only if nothing else explains the failure
    own_numbers: bool = False  # random ops go to the compiler, and what follows from them is not compared


def fails_alike(graph: Ending, whole: Ending) -> bool:
    """Wrong values may lead to any failure further on, but an error leads only to itself."""
    if graph.status == "error":
        one, other = [ending.message.partition("\n\n")[0].split() for ending in (graph, whole)]
        is_same_error = whole.status == "error" and difflib.SequenceMatcher(None, one, other).ratio() >= 0.5
        return is_same_error or ALIASING in graph.message
    return graph.status in ("mismatch", "crash") or graph.status == whole.status == "timeout"


class _AlsoCrashes(Exception):
    pass


class GraphSearch:
    """The results of random ops, and of the `spared` ones, are inputs here, so both sides see the same numbers."""

    def __init__(
        self, outline: Outline, args: list[Any], spared: set[fx.Node], target: Target, focus: Focus, options: Options
    ) -> None:
        self.target, self.focus, self.options = target, focus, options
        survey = Survey(outline, args, spared)
        self.fixed = spared | (set() if focus.own_numbers else survey.unrepeatable)
        kept = {result: survey.kept[result] for op in self.fixed for result in outline.results(op)}
        given = dict(zip(outline.module.graph.find_nodes(op="placeholder"), args, strict=True))
        self.graph = NumberedGraph(outline, given | kept, self.fixed, survey.written)
        self.random: set[str] = set()
        for node in outline.nodes if focus.own_numbers else ():
            if node in survey.unrepeatable or any(source.name in self.random for source in node.all_input_nodes):
                self.random.add(node.name)
        self.judge = Judge(options.rule, lambda mode, read: Replay(outline, kept).values(args, mode, read))
        self.is_by_turns = False  # a stray access crashes in one run and spoils values in the next
        self.watches_for_crashes = False
        self.crashed: set[tuple[int, ...]] = set()

    def _judged(self, name: str, expected: Any, actual: Any) -> _core.Figures:
        if name in self.random and isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
            return measure(torch.ones_like(expected), torch.ones_like(actual))
        return self.judge(name, expected, actual)

    def _difference(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], results: list[Any]
    ) -> str:
        names = [self.graph.outline.nodes[number].name for number in outputs]
        expected = self.graph.eagerly(ops, inputs, outputs, values).result or []
        return next((figures.text for figures in map(self._judged, names, expected, results) if not figures.passed), "")

    def _compiled(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]
    ) -> Ending:
        cut = self.graph.cut(ops, inputs, outputs)
        given = self.graph.arguments(cut, values)
        try:
            ending = self.target.run(cut.program, given, off)
            # Dynamo may be unable to trace the cut, though it traced the model.
            if ending.status == "error" and not self.target.tracing_only().run(cut.program, given, []).passed:
                return Ending("invalid", ending.message)
        except CannotSend as problem:
            return Ending("invalid", str(problem))
        if ending.status == "crash" and self.watches_for_crashes and not off:
            raise _AlsoCrashes
        if ending.status == "crash" and self.is_by_turns:
            self.crashed.add(tuple(ops))
            return Ending("crash", BY_TURNS, f"{ending.message}\n{ending.log}")
        if not ending.passed:
            return ending
        results = ending.result.results
        if self.is_by_turns and (text := self._difference(ops, inputs, outputs, values, results)):
            return Ending("crash", BY_TURNS, text)
        if self.focus.aliasing:
            operands = copies(given)
            with torch.no_grad():
                if shared_memory(cut.program.function()(*operands), operands) != ending.result.overlaps:
                    return Ending("error", f"a result {ALIASING} other values than in eager")
        return Ending("pass", result=results)

    def fails(self, region: FailingRegion) -> bool:
        return not self._ending_of((*region[:3], self.graph.values_entering(region))).passed

    def whole_ending(self) -> Ending:
        whole = self.graph.whole()
        return self._ending_of(whole) if whole[0] and whole[2] else Ending("pass")

    def _ending_of(self, whole: tuple[list[int], list[int], list[int], list[Any]]) -> Ending:
        ending = self._compiled(*whole, [])
        text = self._difference(*whole, ending.result) if ending.passed else ""
        return Ending("mismatch", text) if text else ending

    def run(self, whole: Ending, max_probes: int | None) -> tuple[Outcome, set[Mark]]:
        """Also gives the ops that the plan keeps from the compiler, if it passed."""
        self.is_by_turns, self.watches_for_crashes = whole.status == "crash", whole.status == "mismatch"
        request = Request(
            graph=self.graph.described(),
            inputs=self.graph.inputs(),
            reference=self.graph.eagerly,
            candidate=self._compiled,
            split=split_typed,
            rule=self.options.rule,
            judge=self._judged,
            restart=None if self.target.is_at_home else WORKER.stop,
            passes=self.target.compiler.switches(),
            max_probes=max_probes,
            progress=self.options.progress,
        )
        try:
            answer = request.answer()
        except _AlsoCrashes:
            return self.run(Ending("crash"), max_probes)
        for found, region in zip(answer.document["culprits"], answer.regions, strict=False):
            self._name_failure(found, region)
        self.regions = answer.regions
        by_name = {op.name: op for op in self.graph.outline.ops}
        plan = answer.document["plan"]
        kept = {
            mark_of(self.graph.outline, by_name[name])
            for part in plan
            if part["backend"] == "reference"
            for name in part["nodes"]
        }
        return self.graph.outcome(answer, list(map(self.reproducer, answer.regions))), kept

    def _name_failure(self, found: dict[str, Any], region: FailingRegion) -> None:
        evidence = found["evidence"]
        if evidence.get("message") == BY_TURNS:
            has_crashed = tuple(region.ops) in self.crashed
            found["failure"] = "crash" if has_crashed else "mismatch"
            evidence["message"] = evidence.get("log", "").partition("\n")[0] if has_crashed else ""
        elif self.focus.aliasing and ALIASING in evidence.get("message", ""):
            found["failure"] = "mismatch"

    def reproducer(self, region: FailingRegion) -> Reproducer:
        cut, values = self.graph.cut(*region[:3]), self.graph.values_entering(region)
        expected = zip(region.outputs, self.graph.eagerly(*region[:3], values).result, strict=True)
        is_random = any(self.graph.members[number].name in self.random for number in region.ops)
        summary, body, helpers = self.target.compiler.reproducer_parts(cut.program, self.focus.aliasing, is_random)
        return Reproducer(
            summary,
            body,
            Packed.of(self.graph.arguments(cut, values)),
            [limits_for(value, region.broken_limits.get(output), self.options.rule) for output, value in expected],
            self.graph.frames_of(region),
            self.target.settings,
            helpers,
        )
