"""Running eager ops in a wider type beside the real ones."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _private
from ._memory import is_plain, on_host, whole_of
from ._ops import draws_numbers, is_float, only_views, tensors_among, widened_setting, written_by


def widened(value: Any, dtype: torch.dtype = torch.float64) -> Any:
    """A copy on the CPU, since not every device has the type."""
    if not isinstance(value, Tensor):
        return widened_setting(value, dtype)
    copy = on_host(value)
    return copy.to(dtype) if is_float(copy) and copy.itemsize < dtype.itemsize else copy


class Shadows:
    """A wide twin for each storage, laid out as that is, so that views and writes carry over."""

    def __init__(self, dtype: torch.dtype, widen: Callable[[Any, torch.dtype], Any] = widened) -> None:
        self.dtype, self._widen = dtype, widen
        self._twins: weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[torch.dtype, Tensor]]
        self._twins = weakref.WeakKeyDictionary()

    def of(self, value: Any) -> Any:
        if not is_plain(value) or not is_float(value):
            return self._widen(value, self.dtype)
        storage = value.untyped_storage()
        count = storage.nbytes() // value.itemsize
        dtype, twin = self._twins.get(storage, (None, None))
        if twin is None or dtype != value.dtype or len(twin) != count:
            twin = self._widen(whole_of(value), self.dtype)
            self._twins[storage] = value.dtype, twin
        return twin.as_strided(value.shape, value.stride(), value.storage_offset())

    def has(self, tensor: Tensor) -> bool:
        return bool(self._twins) and is_plain(tensor) and tensor.untyped_storage() in self._twins

    def forget(self, tensors: list[Tensor]) -> None:
        for tensor in filter(is_plain, tensors):
            self._twins.pop(tensor.untyped_storage(), None)

    def keep(self, real: Tensor, wide: Tensor) -> None:
        if is_plain(real) and is_float(real) and real.shape == wide.shape and 0 not in real.stride():
            self.of(real).copy_(wide)


def _tried(op: Any, args: Any, kwargs: Any) -> list[Tensor] | None:
    try:
        return tensors_among(op(*args, **kwargs))
    except (RuntimeError, TypeError, ValueError):  # not every op has a kernel for the type
        return None


class InFloat64(_private.Mode):
    """The real run makes every choice and draws every random number, so that only the rounding differs."""

    def __init__(self) -> None:
        super().__init__()
        self.shadows = Shadows(torch.float64)

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if only_views(op):
            return op(*args, **kwargs)
        with _private.unwatched():
            is_random = draws_numbers(op, args, kwargs)
            wide = None if is_random else _tried(op, *_private.map_leaves(self.shadows.of, (args, kwargs)))
            result, written = op(*args, **kwargs), written_by(op, args, kwargs)
            self.shadows.forget([t for t in written if wide is None or not is_float(t)])
            for real, twin in zip(tensors_among(result), wide or [], strict=False):
                if not any(real is each for each in written):
                    self.shadows.keep(real, twin)
        return result


class Exaggerated(_private.Mode):
    """Multiplies the error with which each op rounds. That shows how far rounding can move a result, also across a
    threshold such as a ReLU's, and leaves exact ops exact."""

    # Kernels for float32 differ by several roundings. Those for narrower types round once, from float32.
    FACTOR, NARROW_FACTOR = 8, 2

    def __init__(self, sign: int) -> None:
        super().__init__()
        self.sign = sign

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if only_views(op) or draws_numbers(op, args, kwargs):
            return op(*args, **kwargs)
        with _private.unwatched():
            wide = _tried(op, *_private.map_leaves(widened, (args, kwargs)))
            result = op(*args, **kwargs)
            for real, exact in zip(tensors_among(result), wide or [], strict=False):
                if is_plain(real) and is_float(real) and real.shape == exact.shape and 0 not in real.stride():
                    factor = self.sign * (self.FACTOR if real.itemsize >= 4 else self.NARROW_FACTOR)
                    rounded = widened(real)
                    moved = rounded + (factor - 1) * (rounded - exact).nan_to_num(0, 0, 0)
                    real.data.copy_(moved.to(real.dtype))
        return result
