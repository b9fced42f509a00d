"""Whether one call of an op did what it should."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ... import _core
from ..._compare import rule_for
from ..._failures import attempt
from .._judge import NARROW_STEPS, is_excused, measure, tight_rule
from .._memory import CPU, Scratch, bytes_in, copies, have_same_bytes, is_plain, overwrite, span_of
from .._ops import NOTES, draws_numbers, is_float, is_narrow, tensors_among
from . import _reference
from ._call import OpCall
from ._reference import BOUND_TO_DTYPE, NOT_UNIQUE, reference_values, values_of

# A device may round the operands of these to 10 bits, as TF32 does.
PRODUCTS = ("mm", "conv", "attention", "linear", "matmul", "rnn", "lstm", "gru", "dot", "mv", "cdist")
TF32_ROUNDING, ROUNDINGS_OF_A_KERNEL = 2.0**-11, 4

ANYTHING_BUT_ZERO = "rtol=0.9999, atol=0, rmse=inf"  # as the limit of a reproducer

_UPDATE_RULE = rule_for("scaled", 0.01, None)
_EXACT = rule_for("exact", None, None)


@dataclass
class Difference:
    index: int  # among the results and then the operands
    text: str
    limit: str
    expected: Any
    actual: Any


def _bytes_of(tensor: Tensor) -> Tensor:
    return bytes_in(tensor.untyped_storage(), *span_of(tensor))


def _is_same(expected: Any, actual: Any) -> bool:
    if not is_plain(expected) or not is_plain(actual):
        return False
    return expected.dtype == actual.dtype and expected.shape == actual.shape and expected.equal(actual)


class Check:
    """Make it before the call. It then holds copies of the operands on the CPU."""

    def __init__(self, call: OpCall, scratch: Sequence[Scratch | None] = (None, None)) -> None:
        self.scratch = scratch  # for the values before and after
        self.call, self.operands, self.device = call, call.operands(), call.device()
        self.written = {operand.untyped_storage() for operand in call.written() if is_plain(operand)}
        self.before = copies(self.operands, CPU, scratch[0]) if self.device or self.written else self.operands
        self.is_widened = _reference.has_narrow_numbers(call) and call.family not in BOUND_TO_DTYPE
        self.is_compared = not draws_numbers(*call) and call.family not in NOT_UNIQUE

    def run(self) -> Any:
        """Reading the values back waits for the device, so an error that it would tell of later comes here."""
        result = self.call.run()
        self.live = values_of(self.call, result)
        self.result_count = len(self.live) - len(self.operands)
        self.actual = copies(self.live, CPU, self.scratch[1]) if self.device else self.live
        return result

    @cached_property
    def expected(self) -> list[Any]:
        """Raises what the CPU raises. Where a stand-in gives fewer results, the rest are None."""
        return self.reference_on(self.before, torch.float32 if self.is_widened else None)

    def reference_on(self, operands: Sequence[Tensor], dtype: torch.dtype | None, **more: Any) -> list[Any]:
        values = reference_values(self.call, operands, dtype, **more)
        count = len(values) - len(self.operands)
        wanted = getattr(self, "result_count", count)
        return [*values[:count][:wanted], *[None] * (wanted - count), *values[count:]]

    def _in_type(self, dtype: torch.dtype | None, **more: Any) -> list[Any]:
        return attempt(lambda: self.reference_on(self.before, dtype, **more)).result or [None] * len(self.actual)

    @cached_property
    def _on_cpu(self) -> list[Any]:
        return self._in_type(None) if self.is_widened else self.expected

    @cached_property
    def _truth(self) -> list[Any]:
        return self._in_type(torch.float64)

    @cached_property
    def _of_moved_operands(self) -> list[Any]:
        """A kernel is sound if it is exact for operands that are off by their own rounding."""
        steps = [torch.finfo(each.dtype).eps for each in self.before if is_float(each)]
        size = ROUNDINGS_OF_A_KERNEL * max(steps, default=0) if not self.is_widened else max(steps, default=0) / 2
        size = max(size, TF32_ROUNDING) if any(word in self.call.family for word in PRODUCTS) else size
        dice = torch.Generator().manual_seed(0)
        return self._in_type(
            torch.float64,
            change=lambda t: t * (1 + size * (2 * torch.randint(2, t.shape, generator=dice) - 1).double()),
        )

    def made(self) -> Iterator[int]:
        """The indices of the results, and of the operands that the op may write. Notes are neither."""
        yield from range(self.result_count)[: _reference.results_before_notes(self.call)]
        notes = tensors_among(*map(self.call.by_name().get, NOTES)) if self.written else []
        for i, operand in enumerate(self.operands, self.result_count):
            if (
                is_plain(operand)
                and operand.untyped_storage() in self.written
                and not any(operand is each for each in (*self.live[: self.result_count], *notes))
            ):
                yield i

    def difference(self) -> Difference | None:
        for i, (live, before) in enumerate(zip(self.operands, self.before, strict=True), self.result_count):
            is_free = not self.device or not is_plain(live) or live.untyped_storage() in self.written
            if is_free or have_same_bytes(_bytes_of(before), _bytes_of(self.actual[i])):
                continue
            if not (figures := measure(before, self.actual[i], _EXACT)).passed:
                return Difference(
                    i, f"it wrote over {self._name_of(i)}: {figures.text}", figures.limit, before, self.actual[i]
                )
        for i in self.made() if self.is_compared else ():
            expected = self.right_value(i)
            if expected is None or self.actual[i] is None or _is_same(expected, self.actual[i]):
                continue
            if (failing := self._failing_figures(i, expected)) and not self._is_unspecified(i, expected):
                return Difference(i, f"{self._name_of(i)}: {failing.text}", failing.limit, expected, self.actual[i])
        return None

    def _name_of(self, i: int) -> str:
        if i >= self.result_count:
            return f"the operand {self.call.operand_names()[i - self.result_count]}"
        return "the result" if self.result_count == 1 else f"result {i}"

    def right_value(self, i: int) -> Any:
        """In the dtype that the call gave."""
        expected, actual = self.expected[i], self.actual[i]
        if not self.is_widened or not isinstance(expected, Tensor) or not isinstance(actual, Tensor):
            return expected
        # A comparison with a number may round that to the narrow type first.
        return (
            expected.to(actual.dtype)
            if is_float(actual) and is_float(expected)
            else self._on_cpu[i]
            if self.device
            else None
        )

    def _is_update_off(self, i: int, expected: Any) -> bool:
        """An optimizer's step is far smaller than the tolerance of the weight that it is added to."""
        before = next((old for live, old in zip(self.operands, self.before, strict=True) if live is self.live[i]), None)
        if not is_float(before) or before.itemsize < 4 or before.shape != expected.shape or "out" in self.call.kwargs:
            return False
        return not measure(expected - before, self.actual[i] - before, _UPDATE_RULE).passed

    def _failing_figures(self, i: int, expected: Any) -> _core.Figures | None:
        actual = self.actual[i]
        figures = usual = measure(expected, actual)
        if usual.passed and self.device and (is_narrow(expected) or self._is_update_off(i, expected)):
            figures = measure(expected, actual, tight_rule(expected.dtype, NARROW_STEPS))
        if figures.passed:
            return None
        truth = self._truth[i]
        if figures.problem or not is_float(actual) or not is_float(truth):
            return figures

        def witnesses() -> Iterator[Any]:
            yield expected
            if self.device and usual.passed:
                yield self._on_cpu[i]
            # Moved operands would excuse a wrong rounding of halves, or a wrong sign of zero.
            if usual.passed or not self.device or torch.Tag.pointwise not in self.call.op.tags:
                yield self._of_moved_operands[i]

        return None if is_excused(actual, truth, witnesses()) else figures

    def _is_unspecified(self, i: int, expected: Any) -> bool:
        actual, call = self.actual[i], self.call
        if not isinstance(actual, Tensor) or not isinstance(expected, Tensor) or actual.shape != expected.shape:
            return False
        sides = [expected, actual]
        if actual.dtype == torch.int64 and i == self.result_count - 1:
            sides = [_reference.picked_values(call, self.before[0], side) for side in sides]
        if any(side is None for side in sides):
            return _reference.writes_a_place_twice(call, self.before)
        if call.family == "topk" and not call.by_name()["sorted"]:
            sides = [side.sort(call.by_name()["dim"]).values for side in sides]
        return measure(sides[0], sides[1], _EXACT).passed or _reference.writes_a_place_twice(call, self.before)

    def overflow(self) -> Difference | None:
        """A result that is infinite only because its dtype cannot hold it."""
        for i in self.made() if self.is_widened and self.is_compared else ():
            wide, actual = self.expected[i], self.actual[i]
            if (
                is_narrow(actual)
                and is_float(wide)
                and wide.shape == actual.shape
                and (lost := actual.isinf() & wide.isfinite()).any()
            ):
                dtype = str(actual.dtype).removeprefix("torch.")
                text = f"{self._name_of(i)} reaches {wide[lost].abs().max():.6g}, which {dtype} cannot hold"
                return Difference(i, text, measure(wide, wide, tight_rule(actual.dtype)).limit, wide, actual)
        return None

    def underflow_in(self, i: int) -> Difference | None:
        """A result that is zero only because its dtype cannot hold it."""
        actual = self.actual[i]
        if not self.is_widened or not self.is_compared or not is_plain(actual) or actual.dtype != torch.float16:
            return None
        wide = self.expected[i]
        if not is_float(wide) or wide.shape != actual.shape or actual.count_nonzero() == actual.numel():
            return None
        lost = wide[(actual == 0) & (wide != 0) & (wide.half() == 0)]
        if not lost.numel():
            return None
        text = f"{self._name_of(i)} goes down to {lost.abs().min():.3g}, which float16 turns into 0"
        return Difference(i, text, ANYTHING_BUT_ZERO, wide, actual)

    def underflow(self) -> Difference | None:
        return next(filter(None, map(self.underflow_in, self.made())), None)

    def put_right(self) -> bool:
        """Gives the program the right values, so that a later fault stands alone. False if they do not fit."""
        rights = {i: self.right_value(i) for i in self.made() if self.is_compared}
        rights |= {
            i: before
            for i, before in enumerate(self.before, self.result_count)
            if is_plain(self.live[i]) and self.live[i].untyped_storage() not in self.written
        }
        rights = {i: right for i, right in rights.items() if right is not None and not _is_same(right, self.actual[i])}
        fits = [
            is_plain(self.live[i]) and (right.shape, right.dtype) == (self.live[i].shape, self.live[i].dtype)
            for i, right in rights.items()
        ]
        for (i, right), fit in zip(rights.items(), fits, strict=True):
            if fit:
                overwrite(self.live[i], right)
                self.actual[i] = right
        return all(fits)

    def undo(self) -> None:
        for operand, before in zip(self.operands, self.before, strict=True):
            if is_plain(operand) and operand.untyped_storage() in self.written and operand.shape == before.shape:
                overwrite(operand, before)
