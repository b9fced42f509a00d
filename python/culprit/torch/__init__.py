"""Names the ops, and the source lines, that torch.compile, a device, half precision or an export gets wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._compare import rule_for
from .._worker import WORKER
from ._compile._checked import checking_backend, compile
from ._compile._find import find_in_compile
from ._eager._find import find_in_eager, watch
from ._eager._heal import heal
from ._observe import Call
from ._private import Backend
from ._report import Options, Report

__all__ = ["Report", "checking_backend", "compile", "find", "heal", "watch"]


class _Unsaid(str):
    """A default that can be told from the same word given by the user."""


_DEFAULT_BACKEND = _Unsaid("inductor")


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
    compiled, and each op is checked as `watch` does. The model and its inputs are put back as they were.
    """
    function = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    call = Call((args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs or {}))
    chosen = Options(rule_for(rule, rtol, atol, threshold), timeout, max_probes, progress)
    asked = {
        "backend": None if backend is _DEFAULT_BACKEND else backend,
        "mode": mode,
        "options": options and dict(options),
    }
    try:
        if backend is None:
            return find_in_eager(function, call, gradients, chosen)
        return find_in_compile(
            function, call, {key: value for key, value in asked.items() if value}, dynamic, gradients, chosen
        )
    except KeyboardInterrupt:
        WORKER.stop()
        raise
