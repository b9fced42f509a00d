"""What a model is held against."""

from dataclasses import dataclass
from typing import Any, Protocol

from ..._compare import Rule, rule_for
from ..._failures import Ending
from ..._request import Outline
from .._judge import DEFAULT_RULE
from .._observe import Call
from .._reproducer import Reproducer
from ._capture import Exported


@dataclass(frozen=True)
class Precision:
    name: str
    rule: Rule  # for the results
    rounding: float  # the relative error that one sound layer may add


FULL = Precision("float32", DEFAULT_RULE, 0)
FLOAT16 = Precision("float16", rule_for("scaled", 0.03, None), 2.0**-11)
BFLOAT16 = Precision("bfloat16", rule_for("scaled", 0.15, None), 2.0**-8)
QUANTIZED = Precision("quantized numbers", rule_for("signal", None, None, 0.05), 2.0**-8)


class Graph(Protocol):
    """The other side's graph for one call, with its inputs and outputs named as the first graph's are."""

    outline: Outline

    def run(
        self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]
    ) -> Ending: ...
    def places(self) -> dict[str, tuple[list[str], str]]: ...
    def reproducer(
        self, ops: list[int], inputs: list[int], output: int, values: list[Any], expected: Any
    ) -> Reproducer:
        """Its limits and frames are yet to be filled in."""


class Side(Protocol):
    precision: Precision

    def results(self, call: Call, expected: list[tuple[str, Any]]) -> list[Any]:
        """One for each of the model's named results, or None where it has none. Raises what the run raises."""

    def graph(self, first: Exported, call: Call) -> Graph: ...


def renamed(names: list[str], ends: dict[int, str]) -> list[str]:
    """Some values get the first graph's names, which no other may then have."""
    taken = set(ends.values())
    return [ends.get(number, name + "'" * (name in taken)) for number, name in enumerate(names)]
