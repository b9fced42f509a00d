"""All that one call does, which another way of running it must not change."""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._compare import Rule
from .._core import BadInput
from .._failures import Ending, attempt
from .._values import split
from . import _private
from ._judge import Judge, measure
from ._memory import on_host, overlaps
from ._ops import is_float
from ._settings import changed
from ._state import UNNAMED, State

RESULT, GRADIENT, UPDATE = "result", "the gradient of ", "what the call adds to "
ALIASING = "shares memory with"
CLEAN_RUNS = 2


class Failed(BaseException):
    """A run has ended elsewhere, as with a crash of the worker. No handler of the model's may catch this."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def on(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def by_name(self) -> dict[str, Any]:
        return {f"args[{i}]": arg for i, arg in enumerate(self.args)} | self.kwargs


@dataclass
class Observation:
    results: dict[str, Any]
    changes: dict[str, Any]
    gradients: dict[str, Any]
    overlaps: set[tuple[str, str]]
    updates: dict[str, Any] = field(default_factory=dict)

    def values(self) -> dict[str, Any]:
        return self.results | self.changes | self.gradients | self.updates


class StandIn(torch.autograd.Function):
    """An argument's memory with a history of its own, so that the caller's history is not changed or used up."""

    @staticmethod
    def forward(context: Any, leaf: Tensor) -> Tensor:
        return leaf.data

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient


def _cotangent(name: str, end: Tensor) -> Tensor:
    """A plain sum would hide the gradient of a softmax or a norm."""
    if end.is_nested or end.layout != torch.strided:
        return torch.ones_like(end)
    dice = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    return (0.5 + torch.rand(end.shape, generator=dice, device="cpu")).to(end.dtype).to(end.device)


def _is_opaque(value: Any) -> bool:
    return not isinstance(value, Tensor) and not attempt(lambda: split(value)).passed


def _is_number(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic | int | float | complex)


class Trial:
    """One call, its eager run, and the judging of other runs against that. Each run starts from the same state."""

    def __init__(
        self,
        eager: Callable[..., Any],
        model: Any,
        call: Call,
        rule: Rule,
        is_strict: bool = False,
        only_results: bool = False,
    ) -> None:
        self.only_results = only_results  # as against a file or another model, which have their own memory
        self.eager, self.call, self.has_grad_on = eager, call, torch.is_grad_enabled()
        self.state = State({"": model, **call.by_name()})
        self.judge = Judge(rule, lambda mode, read: self._observe(eager, mode, read)[0].values(), is_strict)
        self.warnings: list[str] = []
        self._takes_gradients = self.has_grad_on
        self._unsteady: str | None = None  # a value that eager does not repeat, once that has been tried
        self._ignored: set[Any] = set()
        self._has_history = False
        self._older_steps = {each.step: each for each in self.state.tensors if each.step is not None}
        with _private.unwatched():
            for arg in _private.leaves_of(call.by_name()):
                self.state.save(arg)
        self.expected = self._observe(eager, self.state)[0]
        self.records_gradients = self._has_history

    def _gradients(self, values: dict[str, Any], names: dict[Tensor, str]) -> dict[str, Any]:
        """Of every leaf that the values come from, also one that the model only closes over."""
        ends = {name: t for name, t in values.items() if isinstance(t, Tensor) and t.grad_fn is not None}
        ends = {name: t for name, t in ends.items() if t.grad_fn not in self._older_steps}
        self._has_history = bool(ends)
        targets, seen, pending = {}, set(), [end.grad_fn for end in ends.values() if self._takes_gradients]
        keeps_graph = False
        while pending:
            if (step := pending.pop()) is None or step in seen:
                continue
            seen.add(step)
            if older := self._older_steps.get(step):
                targets[older.name], keeps_graph = older.tensor, True
            elif (leaf := getattr(step, "variable", None)) is None:
                pending += [before for before, _ in step.next_functions]
            elif name := names.get(leaf) or self.state.name_of_memory(leaf):
                targets[name] = leaf
        if not targets:
            return {}
        with _private.unwatched():
            weights = [_cotangent(name, end) for name, end in ends.items()]
        found = torch.autograd.grad([*ends.values()], [*targets.values()], weights, keeps_graph, allow_unused=True)
        return {GRADIENT + name: each for name, each in zip(targets, found, strict=True) if each is not None}

    def _observe(
        self,
        function: Callable[..., Any],
        mode: AbstractContextManager[Any] | None = None,
        read: Callable[[Tensor], Tensor] = on_host,
        restores: bool = True,
    ) -> tuple[Observation, Any]:
        def snapshot(values: dict[str, Any]) -> dict[str, Any]:
            with _private.unwatched():
                copy = {name: np.copy(v) for name, v in values.items() if isinstance(v, np.ndarray)}
                return values | copy | {name: read(v) for name, v in values.items() if isinstance(v, Tensor)}

        names = {tensor: name for name, tensor in self.state.reachable.of_type(Tensor)}
        stand_ins: dict[Tensor, Tensor] = {}

        def given(arg: Any) -> Any:
            if isinstance(arg, Tensor) and arg.grad_fn is not None and self.has_grad_on and restores:
                leaf = arg.detach().requires_grad_()
                names[leaf] = names[arg]
                return stand_ins.setdefault(arg, StandIn.apply(leaf))
            return arg

        # A graph that must be kept for the caller's own backward pass cannot give away its buffers.
        kept = self._older_steps.keys() - {getattr(arg, "grad_fn", None) for arg in self.call.by_name().values()}
        settings = {_private.FUNCTORCH + "donated_buffer": False} if kept else {}
        try:
            with torch.set_grad_enabled(self.has_grad_on), changed(settings), mode or nullcontext():
                result = function(*map(given, self.call.args), **{k: given(v) for k, v in self.call.kwargs.items()})
                with _private.unwatched():
                    results, changes = self.state.leaves(result, RESULT), self.state.changes()
                    # A tensor that was only written to lies where it lay.
                    placed = {k: v for k, v in (results | changes).items() if not self.state.is_saved_view(v)}
                    shared = overlaps(
                        placed, {k + " as it was given" * (k in placed): v for k, v in self.state.parts.items()}
                    )
                changes, shared = ({}, set()) if self.only_results else (changes, shared)
                seen = Observation(snapshot(results), snapshot(changes), {}, shared)
                seen.updates = self._updates(changes, seen.changes)
                seen.gradients = snapshot(self._gradients_if_any(results | changes, names, mode is self.state))
            return seen, result
        except BaseException:
            restores = True
            raise
        finally:
            if restores:
                self.state.restore()

    def _updates(self, live: dict[str, Any], read: dict[str, Any]) -> dict[str, Any]:
        """An optimizer's step is far smaller than the tolerance of the weight that it is added to."""
        with _private.unwatched():
            names = [
                name
                for name, value in live.items()
                if is_float(value) and value.itemsize > 1 and self.state.is_saved_view(value)
            ]
            return {UPDATE + name: read[name] - self.state.value_before(name) for name in names}

    def _gradients_if_any(self, values: dict[str, Any], names: dict[Tensor, str], is_first: bool) -> dict[str, Any]:
        try:
            return self._gradients(values, names)
        except RuntimeError as problem:
            if not is_first:
                raise
            self._takes_gradients = False
            self.warnings.append(f"eager gives no gradients of the result: {str(problem).partition('.')[0]}")
            return {}

    def _differences(self, seen: Observation, may_referee: bool = True) -> dict[Any, str]:
        """By the name of a value, or by a pair of names."""
        expected, found = self.expected, dict[Any, str]()
        for name in expected.results | seen.results:
            if name not in expected.results or name not in seen.results:
                found[name] = f"{name}: only {'eager' if name in expected.results else 'the other side'} gives it"
        pairs = {name: (value, seen.results[name]) for name, value in expected.results.items() if name in seen.results}
        for name in expected.changes | seen.changes:
            sides = [
                each.changes[name] if name in each.changes else self.state.value_before(name)
                for each in (expected, seen)
            ]
            # Dynamo leaves flags and notes of its own on objects.
            if isinstance(sides[1], Tensor) or (name in expected.changes and _is_number(sides[0])):
                pairs[name] = sides[0], sides[1]
        sums = [each.gradients | each.updates for each in (expected, seen)]
        for name, either in (sums[0] | sums[1]).items():
            zeros = torch.zeros_like(either)
            pairs[name] = sums[0].get(name, zeros), sums[1].get(name, zeros)
        for name, (right, given) in pairs.items():
            if name in self._ignored or _is_opaque(right):
                continue
            if not (figures := self.judge(name, right, given, may_referee)).passed:
                found[name] = f"{name}{' after the call' * (name in expected.changes | seen.changes)}: {figures.text}"
        for pair in sorted(expected.overlaps ^ seen.overlaps):
            found[pair] = f"{pair[0]} {ALIASING} {pair[1]} {'only' if pair in expected.overlaps else 'unlike'} in eager"
        return {name: text for name, text in found.items() if name not in self._ignored}

    def _repeat_eager(self) -> None:
        """A few tensors may vary with the order of a device's atomic sums, which the referee allows for. If the results
        or most writes vary, the call depends on something that cannot be put back, and the referee would be fooled."""
        varying = set(self._differences(self._observe(self.eager)[0], may_referee=False))
        tensors = {
            name for name, value in self.expected.values().items() if isinstance(value, Tensor) and UNNAMED not in name
        }
        written = tensors & self.expected.changes.keys()
        is_most = 2 * len(varying & written) > len(written)
        self._unsteady = min(
            (varying & self.expected.results.keys()) or (varying & written if is_most else ()), default=""
        )
        self._ignored = varying - tensors  # such as a timer

    def _verdict_on(self, seen: Observation) -> Ending:
        if not self._differences(seen, may_referee=False):
            return Ending("pass")
        if self._unsteady is None:
            self._repeat_eager()
        if self._unsteady:
            return Ending("invalid", f"eager itself gives another {self._unsteady} each time")
        differences = self._differences(seen)
        return Ending("mismatch", next(iter(differences.values()))) if differences else Ending("pass")

    def run(self, function: Callable[..., Any], compares: bool = True) -> Ending:
        ending = attempt(lambda: self._observe(function)[0])
        with _private.unwatched():
            return self._verdict_on(ending.result) if ending.passed and compares else ending

    def run_for_good(self, function: Callable[..., Any]) -> Ending:
        """If it passes, its effects stay and the ending has its result. If not, all is as before."""
        if not self.records_gradients:
            ending = attempt(lambda: self._observe(function, restores=False))
            if not ending.passed:
                return ending
            seen, result = ending.result
            with _private.unwatched():
                if not self._differences(seen, may_referee=False):
                    return Ending("pass", result=result)
                self.state.restore()  # the referee starts from there
                ending = self._verdict_on(seen)
        else:
            ending = self.run(function)  # its backward pass uses up the graph that the caller needs
        return attempt(lambda: self.call.on(function)) if ending.passed else ending

    def blank_results(self) -> list[str]:
        tensors = {name: value for name, value in self.expected.results.items() if isinstance(value, Tensor)}
        return [
            name
            for name, value in tensors.items()
            if value.is_floating_point() and not measure(value, value).finite_pairs
        ]

    def compared_nothing(self) -> bool:
        blank = self.blank_results()
        return not any(
            _is_number(v) and name not in blank for name, v in (self.expected.results | self.expected.changes).items()
        )

    def unseen_results(self) -> list[str]:
        return [name for name, value in self.expected.results.items() if _is_opaque(value)]


def eager_trial(eager: Callable[..., Any], model: Any, call: Call, rule: Rule, **more: Any) -> Trial:
    try:
        return Trial(eager, model, call, rule, **more)
    except Exception as problem:
        raise BadInput(
            f"the model fails in eager mode, so nothing can be blamed: {type(problem).__name__}: {problem}"
        ) from problem
