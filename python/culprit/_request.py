"""The one way into the library's search."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from . import _core
from ._compare import Rule
from ._failures import Ending

Policy = Literal["adaptive", "sequential", "binary", "accumulate", "skip", "defined", "block"]
# It takes a region's ops, inputs and outputs, the inputs' values, and the passes to turn off.
Runner = Callable[[list[int], list[int], list[int], list[Any], list[str]], Ending]


class Outline(NamedTuple):
    # A name, an op, whether it is an input, the values that it reads and makes, and whether a cut may follow it.
    nodes: Sequence[tuple[str, str, bool, list[int], list[int], bool]]
    value_names: Sequence[str]
    outputs: Sequence[int]


class Answer(NamedTuple):
    document: dict[str, Any]
    text: str
    page: str
    # Of each culprit: its ops, inputs and outputs, and by output the limit that it broke.
    regions: list[tuple[list[int], list[int], list[int], dict[int, str]]]


@dataclass(kw_only=True)
class Request:
    graph: Outline
    second: Outline | None = None
    inputs: Sequence[Any]
    reference: Runner
    candidate: Runner
    split: Callable[[Any], tuple[list[Any], str]]
    rule: Rule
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
        return Answer(**found | {"document": json.loads(found["document"])})
