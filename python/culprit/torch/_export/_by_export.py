"""A model against what a converter makes of its export, region by region."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ..._failures import Ending, attempt
from ..._request import FailingRegion
from .. import _private
from .._cutting import op_of
from .._graph_search import Focus, GraphSearch, fails_alike
from .._marks import Mark, in_parts
from .._observe import CLEAN_RUNS, Call
from .._report import Options, Report
from .._settings import compiler_settings
from .._target import Target
from ._capture import Exported, exported, inputs_of
from ._converter import Converter
from ._hunt import EXPORT_STAGE, Findings, Results, Sample
from .targets import Convert, converter_named


def search_for(first: Exported, converter: Converter, is_at_home: bool, options: Options) -> GraphSearch:
    target = Target(converter, compiler_settings(), options.timeout, is_at_home)
    with torch.no_grad():
        search = GraphSearch(first.graph.outline, list(first.graph.given.values()), set(), target, Focus(), options)
    search.graph = first.graph
    return search


def _on_tensors(run: Callable[..., Any]) -> Results:
    return lambda call, _: run(*(tensor for _, tensor in inputs_of(None, call)))


def _whole(first: Exported, converter: Converter, samples: list[Sample], runs: int = 1) -> tuple[Ending, int]:
    """With the index of the sample that fails. If it passes, the result is the converted model."""
    converted = attempt(lambda: converter.converted(first.program))
    for index, sample in enumerate(samples if converted.passed else []):
        if not (ending := sample.run(_on_tensors(converted.result), runs)).passed:
            return ending, index
    return converted, 0


def cure_for(
    first: Exported, search: GraphSearch, regions: list[FailingRegion], converter: Converter, samples: list[Sample]
) -> list[str]:
    """Decomposing the culprits' ops, if they fail alone without that, and the whole model passes with it."""
    ops = sorted({op_of(first.graph.members[number]) for region in regions for number in region.ops})
    if not (statement := _private.decomposing_code(ops)) or not all(map(search.fails, regions)):
        return []
    cured = replace(converter, cure=statement)
    search = search_for(first, cured, search.target.is_at_home, search.options)
    return [statement] if not any(map(search.fails, regions)) and _whole(first, cured, samples)[0].passed else []


def _dynamic_shapes(calls: list[Call]) -> Any:
    """The axes along which the calls differ."""
    shapes = zip(*([tensor.shape for _, tensor in inputs_of(None, call)] for call in calls), strict=False)
    axes = [
        {axis: torch.export.Dim.AUTO for axis, sizes in enumerate(zip(*each, strict=False)) if len(set(sizes)) > 1}
        for each in shapes
    ]
    return (tuple(axes),) if any(axes) else None


def _in_parts(first: Exported, marks: set[Mark], converter: Converter) -> Callable[..., Any]:
    graph, run = first.graph, in_parts(first.graph.outline.module, marks, converter)

    def on_tensors(*tensors: Any) -> Any:
        rest = iter(tensors)
        with torch.no_grad():
            return list(run(*(value if node in graph.constants else next(rest) for node, value in graph.given.items())))

    return on_tensors


def find_by_export(model: Callable[..., Any], export: str | Convert, calls: list[Call], options: Options) -> Report:
    converter = Converter(converter_named(export) if isinstance(export, str) else export)
    found, samples = Findings("the export", options, probes=1), [Sample(model, call, options.rule) for call in calls]
    if samples[0].trial.state.draws_numbers:
        found.note_clean(samples, "")
        return found.report(lambda: model)
    whole = samples[0].captured(partial(exported, model, calls[0], dynamic_shapes=_dynamic_shapes(calls)))
    others = (sample.run_function(whole.result.run) for sample in samples[1:] if whole.passed)
    if not (ending := next((each for each in others if not each.passed), whole)).passed:
        found.stage = EXPORT_STAGE
        found.note_failure(ending, 1, 1)
        found.note_export_failure(ending)
        return found.report(lambda: model)

    def graph_for(index: int) -> Exported:
        return exported(model, calls[index]) if index or _dynamic_shapes(calls) else whole.result

    # The worker goes first, so that a converter that crashes or hangs does so there.
    first, index = graph_for(0), 0
    search = search_for(first, converter, False, options)
    ending = search.whole_ending()
    if not ending.is_fatal:
        ending, index = _whole(whole.result, converter, samples, CLEAN_RUNS)
    if ending.passed:
        found.note_clean(samples, "")
        return found.report(lambda: _as_model(ending.result, samples[0]))
    found.stage, first = "the exporter", graph_for(index) if index else first
    found.note_failure(ending, index + 1, len(samples))
    searches = [search_for(first, converter, False, options) if index else search]
    searches += [] if ending.is_fatal else [search_for(first, converter, True, options)]
    for search in searches:
        if fails_alike(graph := search.whole_ending(), ending):
            break
    else:
        found.reason = "not_located"
        found.remarks.append("the graph passes when it is exported again with fixed sizes, so no node is named")
        return found.report(lambda: model)
    outcome, marks = search.run(graph, found.probes_left)
    found.add(outcome)
    regions = search.regions[: len(outcome.document["culprits"])]
    found.cure = cure_for(first, search, regions, converter, [samples[index]])

    def healed() -> Any:
        run = _in_parts(first, marks, converter)
        is_right = not ending.is_fatal or found.verdict() == "found"
        return (
            _as_model(run, samples[0])
            if is_right and all(each.run(_on_tensors(run)).passed for each in samples)
            else model
        )

    return found.report(healed)


def _as_model(run: Callable[..., Any], sample: Sample) -> Callable[..., Any]:
    """It takes the model's arguments, and gives its one tensor or a tuple of all."""

    def call(*args: Any, **kwargs: Any) -> Any:
        results = _on_tensors(run)(Call(args, kwargs), sample.expected)
        return results[0] if len(results) == 1 else tuple(results)

    return call
