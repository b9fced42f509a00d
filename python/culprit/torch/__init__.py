"""Names the ops, and the source lines, that torch.compile, a device, half precision or an export gets wrong."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._compare import rule_for
from .._core import BadInput
from .._worker import WORKER
from ._compile._checked import checking_backend, compile
from ._compile._find import find_in_compile
from ._eager._find import find_in_eager, watch
from ._eager._heal import heal
from ._export._against import find_against_file, find_against_model
from ._export._by_export import find_by_export
from ._observe import Call
from ._private import Backend
from ._report import Options, Report

__all__ = ["Report", "checking_backend", "compile", "find", "heal", "watch"]


class _Unsaid(str):
    """A default that can be told from the same word given by the user."""


_DEFAULT_BACKEND = _Unsaid("inductor")


def _function_of(model: Any) -> Callable[..., Any]:
    function = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    if not callable(function):
        raise BadInput(f"a model is of the type {type(model).__name__}; expected a module or a function")
    return function


def _call_of(args: Any, kwargs: Mapping[str, Any] | None) -> Call:
    if isinstance(args, Mapping):
        raise BadInput("`args` is a dict; expected a tuple, with keywords in `kwargs`")
    return Call((args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs or {}))


def find(
    model: Callable[..., Any] | torch.export.ExportedProgram,
    args: Sequence[Any] | torch.Tensor = (),
    backend: Backend | None = _DEFAULT_BACKEND,
    dynamic: bool | None = False,
    gradients: bool | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    against: str | os.PathLike[str] | Callable[..., Any] | None = None,
    export: str | Callable[..., Any] | None = None,
    samples: Sequence[Any] = (),
    rule: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
    timeout: float = Options.timeout,
    max_probes: int | None = None,
    progress: bool = True,
) -> Report:
    """Compares `torch.compile(model, backend=backend, …)` with eager, and searches for the cause of a difference.

    A model that is compiled already is checked with its own backend and options. With `backend=None` nothing is
    compiled, and each op is checked as `watch` does. `against` is an ONNX file, for which `backend` is the runtime, or
    another model. `export` is a converter, by name or as a function. Those two take further calls in `samples`, each a
    tuple of arguments or a dict of keywords. The model and its inputs are put back as they were.
    """
    function = _function_of(model)
    call = _call_of(args, kwargs)
    calls = [call, *(Call((), dict(each)) if isinstance(each, Mapping) else _call_of(each, kwargs) for each in samples)]
    if against is not None and export is not None:
        raise BadInput("there are both `against` and `export`; expected one of them")
    if samples and against is None and export is None:
        raise BadInput("`samples` are for `against` and `export`; to check many calls, use culprit.torch.compile")
    chosen = Options(rule_for(rule, rtol, atol, threshold), timeout, max_probes, progress)
    asked = {
        "backend": None if backend is _DEFAULT_BACKEND else backend,
        "mode": mode,
        "options": options and dict(options),
    }
    try:
        if isinstance(against, str | os.PathLike):
            return find_against_file(function, against, calls, asked["backend"] or "ort", chosen)
        if against is not None:
            return find_against_model(function, _function_of(against), calls, chosen)
        if export is not None:
            return find_by_export(function, export, calls, chosen)
        if backend is None:
            return find_in_eager(function, call, gradients, chosen)
        return find_in_compile(
            function, call, {key: value for key, value in asked.items() if value}, dynamic, gradients, chosen
        )
    except KeyboardInterrupt:
        WORKER.stop()
        raise
