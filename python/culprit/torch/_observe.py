"""All that one call of a model does, which compiling must not change."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._compare import parts_of, split

GRADIENTS = "the gradients"


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Also in objects, such as a dataclass or a cache."""
    found, seen, pending = [], set(), [value]
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, torch.Tensor):
            found.append(part)
        elif not isinstance(part, np.ndarray) and (held := parts_of(part)) is not None:
            pending += reversed(held if isinstance(held, list) else list(held.values()))
    return found


def module_of(model: Any) -> torch.nn.Module:
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()


def without_noise(gradient: Any, largest: float) -> Any:
    """A gradient that cancels, as a bias's does before a norm, is all rounding, and no two backends agree on that."""
    if not isinstance(gradient, torch.Tensor) or not gradient.is_floating_point() or gradient.is_sparse:
        return gradient
    floor = largest * {2: 1e-3, 8: 1e-13}.get(gradient.itemsize, 1e-5)
    return torch.zeros_like(gradient) if (gradient.abs() <= floor).all() else gradient


def _gradients(ends: list[torch.Tensor], named: list[torch.Tensor], edges: list[Any]) -> tuple[Any, ...]:
    """Of the `named` tensors, and of those that the model only closes over, which go by their addresses."""
    others, seen, pending = [], {edge.node for edge in edges}, [t.grad_fn for t in ends]
    while pending:
        if (step := pending.pop()) is not None and step not in seen:
            seen.add(step)
            others += [step.variable] if hasattr(step, "variable") else []
            pending += [before for before, _ in step.next_functions]
    # A plain sum would hide the gradient of a softmax or a norm.
    dice = torch.Generator().manual_seed(0)
    weights = [(0.5 + torch.rand(t.shape, generator=dice)).to(t) for t in ends]
    others.sort(key=id)
    found = torch.autograd.grad(ends, [*edges, *others], weights, allow_unused=True) if edges or others else ()
    filled = [torch.zeros_like(t) if each is None else each for t, each in zip([*named, *others], found, strict=True)]
    return (*filled[: len(named)], *(each for each in filled[len(named) :] if each.any()))


def observe(call: Callable[[], Any], module: torch.nn.Module, inputs: Any) -> dict[str, Any]:
    """It changes the module and the inputs, so it belongs in a fork."""
    versions = {name: weight._version for name, weight in module.named_parameters()}
    named = [t for t in (*module.parameters(), *tensors_in(inputs)) if t.requires_grad and torch.is_grad_enabled()]
    # Taken first, since the call may write to an input.
    edges = [torch.autograd.graph.get_gradient_edge(t) for t in named]
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    result = call()
    written = {name: weight for name, weight in module.named_parameters() if weight._version != versions.get(name)}
    attributes = [value for part in module.modules() for key, value in sorted(vars(part).items()) if key[0] != "_"]
    kept = [value for value in attributes if isinstance(value, torch.Tensor | list | tuple | dict)]
    state = [
        dict(module.named_buffers()),
        written,
        tensors_in(kept) if not isinstance(module, torch.fx.GraphModule) else [],
    ]
    seen = {"the result": result, "the inputs after the call": tensors_in(inputs), "the model's state": state}
    if torch.is_grad_enabled() and (ends := [t for t in tensors_in(result) if t.requires_grad]):
        seen[GRADIENTS] = _gradients(ends, named, edges)
    return {part: split(value)[::-1] for part, value in seen.items()}
