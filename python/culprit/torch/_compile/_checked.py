"""Compiled functions that check their calls, and heal themselves."""

import functools
import itertools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from ..._core import BadInput
from ..._failures import Ending, attempt, ending_of
from .. import _private
from .._cutting import copy_of
from .._marks import Mark
from .._observe import Call, Failed, Trial
from .._report import Options, Report
from .._settings import compiler_settings
from ._capture import Level
from ._compiler import OWN_OPTIONS, Compiler, Eagerly, with_backends
from ._find import blame_stale_graph, dressed_as, is_checking
from ._hunt import Hunt
from ._job import Job, Rehearsing
from ._rehearsal import warm_up

OPTIONS = Options(progress=False)
EAGERS_NUMBERS = {"fallback_random": True}  # or no call with dropout could be compared
OnReport = Callable[[Report], object]
# A watched script hears of every call that was due: its report, why it could not be checked, or None if it passed.
listeners: list[Callable[[Report | str | None], None]] = []


class Checked:
    """Calls `compiled`, and compares it with `eager`. After a failure it goes on with a plan that passed."""

    def __init__(
        self,
        eager: Callable[..., Any],
        compiled: Callable[..., Any],
        job_for: Callable[[Call], Job],
        model: Any,
        check_every: int,
        on_report: OnReport | None,
    ) -> None:
        if not isinstance(check_every, int) or check_every < 1:
            raise BadInput(f"check_every is {check_every!r}; expected a count of calls, from 1")
        self.eager, self.current, self.job_for, self.model = eager, compiled, job_for, model
        self.check_every, self.on_report, self.calls = check_every, on_report, itertools.count()
        self.reports: list[Report] = []
        self.marks: set[Mark] = set()
        self.level: Level = "aten"
        self.turn = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = Call(args, kwargs)
        # A second thread would see the state between two runs.
        with self.turn:
            is_due = next(self.calls) % self.check_every == 0
            if self.current is self.eager or is_checking.get():
                return call.on(self.current)
            token = is_checking.set(True)
            try:
                ending = self._checked(call) if is_due else None
            finally:
                is_checking.reset(token)
            if ending and ending.passed:
                return ending.result
            try:
                result = call.on(self.current)
            except Failed:  # a new graph, in a call that was not checked
                self.calls = itertools.count()
                return call.on(self.eager)
            if ending and ending.status == "invalid":
                _pass_over("call", ending.message)
            return result

    def _checked(self, call: Call) -> Ending:
        try:
            trial = Trial(self.eager, self.model, call, OPTIONS.rule)
        except Exception as problem:
            # A problem of the model's own reaches the caller from the run that follows.
            return Ending("invalid", ending_of(problem).message)
        ending = self._run(trial)
        if ending.passed:
            _tell(None)
        elif ending.status != "invalid":
            self._heal(trial, call, ending)
        return ending

    def _run(self, trial: Trial, for_good: bool = True) -> Ending:
        try:
            return (trial.run_for_good if for_good else trial.run)(self.current)
        except Failed as danger:
            return danger.ending
        except Exception as problem:
            trial.state.restore()
            return Ending("invalid", ending_of(problem).message)

    def _heal(self, trial: Trial, call: Call, failure: Ending) -> None:
        hunt = Hunt(self.job_for(call), self.marks, self.level)
        is_steady = not self._run(trial, for_good=False).passed
        if not (ending := attempt(lambda: hunt.take(trial))).passed:
            trial.state.restore()
            hunt.give_up(failure, "not_located")
            hunt.remarks.append(f"the search failed: {ending.message}")
        elif not hunt.first_failure and hunt.is_tipped:
            _tell(None)
            return
        elif not hunt.first_failure:
            blame_stale_graph(hunt, failure, is_steady)
        plan, self.marks, self.level = hunt.passing_plan(), hunt.marks, hunt.level
        self.current = (
            hunt.job.through(lambda compiler: plan(compiler.with_options(EAGERS_NUMBERS))) if plan else self.eager
        )
        healed = self.current
        report = hunt.report(lambda: healed)
        self.reports.append(report)
        _warn(f"torch.compile gets a call wrong, so some or all of it now runs in eager.\n{report}")
        _tell(report)
        if self.on_report:
            self.on_report(report)


def _tell(news: Report | str | None) -> None:
    for listener in listeners:
        listener(news)


def _pass_over(what: str, why: str) -> None:
    _tell(text := f"a compiled {what} could not be checked: {why}")
    _warn(text)


def _warn(text: str) -> None:
    """A filter that turns warnings into errors must not end the user's job."""
    try:
        warnings.warn(text, stacklevel=5)
    except UserWarning as warning:
        warnings.showwarning(warning, UserWarning, __file__, 0)


def _rehearsed(compiler: Compiler) -> Callable[..., Any]:
    compiler = compiler.with_options(EAGERS_NUMBERS)

    def backend(module: fx.GraphModule, examples: Any) -> Any:
        rehearsing = Rehearsing(settings, OPTIONS.timeout, every_run=False)
        try:
            return rehearsing.backend(compiler)(module, examples)
        finally:
            rehearsing.end()

    settings = compiler_settings()
    if not compiler.runs_only_eager_kernels:
        warm_up()
    return backend


def compile(model: Any = None, *, check_every: int = 1, on_report: OnReport | None = None, **options: Any) -> Any:
    """`torch.compile`, with each call compared with eager. What fails is searched, reported and healed.

    The result has `reports`, a list of what was found. `check_every=100` checks the first call and every hundredth.
    """
    if model is None:
        return functools.partial(compile, check_every=check_every, on_report=on_report, **options)
    subject = _private.torch_compile(model, **options)
    if options.get("disable") or isinstance(model, type):
        return subject
    compiled = with_backends(subject, _rehearsed)
    checked = Checked(
        Eagerly(model), compiled, lambda call: Job(model, subject, call, OPTIONS), model, check_every, on_report
    )

    def run(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return model(*args, **kwargs)
        return (subject if is_checking.get() else checked)(*args, **kwargs)

    return dressed_as(model, run, reports=checked.reports)


def checking_backend(
    module: fx.GraphModule, examples: Any, mode: str | None = None, options: dict[str, Any] | None = None, **_: Any
) -> Callable[..., Any]:
    """What `torch.compile(backend="culprit")` uses: Inductor, with each run of a graph checked.

    Its options are Inductor's, and `check_every` and `on_report` as for `culprit.torch.compile`.
    """
    check_every, on_report = ((options or {}).get(key) for key in OWN_OPTIONS)
    is_dynamic = any(isinstance(example, torch.SymInt) for example in examples)
    compiler = Compiler.of("culprit", mode, options, is_dynamic)
    if not (copied := attempt(lambda: copy_of(module))).passed:  # Inductor rewrites the graph that it is given
        _pass_over("graph", copied.message)
        return compiler(module, examples)
    original = copied.result
    try:
        compiled = _rehearsed(compiler)(module, examples)
    except (Exception, Failed) as problem:
        if isinstance(problem, Exception) and _private.is_signal_to_dynamo(problem):
            raise
        compiled = functools.partial(_raise, problem)

    def job_for(call: Call) -> Job:
        subject = _private.torch_compile(original.forward, backend="eager", dynamic=compiler.dynamic)
        forget = functools.partial(_private.forget_compiled, original.forward)
        return Job(original, subject, call, OPTIONS, compiler, forget)

    return Checked(original, compiled, job_for, None, 1 if check_every is None else check_every, on_report).__call__


def _raise(problem: BaseException, *_: Any) -> None:
    raise problem


vars(checking_backend)["checks_inductor"] = True
