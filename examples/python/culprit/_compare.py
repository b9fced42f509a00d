"""Comparing tensors, and values that hold them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _core


class Rule(NamedTuple):
    name: str
    rtol: float | None
    atol: float | None
    threshold: float | None


def rule_for(name: str | None, rtol: float | None, atol: float | None, threshold: float | None = None) -> Rule:
    return Rule(name or ("scaled" if rtol is None and atol is None else "allclose"), rtol, atol, threshold)


def _as_tensor(value: Any) -> Any:
    """None if it is no tensor of numbers. Only what DLPack cannot describe is copied."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            return None
        is_plain = array.dtype.isnative and array.flags.aligned and not any(s % array.itemsize for s in array.strides)
        return array if is_plain else array.astype(array.dtype.newbyteorder("="))
    if hasattr(value, "resolve_conj"):  # PyTorch exports neither lazy signs nor tensors that need gradients
        return value.detach().resolve_conj().resolve_neg().to_dense().cpu()
    return value if hasattr(value, "__dlpack__") else None


def split(value: Any) -> tuple[list[Any], str]:
    """A value's tensors, and a text for all else that it holds."""
    tensors: list[Any] = []
    entered: set[int] = set()

    def outline(part: Any) -> str:
        if (tensor := _as_tensor(part)) is not None:
            tensors.append(tensor)
            return "a tensor"
        if isinstance(part, Mapping):
            return "{" + ", ".join(f"{key!r}: {outline(part[key])}" for key in sorted(part, key=repr)) + "}"
        if isinstance(part, list | tuple):
            return "[" + ", ".join(map(outline, part)) + "]"
        if isinstance(part, np.ndarray):
            return outline(part.tolist()) if part.dtype.kind == "O" else repr(part.tolist())
        if hasattr(part, "__dict__") and not callable(part) and id(part) not in entered:
            entered.add(id(part))
            return outline(vars(part))
        return re.sub(r" at 0x[0-9a-f]+", "", repr(part))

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


def compare_by(expected: Any, actual: Any, rule: Rule) -> Comparison:
    passed, text, document = _core.compare(split(expected), split(actual), rule)
    figures = json.loads(document)
    errors = (float(figures.get(name, "nan")) for name in ("max_abs_error", "nmse", "cosine"))
    return Comparison(passed, text, figures["elements"], figures["mismatches"], *errors)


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
