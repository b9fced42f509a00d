"""Watching one call, or a block."""

import functools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from ..._core import BadInput
from ..._failures import attempt
from ..._worker import WORKER, CannotSend
from .._observe import Call, Trial
from .._reachable import Reachable
from .._report import Options, Report
from ._findings import Findings, Journal
from ._heal import heal
from ._restarts import until_it_survives
from ._threads import in_all_threads
from ._verdict import report_on
from ._watch import Watch


def _watch_call(watching: Watch, function: Callable[..., Any], call: Call, has_grad_on: bool) -> None:
    """A trial adds the backward pass, and puts the state back."""
    with watching.mode(), torch.set_grad_enabled(has_grad_on):
        ending = attempt(lambda: Trial(function, function, call, Options.rule))
    watching.findings.own_failure = "" if watching.findings.is_device_lost else ending.message
    watching.end()


def _rehearse(folder: Path, function: Callable[..., Any], call: Call, has_grad_on: bool) -> bool:
    with closing(Journal(folder)) as journal:
        findings = journal.load()
        _watch_call(Watch(findings, journal, progress=False), function, call, has_grad_on)
    return findings.is_device_lost


def find_in_eager(function: Callable[..., Any], call: Call, gradients: bool | None, options: Options) -> Report:
    has_grad_on = torch.is_grad_enabled() if gradients is None else gradients

    def in_worker(journal: Journal) -> str:
        with suppress(CannotSend):
            ending = WORKER.run(
                functools.partial(_rehearse, journal.folder, function, call, has_grad_on), options.timeout
            )
            if ending.result:
                WORKER.stop()
            return ending.message if ending.is_fatal else ""
        return ""

    # The worker shows which ops would take this process or its device down.
    tensors = Reachable({"": function, **call.by_name()}).of_type(torch.Tensor)
    has_device = torch.accelerator.is_available() or any(not tensor.is_cpu for _, tensor in tensors)
    findings = until_it_survives(in_worker, lambda _: None).for_next_run() if has_device else Findings()
    findings.remarks = []
    _watch_call(Watch(findings, progress=options.progress), function, call, has_grad_on)
    if findings.own_failure and not findings.suspects:
        raise BadInput(f"the call fails for a reason of its own, so nothing can be blamed: {findings.own_failure}")
    report = report_on(findings, options)

    def healed(*args: Any, **kwargs: Any) -> Any:
        with heal(report):
            return function(*args, **kwargs)

    report._healed = lambda: healed if report.culprits else function
    return report


@contextmanager
def watch(*, timeout: float = Options.timeout, progress: bool = True) -> Iterator[Report]:
    """Checks each op of the block: on a device against the CPU, and in half precision against float32.

    The block is given the right value wherever an op goes wrong. The report is filled in when the block ends.
    """
    report, findings = Report("unexplained", 0, [], [], "unexplained: the block has not ended", [], []), Findings()
    watching = Watch(findings, progress=progress)
    try:
        with in_all_threads(watching.mode):
            yield report
    except KeyboardInterrupt:
        findings.is_interrupted = True
        raise
    except Exception as problem:
        findings.own_failure = "" if findings.is_device_lost else f"{type(problem).__name__}: {problem}"
        raise
    finally:
        watching.end()
        vars(report).update(vars(report_on(findings, Options(timeout=timeout, progress=progress))))
