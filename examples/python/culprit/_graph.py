"""A search in any graph."""

import copy
import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core
from ._compare import rule_for, split
from ._failures import Ending, as_text, attempt
from ._report import Report, report_of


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
    rule: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threshold: float | None = None,
    max_probes: int | None = None,
    progress: bool = True,
) -> Report:
    """Names the nodes that make `candidate` differ from `reference`.

    `sources(node)` lists the nodes that a node reads. One that reads none is an input, and `inputs` has a value for
    each of those. The outputs are by default the nodes that none reads. A backend takes a region and copies of the
    values of its inputs, and gives those of its outputs.
    """
    listed = list(nodes() if callable(nodes) else nodes)
    numbers = {node: number for number, node in enumerate(listed)}

    def number_of(node: Any) -> int:
        if node not in numbers:
            raise _core.BadInput(f"{node!r} is read or returned, but is not among the nodes")
        return numbers[node]

    reads = [[number_of(source) for source in sources(node)] for node in listed]
    read = {source for each in reads for source in each}
    unread = [number for number, each in enumerate(reads) if each and number not in read]
    names = [as_text(name(node)) for node in listed]

    def bound(backend: Backend) -> Callable[..., Ending]:
        def run(ops: list[int], given: list[int], wanted: list[int], values: list[Any], _: list[str]) -> Ending:
            region = Region([listed[n] for n in ops], [listed[n] for n in given], [listed[n] for n in wanted], sources)
            copies = copy.deepcopy(values)
            return attempt(lambda: list(backend(region, copies)))

        return run

    document, text, page, _ = _core.search(
        [(names[n], as_text(op(node)), not reads[n], reads[n], [n], True) for n, node in enumerate(listed)],
        names,
        unread if outputs is None else [number_of(node) for node in outputs],
        list(inputs),
        bound(reference),
        bound(candidate),
        split,
        [],
        rule_for(rule, rtol, atol, threshold),
        max_probes,
        progress,
    )
    return report_of(json.loads(document), text, page)
