"""The ways in which one call of a model is checked against torch.compile."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch

from ..._failures import Ending, attempt
from .. import _private
from .._observe import Call, Trial, eager_trial
from .._report import Options, Report
from ._compiler import Compiler, Eagerly
from ._hunt import Hunt
from ._job import Job
from ._rehearsal import warm_up

# While a model is checked, the checked functions inside it must not check themselves.
is_checking: ContextVar[bool] = ContextVar("is_checking", default=False)


def dressed_as(model: Any, function: Callable[..., Any], **attributes: Any) -> Any:
    """What torch.compile would give for the model, except that a call goes to the function."""
    if isinstance(model, torch.nn.Module):
        dressed = _private.torch_compile(model, backend="eager")
        dressed.forward = function
    else:
        dressed = functools.wraps(model, updated=())(lambda *args, **kwargs: function(*args, **kwargs))
    vars(dressed).update(attributes)
    return dressed


def trials_of(model: Any, eager: Eagerly, call: Call, gradients: bool | None, options: Options) -> list[Trial]:
    """Inference, and training if the call records gradients. A call that needs them has only the second."""
    if gradients is not None or not torch.is_grad_enabled():
        with torch.set_grad_enabled(bool(gradients)):
            return [eager_trial(eager, model, call, options.rule)]
    training = eager_trial(eager, model, call, options.rule)
    with torch.no_grad():
        inference = attempt(lambda: Trial(eager, model, call, options.rule))
    if not inference.passed:
        return [training]
    is_alike = training.expected.values().keys() == inference.result.expected.values().keys()
    return [inference.result] if is_alike and not training.records_gradients else [inference.result, training]


def blame_stale_graph(hunt: Hunt, failure: Ending, is_steady: bool) -> None:
    """For a failure of what was compiled earlier, where a new compile passes."""
    hunt.give_up(failure, "not_located")
    if is_steady:
        hunt.stage = "Dynamo"
        hunt.remarks = ["a new compile passes, so Dynamo has reused a graph that no longer fits: a guard is missing"]
    else:
        hunt.remarks = ["it did not fail again"]


def healed_by(hunt: Hunt, eager: Callable[..., Any]) -> Callable[..., Any]:
    plan = hunt.passing_plan()
    return hunt.job.through(plan) if plan else eager


def _hunt(job: Job, trials: list[Trial], was_compiled: bool) -> Hunt:
    hunt = Hunt(job)
    for trial in trials:
        # Only graphs that have run before: a new one goes to the worker first.
        earlier = Ending("pass")
        if was_compiled and not job.instead and not trial.state.draws_numbers:
            with torch.compiler.set_stance("eager_on_recompile"):
                earlier = trial.run(job.subject)
                is_steady = earlier.passed or not trial.run(job.subject).passed
        hunt.take(trial)
        if not hunt.first_failure and not earlier.passed:
            blame_stale_graph(hunt, earlier, is_steady)
        if hunt.left:
            break
    return hunt


def find_in_compile(
    model: Callable[..., Any],
    call: Call,
    asked: dict[str, Any],
    dynamic: bool | None,
    gradients: bool | None,
    options: Options,
) -> Report:
    """`asked` has those of the backend, the mode and the options that the user gave."""
    compiler = Compiler.of(asked.get("backend", "inductor"), asked.get("mode"), asked.get("options"), dynamic)
    _private.backend_named(compiler.backend)
    if not compiler.runs_only_eager_kernels:
        warm_up()
    eager, token = Eagerly(model), is_checking.set(True)
    try:
        trials = trials_of(model, eager, call, gradients, options)
        hunts = []
        if _private.is_compiled(model) or (eager.passed_by and not asked):
            hunts.append(_hunt(Job(model, model, call, options, compiler if asked else None), trials, True))
        if not _private.is_compiled(model) and not (hunts and hunts[0].first_failure):
            subject = _private.torch_compile(model, dynamic=dynamic, **asked)
            hunts.append(_hunt(Job(model, subject, call, options), trials, False))
    finally:
        is_checking.reset(token)
    hunt = hunts[-1]

    def healed() -> Any:
        if not hunt.first_failure and not hunt.job.instead:
            return hunt.job.subject
        if not hunt.passing_plan() and not eager.passed_by and not _private.is_compiled(model):
            return model
        return dressed_as(model, healed_by(hunt, eager))

    return hunt.report(healed)
