"""Whether a value is wrong: by the library's rule, and before that counts, against a run in float64."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._compare import Rule, rule_for
from .._failures import attempt
from .._values import split
from ._memory import on_host
from ._ops import is_float, is_narrow, tensors_among
from ._wide import Exaggerated, InFloat64

DEFAULT_RULE = rule_for(None, None, None)
# What a result may be off by, in steps of its dtype, before the referee is asked.
NARROW_STEPS, STRICT_STEPS = 2, 64

# Runs eagerly under a mode, and gives its values by name, each as a function has read it.
Rerun = Callable[[AbstractContextManager[Any], Callable[[Tensor], Tensor]], dict[str, Any]]


def split_typed(value: Any) -> tuple[list[Any], str]:
    """Here a dtype is part of a result."""
    tensors, text = split(value)
    kinds = [str(tensor.dtype).removeprefix("torch.") for tensor in tensors_among(value)]
    return tensors, f"{text} of {', '.join(kinds)}" if kinds else text


def measure(expected: Any, actual: Any, rule: Rule = DEFAULT_RULE) -> _core.Figures:
    return _core.compare(split_typed(expected), split_typed(actual), rule=rule, as_search=True)


def tight_rule(dtype: torch.dtype, steps: int = 0) -> Rule:
    steps = steps or (NARROW_STEPS if dtype.itemsize < 4 else STRICT_STEPS)
    return rule_for("scaled", steps * torch.finfo(dtype).eps, None)


def is_excused(actual: Tensor, truth: Tensor, witnesses: Iterable[Any]) -> bool:
    """Witnesses are sound results. A float must be about as near to the truth as one of them; any other element must
    be that of one of them."""
    actual = on_host(actual)
    matched = torch.zeros(actual.shape, dtype=torch.bool)
    for witness in (on_host(each) for each in witnesses if isinstance(each, Tensor) and each.shape == actual.shape):
        if is_float(actual) and _core.is_as_near(*(split(side)[0][0] for side in (truth, witness, actual))):
            return True
        if not is_float(actual) and (matched := matched | (witness == actual)).all():
            return True
    return False


class Judge:
    """A rule or a tolerance of the user's is final. The referee's runs are made when they are first needed."""

    def __init__(self, rule: Rule, rerun: Rerun, is_strict: bool = False) -> None:
        self.rule, self.is_strict = rule, is_strict
        self.excused: set[str] = set()

        @cache
        def truth() -> dict[str, Any]:
            mode = InFloat64()
            return attempt(lambda: rerun(mode, lambda tensor: mode.shadows.of(tensor).clone())).result or {}

        self._truth = truth
        self._witness = cache(lambda sign: attempt(lambda: rerun(Exaggerated(sign), on_host)).result or {})

    def __call__(self, name: str, expected: Any, actual: Any, may_referee: bool = True) -> _core.Figures:
        figures = usual = measure(expected, actual, self.rule)
        if self.rule != DEFAULT_RULE or not isinstance(expected, Tensor):
            return usual
        # The usual tolerance of a narrow type is that of a deep model, which this one may not need.
        if usual.passed and usual.max_abs_error and (is_narrow(expected) or (self.is_strict and is_float(expected))):
            figures = measure(expected, actual, tight_rule(expected.dtype))
        if figures.passed or figures.problem or expected.is_nested or not may_referee:
            return figures
        truth = self._truth().get(name)
        if not isinstance(truth, Tensor) or truth.shape != expected.shape:
            return usual
        if not is_excused(actual, truth, self._witnesses(name, expected)):
            return figures
        self.excused.add(name)
        return measure(expected, expected)

    def _witnesses(self, name: str, expected: Tensor) -> Iterator[Any]:
        yield expected
        yield from (self._witness(sign).get(name) for sign in (1, -1))
