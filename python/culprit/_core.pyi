from typing import Any, TypeAlias

from ._compare import Rule
from ._request import Request

_Leaves: TypeAlias = tuple[list[Any], str]

version: str

class Error(RuntimeError): ...
class BadInput(ValueError): ...

class Figures:
    passed: bool
    elements: int
    finite_pairs: int
    mismatches: int
    max_abs_error: float
    nmse: float
    cosine: float
    problem: str
    text: str
    limit: str

def compare(expected: _Leaves, actual: _Leaves, *, rule: Rule, as_search: bool) -> Figures: ...
def search(request: Request, /) -> dict[str, Any]: ...
def retyped(bits: Any, code: int, /) -> Any: ...
def is_as_near(truth: Any, expected: Any, actual: Any, /) -> bool: ...
def have_same_bytes(one: Any, other: Any, /) -> bool: ...
