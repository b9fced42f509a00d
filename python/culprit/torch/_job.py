"""What a hunt was asked, and its runs of the whole model."""

import io
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from .._compare import Rule, compare_by
from .._core import BadInput
from .._failures import Ending, Unsupported
from .._fork import in_fork
from ._observe import GRADIENTS, module_of, observe, without_noise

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
        def run() -> Any:
            with torch.autocast("cpu", self.autocast) if self.autocast else nullcontext():
                return call(*self.args, **self.kwargs)

        with torch.set_grad_enabled(self.gradients):
            return observe(run, module_of(self.model), (self.args, self.kwargs))

    def _observe_eager(self) -> dict[str, Any]:
        with torch.compiler.set_stance("force_eager"):  # a part of the model may be compiled already
            return self.observe(self.model)

    def _observe_compiled(self, call: Callable[..., Any]) -> dict[str, Any]:
        counts = torch._dynamo.utils.counters["stats"]
        before = counts["unique_graphs"]
        with torch._dynamo.config.patch(suppress_errors=False):
            seen = self.observe(call)
        if counts["unique_graphs"] == before:
            raise Unsupported("Dynamo left all of the model to eager")
        return seen

    def eager(self) -> dict[str, Any]:
        ending = self.apart(self._observe_eager, [])
        if ending[0] != "pass":
            raise BadInput(f"the model fails in eager mode, so nothing can be blamed: {ending[1]}")
        _, gradients = ending[1].get(GRADIENTS, ("", []))
        sizes = [float(each[each.isfinite()].abs().max()) for each in gradients if each.isfinite().any()]
        self.largest_gradient = max(sizes, default=0)
        return dict(ending[1])

    def failure(self, make: Callable[[], Callable[..., Any]], expected: dict[str, Any], cures: list[str]) -> str:
        """How what `make` gives differs from eager, or nothing."""
        status, seen, *_ = self.apart(lambda: self._observe_compiled(make()), cures)
        if status != "pass":
            return f"{status}: {seen[:400]}"
        for part, right in expected.items():
            sides = [right, seen.get(part, ("nothing", []))]
            if part == GRADIENTS:
                sides = [(text, [without_noise(t, self.largest_gradient) for t in tensors]) for text, tensors in sides]
            if not (result := compare_by(sides[0], sides[1], self.rule, as_search=True)):
                return f"mismatch in {part}: {result}"
        return ""
