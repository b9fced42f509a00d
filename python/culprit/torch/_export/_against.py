"""A model against an ONNX file, or against another model."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

from ..._core import BadInput
from ..._failures import Ending, attempt
from .._judge import DEFAULT_RULE
from .._observe import CLEAN_RUNS, Call
from .._places import with_its_line
from .._report import Options, Outcome, Report
from ._baking import parting_line
from ._by_export import cure_for, search_for
from ._capture import Exported, exported
from ._converter import Converter
from ._hunt import EXPORT_STAGE, Findings, Sample
from ._mixed import fewest_modules, mixed
from ._pair_search import PairSearch
from ._port import Port, main_dtype
from ._side import FULL, Side
from .targets import converter_named

PLAIN_RUNTIME = "ort-plain"


class _Hunt:
    def __init__(
        self, model: Callable[..., Any], side: Side, calls: list[Call], subject: str, options: Options
    ) -> None:
        # A narrow model's own rounding is refereed, and earns the other side nothing more.
        is_narrow_itself = getattr(main_dtype(model), "itemsize", 4) < 4 and side.precision.name in str(
            main_dtype(model)
        )
        self.precision = FULL if is_narrow_itself else side.precision
        self.rule = self.precision.rule if options.rule == DEFAULT_RULE else options.rule
        self.model, self.side, self.found = model, side, Findings(subject, options)
        self.samples = [Sample(model, call, self.rule) for call in calls]
        self.first: Exported | None = None
        self.search: PairSearch | None = None

    def first_failure(self) -> tuple[Sample, Ending] | None:
        for number, sample in enumerate(self.samples, 1):
            self.found.probes += 1
            if sample.trial.state.draws_numbers:
                break
            if not (ending := sample.run(self.side.results, CLEAN_RUNS)).passed:
                self.found.note_failure(ending, number, len(self.samples))
                return sample, ending
        is_loose = self.precision != FULL and self.rule == self.precision.rule
        self.found.note_clean(self.samples, f", with the tolerance of {self.precision.name}" if is_loose else "")
        return None

    def explain(self, sample: Sample) -> Outcome | None:
        found, captured = self.found, sample.captured(partial(exported, self.model, sample.call, follows_values=True))
        if not captured.passed:
            found.stage = EXPORT_STAGE if found.stage and captured.status == "mismatch" else found.stage
            found.note_export_failure(captured)
            return None
        first = self.first = captured.result
        if not (second := attempt(lambda: self.side.graph(first, sample.call))).passed:
            found.note_export_failure(second)
            return None
        self.search = PairSearch(first, second.result, self.precision, self.rule, found.options)
        outcome = self.search.run(
            [each for i, each in enumerate(first.outputs) if i not in sample.lacking], found.probes_left
        )
        found.add(outcome)
        return outcome

    def note_baking(self, sample: Sample, outcome: Outcome | None) -> None:
        """The calls before this one have passed."""
        if sample is not self.samples[0] and (frame := parting_line(self.samples[0].trial, sample.trial)):
            self.found.leads.append(
                f"the export may have baked in where this call parts from the first: {with_its_line(frame)}"
            )
            for node in (
                node for found in (outcome.document["culprits"] if outcome else []) for node in found["nodes"]
            ):
                node["baked_at"] = frame
                node["source"] = node["source"] if frame in node["source"] else [frame, *node["source"]]


def _export_again(hunt: _Hunt, sample: Sample, outcome: Outcome) -> None:
    """If the culprit's ops go wrong when they are exported alone, that is the reproducer, and may have a cure."""
    assert hunt.first and hunt.search
    converter = Converter(converter_named("onnx"))
    search = search_for(hunt.first, converter, True, hunt.found.options)
    regions = hunt.search.regions[: len(outcome.document["culprits"])]
    if len(outcome.reproducers) == len(regions):
        outcome.reproducers = [
            replace(search.reproducer(region), otherwise=piece)
            for region, piece in zip(regions, outcome.reproducers, strict=True)
        ]
    hunt.found.cure = cure_for(hunt.first, search, regions, converter, [sample])


def find_against_file(
    model: Callable[..., Any], file: str | os.PathLike[str], calls: list[Call], runtime: Any, options: Options
) -> Report:
    if not importlib.util.find_spec("onnx"):
        raise BadInput("reading an ONNX file needs what is not installed; expected the package onnx")
    from ._onnx_file import OnnxFile

    side = OnnxFile(file, model, runtime, options.timeout)
    for call in calls:
        side.feeds(call)
    hunt = _Hunt(model, side, calls, "the file", options)
    if failure := hunt.first_failure():
        sample = failure[0]
        # A file that is right on any runtime is right.
        judges = [PLAIN_RUNTIME if importlib.util.find_spec("onnxruntime") and runtime != PLAIN_RUNTIME else None]
        judges += ["onnx-reference"] if runtime != "onnx-reference" and side.is_small else []
        right_on = next((judge for judge in judges if judge and sample.run(side.on(judge).results).passed), None)
        hunt.found.remarks += [f"the same file is right on {right_on}"] if right_on else []
        hunt.found.stage = "the runtime" if right_on else "the exporter"
        hunt.found.leads += side.fixed_sizes_against(sample.call)[:1]
        outcome = hunt.explain(sample)
        hunt.note_baking(sample, outcome)
        if outcome and side.is_from_dynamo and not right_on and importlib.util.find_spec("onnxscript"):
            _export_again(hunt, sample, outcome)
    return hunt.found.report(lambda: model)


def _suspect_modules(outcome: Outcome, first: Exported) -> list[str]:
    """The most harmful first."""
    document, places = outcome.document, first.graph.places()
    names = [node["name"] for found in document["culprits"] for node in found["nodes"]]
    names += [node["name"] for node in document["drift"]]
    names += [name for part in document["plan"] if part["backend"] == "reference" for name in part["nodes"]]
    return [places[name][1] for name in names if name in places]


def find_against_model(
    model: Callable[..., Any], other: Callable[..., Any], calls: list[Call], options: Options
) -> Report:
    hunt = _Hunt(model, Port(other, model), calls, "the other", options)
    if not (failure := hunt.first_failure()):
        return hunt.found.report(lambda: model if hunt.found.reason else other)
    outcome = hunt.explain(failure[0])
    if not outcome or not hunt.first or not isinstance(model, nn.Module) or not isinstance(other, nn.Module):
        return hunt.found.report(lambda: model)

    def passes(candidate: nn.Module) -> bool:
        return all(sample.run_function(candidate).passed for sample in hunt.samples)

    paths = fewest_modules(model, other, _suspect_modules(outcome, hunt.first), passes)
    if "" in paths:
        hunt.found.remarks.append("no choice of modules was enough, so healed() is the first model")
    else:
        hunt.found.remarks.append(
            f"it passes with these modules taken from the first, as healed() has them: {', '.join(paths)}"
        )
    if main_dtype(other) == torch.float16 and hunt.found.verdict() == "unexplained":
        hunt.found.leads.append("if float16 overflows, find(the copy, args, backend=None) says where that begins")
    return hunt.found.report(lambda: mixed(model, other, paths), modules=paths)
