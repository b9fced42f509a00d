"""Running one of Dynamo's graphs in the worker before it is run in the caller's process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from ..._failures import Ending, attempt
from ..._worker import WORKER
from .. import _private
from .._cutting import whole_program
from .._judge import measure
from .._memory import Packed, copies
from .._ops import tensors_among
from .._program import Program
from .._remote import in_worker
from .._settings import autocast_settings, changed
from .._target import UNCACHED, Target

UNSTEADY_RUNS = 8
# In the worker, by the key of their target: the graphs that it rehearses, and their weights.
_compiled: dict[str, Callable[..., Any]] = {}
_weights: dict[str, dict[int, Tensor]] = {}


def warm_up() -> None:
    WORKER.warm_up(_private.start_dynamo)


def _rehearse(
    target: Target, program: Program, packed: Packed, needs_grad: list[bool], weights: list[int], has_grad_on: bool
) -> str:
    """Says what is wrong if the graph gives other wrong values each time, as one does that strays in memory."""
    values, kept = packed.placed(), _weights.setdefault(target.key, {})
    kept |= {i: values[i] for i in weights if values[i] is not None}
    values = [kept.get(i, value) for i, value in enumerate(values)]

    def run(function: Callable[..., Any]) -> list[Any]:
        torch.manual_seed(0)
        given = copies([None if i in kept else value for i, value in enumerate(values)])
        given = [kept[i].detach() if i in kept else value for i, value in enumerate(given)]
        leaves = [value.requires_grad_() for value, needs in zip(given, needs_grad, strict=True) if needs]
        given = [
            v.clone() if needs and i not in kept else v
            for i, (v, needs) in enumerate(zip(given, needs_grad, strict=True))
        ]
        with changed(target.settings | UNCACHED), torch.set_grad_enabled(has_grad_on):
            results = tensors_among(function(*given))
            ends = [result for result in results if result.requires_grad]
            if ends and leaves:
                torch.autograd.grad(ends, leaves, [*map(torch.ones_like, ends)], allow_unused=True)
        return copies(results)

    compiled = _compiled.get(target.key) or _compiled.setdefault(target.key, target.compiler.compiled(program))
    first = run(compiled)
    if "empty" in program.text or (figures := measure(run(program.function()), first)).passed:
        return ""
    return "" if all(measure(first, run(compiled)).passed for _ in range(UNSTEADY_RUNS)) else figures.text


def _forget(key: str) -> None:
    _weights.pop(key, None)
    _compiled.pop(key, None)


class Rehearsal:
    def __init__(self, target: Target, module: fx.GraphModule | None) -> None:
        self.target = target
        self.program = attempt(lambda: whole_program(module)).result if module else None
        self.has_sent_weights = False

    def failure(self, args: Sequence[Any]) -> Ending | None:
        """Only one that would harm this process. Any other is for the run here to show."""
        if self.program is None:
            return None
        weights = [i for i, arg in enumerate(args) if isinstance(arg, torch.nn.Parameter)]
        needs_grad = [isinstance(arg, Tensor) and arg.requires_grad for arg in args]
        target = replace(self.target, settings=self.target.settings | autocast_settings())
        try:
            with _private.unwatched():
                packed = Packed.of(
                    [
                        None if self.has_sent_weights and i in weights else _private.plain_number(arg)
                        for i, arg in enumerate(args)
                    ]
                )
                work = partial(_rehearse, target, self.program, packed, needs_grad, weights, torch.is_grad_enabled())
                ending = in_worker(work, target.timeout, packed.devices)
        except Exception:  # what cannot be sent is no failure of the graph
            ending = Ending("invalid")
        self.has_sent_weights = True
        if ending.passed and ending.result:
            return Ending(
                "mismatch", f"a graph, and in another way each time, so it was not run in this process: {ending.result}"
            )
        if not ending.passed:
            self.program = None
        return ending if ending.is_fatal else None

    def end(self) -> None:
        if self.has_sent_weights and WORKER.is_running:
            attempt(lambda: WORKER.run(partial(_forget, self.target.key), self.target.timeout))
