"""Following the zeros that float16 makes of small numbers. Most are only rounding, but one may be divided by."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

import torch
from torch import Tensor

from ..._failures import attempt
from .._memory import is_plain
from .._ops import is_float
from .._wide import Shadows
from ._check import Check
from ._taints import Origin


class Underflows:
    def __init__(self) -> None:
        self._origins = weakref.WeakKeyDictionary[torch.UntypedStorage, set[Origin]]()
        self._shadows = Shadows(torch.float32)

    def on(self, tensors: list[Tensor]) -> set[Origin]:
        storages = [each.untyped_storage() for each in tensors if is_plain(each)] if self._origins else []
        return {origin for storage in storages for origin in self._origins.get(storage, ())}

    def follow(self, check: Check, new_origin: Callable[[str], Origin]) -> list[tuple[Tensor, set[Origin], Tensor]]:
        """Gives the results that are not finite because of such zeros: each with their origins, and its right value."""
        arguments = defaultdict(list)  # the numbers of the operands that hold such zeros
        names = check.call.operand_names() if self.on(check.operands) else []
        for number, name in enumerate(names):
            if self.on([check.operands[number]]):
                arguments[name.partition("[")[0]].append(number)
        mended = cache(partial(self._with_shadows, check))
        changes, blown_up = [], []
        for i in (i for i in check.made() if is_plain(check.live[i]) and is_float(check.live[i])):
            real, found = check.actual[i], check.underflow_in(i)
            origins, wide = ({new_origin(found.text)}, found.expected) if found else (set(), real)
            if arguments and _may_tell(check, i) and (joint := mended(*chain(*arguments.values()))):
                expected, wide, causes = check.expected[i], joint[i], set[Origin]()
                for numbers in arguments.values():
                    own, alone = self.on(list(_behind(check, names, i, numbers))), (mended(*numbers) or joint)[i]
                    origins |= own if ((real == 0) & (alone != expected)).any() else set()
                    causes |= own if (~expected.isfinite() & alone.isfinite()).any() else set()
                blown_up += [(check.live[i], causes, wide)] if causes else []
            changes.append((check.live[i], origins, torch.where(real == 0, wide, real) if origins else real))
        for change in changes:
            self._note(*change)
        return blown_up

    def _with_shadows(self, check: Check, *numbers: int) -> list[Tensor] | None:
        operands = [self._shadows.of(check.operands[n]) if n in numbers else t for n, t in enumerate(check.before)]
        return attempt(lambda: check.reference_on(operands, torch.float32)).result

    def _note(self, tensor: Tensor, origins: set[Origin], wide: Tensor) -> None:
        storage = tensor.untyped_storage()
        if self._origins.get(storage) and tensor.nbytes < storage.nbytes():
            origins = origins | self._origins[storage]
        if origins:
            self._origins[storage] = origins
            self._shadows.keep(tensor, wide)
        elif self._origins.pop(storage, None):
            self._shadows.forget([tensor])


def _may_tell(check: Check, i: int) -> bool:
    """Most results have neither a zero nor an infinity, and need no further run."""
    real = check.actual[i]
    if not check.is_compared or real.itemsize == 1 or (real.all() and real.sum().isfinite()):
        return False
    return is_float(expected := check.expected[i]) and expected.shape == real.shape


def _behind(check: Check, names: list[str], i: int, numbers: list[int]) -> Iterator[Tensor]:
    """Those of the operands that a result depends on. A foreach op takes its lists item by item."""
    is_foreach = "_foreach_" in str(check.call.op)
    item = i if i < check.result_count else i - check.result_count
    for number in numbers:
        if not is_foreach or "[" not in names[number] or names[number].endswith(f"[{item}]"):
            yield check.operands[number]
