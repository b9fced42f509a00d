"""What the hunts against a file, another model and a converter share: the calls, and their report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from ..._compare import Rule
from ..._failures import Ending, attempt
from .._observe import CLEAN_RUNS, RESULT, Call, Failed, eager_trial
from .._places import users_frames_in, with_its_line
from .._report import Options, Outcome, Report, counted, indented, lines_about, report_from, summary_of
from ._capture import Exported, giving_tensors, tensors_in
from ._pair_search import in_dtype_of

EXPORT_STAGE = "torch.export"
# From a call and the model's named results: the other side's, with None for those that it lacks.
Results = Callable[[Call, list[tuple[str, Any]]], list[Any]]


class Sample:
    """One call, with the model's results."""

    def __init__(self, model: Callable[..., Any], call: Call, rule: Rule) -> None:
        def eager(*args: Any, **kwargs: Any) -> list[Any]:
            named = list(tensors_in(model(*args, **kwargs)))
            self.names = [name for name, _ in named]
            return [tensor for _, tensor in named]

        with torch.no_grad():
            self.call, self.trial = call, eager_trial(eager, model, call, rule, only_results=True)
        self.expected = [(name, self.trial.expected.results[f"{RESULT}[{i}]"]) for i, name in enumerate(self.names)]
        self.lacking: list[int] = []

    def run(self, results: Results, runs: int = 1) -> Ending:
        def other(*args: Any, **kwargs: Any) -> list[Any]:
            given = results(Call(args, kwargs), self.expected)
            self.lacking = [i for i, each in enumerate(given) if each is None]
            pairs = zip(self.expected, given, strict=True)
            return [right if each is None else in_dtype_of(right, each) for (_, right), each in pairs]

        try:
            endings = (self.trial.run(other) for _ in range(runs))
            return next((ending for ending in endings if not ending.passed), Ending("pass"))
        except Failed as failure:
            return failure.ending

    def run_function(self, function: Callable[..., Any]) -> Ending:
        return self.run(lambda call, _: call.on(giving_tensors(function)))

    def captured(self, capture: Callable[[], Exported]) -> Ending:
        """The export leaves the model as it was, and must agree with it."""
        try:
            ending = attempt(capture)
        finally:
            self.trial.state.restore()
        if ending.passed and not (same := self.run_function(ending.result.run)).passed:
            return same
        return ending

    def obstacle(self) -> str:
        """Why nothing can be compared, if so."""
        if self.trial.state.draws_numbers:
            return "the model draws random numbers; expected one in eval mode"
        blank = {*self.trial.blank_results(), *(f"{RESULT}[{i}]" for i in self.lacking)}
        return "no result holds a finite number on both sides" if len(blank) >= len(self.expected) else ""


@dataclass
class Findings:
    subject: str  # what the model is held against
    options: Options
    stage: str | None = None
    failure: str = ""
    outcomes: list[Outcome] = field(default_factory=list)
    cure: list[str] = field(default_factory=list)
    leads: list[str] = field(default_factory=list)  # what to read before the culprits
    remarks: list[str] = field(default_factory=list)
    probes: int = 0
    reason: str = ""  # if it is unexplained whatever the searches say

    @property
    def probes_left(self) -> int | None:
        return None if self.options.max_probes is None else max(0, self.options.max_probes - self.probes)

    def note_failure(self, ending: Ending, number: int, count: int) -> None:
        self.failure = self.failure or (f"in call {number} of {count}, " if count > 1 else "") + summary_of(ending)

    def note_export_failure(self, ending: Ending) -> None:
        self.reason = "not_located"
        frames = users_frames_in(ending.log)[-1:]
        self.remarks += [
            f"torch.export gives no graph that agrees with eager: {summary_of(ending)}",
            *(f"  from {with_its_line(frame)}" for frame in frames),
        ]

    def note_clean(self, samples: list[Sample], tolerance: str) -> None:
        first = samples[0]
        calls = counted(len(samples), "call")
        results = f"{len(first.expected) - len(first.lacking)} of {counted(len(first.expected), 'result')}"
        self.remarks.append(f"covered: {results} of {calls}, each run {CLEAN_RUNS} times{tolerance}")
        self.remarks += [
            f"warning: {name} holds no finite number" for each in samples for name in each.trial.blank_results()
        ]
        self.remarks += [f"warning: the other side lacks {RESULT}[{i}] {first.expected[i][0]}" for i in first.lacking]
        if obstacle := next(filter(None, (each.obstacle() for each in samples)), ""):
            self.reason, self.remarks = "nothing_compared", [f"nothing was checked, since {obstacle}"]

    def add(self, outcome: Outcome) -> None:
        self.probes += outcome.document["probes"]
        if outcome.document["verdict"] == "clean":
            self.reason = "not_located"
            self.remarks.append("the graph passes when it is run from its parts, so no node is named")
        else:
            self.outcomes.append(outcome)

    def verdict(self) -> str:
        verdicts = {outcome.document["verdict"] for outcome in self.outcomes}
        if self.reason or "unexplained" in verdicts:
            return "unexplained"
        return "found" if "found" in verdicts else "drift" if verdicts else "clean"

    def report(self, healed: Callable[[], Any], **more: Any) -> Report:
        verdict = self.verdict()
        relation = "differs from" if self.failure else "was held against" if self.reason else "agrees with"
        opening = (
            f"the first stage that fails is {self.stage}" if self.stage else f"{self.subject} {relation} the model"
        )
        lines = [f"{verdict}: {opening}", self.failure and f"whole model: {self.failure}", *self.leads]
        lines += [f"cure: the whole model passes if it is exported after this line:\n  {line}" for line in self.cure]
        lines += lines_about(self.outcomes)
        lines += [line for outcome in self.outcomes for line in ("in its graph:", *indented(outcome))]
        more |= {"cure": self.cure, "stage": self.stage, "_reason": self.reason, "_timeout": self.options.timeout}
        return report_from(
            verdict, [*lines, *dict.fromkeys(self.remarks)], self.outcomes, self.probes, _healed=healed, **more
        )
