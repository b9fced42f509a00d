"""Compiling and running a program, in the worker or in this process."""

import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from ..._failures import Ending, Unsupported, attempt
from ..._worker import WORKER, CannotSend
from .. import _private
from .._cutting import whole_program
from .._judge import measure
from .._memory import Packed, copies, is_plain, overlaps
from .._ops import tensors_among
from .._program import Program
from .._remote import in_worker
from .._settings import Settings, autocast_settings, changed
from ._compiler import Compiler

KEPT_PROGRAMS = 16
UNSTEADY_RUNS = 8
# The caller may have patched the compiler, so graphs that were compiled with and without that must not meet.
UNCACHED = {
    _private.INDUCTOR + "fx_graph_cache": False,
    _private.INDUCTOR + "fx_graph_remote_cache": False,
    _private.FUNCTORCH + "enable_autograd_cache": False,
}
_compiled: OrderedDict[Any, Callable[..., Any]] = OrderedDict()
_weights: dict[Any, dict[int, Tensor]] = {}  # in the worker: those of the graphs that it rehearses


def warm_up() -> None:
    WORKER.warm_up(_private.import_dynamo)


def _compiled_once(key: Any, compiler: Compiler, program: Program) -> Callable[..., Any]:
    if key not in _compiled:
        _compiled[key] = compiler.compiled(program)
    _compiled.move_to_end(key)
    if len(_compiled) > KEPT_PROGRAMS:
        _compiled.popitem(last=False)
    return _compiled[key]


def shared_memory(results: Sequence[Any], values: Sequence[Any]) -> set[tuple[str, str]]:
    return overlaps(
        *({f"{word} {i}": v for i, v in enumerate(each)} for word, each in (("result", results), ("operand", values)))
    )


@dataclass
class Ran:
    results: Any
    overlaps: set[tuple[str, str]]


@dataclass(frozen=True)
class Target:
    compiler: Compiler
    settings: Settings
    timeout: float
    is_at_home: bool = False
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def _run(self, program: Program, values: list[Any], off: list[str]) -> Ran:
        is_static = program.static_axes is None
        forms = [(v.dtype, is_static and (v.shape, v.stride())) if is_plain(v) else None for v in values]
        key = self.key, self.compiler.backend == "eager", program.text, repr((program.static_axes, forms, off))
        limits = _private.recompile_limits_reached()
        with changed(self.settings | UNCACHED), torch.no_grad():
            results = list(_compiled_once(key, self.compiler.without(off), program)(*values))
        if _private.recompile_limits_reached() != limits:
            del _compiled[key]
            raise Unsupported("Dynamo left the region to eager")
        return Ran(results, shared_memory(results, values))

    def _serve(self, program: Program, values: Packed, off: list[str]) -> Ran:
        ran = self._run(program, values.placed(), off)
        return Ran(Packed.of(ran.results), ran.overlaps)

    def run(self, program: Program, values: list[Any], off: list[str]) -> Ending:
        """The values stay as they are. Raises CannotSend."""
        if self.is_at_home:
            return attempt(lambda: self._run(program, copies(values), off))
        packed = Packed.of(values)
        ending = in_worker(partial(self._serve, program, packed, off), self.timeout, packed.devices)
        return (
            replace(ending, result=Ran(ending.result.results.placed(), ending.result.overlaps))
            if ending.passed
            else ending
        )

    def tracing_only(self) -> "Target":
        return replace(self, compiler=Compiler("eager"))


class Unsafe(BaseException):
    """A graph has crashed or hung in the worker, so it is not run here. No handler of the model's may catch this."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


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
            found = (
                torch.autograd.grad(ends, leaves, [*map(torch.ones_like, ends)], allow_unused=True)
                if ends and leaves
                else ()
            )
        return copies([*results, *found])

    compiled = _compiled_once(target.key, target.compiler, program)
    first = run(compiled)
    if (figures := measure(run(program.function()), first)).passed:
        return ""
    return "" if all(measure(first, run(compiled)).passed for _ in range(UNSTEADY_RUNS)) else figures.text


def _forget(key: str) -> None:
    _weights.pop(key, None)
    _compiled.pop(key, None)


class Rehearsal:
    """Runs one of Dynamo's graphs in the worker before it is run here."""

    def __init__(self, target: Target, module: fx.GraphModule) -> None:
        self.target = target
        self.program = (
            None if target.compiler.runs_only_eager_kernels else attempt(lambda: whole_program(module)).result
        )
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
        except CannotSend:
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
