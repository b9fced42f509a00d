"""Comparing tensors, and values that hold them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _core
from ._values import split


class Rule(NamedTuple):
    name: str
    rtol: float | None
    atol: float | None
    threshold: float | None


def rule_for(name: str | None, rtol: float | None, atol: float | None, threshold: float | None = None) -> Rule:
    rule = Rule(name or ("scaled" if rtol is None and atol is None else "allclose"), rtol, atol, threshold)
    takes = {"scaled": ["rtol"], "allclose": ["rtol", "atol"], "exact": []}.get(rule.name, ["threshold"])
    for field in ("rtol", "atol", "threshold"):
        if getattr(rule, field) is not None and field not in takes:
            raise _core.BadInput(f"the rule {rule.name!r} takes no {field}; expected {' or '.join(takes) or 'none'}")
    return rule


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if the values agree. Errors are taken over the places where both sides are finite."""

    passed: bool
    text: str
    elements: int
    mismatches: int
    max_abs_error: float
    nmse: float
    cosine: float

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


def compare_by(expected: Any, actual: Any, rule: Rule) -> Comparison:
    seen = _core.compare(split(expected), split(actual), rule=rule, as_search=False)
    errors = [float("nan")] * 3 if seen.problem else [seen.max_abs_error, seen.nmse, seen.cosine]
    return Comparison(seen.passed, seen.text, seen.elements, seen.mismatches, *errors)


def compare(
    expected: Any,
    actual: Any,
    *,
    rule: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
) -> Comparison:
    """Compares arrays of any library in one pass, or lists and dicts of them. NaN matches NaN.

    The rule is "scaled", or "allclose" if a tolerance is given. The others are "exact", "ulp", "nmse" and "cosine".
    """
    return compare_by(expected, actual, rule_for(rule, rtol, atol, threshold))


def assert_close(
    expected: Any,
    actual: Any,
    *,
    rule: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
) -> None:
    """Raises AssertionError, with the worst element, unless `compare` passes."""
    __tracebackhide__ = True
    if not (result := compare_by(expected, actual, rule_for(rule, rtol, atol, threshold))):
        raise AssertionError(result.text)
