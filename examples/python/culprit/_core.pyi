from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

_Rule: TypeAlias = tuple[str, float | None, float | None, float | None]
_Leaves: TypeAlias = tuple[list[Any], str]
_Backend: TypeAlias = Callable[[list[int], list[int], list[int], list[Any], list[str]], tuple[Any, ...]]

version: str

class Error(RuntimeError): ...
class BadInput(ValueError): ...

def compare(expected: _Leaves, actual: _Leaves, rule: _Rule, /) -> tuple[bool, str, str]: ...
def search(
    nodes: Sequence[tuple[str, str, bool, list[int], list[int], bool]],
    value_names: Sequence[str],
    outputs: Sequence[int],
    inputs: Sequence[Any],
    reference: _Backend,
    candidate: _Backend,
    split: Callable[[Any], _Leaves],
    passes: Sequence[str],
    rule: _Rule,
    max_probes: int | None,
    shows_progress: bool,
    /,
) -> tuple[str, str, str, list[tuple[list[int], list[int], list[int]]]]: ...
