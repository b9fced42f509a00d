"""What a hunt was asked, and its runs of the whole model."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import fx

from ..._failures import Ending
from .. import _private
from .._observe import Call, Failed, Trial
from .._report import Options
from .._settings import Settings, changed, compiler_settings
from .._target import Target
from ._compiler import Compiler, Replacement, with_backends
from ._rehearsal import Rehearsal

EAGERS_NUMBERS = {_private.INDUCTOR + "fallback_random": True}


@dataclass
class Coverage:
    graphs: int = 0
    ops: int = 0
    runs: int = 0
    left_to_eager: Counter[str] = field(default_factory=Counter)


def as_asked(compiler: Compiler) -> Callable[..., Any]:
    return compiler


class Rehearsing:
    """Backends whose graphs run in the worker first. They raise Failed for one that would harm this process."""

    def __init__(self, settings: Settings, timeout: float, every_run: bool) -> None:
        self.settings, self.timeout, self.every_run = settings, timeout, every_run
        self.rehearsals: list[Rehearsal] = []
        self.coverage = Coverage()

    def backend(self, compiler: Compiler, inner: Callable[..., Any] | None = None) -> Callable[..., Any]:
        """An `inner` backend stands in for the compiler, and is not rehearsed."""

        def compile_graph(module: fx.GraphModule, examples: Any) -> Callable[..., Any]:
            is_safe = inner or compiler.runs_only_eager_kernels
            rehearsal = Rehearsal(Target(compiler, self.settings, self.timeout), None if is_safe else module)
            self.rehearsals.append(rehearsal)
            self._try(rehearsal, examples)
            ops = sum(node.op.startswith("call") for node in module.graph.nodes)
            compiled, is_first = (inner or compiler)(module, examples), True
            self.coverage.graphs += 1
            self.coverage.ops += ops

            def run(*args: Any) -> Any:
                nonlocal is_first
                if not is_first and self.every_run:
                    self._try(rehearsal, args)
                is_first = False
                self.coverage.runs += 1
                return compiled(*args)

            return run

        return compile_graph

    @staticmethod
    def _try(rehearsal: Rehearsal, args: Any) -> None:
        if failure := rehearsal.failure(args):
            raise Failed(failure)

    def end(self) -> None:
        while self.rehearsals:
            self.rehearsals.pop().end()


@dataclass
class Job:
    model: Callable[..., Any]  # as the user gave it
    subject: Callable[..., Any]  # it runs compiled code
    call: Call
    options: Options
    instead: Compiler | None = None  # of those that the subject would use
    forget: Callable[[], None] = torch.compiler.reset  # makes Dynamo trace the subject again
    settings: Settings = field(default_factory=compiler_settings)

    def through(self, replacement: Replacement) -> Callable[..., Any]:
        def chosen(own: Compiler) -> Callable[..., Any]:
            return replacement(replace(self.instead, dynamic=own.dynamic) if self.instead else own)

        return with_backends(self.subject, chosen)

    @contextmanager
    def afresh(self, settings: Settings) -> Iterator[None]:
        """What the hunt compiles must not count against the caller's limit of recompiles."""
        self.forget()
        try:
            with changed(settings):
                yield
        finally:
            self.forget()

    def run(
        self, trial: Trial, replacement: Replacement = as_asked, runs: int = 1, own_numbers: bool = False
    ) -> Ending:
        """The result of a pass is its Coverage. With `own_numbers` the compiler draws its own random numbers, so that
        only an error can show."""
        settings = EAGERS_NUMBERS if trial.state.draws_numbers and not own_numbers else {}
        rehearsing = Rehearsing(self.settings | settings, self.options.timeout, every_run=True)

        def backend(compiler: Compiler) -> Callable[..., Any]:
            made = replacement(compiler)
            return rehearsing.backend(made) if isinstance(made, Compiler) else rehearsing.backend(compiler, made)

        function, reasons = self.through(backend), _private.reasons_for_eager()
        try:
            with self.afresh(settings):
                ending = trial.run(function, compares=not own_numbers)
                coverage = replace(rehearsing.coverage, left_to_eager=_private.reasons_for_eager() - reasons)
                rehearsing.every_run = False
                for _ in range(1, runs):
                    ending = trial.run(function) if ending.passed else ending
        except Failed as danger:
            ending, coverage = danger.ending, Coverage()
        rehearsing.end()
        if ending.passed and not coverage.runs:
            return Ending("invalid", "Dynamo left all of the model to eager", result=coverage)
        return replace(ending, result=coverage)

    def run_as_the_user_does(
        self, trial: Trial, replacement: Replacement = as_asked, runs: int = 1
    ) -> tuple[Ending, bool]:
        """Also says whether it is with the compiler's own random numbers that it fails."""
        if trial.state.draws_numbers and not (ending := self.run(trial, replacement, own_numbers=True)).passed:
            return ending, True
        return self.run(trial, replacement, runs), False
