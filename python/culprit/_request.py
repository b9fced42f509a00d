"""The one way into the library's search."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from . import _core
from ._compare import Rule
from ._failures import Ending

Policy = Literal["adaptive", "sequential", "binary", "accumulate", "skip", "defined", "block"]
Kind = Literal["op", "input", "constant"]
# It takes a region's ops, inputs and outputs, the inputs' values, and the passes to turn off.
Runner = Callable[[list[int], list[int], list[int], list[Any], list[str]], Ending]


class OutlineNode(NamedTuple):
    name: str
    op: str
    kind: Kind
    reads: list[int]
    makes: list[int]
    may_be_cut: bool = True


class Outline(NamedTuple):
    nodes: Sequence[OutlineNode]
    value_names: Sequence[str]
    outputs: Sequence[int]


class FailingRegion(NamedTuple):
    ops: list[int]
    inputs: list[int]
    outputs: list[int]
    broken_limits: dict[int, str]  # by output


class Answer(NamedTuple):
    document: dict[str, Any]
    text: str
    page: str
    regions: list[FailingRegion]  # of each culprit, and then of each doubt


@dataclass(kw_only=True)
class Request:
    graph: Outline
    second: Outline | None = None
    inputs: Sequence[Any]
    reference: Runner
    candidate: Runner
    split: Callable[[Any], tuple[list[Any], str]]
    rule: Rule
    judge: Callable[[str, Any, Any], _core.Figures] | None = None  # applies the rule to a value of that name
    restart: Callable[[], None] | None = None  # with it, a proof needs a failure in a fresh process
    rounding: float = 0  # that a sound piece of the second graph may add
    conversions: Sequence[str] = ()
    passes: Sequence[str] = ()
    search: Policy = "adaptive"
    skip: Sequence[str] = ()
    find_all: bool = False
    max_probes: int | None = None
    max_seconds: float | None = None
    progress: bool = True
    work_dir: str = ""
    identity: dict[str, str] = field(default_factory=dict)

    def answer(self) -> Answer:
        found = _core.search(self)
        regions = [FailingRegion(*region) for region in found["regions"]]
        return Answer(json.loads(found["document"]), found["text"], found["page"], regions)
