"""The answer of a search."""

import html
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    source: list[str] = field(default_factory=list)  # "file:line" frames, the innermost last
    module: str = ""  # its path in the model, such as "layers.3.mlp"


@dataclass(frozen=True)
class Culprit:
    nodes: list[Node]
    failure: str  # mismatch, error, crash or timeout
    message: str  # what the backend raised, if it did
    became: list[Node] = field(default_factory=list)  # with two graphs, what the second has in their place


@dataclass(repr=False)
class Report:
    """True if the verdict is "clean". The others are "found", "drift" and "unexplained"."""

    verdict: str
    probes: int
    culprits: list[Culprit]
    cure: list[str]  # with these turned off, the whole model passed
    text: str
    pages: list[str]  # the HTML report of each graph that was searched
    details: list[dict[str, Any]]  # and its JSON report

    @property
    def reason(self) -> str:
        """Why the verdict is "unexplained", from the list in the JSON report; otherwise empty."""
        reasons = [document["reason"] for document in self.details if "reason" in document]
        return next(iter(reasons), "not_located") if self.verdict == "unexplained" else ""

    def __bool__(self) -> bool:
        return self.verdict == "clean"

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        frame = '<iframe sandbox srcdoc="{}" style="width:100%;height:40em;border:0"></iframe>'
        return f"<pre>{html.escape(self.text)}</pre>" + "".join(frame.format(html.escape(page)) for page in self.pages)


def culprits_in(document: dict[str, Any]) -> list[Culprit]:
    def nodes(listed: list[dict[str, Any]]) -> list[Node]:
        return [Node(node["name"], node["op"], node.get("source", []), node.get("module", "")) for node in listed]

    return [
        Culprit(
            nodes(found["nodes"]),
            found["failure"],
            found["evidence"].get("message", ""),
            nodes(found.get("counterpart", [])),
        )
        for found in document["culprits"]
    ]


def report_of(document: dict[str, Any], text: str, page: str) -> Report:
    culprits, cure = culprits_in(document), document.get("cure", [])
    return Report(document["verdict"], document["probes"], culprits, cure, text.rstrip(), [page], [document])
