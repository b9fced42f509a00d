"""The mode that checks each op as the program runs it."""

import math
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from ..._failures import attempt, ending_of
from .. import _private
from .._memory import CPU, Scratch, copies, is_capturing, is_plain, is_usable, is_wrapper
from .._ops import draws_numbers, is_float, only_views, tensors_among
from .._places import users_frame
from ._call import OpCall, Sample, family_of
from ._check import Check
from ._findings import Fatal, Findings, Journal, Kind, Suspect
from ._habits import Habits
from ._reference import NOT_UNIQUE, NoReference, has_narrow_numbers, run_by_reference
from ._sites import Sites
from ._stand_ins import reader_of_notes
from ._taints import Origin, Taints
from ._underflows import Underflows

# Collectives, and whatever else does more than compute, must run once.
OTHER_SPACES = ("c10d", "_c10d_functional", "_dtensor", "symm_mem", "profiler", "prim", "inductor")
WITHOUT_NUMBERS = (
    "empty",
    "new_empty",
    "_efficientzerotensor",
    "record_stream",
    "is_",
    "sym_",
    "_pin_memory",
    "_assert",
    "resize",
    "set",
    "_has_",
    "_use_",
    "_cudnn_rnn_flatten_weight",
    "_cudnn_init_dropout_state",
)
SECONDS_BETWEEN_NEWS = 2


@cache
def _computes(op: Any) -> bool:
    return not (only_views(op) or op.namespace in OTHER_SPACES or family_of(op).startswith(WITHOUT_NUMBERS))


def _has_nan(value: Any) -> bool:
    if not is_plain(value) or not is_float(value) or value.itemsize == 1:
        return isinstance(value, float) and math.isnan(value)
    return math.isnan(value.sum()) and bool(value.isnan().any())


class Watch:
    """`on_loss` is called when an op has taken its device down, before the error goes to the program."""

    def __init__(
        self,
        findings: Findings,
        journal: Journal | None = None,
        progress: bool = True,
        on_loss: Callable[[], None] = lambda: None,
    ) -> None:
        self.findings, self.journal, self.on_loss = findings, journal, on_loss
        self.is_due = True
        self.sites, self.taints, self.habits = Sites(), Taints(), defaultdict[str, Habits](Habits)
        self._underflows, self._small_origins = Underflows(), WeakValueDictionary[Any, Origin]()
        self._scratch = Scratch(), Scratch()
        self._misled: set[str | None] = set()  # backward ops whose forward op has left them wrong notes
        self._process, self._turn = os.getpid(), threading.RLock()
        self._shows_progress = progress and sys.stderr is not None and sys.stderr.isatty()
        self._next_news = time.monotonic() + SECONDS_BETWEEN_NEWS

    def mode(self) -> _private.Mode:
        """One for each thread."""
        return _Watching(self)

    def on_call(self, call: OpCall) -> Any:
        name = str(call.op)
        if not (self.is_due or name in self.findings.fatal) or os.getpid() != self._process:
            return call.run()
        self.sites.note_forward()
        operands = call.operands()
        if not _computes(call.op) or self.findings.is_device_lost or getattr(call.device(), "type", "") == "meta":
            return call.run()
        if is_capturing(call.device()):
            self.findings.passed_over.add("the ops of a captured graph could not be checked, since they run unseen")
            return call.run()
        if any(map(is_wrapper, operands)):
            return NotImplemented  # the subclass turns it into ops that come here
        with self._turn, _private.unwatched():
            self.taints.note_scaler(call)
            if call.device() or has_narrow_numbers(call) or self.taints.on(operands) or self._underflows.on(operands):
                return self._checked(call, name)
            had_nan = any(map(_has_nan, call.written()))
            result = call.run()
            if not had_nan:
                self._look_for_nan(
                    call,
                    [t for t in operands if not any(t is w for w in call.written())],
                    tensors_among(result),
                    tensors_among(result),
                )
            return result

    def _checked(self, call: OpCall, name: str) -> Any:
        check, findings = Check(call, self._scratch), self.findings
        is_suspect = bool(check.device) or has_narrow_numbers(call)
        findings.calls[name] += is_suspect
        if is_suspect:
            findings.places.add(check.device.type if check.device else "the CPU in half precision")
        self._tell_news()
        if fatal := findings.fatal.get(name):
            if findings.calls[name] in (1, fatal.call):
                self._blame_fatal(check, fatal)
            self._misled.add(reader_of_notes(name))
            return run_by_reference(call)
        if name in self._misled and not draws_numbers(*call):
            return run_by_reference(call)
        self._in_flight(f"{name} {findings.calls[name]}" if is_suspect else "")
        try:
            result = check.run()
        except Exception as problem:
            self._in_flight()
            if not self._is_the_ops_fault(check, problem):
                raise
            return run_by_reference(call)
        self._in_flight()
        if is_suspect and not self._is_right(check) and not check.put_right():
            check.undo()
            return run_by_reference(call)
        self._follow_numbers(check)
        return result

    def _is_right(self, check: Check) -> bool:
        name = str(check.call.op)
        ending = attempt(check.difference)
        if not ending.passed or check.call.family in NOT_UNIQUE:
            check.is_compared = False
            self.findings.unchecked.add(name)
        elif ending.result:
            self._blame(check, "mismatch", ending.result.text)
        else:
            self.habits[name].note_pass(check.before)
        return not ending.result

    def _is_the_ops_fault(self, check: Check, problem: Exception) -> bool:
        """An error that the CPU has too is the program's own. Raises the CPU's if the device's would mislead."""
        if not check.device or isinstance(problem, torch.OutOfMemoryError):
            return False
        is_lost = not is_usable(check.device)
        try:
            expected = tensors_among(check.expected)
        except NoReference:
            return False
        except Exception as own:
            if is_lost:
                raise own from problem
            return False
        if not is_lost:
            # The device may lack the very dtype, or the operands may lie on two devices.
            is_mixed = (
                len({each.device for each in check.operands if each.dim()}) > 1 and "copy" not in check.call.family
            )
            if (
                is_mixed
                or not attempt(
                    lambda: [torch.empty(1, dtype=each.dtype, device=check.device) for each in expected]
                ).passed
            ):
                return False
            check.undo()
        message = ending_of(problem).message
        self._blame(check, "error", message)
        if is_lost:
            self.findings.is_device_lost = True
            self.findings.fatal[str(check.call.op)] = Fatal(self.findings.calls[str(check.call.op)], message)
            self.save()
            self.on_loss()
        return not is_lost

    def _suspect(self, call: OpCall, before: list[Tensor], kind: Kind, message: str) -> Suspect:
        name = str(call.op)
        set_apart = self.habits[name].set_apart(before, call.operand_names())
        return Suspect(name, kind, message, Sample.of(call, before), self.findings.calls[name], set_apart)

    def _blame(self, check: Check, kind: Kind, message: str) -> None:
        """One sample is kept for each op and line."""
        site = self.sites.current()
        key = str(check.call.op), *users_frame(list(site.source))
        self._misled.add(reader_of_notes(key[0]))
        if is_new := key not in self.findings.suspects:
            self.findings.suspects[key] = self._suspect(check.call, check.before, kind, message)
        self.findings.suspects[key].seen_at(site)
        if is_new:
            self.save()

    def _blame_fatal(self, check: Check, fatal: Fatal) -> None:
        """The first call stands in until the fatal one comes, which a program need not reach again."""
        name, suspects = str(check.call.op), self.findings.suspects
        if not any(each.op == name and each.kind != "crash" for each in suspects.values()):
            suspects[name,] = self._suspect(check.call, check.before, "crash", fatal.message)
            suspects[name,].seen_at(self.sites.current())
            self.save()

    def _origin(self, call: OpCall, before: list[Tensor], kind: Kind, message: str) -> Origin:
        site = self.sites.current()
        key = kind, str(call.op), site.source[-1:], site.module
        # Underflows are many, so one is remembered only while its zeros last.
        known = self._small_origins if kind == "underflow" else self.taints.origins
        if not (origin := known.get(key)):
            origin = known[key] = Origin(self._suspect(call, before, kind, message), self.taints.is_at_gradients())
        origin.suspect.seen_at(site)
        return origin

    def _follow_numbers(self, check: Check) -> None:
        known = self.taints.on(check.operands)
        if not known and self.taints.has_scaler and self.taints.is_at_gradients():
            return
        if known:
            self.taints.follow(check)
        blown_up = self._underflows.follow(check, partial(self._origin, check.call, check.before, "underflow"))
        for tensor, origins, wide in blown_up:
            self.taints.origins |= {key: each for key, each in self._small_origins.items() if each in origins}
            self.taints.mark(tensor, origins | self.taints.on([tensor]), wide)
        made = [i for i in check.made() if is_float(check.actual[i]) and check.actual[i].itemsize > 1]
        if blown_up or all(math.isfinite(check.actual[i].sum()) for i in made):
            return
        if not known and (overflow := check.overflow()):
            origin = self._origin(check.call, check.before, "overflow", overflow.text)
            self.taints.mark(check.live[overflow.index], {origin}, overflow.expected)
        self._look_for_nan(check.call, check.before, [check.actual[i] for i in made], [check.live[i] for i in made])

    def _look_for_nan(self, call: OpCall, read: list[Tensor], on_host: list[Tensor], live: list[Tensor]) -> None:
        spoilt = [tensor for tensor, seen in zip(live, on_host, strict=True) if _has_nan(seen)]
        numbers = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, float)]
        if spoilt and not any(map(_has_nan, [*read, *numbers])):
            before = read if len(read) == len(call.operands()) else copies(call.operands(), CPU)
            origin = self._origin(call, before, "nan", "it makes NaN of operands that hold none")
            for tensor in spoilt:
                self.taints.mark(tensor, {origin} | self.taints.on([tensor]))

    def _in_flight(self, text: str = "") -> None:
        if self.journal:
            self.journal.note(text)

    def _tell_news(self) -> None:
        if self._shows_progress and time.monotonic() > self._next_news:
            self._next_news = time.monotonic() + SECONDS_BETWEEN_NEWS
            count = len(self.findings.suspects)
            print(
                f"culprit: {self.findings.calls.total():,} ops checked, {count} in doubt\033[K",
                end="\r",
                file=sys.stderr,
                flush=True,
            )

    def save(self) -> None:
        if self.journal and os.getpid() == self._process:
            self.journal.save(self.findings)

    def end(self) -> None:
        """Only now is it known which overflows and NaNs did harm."""
        self.is_due = False
        harmful = [origin for origin in self.taints.origins.values() if self.taints.is_harmful(origin)]
        self.findings.suspects |= {key: each.suspect for key, each in self.taints.origins.items() if each in harmful}
        rest = [each for each in self.taints.origins.values() if each not in harmful and not self.taints.is_meant(each)]
        self.findings.harmless_nan = next((each.suspect for each in rest if each.suspect.kind == "nan"), None)
        if self._shows_progress:
            print("\033[K", end="", file=sys.stderr, flush=True)
        self.save()


class _Watching(_private.Mode):
    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch = watch

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.watch.on_call(OpCall(op, args, kwargs))
