"""The line at which two calls of a model part ways, which is what a trace of the first has baked in."""

import sys
from types import FrameType
from typing import Any

import torch

from .. import _private
from .._observe import Trial
from .._places import OWN_FOLDER, TORCH_FOLDER, frames_from, users_frame
from .._reachable import is_library_file


class _Path(_private.Mode):
    """The lines that ran, and the numbers that were read from tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[str, Any]] = []

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        if isinstance(result, bool | int | float):
            self.steps += [(frame, result) for frame in users_frame(frames_from(sys._getframe()))]
        return result

    def on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        file = frame.f_code.co_filename
        is_model = (
            isinstance(frame.f_locals.get("self"), torch.nn.Module)
            if event == "call" and is_library_file(file)
            else True
        )
        if event == "line":
            self.steps.append((f"{file}:{frame.f_lineno}", None))
        return self.on_event if is_model and not file.startswith((OWN_FOLDER, TORCH_FOLDER, "<")) else None


def _path_of(trial: Trial) -> list[tuple[str, Any]]:
    path, tracer = _Path(), sys.gettrace()

    def traced(*args: Any, **kwargs: Any) -> Any:
        sys.settrace(path.on_event)
        try:
            with path:
                return trial.eager(*args, **kwargs)
        finally:
            sys.settrace(tracer)

    trial.run(traced, compares=False)
    return path.steps


def parting_line(first: Trial, other: Trial) -> str | None:
    before = None
    for one, two in zip(_path_of(first), _path_of(other), strict=False):
        if one != two:
            return one[0] if one[0] == two[0] else before
        before = one[0]
    return None
