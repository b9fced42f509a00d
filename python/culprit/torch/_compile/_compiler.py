"""A backend of torch.compile with its options, and ways to put another in its place."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import fx

from .. import _private
from .._private import Backend
from .._program import Program
from ._reproducer import SUMMARY, body_for

OWN_BACKEND, OWN_OPTIONS = "culprit", ("check_every", "on_report")
# Those of Inductor's settings that switch an optimization, with the value that turns it off. Narrow ones come first.
SWITCHES: dict[str, object] = {
    "joint_graph_constant_folding": False,
    "constant_and_index_propagation": False,
    "layout_optimization": False,
    "split_reductions": False,
    "epilogue_fusion": False,
    "inplace_buffers": False,
    "allow_buffer_reuse": False,
    "cpp.enable_loop_tail_vec": False,
    "cpp.enable_tiling_heuristics": False,
    "pattern_matcher": False,
    "cpp.simdlen": 1,
    "max_fusion_size": 1,
    "use_pre_grad_passes": False,
    "use_joint_graph_passes": False,
    "use_post_grad_passes": False,
}


@dataclass(frozen=True)
class Compiler:
    backend: Backend
    mode: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    dynamic: bool | None = None

    @staticmethod
    def of(backend: Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None) -> "Compiler":
        """Inductor's mode becomes options, so that more can be added. The package's own backend stands for Inductor."""
        options = dict(options or {})
        if backend == OWN_BACKEND or getattr(backend, "checks_inductor", False):
            backend, options = "inductor", {key: value for key, value in options.items() if key not in OWN_OPTIONS}
        if backend == "inductor":
            mode, options = None, _private.configured(backend, mode, options, dynamic).config
        return Compiler(backend, mode, options, dynamic)

    def __call__(self, module: fx.GraphModule, examples: Any) -> Any:
        return _private.configured(self.backend, self.mode, self.options, self.dynamic)(module, examples)

    @property
    def runs_only_eager_kernels(self) -> bool:
        return self.backend in ("eager", "aot_eager")

    def tracing_only(self) -> "Compiler":
        return Compiler("eager")

    def reproducer_parts(self, program: Program, checks_aliasing: bool, is_random: bool) -> tuple[str, str, list[Any]]:
        return SUMMARY, body_for(program, self.backend, self.mode, self.options, checks_aliasing, is_random), []

    def switches(self) -> list[str]:
        """By the text that a report shows."""
        is_inductor = self.backend == "inductor"
        return [f"{key}={off}" for key, off in SWITCHES.items() if is_inductor and _private.has_inductor_setting(key)]

    def without(self, switches: list[str]) -> "Compiler":
        return self.with_options({key: off for key, off in SWITCHES.items() if f"{key}={off}" in switches})

    def with_options(self, more: dict[str, Any]) -> "Compiler":
        return replace(self, options=self.options | more) if self.backend == "inductor" else self

    def compiled(self, program: Program) -> Callable[..., Any]:
        forward, modules = program.definitions()
        is_dynamic = program.static_axes is not None
        chosen = {"mode": self.mode} if self.mode else {"options": dict(self.options) or None}
        run = _private.torch_compile(forward, backend=self.backend, dynamic=is_dynamic, **chosen)

        def call(*values: Any) -> Any:
            for value, axes in zip(values, program.static_axes or [], strict=False):
                for axis in axes:
                    _private.mark_static(value, axis)
            with _private.as_written():
                return run(modules, *values)

        return call


Replacement = Callable[[Compiler], Callable[..., Any]]


def with_backends(function: Callable[..., Any], replacement: Replacement) -> Callable[..., Any]:
    """The function, with what `replacement` gives in the place of each compiler that it would use."""
    made: list[tuple[Compiler, Callable[..., Any]]] = []

    def redirection(*parts: Any) -> Callable[..., Any]:
        compiler = Compiler.of(*parts)
        if not any(known == compiler for known, _ in made):
            # Dynamo compares backends, and must take this one for no other.
            made.append((compiler, partial(replacement(compiler))))
        return next(backend for known, backend in made if known == compiler)

    def run(*args: Any, **kwargs: Any) -> Any:
        with _private.redirected(redirection):
            return function(*args, **kwargs)

    return run


class Eagerly:
    """The function with nothing compiled. `passed_by` has the backends that it would have used."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.passed_by: list[Backend] = []

    def _note(self, backend: Backend, *_: Any) -> None:
        if not _private.is_only_tracing(backend) and backend not in self.passed_by:
            self.passed_by.append(backend)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch.compiler.set_stance("force_eager"), _private.redirected(self._note):
            return self.function(*args, **kwargs)
