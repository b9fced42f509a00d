"""The answer of a hunt in PyTorch."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import _report
from .._compare import Rule
from .._core import BadInput
from .._failures import Ending
from ._judge import DEFAULT_RULE
from ._places import frames_in, users_frame, with_its_line
from ._reproducer import Reproducer

MESSAGE_LENGTH, LISTED_LINES = 400, 4


@dataclass(frozen=True)
class Options:
    rule: Rule = DEFAULT_RULE
    timeout: float = 600
    max_probes: int | None = None
    progress: bool = True


@dataclass
class Outcome:
    """What one of the library's searches gave."""

    document: dict[str, Any]
    text: str
    page: str
    reproducers: list[Reproducer]  # of each culprit, and then of each doubt

    def annotate(self, places: dict[str, tuple[list[str], str]]) -> None:
        """Gives each node that is named its source and its module."""
        for found in (*self.document["culprits"], *self.document.get("doubts", [])):
            for node in found["nodes"]:
                node["source"], node["module"] = places.get(node["name"], ([], ""))


def check_is_empty(folder: str | os.PathLike[str]) -> None:
    if Path(folder).exists() and (not Path(folder).is_dir() or any(Path(folder).iterdir())):
        raise BadInput(f"{os.fspath(folder)!r} is not empty; expected a new or empty folder")


@dataclass(repr=False)
class Report(_report.Report):
    stage: str | None = None  # the first that fails
    modules: list[str] = field(default_factory=list)  # against another module: those that healed() takes from the first
    _reason: str = ""
    _reproducers: list[Reproducer] = field(default_factory=list)
    _healed: Callable[[], Any] | None = None
    _timeout: float = Options.timeout

    @property
    def reason(self) -> str:
        return self._reason if self._reason and self.verdict == "unexplained" else super().reason

    def save_reproducers(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes N/repro.py for each culprit and then each doubt, to a new or empty folder, and runs each once."""
        check_is_empty(folder)
        return [each.save(Path(folder, str(n)), self._timeout) for n, each in enumerate(self._reproducers, 1)]

    def healed(self) -> Callable[..., Any]:
        """The model, run by a plan that was seen to pass. If there was none, it is the model in eager."""
        if self._healed is None:
            raise BadInput("this report is of no model; expected one from find, or else use culprit.torch.heal(report)")
        return self._healed()


def report_from(verdict: str, lines: list[str], outcomes: list[Outcome], probes: int, **more: Any) -> Report:
    culprits = [culprit for outcome in outcomes for culprit in _report.culprits_in(outcome.document)]
    proved = [each for o in outcomes for each in o.reproducers[: len(o.document["culprits"])]]
    doubted = [each for o in outcomes for each in o.reproducers[len(o.document["culprits"]) :]]
    pages, details = [each.page for each in outcomes], [each.document for each in outcomes]
    text, cure = "\n".join(filter(None, lines)), more.pop("cure", [])
    return Report(verdict, probes, culprits, cure, text, pages, details, _reproducers=proved + doubted, **more)


def lines_about(outcomes: list[Outcome]) -> list[str]:
    """Each culprit and doubt, with its modules and source lines."""
    lines = []
    for kind in ("culprit", "doubt"):
        for number, found in enumerate((each for o in outcomes for each in o.document.get(kind + "s", [])), 1):
            nodes = found["nodes"]
            modules = ", ".join(dict.fromkeys(node["module"] for node in nodes if node["module"]))
            named = ", ".join(f"{node['name']} ({node['op']})" for node in nodes)
            lines.append(f"{kind} {number}: {named}{modules and ' in ' + modules}")
            frames = dict.fromkeys(frame for node in nodes for frame in users_frame(node["source"]))
            lines += [f"  {with_its_line(frame)}" for frame in frames]
            others = dict.fromkeys(
                frame for node in found.get("counterpart", []) for frame in users_frame(node.get("source", []))
            )
            lines += [f"  against {with_its_line(frame)}" for frame in list(others)[:LISTED_LINES]]
    return lines


def indented(outcome: Outcome) -> list[str]:
    return [f"  {line}" for line in outcome.text.splitlines() if not line.startswith(("next:", "cure:"))]


def summary_of(failure: Ending) -> str:
    """Dynamo ends a long message with the user's frames."""
    frames = frames_in(failure.message.partition("from user code")[2])
    text = f"{failure.status}{' in' if failure.status == 'mismatch' else ':'} {failure.message[:MESSAGE_LENGTH]}"
    return "\n  from ".join([text, *frames])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
