"""From a model to the stage that fails, and on to the culprits in each of its graphs."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from ..._failures import Ending
from .. import _private
from .._cutting import Outline, sources_behind
from .._graph_search import Focus, GraphSearch, fails_alike
from .._judge import DEFAULT_RULE
from .._marks import Mark, marked_ops
from .._memory import copies
from .._observe import ALIASING, CLEAN_RUNS, Trial
from .._places import with_its_line
from .._report import Outcome, Report, counted, indented, lines_about, report_from, summary_of
from .._settings import autocast_settings, changed, without_autocast
from .._target import Target
from ._capture import Level, at_level
from ._compiler import Compiler, Replacement
from ._departure import first_departure
from ._heal import healing_backend
from ._job import Coverage, Job, as_asked
from ._tipping import only_rounding_differs

STAGES = {"Dynamo": "eager", "AOTAutograd": "aot_eager"}
# A pass that works on Dynamo's graph finds nothing to do in an ATen graph.
LEVELS: dict[str, list[Level]] = {"Dynamo": [], "AOTAutograd": ["dynamo"], "the compiler": ["aten", "dynamo"]}
LISTED_REASONS = 3


class Hunt:
    """It takes one way of calling the model after another, each with the culprits so far in eager."""

    def __init__(self, job: Job, marks: set[Mark] | None = None, level: Level = "aten") -> None:
        self.job, self.marks, self.level = job, set(marks or ()), level
        self.probes = 0
        self.stage: str | None = None
        self.first_failure: Ending | None = None
        self.left: Ending | None = None  # the failure that nothing has healed
        self.outcomes: list[Outcome] = []
        self.cure: list[str] = []
        self.covered: list[str] = []
        self.remarks: list[str] = []
        self.reason = ""
        self.is_tipped = False

    @property
    def probes_left(self) -> int | None:
        most = self.job.options.max_probes
        return None if most is None else max(0, most - self.probes)

    def plan(self) -> Replacement:
        level, marks = self.level, set(self.marks)
        return (lambda compiler: healing_backend(level, marks, compiler)) if marks else as_asked

    def take(self, trial: Trial) -> None:
        failure, own_numbers = self._run_plan(trial)
        if failure.status == "mismatch" and not self.marks and self._is_tipped(trial, failure.result):
            self.remarks.append(
                "warning: each run of a graph was as near to float64 as eager's, but rounding has tipped a choice "
                f"between the graphs, so there is a {summary_of(failure)}"
            )
            failure, self.is_tipped = replace(failure, status="pass"), True
        if failure.passed:
            self._note_coverage(trial, failure.result)
        elif failure.status == "invalid":
            self.give_up(failure, "nothing_compared")
        else:
            self._explain(trial, failure, own_numbers)

    def give_up(self, failure: Ending, reason: str) -> None:
        self.left, self.reason = failure, reason
        self.first_failure = self.first_failure or failure

    def _run_plan(self, trial: Trial) -> tuple[Ending, bool]:
        self.probes += 1
        return self.job.run_as_the_user_does(trial, self.plan(), CLEAN_RUNS)

    def _is_tipped(self, trial: Trial, coverage: Coverage) -> bool:
        has_choices = coverage.runs > 1 or (coverage.runs and coverage.left_to_eager)
        return bool(has_choices) and self.job.options.rule == DEFAULT_RULE and only_rounding_differs(self.job, trial)

    def _note_coverage(self, trial: Trial, coverage: Coverage) -> None:
        seen = trial.expected
        counts = {"result": len(seen.results), "write": len(seen.changes), "gradient": len(seen.gradients)}
        compared = ", ".join(counted(count, word) for word, count in counts.items() if count)
        graphs = f"{counted(coverage.graphs, 'graph')} of {counted(coverage.ops, 'op')}"
        self.covered.append(
            f"{'training' if trial.has_grad_on else 'inference'}: {compared} from {graphs}, in {CLEAN_RUNS} runs"
        )
        reasons = list(dict.fromkeys(reason.strip().partition("\n")[0] for reason in coverage.left_to_eager))
        more = [f"{len(reasons) - LISTED_REASONS} more"] if reasons[LISTED_REASONS:] else []
        self.remarks.append("left in eager by Dynamo: " + ("; ".join(reasons[:LISTED_REASONS] + more) or "nothing"))
        if trial.state.draws_numbers:
            self.remarks.append(
                "random ops were compared with fallback_random on, so the compiler's own numbers were not"
            )
        if trial.judge.excused:
            self.remarks.append(f"further from eager than usual, but as near to float64: {min(trial.judge.excused)}")
        unchecked = [f"{name} holds no finite number" for name in trial.blank_results()]
        unchecked += [f"{name} cannot be seen into" for name in trial.unseen_results()]
        self.remarks += [f"warning: {text}" for text in (*trial.warnings, *unchecked)]
        if trial.compared_nothing() or trial.unseen_results():
            self.give_up(
                Ending("invalid", unchecked[0] if unchecked else "the call gives and writes no number"),
                "nothing_compared",
            )

    def _explain(self, trial: Trial, failure: Ending, own_numbers: bool) -> None:
        def fails_on(backend: str) -> bool:
            return not self.job.run(trial, lambda _: Compiler(backend), own_numbers=own_numbers).passed

        stage = next((stage for stage, backend in STAGES.items() if fails_on(backend)), "the compiler")
        self.stage, self.first_failure = self.stage or stage, self.first_failure or failure
        if stage == "Dynamo" and failure.status == "mismatch":
            lead = first_departure(self.job, trial)
            self.remarks += [f"the traced run first departs from eager at {with_its_line(frame)}" for frame in lead]
        known = len(self.outcomes)
        while not failure.passed and self._search(trial, failure, LEVELS[stage], own_numbers):
            failure, own_numbers = self._run_plan(trial)
        self._try_cure(trial, self.outcomes[known:])
        if failure.passed:
            return
        self.give_up(failure, "budget" if self.probes_left == 0 else "")
        if self.probes_left == 0:
            self.remarks.append("the budget of probes ran out")
        elif self.outcomes[known:]:
            self.remarks.append(f"the model still fails with those ops in eager: {summary_of(failure)}")
        elif stage != "Dynamo":
            self.remarks.append("no graph fails by itself, so no node is named")

    def _try_cure(self, trial: Trial, outcomes: list[Outcome]) -> None:
        cure = sorted({*self.cure, *(setting for outcome in outcomes for setting in outcome.document.get("cure", []))})
        passes = cure and self.job.run_as_the_user_does(trial, lambda compiler: compiler.without(cure))[0].passed
        self.cure = cure if passes else []

    def _search(self, trial: Trial, failure: Ending, levels: list[Level], own_numbers: bool) -> bool:
        """True if there are new ops to keep in eager."""
        aliasing = (True, False) if ALIASING in failure.message else (False, True)
        # What has not been run in this process, since it would do harm, is not searched here either.
        places = (False, True) if failure.result.graphs or failure.status == "error" else (False,)
        marks = set(self.marks)
        for of_aliasing, level, is_at_home in itertools.product(aliasing, levels, places):
            if (
                self.probes_left == 0
                or (marks and level != self.level)
                or (of_aliasing and failure.status != "mismatch")
            ):
                continue
            known = len(self.outcomes)
            self._search_graphs(trial, failure, level, is_at_home, Focus(of_aliasing, own_numbers))
            if self.outcomes[known:]:
                self.level = level
                return self.marks != marks
        return False

    def _search_graphs(self, trial: Trial, failure: Ending, level: Level, is_at_home: bool, focus: Focus) -> None:
        """The model runs in eager, and each run of a graph is searched as it comes, so that none need be kept."""
        problems: list[Exception] = []

        def searching(compiler: Compiler) -> Callable[..., Any]:
            target = Target(compiler, self.job.settings, self.job.options.timeout, is_at_home)

            def compile_graph(module: fx.GraphModule) -> Callable[..., Any]:
                outline, is_open = Outline(module), True

                def run(*args: Any) -> Any:
                    nonlocal is_open
                    # An ATen graph has its casts already.
                    casts = autocast_settings() if level == "dynamo" else without_autocast()
                    try:
                        if is_open and self.probes_left != 0:
                            with (
                                _private.unwatched(),
                                torch.inference_mode(False),
                                torch.no_grad(),
                                changed(casts),
                                torch.random.fork_rng([]),
                            ):
                                own = replace(target, settings=target.settings | casts)
                                is_open = self._search_run(trial, failure, outline, copies(args), own, focus)
                    except Exception as problem:
                        is_open = False
                        problems.append(problem)
                    return module(*args)

                return run

            return at_level(level, compile_graph)

        with self.job.afresh({}):
            trial.run(self.job.through(searching), compares=False)
        self.remarks += [f"a graph could not be searched: {type(each).__name__}: {each}"[:400] for each in problems[:1]]

    def _search_run(
        self, trial: Trial, failure: Ending, outline: Outline, args: list[Any], target: Target, focus: Focus
    ) -> bool:
        """False if later runs of this graph could show nothing more."""
        search = GraphSearch(outline, args, marked_ops(outline, self.marks), target, focus, self.job.options)
        self.probes += 1
        if not fails_alike(whole := search.whole_ending(), failure):
            return whole.passed
        search.graph.behind = sources_behind(self.job.model)
        search.graph.module_paths = {
            str(id(part)): name for name, part in trial.state.reachable.of_type(torch.nn.Module)
        }
        outcome, marks = search.run(whole, self.probes_left)
        self.probes += outcome.document["probes"]
        if outcome.document["verdict"] == "clean":
            return True
        self.outcomes.append(outcome)
        self.marks |= marks
        return outcome.document["verdict"] == "found"

    def verdict(self) -> str:
        verdicts = {outcome.document["verdict"] for outcome in self.outcomes}
        if self.left or "unexplained" in verdicts:
            return "unexplained"
        return "found" if "found" in verdicts else "drift" if verdicts else "clean"

    def lines(self) -> list[str]:
        verdict, remarks = self.verdict(), list(dict.fromkeys(self.remarks))
        if not self.first_failure:
            return ["clean: the compiled model agrees with eager", "covered: " + "; ".join(self.covered), *remarks]
        if not self.stage:
            failure = self.first_failure
            text = (
                f"nothing was checked, since {failure.message}" if failure.status == "invalid" else summary_of(failure)
            )
            return [f"unexplained: {text}", *remarks]
        lines = [
            f"{verdict}: the first stage that fails is {self.stage}",
            f"whole model: {summary_of(self.first_failure)}",
        ]
        lines += [f"cure: the whole model passes with {_private.INDUCTOR}{setting}" for setting in self.cure]
        lines += lines_about(self.outcomes)
        for outcome in self.outcomes:
            lines += ["in its graph:", *indented(outcome)]
        word = "plan" if verdict == "unexplained" else "proof"
        proof = [] if self.left else [f"{word}: the whole model passes with those ops in eager, as healed() runs it"]
        return [*lines, *remarks, *proof]

    def passing_plan(self) -> Replacement | None:
        if self.left is None:
            return self.plan()
        cure = self.cure
        return (lambda compiler: compiler.without(cure)) if cure else None

    def report(self, healed: Callable[[], Any]) -> Report:
        more = {"cure": self.cure, "stage": self.stage, "_reason": self.reason, "_timeout": self.job.options.timeout}
        return report_from(self.verdict(), self.lines(), self.outcomes, self.probes, _healed=healed, **more)
