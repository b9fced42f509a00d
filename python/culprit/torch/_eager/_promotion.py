"""Leaving in float32 what float16 cannot hold, and carrying it on through the ops that follow."""

from typing import Any

import torch
from torch import Tensor

from .. import _private
from .._memory import is_plain, whole_of
from .._ops import is_float, is_narrow, widened_setting
from .._wide import Shadows
from ._call import OpCall


def _has_overflowed(narrow: Tensor, wide: Tensor) -> bool:
    return bool((narrow.isinf() & wide.isfinite()).any())


def _widened_dtype(setting: Any) -> Any:
    return widened_setting(setting, torch.float32) if isinstance(setting, torch.dtype) else setting


class Promotion:
    """Memory that is written in place cannot change its dtype, so it gets a twin, which later ops read instead."""

    def __init__(self) -> None:
        self._twins = Shadows(torch.float32, Tensor.to)

    def run(self, call: OpCall, is_culprit: bool) -> Any:
        operands = call.operands()
        if is_culprit or any(map(self._twins.has, operands)):
            return self._in_float32(call, is_culprit)
        widths = {t.itemsize for t in operands if is_float(t) and t.dim()}
        if 4 in widths and call.family == "_to_copy" and call.kwargs.get("dtype") == torch.float16:
            narrow, wide = call.run(), self._in_float32(call)
            return wide if _has_overflowed(narrow, wide) else narrow
        if widths != {2, 4}:
            return call.run()
        if any(map(is_narrow, call.written())):
            return self._in_float32(call)
        # Only some ops promote by themselves.
        try:
            return call.run()
        except RuntimeError:
            return self._in_float32(call)

    def _read(self, tensor: Tensor) -> Any:
        if not is_narrow(tensor):
            return tensor
        return self._twins.of(tensor) if self._twins.has(tensor) else tensor.float()

    def _in_float32(self, call: OpCall, is_culprit: bool = False) -> Any:
        written = [t for t in call.written() if is_narrow(t) and is_plain(t)]
        keeps_zeros = [is_culprit or self._twins.has(t) for t in written]
        twins = {t: self._twins.of(t) for t in written}
        operands = [twins[t] if t in twins else self._read(t) for t in call.operands()]
        result = call.on(operands, _widened_dtype).run()
        for tensor, twin in twins.items():
            (tensor if tensor.shape == twin.shape else tensor.resize_(twin.shape)).copy_(twin)
        for tensor, may_underflow in zip(written, keeps_zeros, strict=True):
            narrow = whole_of(tensor)
            wide = self._twins.of(narrow)
            if not _has_overflowed(narrow, wide) and not (may_underflow and ((narrow == 0) & (wide != 0)).any()):
                self._twins.forget([tensor])
        owners = {twin: tensor for tensor, twin in twins.items()}
        return _private.map_leaves(lambda v: owners.get(v, v) if isinstance(v, Tensor) else v, result)
