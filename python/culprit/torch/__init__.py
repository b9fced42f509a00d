"""Names the ops, and the source lines, that torch.compile gets wrong."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .. import _report
from .._compare import rule_for
from .._core import BadInput, Error
from .._fork import in_fork
from ._heal import healing_backend
from ._hunt import Findings, hunt
from ._job import Backend, Job, packed, unpacked
from ._observe import module_of, tensors_in

__all__ = ["Report", "checking_backend", "find"]


@dataclass(repr=False)
class Report(_report.Report):
    stage: str | None  # the first that fails: "Dynamo", "AOTAutograd" or "the compiler"
    _job: Job
    _findings: Findings

    def save_reproducers(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes N/repro.py for each culprit, to a new or empty folder, runs each once, and gives those files."""
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise BadInput(f"{os.fspath(folder)!r} is not empty; expected a new or empty folder")
        reproducers = [each for outcome in self._findings.outcomes for each in outcome.reproducers]
        for number, reproducer in enumerate(reproducers, 1):
            reproducer.save(Path(folder, str(number)), self._job.timeout)
        return [Path(folder, str(number + 1), "repro.py") for number in range(len(reproducers))]

    def healed(self) -> Callable[..., Any]:
        """The model, compiled but for the culprits. If nothing was seen to pass, it is the model as it is."""
        job, found = self._job, self._findings
        if self.verdict == "unexplained":
            return job.model
        return job.compiled(job.backend if self else healing_backend(found.level, found.marks(), job.backend))


def find(
    model: Callable[..., Any] | torch.export.ExportedProgram,
    args: Sequence[Any] | torch.Tensor = (),
    backend: Backend = "inductor",
    dynamic: bool = False,
    gradients: bool = False,
    *,
    kwargs: Mapping[str, Any] | None = None,
    rule: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
    timeout: float = 600,
    max_probes: int | None = None,
    progress: bool = True,
) -> Report:
    """Compares `torch.compile(model, backend=backend, dynamic=dynamic)` with eager, and searches for the cause.

    All of it runs in copies of this process, so the model, its inputs and the caller survive whatever happens.
    """
    call = model.module() if isinstance(model, torch.export.ExportedProgram) else getattr(model, "_orig_mod", model)
    call = torch._dynamo.eval_frame.innermost_fn(call)
    given = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    weights = list(module_of(call).parameters())
    for tensor in tensors_in((given, kwargs, weights)):
        if tensor.device.type != "cpu":
            raise BadInput(f"a tensor is on {tensor.device}, which a forked process cannot use; expected the CPU")
    torch._dynamo.lookup_backend(backend)
    autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    chosen = rule_for(rule, rtol, atol, threshold)
    job = Job(
        call, given, dict(kwargs or {}), backend, dynamic, gradients, chosen, timeout, max_probes, progress, autocast
    )
    status, found, *log = in_fork(lambda: hunt(job), None, packed, unpacked)
    if status != "pass":
        if found.startswith("BadInput: "):
            raise BadInput(found.partition(": ")[2])
        raise Error("\n".join([found, *log]))
    culprits = [culprit for outcome in found.outcomes for culprit in outcome.culprits]
    pages, details = [each.page for each in found.outcomes], [each.document for each in found.outcomes]
    return Report(
        found.verdict, found.probes, culprits, found.cure, found.text(), pages, details, found.stage, job, found
    )


def checking_backend(module: torch.fx.GraphModule, examples: Sequence[Any], **_: Any) -> Callable[..., Any]:
    """What `torch.compile(backend="culprit")` uses: Inductor, checked on a graph's first call, and healed."""
    placeholders = module.graph.find_nodes(op="placeholder")
    dynamic = any(isinstance(node.meta.get("example_value"), torch.SymInt) for node in placeholders)
    chosen: list[Callable[..., Any]] = []

    def run(*args: Any) -> Any:
        if not chosen:
            gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(args))
            report = find(module, args, dynamic=dynamic, gradients=gradients)
            if not report:
                warnings.warn(
                    f"Inductor gets a graph wrong, so some or all of it runs in eager.\n{report}", stacklevel=2
                )
            chosen.append(report.healed())
        return chosen[0](*args)

    return run
