"""A search in any graph."""

import copy
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from . import _core
from ._compare import rule_for
from ._failures import Ending, as_text, attempt
from ._report import Report, report_of
from ._request import Outline, OutlineNode, Policy, Request, Runner
from ._values import split


@dataclass(frozen=True)
class Region:
    """Some ops of a graph, in an order in which they can run. A node stands for its result."""

    ops: list[Any]
    inputs: list[Any]
    outputs: list[Any]
    sources: Callable[[Any], Iterable[Any]]


Backend = Callable[[Region, list[Any]], Sequence[Any]]


def per_node(evaluate: Callable[..., Any]) -> Backend:
    """A backend made of a function of a node and its operands, which it may overwrite."""

    def run(region: Region, values: list[Any]) -> list[Any]:
        known = dict(zip(region.inputs, values, strict=True))
        for op in region.ops:
            known[op] = evaluate(op, *(copy.deepcopy(known[source]) for source in region.sources(op)))
        return [known[output] for output in region.outputs]

    return run


@dataclass(frozen=True)
class Graph:
    """`sources(node)` lists the nodes that a node reads. One that reads none is an input. The outputs are by default
    the nodes that none reads."""

    nodes: Callable[[], Iterable[Hashable]] | Iterable[Hashable]
    sources: Callable[[Any], Iterable[Any]]
    name: Callable[[Any], str] = str
    op: Callable[[Any], str] = lambda _: ""
    outputs: Iterable[Any] | None = None


class Options(TypedDict, total=False):
    rule: str | None
    rtol: float | None
    atol: float | None
    threshold: float | None
    search: Policy
    skip: Sequence[str]  # for the skip search
    find_all: bool  # sequential and binary go on past the first culprit
    max_probes: int | None
    max_seconds: float | None
    progress: bool
    work_dir: str | os.PathLike[str]  # each run of the candidate is kept here, so that the same call resumes
    version: str  # of the candidate; another one starts a work folder afresh


def _bind(graph: Graph) -> tuple[Outline, Callable[[Backend], Runner]]:
    listed = list(graph.nodes() if callable(graph.nodes) else graph.nodes)
    numbers = {node: number for number, node in enumerate(listed)}

    def number_of(node: Any) -> int:
        if node not in numbers:
            raise _core.BadInput(f"{node!r} is read or returned, but is not among the nodes")
        return numbers[node]

    def bound(backend: Backend) -> Runner:
        def run(ops: list[int], given: list[int], wanted: list[int], values: list[Any], _: list[str]) -> Ending:
            region = Region(
                [listed[n] for n in ops], [listed[n] for n in given], [listed[n] for n in wanted], graph.sources
            )
            copies = copy.deepcopy(values)
            return attempt(lambda: list(backend(region, copies)))

        return run

    reads = [[number_of(source) for source in graph.sources(node)] for node in listed]
    read = {source for each in reads for source in each}
    unread = [number for number, each in enumerate(reads) if each and number not in read]
    names = [as_text(graph.name(node)) for node in listed]
    nodes = [
        OutlineNode(names[n], as_text(graph.op(node)), "op" if reads[n] else "input", reads[n], [n])
        for n, node in enumerate(listed)
    ]
    return Outline(nodes, names, unread if graph.outputs is None else [number_of(n) for n in graph.outputs]), bound


def _search(
    graphs: list[Graph], inputs: Sequence[Any], reference: Backend, candidate: Backend, options: Options
) -> Report:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"there is no option {unknown[0]!r}; expected {', '.join(Options.__annotations__)}")
    if "work_dir" in options and not options.get("version"):
        raise _core.BadInput("a work folder cannot see that the candidate has changed; expected a version with it")
    sides = [_bind(graph) for graph in graphs]
    rest: dict[str, Any] = dict(options)
    seconds = rest.pop("max_seconds", None)
    answer = Request(
        graph=sides[0][0],
        second=sides[1][0] if sides[1:] else None,
        inputs=list(inputs),
        reference=sides[0][1](reference),
        candidate=sides[-1][1](candidate),
        split=split,
        rule=rule_for(*(rest.pop(name, None) for name in ("rule", "rtol", "atol", "threshold"))),
        max_seconds=None if seconds is None else float(seconds),
        work_dir=os.fspath(rest.pop("work_dir", "")),
        identity={"the candidate": rest.pop("version", "")},
        **rest,
    ).answer()
    return report_of(answer.document, answer.text, answer.page)


def find(
    nodes: Callable[[], Iterable[Hashable]] | Iterable[Hashable],
    sources: Callable[[Any], Iterable[Any]],
    inputs: Sequence[Any],
    reference: Backend,
    candidate: Backend,
    *,
    name: Callable[[Any], str] = str,
    op: Callable[[Any], str] = lambda _: "",
    outputs: Iterable[Any] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Names the nodes that make `candidate` differ from `reference`.

    The graph is described as for `Graph`, and `inputs` has a value for each of its inputs. A backend takes a region and
    copies of the values of its inputs, and gives those of its outputs.
    """
    return _search([Graph(nodes, sources, name, op, outputs)], inputs, reference, candidate, options)


def find_between(
    first: Graph,
    second: Graph,
    inputs: Sequence[Any],
    reference: Backend,
    candidate: Backend,
    **options: Unpack[Options],
) -> Report:
    """Names the nodes of `first` that a tool got wrong when it made `second`. Each backend runs its own graph."""
    return _search([first, second], inputs, reference, candidate, options)
