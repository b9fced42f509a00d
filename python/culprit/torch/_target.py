"""Compiling and running a program, in the worker or in this process."""

import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import torch

from .._failures import Ending, Unsupported, attempt
from . import _private
from ._memory import Packed, copies, is_plain, overlaps
from ._program import Program
from ._remote import in_worker
from ._settings import Settings, changed

KEPT_PROGRAMS = 16

# The caller may have patched the compiler, so graphs that were compiled with and without that must not meet.
UNCACHED = {
    _private.INDUCTOR + "fx_graph_cache": False,
    _private.INDUCTOR + "fx_graph_remote_cache": False,
    _private.FUNCTORCH + "enable_autograd_cache": False,
}
_compiled: OrderedDict[Any, Callable[..., Any]] = OrderedDict()


class Compiling(Protocol):
    """A backend of torch.compile, or a converter."""

    def compiled(self, program: Program) -> Callable[..., Any]: ...
    def switches(self) -> list[str]: ...
    def without(self, switches: list[str]) -> "Compiling": ...
    def tracing_only(self) -> "Compiling": ...
    def reproducer_parts(
        self, program: Program, checks_aliasing: bool, is_random: bool, /
    ) -> tuple[str, str, list[Any]]:
        """A summary, a body and the functions that it needs."""


def _compiled_once(key: Any, compiler: Compiling, program: Program) -> Callable[..., Any]:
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
    compiler: Compiling
    settings: Settings
    timeout: float
    is_at_home: bool = False
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """The worker loads a target before the time-out of its run begins."""
        vars(self).update(fields)
        _private.start_dynamo()

    def _run(self, program: Program, values: list[Any], off: list[str]) -> Ran:
        is_static = program.static_axes is None
        forms = [(v.dtype, is_static and (v.shape, v.stride())) if is_plain(v) else None for v in values]
        key = self.key, program.text, repr((program.static_axes, forms, off))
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
        return replace(self, compiler=self.compiler.tracing_only(), key=self.key + " traced")
