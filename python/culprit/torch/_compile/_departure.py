"""Where Dynamo's trace first departs from eager. It is a lead, with no proof."""

import sys
from collections.abc import Callable
from typing import Any

from .. import _private
from .._memory import is_plain, on_host
from .._observe import Trial
from .._ops import only_views, tensors_among
from .._places import frames_from, users_frame
from ._compiler import Compiler
from ._job import Job


class _Fingerprints(_private.Mode):
    def __init__(self) -> None:
        super().__init__()
        self.frames: dict[str, list[str]] = {}  # by what an op gave, in order

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        with _private.unwatched():
            for tensor in [] if only_views(op) or "empty" in str(op) else filter(is_plain, tensors_among(result)):
                self.frames.setdefault(
                    f"{on_host(tensor).cdouble().sum():.5g} {tensor.numel()}", frames_from(sys._getframe())
                )
        return result

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return run


def first_departure(job: Job, trial: Trial) -> list[str]:
    """The line of eager's first result that the traced run does not have."""
    eager, traced = _Fingerprints(), _Fingerprints()
    trial.run(eager.around(trial.eager), compares=False)
    with job.afresh({}):
        if not trial.run(traced.around(job.through(lambda _: Compiler("eager"))), compares=False).passed:
            return []
    return users_frame(next((frames for key, frames in eager.frames.items() if key not in traced.frames), []))
