"""A model's call as a functional ATen graph, by torch.export."""

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.graph_signature import InputKind, OutputKind

from ..._failures import attempt
from ..._values import parts_of
from .. import _private
from .._cutting import Outline, op_of, sources_behind
from .._fx_search import NumberedGraph
from .._observe import Call
from .._places import is_of_the_model

CHECKS = ("aten._assert", "aten.sym_constrain")


def tensors_in(value: Any, name: str = "", entered: tuple[int, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    """Each with the last key on its path."""
    if isinstance(value, Tensor):
        yield name, value
    elif id(value) not in entered and not isinstance(value, nn.Module) and (parts := parts_of(value)) is not None:
        for key, part in ((name, part) for part in parts) if isinstance(parts, list) else parts.items():
            yield from tensors_in(part, str(key), (*entered, id(value)))


def giving_tensors(model: Callable[..., Any]) -> Callable[..., list[Tensor]]:
    return lambda *args, **kwargs: [tensor for _, tensor in tensors_in(model(*args, **kwargs))]


def inputs_of(model: Any, call: Call) -> list[tuple[str, Tensor]]:
    """The tensors of a call, each with the name of its parameter."""
    bound = attempt(lambda: inspect.signature(getattr(model, "forward", model)).bind_partial(*call.args)).result
    names = [*(bound.arguments if bound else ()), *[""] * len(call.args)]
    given = [*zip(names, call.args, strict=False), *call.kwargs.items()]
    return [(name, leaf) for name, value in given for leaf in _private.leaves_of(value) if isinstance(leaf, Tensor)]


def numbers_of(model: Any, call: Call) -> list[tuple[str, float]]:
    """Those of a call's arguments and of the defaults that are plain numbers."""
    bound = attempt(lambda: inspect.signature(getattr(model, "forward", model)).bind(*call.args, **call.kwargs)).result
    if bound:
        bound.apply_defaults()
    return [
        (name, value) for name, value in (bound.arguments if bound else {}).items() if isinstance(value, int | float)
    ]


class Flat(nn.Module):
    """Tensors in and tensors out, with all other arguments as the call has them."""

    def __init__(self, model: Callable[..., Any], call: Call) -> None:
        super().__init__()
        owner = getattr(model, "__self__", model)
        self._flattened = owner if isinstance(owner, nn.Module) else None
        leaves, spec = _private.flatten((call.args, call.kwargs))
        fixed = [Ellipsis if isinstance(leaf, Tensor) else leaf for leaf in leaves]

        def run(tensors: Iterator[Tensor]) -> list[Tensor]:
            args, kwargs = _private.unflatten([next(tensors) if leaf is Ellipsis else leaf for leaf in fixed], spec)
            return giving_tensors(model)(*args, **kwargs)

        self.run = run

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.run(iter(tensors)))


@dataclass
class Exported:
    program: torch.export.ExportedProgram  # as torch.export gave it
    graph: NumberedGraph
    outputs: list[int]  # the graph's value for each of the model's tensors, which may repeat

    def run(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        tensors = [leaf for leaf in _private.leaves_of((args, kwargs)) if isinstance(leaf, Tensor)]
        return list(self.program.module()(*tensors))


def _is_functional(program: torch.export.ExportedProgram) -> bool:
    targets = [node.target for node in program.graph.nodes if node.op == "call_function"]
    writes = [
        argument.is_written for op in targets if isinstance(op, _private.Op) for argument in _private.arguments_of(op)
    ]
    return not any(writes) and not any(map(_private.is_higher_order, targets))


def exported(
    model: Callable[..., Any], call: Call, follows_values: bool = False, dynamic_shapes: Any = None
) -> Exported:
    """With `follows_values`, a branch on a tensor's numbers is taken as this call takes it."""
    tensors = tuple(tensor for _, tensor in inputs_of(model, call))
    # torch.export would take a tensor that is given twice for one input.
    tensors = tuple(tensor.detach().clone() for tensor in tensors)
    with torch.no_grad(), _private.whole_stacks(is_of_the_model):
        try:
            with redirect_stderr(io.StringIO()):  # a failure prints the graph so far
                program = torch.export.export(Flat(model, call), tensors, dynamic_shapes=dynamic_shapes, strict=False)
        except Exception:
            if not follows_values:
                raise
            with _private.quiet_export():
                program = torch.export.draft_export(Flat(model, call), tensors)
        functional = program if _is_functional(program) else program.run_decompositions({})
    signature, graph = functional.graph_signature, torch.fx.Graph()
    results = graph.graph_copy(functional.graph, {})
    results = [
        node for node, spec in zip(results, signature.output_specs, strict=True) if spec.kind == OutputKind.USER_OUTPUT
    ]
    graph.output(tuple(results))
    for node in reversed(graph.nodes):
        if node.op == "call_function" and not node.users and (op_of(node).startswith(CHECKS) or not node.is_impure()):
            graph.erase_node(node)
    stored, rest = functional.state_dict | functional.constants, iter(tensors)
    values = [
        next(rest) if spec.kind == InputKind.USER_INPUT else stored[spec.target] for spec in signature.input_specs
    ]
    given = dict(
        zip(
            graph.find_nodes(op="placeholder"),
            (v.detach() if isinstance(v, Tensor) else v for v in values),
            strict=True,
        )
    )
    numbered = NumberedGraph(Outline(torch.fx.GraphModule(functional.graph_module, graph)), given, (), set())
    numbered.constants = {
        node for node, spec in zip(given, signature.input_specs, strict=True) if spec.kind != InputKind.USER_INPUT
    }
    numbered.behind = sources_behind(model)
    return Exported(program, numbered, [numbered.numbers[node] for node in results])
