"""From a model to the stage that fails, and on to the culprits in each of its graphs."""

import linecache
from dataclasses import dataclass, field

import torch

from .._fork import in_fork
from ._capture import capture
from ._heal import Mark, healing_backend
from ._job import Job, inductor_settings, packed, unpacked
from ._observe import module_of
from ._search import GraphSearch, Outcome


@dataclass
class Findings:
    verdict: str = "unexplained"
    stage: str | None = None
    failure: str = ""
    probes: int = 1
    level: str = "aten"
    cure: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    remark: str = ""

    def marks(self) -> set[Mark]:
        return {mark for outcome in self.outcomes for mark in outcome.eager}

    def text(self) -> str:
        if self.verdict == "clean":
            return "clean: the compiled model agrees with eager"
        if not self.stage:
            return f"unexplained: nothing was checked, since {self.failure.removeprefix('invalid: ')}"
        lines = [f"{self.verdict}: the first stage that fails is {self.stage}", f"whole model: {self.failure}"]
        lines += [f"cure: the whole model passes with torch._inductor.config.{setting}" for setting in self.cure]
        for number, culprit in enumerate((found for outcome in self.outcomes for found in outcome.culprits), 1):
            lines.append(f"culprit {number}: " + ", ".join(f"{node.name} ({node.op})" for node in culprit.nodes))
            for frame in dict.fromkeys(frame for node in culprit.nodes for frame in _users_frame(node.source)):
                file, _, line = frame.rpartition(":")
                lines.append(f"  {frame}: {linecache.getline(file, int(line)).strip()}")
        for outcome in self.outcomes:
            lines.append("in its graph:")
            lines += [f"  {line}" for line in outcome.text.splitlines() if not line.startswith(("next:", "cure:"))]
        return "\n".join([*lines, self.remark])


def _users_frame(frames: list[str]) -> list[str]:
    return ([frame for frame in frames if not frame.startswith(torch.__path__[0])] or frames)[-1:]


def _search_graphs(job: Job, found: Findings, level: str) -> list[Outcome]:
    """It changes the model's buffers, so it runs in a fork."""
    failed = {}
    for call in capture(job, level):
        left = None if job.max_probes is None else job.max_probes - found.probes
        if call.outline in failed or not call.outline.ops or (left is not None and left <= 0):
            continue
        outcome = GraphSearch(job, call).run(left)
        found.probes += outcome.document["probes"]
        if outcome.document["verdict"] != "clean":
            failed[call.outline] = outcome
    return list(failed.values())


def warm_up(job: Job) -> None:
    """What a first compile sets up, each fork would set up again."""
    if job.backend == "inductor":
        with inductor_settings([]), torch.no_grad():
            torch.compile(lambda x: x + 1)(torch.ones(4))
    torch.compiler.reset()


def hunt(job: Job) -> Findings:
    for part in module_of(job.model).modules():
        part._compiled_call_impl = None  # or it would keep the backend that `compile` gave it
    expected, found = job.eager(), Findings()
    warm_up(job)
    found.failure = job.failure(lambda: job.compiled(job.backend), expected, [])
    if not found.failure:
        return Findings("clean")
    if found.failure.startswith("invalid"):
        return found
    stages = {"Dynamo": "eager", "AOTAutograd": "aot_eager"}
    fails = (stage for stage, name in stages.items() if job.failure(lambda: job.compiled(name), expected, []))  # noqa: B023
    found.stage = next(fails, "the compiler")
    # A pass that works on Dynamo's graph finds nothing to do in an ATen graph.
    levels = {"Dynamo": [], "AOTAutograd": ["dynamo"]}.get(found.stage, ["aten", "dynamo"])
    for level in levels:
        found.level = level
        status, result, *_ = in_fork(
            lambda: (_search_graphs(job, found, found.level), found.probes), None, packed, unpacked
        )
        if status != "pass":
            found.remark = f"the graphs could not be searched: {result}"
            continue
        found.outcomes, found.probes = result
        if found.outcomes:
            break
    if not found.outcomes:
        found.remark = found.remark or "no graph fails by itself, so no node is named"
        return found

    cure = sorted({setting for outcome in found.outcomes for setting in outcome.document.get("cure", [])})
    found.cure = cure if cure and not job.failure(lambda: job.compiled(job.backend), expected, cure) else []
    healed = healing_backend(found.level, found.marks(), job.backend)
    verdicts = {outcome.document["verdict"] for outcome in found.outcomes}
    found.probes += 1
    if failure := job.failure(lambda: job.compiled(healed), expected, []):
        found.remark = f"the model still fails with those ops in eager: {failure}"
    elif "unexplained" not in verdicts:
        found.verdict = "found" if "found" in verdicts else "drift"
        found.remark = "proof: the whole model passes with those ops in eager, as healed() runs it"
    return found
