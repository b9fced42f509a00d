"""Work on tensors in the worker."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from .._failures import Ending
from .._worker import NAMERS, WORKER, CannotSend
from ._memory import is_usable
from ._private import ANY_OP, name_of_op

NAMERS.update(dict.fromkeys(ANY_OP, name_of_op))


def in_worker(work: Callable[[], Any], timeout: float, devices: Iterable[str]) -> Ending:
    """A worker whose device a fault has taken down is replaced. Raises CannotSend."""
    ending = WORKER.run(work, timeout)
    for device in devices if ending.status == "error" else ():
        with suppress(CannotSend):
            if WORKER.run(partial(is_usable, device), timeout).result:
                continue
        WORKER.stop()
    return ending
