"""The graphs that a model's call runs, with the values that each was given."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from ._cutting import Outline, op_of
from ._job import Job

MOST_CALLS = 16  # of one graph
Compiler = Callable[[fx.GraphModule], Callable[..., Any]]


def at_level(level: str, compile_graph: Compiler) -> Callable[..., Any]:
    """A backend that hands over Dynamo's graphs, or the ATen graphs that AOTAutograd makes of them."""
    if level == "dynamo":
        return lambda module, _: compile_graph(module)

    def boxed(module: fx.GraphModule, _: Any) -> Any:
        return make_boxed_func(compile_graph(module))

    partition = min_cut_rematerialization_partition
    return aot_autograd(fw_compiler=boxed, partition_fn=partition, keep_inference_input_mutations=True)


def copies(values: list[Any]) -> list[Any]:
    """With their strides, and sharing memory where the values do."""
    return copy.deepcopy([value.detach() if isinstance(value, torch.Tensor) else value for value in values])


@dataclass
class Call:
    outline: Outline
    args: list[Any]


def capture(job: Job, level: str) -> list[Call]:
    calls: list[Call] = []

    def recording(module: fx.GraphModule) -> Callable[..., Any]:
        outline = Outline(module)

        def run(*args: Any) -> Any:
            if sum(call.outline is outline for call in calls) < MOST_CALLS:
                calls.append(Call(outline, copies(list(args))))
            return module(*args)

        return run

    # A graph that came from the cache would not be handed over.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        job.observe(job.compiled(at_level(level, recording)))
    return calls


class Survey(fx.Interpreter):
    """One eager run, which shows the values that are written to, and the ops that do not repeat themselves."""

    def __init__(self, call: Call) -> None:
        super().__init__(call.outline.module, garbage_collect_values=False)
        self.outline = call.outline
        self.versions: dict[fx.Node, int] = {}
        self.unrepeatable: set[fx.Node] = set()
        self.fixed: dict[fx.Node, Any] = {}
        with torch.no_grad():
            self.run(*copies(call.args))
        self.written = {node for node, version in self.versions.items() if self.env[node]._version != version}
        self.env.clear()

    def run_node(self, node: fx.Node) -> Any:
        state = torch.get_rng_state()
        result = super().run_node(node)
        if isinstance(result, torch.Tensor):
            self.versions[node] = result._version
        if node.op.startswith("call") and ("empty" in op_of(node) or not state.equal(torch.get_rng_state())):
            self.unrepeatable.add(node)
        if any(
            node is op or node in self.outline.results(op) for op in self.unrepeatable & {node, *node.all_input_nodes}
        ):
            self.fixed[node] = copies([result])[0]
        return result
