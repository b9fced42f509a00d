"""Following an overflow or a NaN from the op that made it, to see whether it does harm."""

import cmath
import weakref
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..._compare import rule_for
from ..._failures import attempt
from .. import _private
from .._judge import measure
from .._memory import is_plain
from .._ops import is_float
from .._wide import Shadows
from ._call import OpCall
from ._check import Check
from ._findings import Suspect
from ._reference import reference_values

HALF = torch.finfo(torch.float16)
_ROUNDING = rule_for("scaled", 32 * HALF.eps, None)
UNSCALE, END_OF_STEP = "_amp_foreach_non_finite_check_and_unscale", "_amp_update_scale"


@dataclass(eq=False)
class Origin:
    suspect: Suspect
    is_of_gradients: bool
    unread: int = 0  # values that hold it, and that no op has carried on or absorbed
    has_spread: bool = False
    has_done_harm: bool = False


@dataclass
class _Mark:
    origins: set[Origin]
    is_read: bool = False


@dataclass
class Taints:
    """An overflow is followed with what float32 would hold in its place. It is harmless if the two come together
    again, as behind a softmax. A NaN is harmless if every value that holds it ends in an op that drops it."""

    origins: dict[Any, Origin] = field(default_factory=dict)
    has_scaler: bool = False  # with one, gradients are meant to overflow now and then
    _will_skip: Tensor | None = None  # the scaler's own flag, during a step
    _marks: weakref.WeakKeyDictionary[torch.UntypedStorage, _Mark] = field(default_factory=weakref.WeakKeyDictionary)
    _shadows: Shadows = field(default_factory=lambda: Shadows(torch.float32))

    def note_scaler(self, call: OpCall) -> None:
        if call.family in (UNSCALE, END_OF_STEP):
            self.has_scaler = True
            self._will_skip = call.by_name()["found_inf"] if call.family == UNSCALE else None

    def is_at_gradients(self) -> bool:
        """In the backward pass, or in a step that the scaler will skip."""
        return _private.running_autograd_number() is not None or bool(self._will_skip)

    def on(self, tensors: list[Tensor]) -> set[Origin]:
        return {origin for mark in self._marks_on(tensors) for origin in mark.origins}

    def _marks_on(self, tensors: list[Tensor]) -> list[_Mark]:
        marks = [self._marks.get(each.untyped_storage()) for each in tensors if is_plain(each)] if self._marks else []
        return [mark for mark in marks if mark]

    def mark(self, tensor: Tensor, origins: set[Origin], wide: Tensor | None = None) -> None:
        self._marks[tensor.untyped_storage()] = _Mark(origins)
        for origin in origins:
            origin.unread += 1
            origin.has_done_harm |= isinstance(tensor, torch.nn.Parameter)  # it outlasts whatever reads it
        if wide is not None:
            self._shadows.keep(tensor, wide)

    def follow(self, check: Check) -> None:
        """For a call that has run, some of whose operands are marked."""
        origins, made = (
            self.on(check.operands),
            [i for i in check.made() if is_plain(check.live[i]) and is_float(check.live[i])],
        )
        if check.call.family == "_local_scalar_dense" and not cmath.isfinite(check.actual[0]):
            for origin in origins:
                origin.has_done_harm = True
        is_blind = check.call.family.endswith("_like") or check.call.family.startswith("new_")
        if not made or is_blind:
            return
        for mark in self._marks_on(check.operands):
            for origin in () if mark.is_read else mark.origins:
                origin.unread -= 1
                origin.has_spread = True
            mark.is_read = True
        overflows = {origin for origin in origins if origin.suspect.is_out_of_range}
        shadows = [
            self._shadows.of(live) if self.on([live]) & overflows else before
            for live, before in zip(check.operands, check.before, strict=True)
        ]
        wide = (
            attempt(lambda: reference_values(check.call, shadows, torch.float32)).result
            if overflows and check.is_compared
            else None
        )
        for i in made:
            real = check.actual[i]
            left = origins - overflows if real.isnan().any() else set()
            shadow = (
                wide[i]
                if wide and len(wide) == len(check.live) and is_float(wide[i]) and wide[i].shape == real.shape
                else None
            )
            if shadow is not None:
                shadow = _unclamped(real, shadow, check.before, shadows)
                left |= overflows if self._is_still_lost(real, shadow, overflows) else set()
            elif not real.isfinite().all():
                left |= overflows
            if left:
                self.mark(check.live[i], left, shadow)
            elif self.on([check.live[i]]):
                self._wash(check.live[i], real)

    def _wash(self, tensor: Tensor, numbers: Tensor) -> None:
        """An op has written sound numbers over marked ones."""
        if tensor.nbytes == tensor.untyped_storage().nbytes():
            del self._marks[tensor.untyped_storage()]
            self._shadows.forget([tensor])
        else:
            self._shadows.keep(tensor, numbers)

    @staticmethod
    def _is_still_lost(real: Tensor, shadow: Tensor, origins: set[Origin]) -> bool:
        real, shadow = real.float(), shadow.float()
        lost = (real.abs() >= HALF.max / 2) & shadow.isfinite() & ~torch.isclose(real, shadow, 4 * HALF.eps)
        if not measure(shadow.masked_fill(lost, 0), real.masked_fill(lost, 0), _ROUNDING).passed:
            for origin in origins:
                origin.has_done_harm = True
        return bool(lost.any())

    def is_meant(self, origin: Origin) -> bool:
        return origin.is_of_gradients and self.has_scaler

    def is_harmful(self, origin: Origin) -> bool:
        # A constant that a cast of the model has spoilt may never be used.
        is_idle = not origin.has_spread and "copy" in origin.suspect.op
        return not self.is_meant(origin) and (origin.has_done_harm or (origin.unread > 0 and not is_idle))


def _unclamped(real: Tensor, shadow: Tensor, operands: list[Tensor], shadows: list[Tensor]) -> Tensor:
    """To clamp an infinity to the largest number hides the loss, and does not mend it. The lowest one is a mask's."""
    for operand, wide in zip(operands, shadows, strict=True):
        if wide is not operand and operand.shape == real.shape:
            is_clamped = operand.isinf() & real.isfinite() & (real.abs() >= HALF.max / 2) & (real != HALF.min)
            shadow = torch.where(is_clamped, wide.to(shadow.dtype), shadow)
    return shadow
