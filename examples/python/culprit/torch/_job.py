"""One call of a model, and all that it does which compiling must not change."""

import io
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._compare import Rule, compare_by, split
from .._core import BadInput
from .._failures import Ending
from .._fork import in_fork

Backend = str | Callable[..., Any]

# Those of Inductor's settings that switch an optimization, with the value that turns it off. Narrow ones come first.
SETTINGS: dict[str, object] = {
    "joint_graph_constant_folding": False,
    "constant_and_index_propagation": False,
    "layout_optimization": False,
    "split_reductions": False,
    "epilogue_fusion": False,
    "inplace_buffers": False,
    "allow_buffer_reuse": False,
    "cpp.enable_loop_tail_vec": False,
    "cpp.enable_tiling_heuristics": False,
    "pattern_matcher": False,
    "cpp.simdlen": 1,
    "max_fusion_size": 1,
    "use_pre_grad_passes": False,
    "use_joint_graph_passes": False,
    "use_post_grad_passes": False,
}


def known_settings() -> dict[str, tuple[str, object]]:
    """By the text that a report shows."""
    from torch._inductor import config

    present = config.get_config_copy()
    return {f"{key}={off}": (key, off) for key, off in SETTINGS.items() if key in present}


def inductor_settings(cures: list[str]) -> AbstractContextManager[Any]:
    from torch._inductor import config

    known = known_settings()
    # Inductor must draw eager's random numbers, and a fork has none of its parent's compile workers.
    return config.patch({"fallback_random": True, "compile_threads": 1, **dict(known[cure] for cure in cures)})


def packed(value: Any) -> bytes:
    stream = io.BytesIO()
    torch.save(value, stream, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    return stream.getvalue()


def unpacked(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), weights_only=False)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def without_noise(gradient: Any, largest: float) -> Any:
    """A gradient that cancels, as a bias's does before a norm, is all rounding, and no two backends agree on that."""
    if not isinstance(gradient, torch.Tensor) or not gradient.is_floating_point() or gradient.is_sparse:
        return gradient
    floor = largest * {2: 1e-3, 8: 1e-13}.get(gradient.itemsize, 1e-5)
    return torch.zeros_like(gradient) if (gradient.abs() <= floor).all() else gradient


@dataclass
class Job:
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    backend: Backend
    dynamic: bool
    gradients: bool
    rule: Rule
    timeout: float
    max_probes: int | None
    progress: bool
    autocast: torch.dtype | None
    largest_gradient: float = 0  # in eager

    def compiled(self, backend: Backend) -> Callable[..., Any]:
        return torch.compile(self.model, backend=backend, dynamic=self.dynamic)

    def apart(self, work: Callable[[], Any], cures: list[str]) -> Ending:
        def with_settings() -> Any:
            with inductor_settings(cures):
                return work()

        return in_fork(with_settings, self.timeout, packed, unpacked)

    def observe(self, call: Callable[..., Any]) -> dict[str, Any]:
        """It changes the model's buffers and the inputs, so it belongs in a fork."""
        module = self.model if isinstance(self.model, torch.nn.Module) else torch.nn.Module()
        given = tensors_in((self.args, self.kwargs))
        torch.manual_seed(0)
        with (
            torch.set_grad_enabled(self.gradients),
            torch.autocast("cpu", self.autocast) if self.autocast else nullcontext(),
        ):
            result = call(*self.args, **self.kwargs)
        seen = {"the result": result, "the inputs after the call": given, "the buffers": dict(module.named_buffers())}
        if ends := [t for t in tensors_in(result) if t.requires_grad and self.gradients]:
            # A plain sum would hide the gradient of a softmax or a norm.
            dice = torch.Generator().manual_seed(0)
            weights = [(0.5 + torch.rand(t.shape, generator=dice)).to(t) for t in ends]
            seen["the gradients"] = torch.autograd.grad(
                ends, _leaves_behind(ends, module, given), weights, allow_unused=True, materialize_grads=True
            )
        return {part: split(value)[::-1] for part, value in seen.items()}

    def eager(self) -> dict[str, Any]:
        ending = self.apart(lambda: self.observe(self.model), [])
        if ending[0] != "pass":
            raise BadInput(f"the model fails in eager mode, so nothing can be blamed: {ending[1]}")
        _, gradients = ending[1].get("the gradients", ("", []))
        sizes = [float(each[each.isfinite()].abs().max()) for each in gradients if each.isfinite().any()]
        self.largest_gradient = max(sizes, default=0)
        return dict(ending[1])

    def failure(self, make: Callable[[], Callable[..., Any]], expected: dict[str, Any], cures: list[str]) -> str:
        """How what `make` gives differs from eager, or nothing."""
        status, seen, *_ = self.apart(lambda: self.observe(make()), cures)
        if status != "pass":
            return f"{status}: {seen[:400]}"
        for part, right in expected.items():
            sides = [right, seen.get(part, ("nothing", []))]
            if part == "the gradients":
                sides = [(text, [without_noise(t, self.largest_gradient) for t in tensors]) for text, tensors in sides]
            if not (result := compare_by(sides[0], sides[1], self.rule)):
                return f"mismatch in {part}: {result}"
        return ""


def _leaves_behind(ends: list[torch.Tensor], module: torch.nn.Module, given: list[torch.Tensor]) -> list[torch.Tensor]:
    """The parameters and inputs. Those that a function only closes over are found in the graph, by their addresses."""
    if named := [t for t in (*module.parameters(), *given) if t.requires_grad]:
        return named
    found, seen, pending = [], set(), [t.grad_fn for t in ends]
    while pending:
        if (step := pending.pop()) is not None and step not in seen:
            seen.add(step)
            found += [step.variable] if hasattr(step, "variable") else []
            pending += [before for before, _ in step.next_functions]
    return sorted(found, key=id)
