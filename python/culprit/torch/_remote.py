"""Work on tensors in the worker."""

import pkgutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from torch import Tensor, nn

from .._failures import Ending
from .._worker import REDUCERS, WORKER, CannotSend
from ._memory import Packed, is_plain, is_usable
from ._private import ANY_OP, name_of_op


def _unpacked(packed: Packed, is_weight: bool, requires_grad: bool) -> Tensor:
    (tensor,) = packed.placed()
    return nn.Parameter(tensor, requires_grad) if is_weight else tensor.requires_grad_(requires_grad)


def _reduced(tensor: Tensor) -> Any:
    """PyTorch can pickle tensors only on the devices that it knows."""
    if tensor.is_cpu or not is_plain(tensor):
        return NotImplemented
    return _unpacked, (Packed.of([tensor]), isinstance(tensor, nn.Parameter), tensor.requires_grad)


REDUCERS.update(dict.fromkeys(ANY_OP, lambda op: (pkgutil.resolve_name, (name_of_op(op),))) | {Tensor: _reduced})


def in_worker(work: Callable[[], Any], timeout: float, devices: Iterable[str]) -> Ending:
    """A worker whose device a fault has taken down is replaced. Raises CannotSend."""
    ending = WORKER.run(work, timeout)
    for device in devices if ending.status == "error" else ():
        with suppress(CannotSend):
            if WORKER.run(partial(is_usable, device), timeout).result:
                continue
        WORKER.stop()
    return ending
