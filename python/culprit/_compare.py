"""Comparing tensors, and values that hold them."""

import re
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from enum import Enum
from types import MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import _core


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


def _as_tensor(value: Any) -> Any:
    """None if it is no tensor of numbers. Only what DLPack cannot describe is copied."""
    if isinstance(value, np.ndarray | np.generic | memoryview | int | float | complex):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            return None
        is_plain = array.dtype.isnative and array.flags.aligned and not any(s % array.itemsize for s in array.strides)
        return array if is_plain else array.astype(array.dtype.newbyteorder("="))
    if hasattr(value, "resolve_conj"):  # PyTorch exports neither lazy signs nor tensors that need gradients
        return value.detach().resolve_conj().resolve_neg().to_dense().cpu()
    return value if hasattr(value, "__dlpack__") else None


def parts_of(value: Any) -> Mapping[Any, Any] | list[Any] | None:
    """What a container or an object holds; None for all else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, str | bytes | range | Enum | type | ModuleType):
        return None
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Sequence | ValuesView | ItemsView | KeysView):
        return list(value)
    slots = [
        name
        for base in type(value).__mro__
        for name, held in vars(base).items()
        if isinstance(held, MemberDescriptorType)
    ]
    if callable(value) or not (hasattr(value, "__dict__") or hasattr(value, "__slots__")):
        return None
    return {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})


def split(value: Any) -> tuple[list[Any], str]:
    """A value's tensors, and a text for all else that it holds."""
    tensors: list[Any] = []
    entered: set[int] = set()

    def outline(part: Any) -> str:
        if (tensor := _as_tensor(part)) is not None:
            tensors.append(tensor)
            return "a tensor"
        if isinstance(part, np.ndarray):
            return outline(part.tolist()) if part.dtype.kind == "O" else repr(part.tolist())
        if isinstance(part, Iterator):
            raise _core.BadInput(f"cannot compare a {type(part).__name__}, which can be read once; expected a list")
        if (held := parts_of(part)) is None:
            return re.sub(r" at 0x[0-9a-f]+", "", repr(part))
        if id(part) in entered:
            return "itself"
        entered.add(id(part))
        if isinstance(held, list):
            text = "[" + ", ".join(map(outline, held)) + "]"
        else:
            text = "{" + ", ".join(f"{key!r}: {outline(held[key])}" for key in sorted(held, key=repr)) + "}"
        entered.remove(id(part))
        return text

    return tensors, outline(value)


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


def compare_by(expected: Any, actual: Any, rule: Rule, as_search: bool = False) -> Comparison:
    """In a search, a narrower dtype than the expected one gains no tolerance."""
    seen = _core.compare(split(expected), split(actual), rule=rule, as_search=as_search)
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
    """Compares NumPy arrays or DLPack tensors in one pass, or lists and dicts of them. NaN matches NaN.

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
