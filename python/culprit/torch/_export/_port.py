"""Another module or function as the other side: a port, or a narrower copy."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..._core import BadInput
from ..._failures import Ending
from .. import _private
from .._cutting import example_of
from .._memory import Packed, copies, is_wrapper
from .._observe import Call
from .._ops import is_float
from .._reachable import Reachable
from .._reproducer import Reproducer
from .._state import State
from ._capture import Exported, exported, giving_tensors
from ._side import BFLOAT16, FLOAT16, FULL, QUANTIZED, renamed

SUMMARY = (
    "Exits with 1 if `forward`, a part of the second model, does not give what the first gave: the last of inputs.pt."
)
BODY = """
{code}


def passes(flags):
    *values, expected = load()
    return agree([expected], forward(modules, *values))
"""


def weights_of(model: Any) -> list[Tensor]:
    return [tensor for _, tensor in Reachable({"": model}).of_type(Tensor)]


def main_dtype(model: Any) -> torch.dtype | None:
    """That of most of its numbers."""
    weights = list(filter(is_float, weights_of(model)))
    return max(
        {each.dtype for each in weights},
        key=lambda dtype: sum(w.numel() for w in weights if w.dtype == dtype),
        default=None,
    )


def cast_floats(value: Any, dtype: torch.dtype | None) -> Any:
    return _private.map_leaves(lambda leaf: leaf.to(dtype) if is_float(leaf) and dtype else leaf, value)


def _is_quantized(model: Any) -> bool:
    kinds = [type(part).__module__ for _, part in Reachable({"": model}).of_type(nn.Module)]
    weights = [each for each in weights_of(model) if each.dim() >= 2]
    is_packed = any(is_wrapper(w) or w.is_quantized or (w.itemsize == 1 and w.dtype != torch.bool) for w in weights)
    return is_packed or any(".quantized." in kind for kind in kinds)


class Port:
    def __init__(self, other: Callable[..., Any], model: Any) -> None:
        self.other = other
        own, theirs = main_dtype(model), main_dtype(other)
        self.dtype = theirs if own and theirs and own != theirs else None  # that its inputs are cast to
        by_dtype = {torch.float16: FLOAT16, torch.bfloat16: BFLOAT16}.get(self.dtype, FULL)
        self.precision = QUANTIZED if _is_quantized(other) and not _is_quantized(model) else by_dtype

    def _own(self, call: Call) -> Call:
        return Call(*cast_floats((call.args, call.kwargs), self.dtype)) if self.dtype else call

    def results(self, call: Call, expected: list[tuple[str, Any]]) -> list[Any]:
        state = State({"": self.other})
        try:
            with state:
                results = copies(self._own(call).on(giving_tensors(self.other)))
        finally:
            state.restore()
        if len(results) != len(expected):
            raise BadInput(f"the model gives {len(expected)} tensors, and the other {len(results)}; expected as many")
        return results

    def graph(self, first: Exported, call: Call) -> "PortGraph":
        return PortGraph(first, exported(self.other, self._own(call), follows_values=True))


class PortGraph:
    def __init__(self, first: Exported, second: Exported) -> None:
        self.graph = second.graph
        theirs, own = first.graph.described(), second.graph.described()
        given = [[node.makes[0] for node in each.nodes if node.kind == "input"] for each in (own, theirs)]
        outputs = dict(zip(first.outputs, second.outputs, strict=True))
        partners = {number: partner for partner, number in outputs.items()} | dict(zip(*given, strict=True))
        names = renamed(
            list(own.value_names), {number: theirs.value_names[partner] for number, partner in partners.items()}
        )
        self.outline = own._replace(value_names=names, outputs=[outputs[partner] for partner in theirs.outputs])

    def places(self) -> dict[str, tuple[list[str], str]]:
        return self.graph.places()

    def _fitted(self, inputs: list[int], values: list[Any]) -> list[Any]:
        """The first graph's values, with the dtypes and strides that this one was traced with."""

        def fitted(number: int, value: Any) -> Any:
            like = example_of(self.graph.outline.nodes[number])
            if not isinstance(value, Tensor) or not isinstance(like, Tensor):
                return value
            value = value.to(like.device, like.dtype if is_float(value) and is_float(like) else value.dtype)
            is_other_layout = value.shape == like.shape and value.stride() != like.stride() and 0 not in like.stride()
            return value.new_empty_strided(like.shape, like.stride()).copy_(value) if is_other_layout else value

        return list(map(fitted, inputs, values))

    def run(self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]) -> Ending:
        return self.graph.eagerly(ops, inputs, outputs, self._fitted(inputs, values))

    def reproducer(
        self, ops: list[int], inputs: list[int], output: int, values: list[Any], expected: Any
    ) -> Reproducer:
        cut = self.graph.cut(ops, inputs, [output])
        given = self.graph.arguments(cut, self._fitted(inputs, values))
        return Reproducer(
            SUMMARY, BODY.format(code=cut.program.standalone()), Packed.of([*given, expected]), [], [], {}
        )
