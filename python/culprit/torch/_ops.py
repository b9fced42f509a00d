"""What can be told of a call of an ATen op from its schema and tags."""

from functools import cache
from typing import Any, TypeGuard

import torch
from torch import Tensor

from . import _private

# What an op may write although its schema does not say so: a kernel's own notes, and the statistics of a batch norm.
NOTES = ("reserve", "reserveSpace", "dropout_state")
WRITTEN_UNSAID = (*NOTES, "running_mean", "running_var")


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    arguments = _private.arguments_of(op)
    return {a.name: args[i] if i < len(args) else kwargs.get(a.name, a.default) for i, a in enumerate(arguments)}


def tensors_among(*values: Any) -> list[Tensor]:
    """An op's operands and results nest no deeper than lists in a tuple or a dict."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += tensors_among(*(value.values() if isinstance(value, dict) else value))
    return found


def written_by(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    names = [a.name for a in _private.arguments_of(op) if a.is_written or a.name in WRITTEN_UNSAID]
    return tensors_among(*map(by_name(op, args, kwargs).get, names)) if names else []


@cache
def _may_draw(op: Any) -> bool:
    """The backward pass of a fused attention or a recurrent layer needs the dropout of its forward pass."""
    names = {argument.name for argument in _private.arguments_of(op)}
    return torch.Tag.nondeterministic_seeded in op.tags or bool(names & {"dropout_p", "dropout"})


def draws_numbers(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Attention and dropout are tagged as random even when they drop nothing."""
    if not isinstance(op, _private.Op) or not _may_draw(op):
        return False
    given = by_name(op, args, kwargs)
    return all(given.get(switch) not in (0, False) for switch in ("dropout_p", "dropout", "train", "training"))


@cache
def only_views(op: Any) -> bool:
    """Whether it touches no element."""
    return op.is_view or torch.Tag.inplace_view in op.tags or op.overloadpacket.__name__ == "_unsafe_view"


def is_float(value: Any) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.is_floating_point()


def is_narrow(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def widened_setting(value: Any, dtype: torch.dtype) -> Any:
    """An argument that is no tensor, for a run on the CPU in at least that type."""
    if isinstance(value, torch.dtype) and value.is_floating_point and value.itemsize < dtype.itemsize:
        return dtype
    return torch.device("cpu") if isinstance(value, torch.device) else value
