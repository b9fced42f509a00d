"""Running a program with the culprits of a report on the CPU or in float32."""

import json
import os
import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from ..._core import BadInput
from .. import _private
from .._ops import only_views
from .._places import users_frame
from .._report import Report
from ._call import OpCall, family_of
from ._promotion import Promotion
from ._reference import has_narrow_numbers, run_by_reference
from ._sites import Sites
from ._stand_ins import reader_of_notes
from ._threads import in_all_threads

CPU_CURE, FLOAT32_CURE, KEEP_CURE = "cpu", "float32", "float32 result"
TRANSFERS = ("copy", "_to_copy")  # a kernel that stood in for these would need itself
FORMAT_VERSION = 1


def document_of(report: Report | str | os.PathLike[str]) -> dict[str, Any]:
    if isinstance(report, Report):
        return {"culprits": [found for each in report.details for found in each["culprits"]]}
    try:
        document = json.loads(Path(report).read_bytes())
        version, _ = document["version"], [node["op"] for found in document["culprits"] for node in found["nodes"]]
    except (OSError, ValueError, LookupError, TypeError) as problem:
        raise BadInput(f"cannot read {os.fspath(report)!r}: {problem}; expected a report that --json wrote") from None
    if version != FORMAT_VERSION or document.get("search") != "each op":
        raise BadInput(f"{os.fspath(report)!r} is no report of this version of python -m culprit.torch")
    return dict(document)


def _place_of(op: str, source: Any, module: str) -> tuple[str, ...]:
    """Without its line, so that a report outlasts an edit of the file."""
    return op, module, *(Path(frame.rpartition(":")[0]).name for frame in users_frame(list(source)))


class _Healing(_private.Mode):
    def __init__(self, replaced: set[str], kept: set[tuple[str, ...]], sites: Sites, promotion: Promotion) -> None:
        super().__init__()
        self.replaced, self.kept, self.sites, self.promotion = replaced, kept, sites, promotion
        self.kept_ops = {place[0] for place in kept}

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call, name = OpCall(op, args, kwargs), str(op)
        if name in self.replaced and (call.device() or has_narrow_numbers(call)):
            return run_by_reference(call)
        if not self.kept or only_views(op):
            return call.run()
        self.sites.note_forward()
        is_culprit = name in self.kept_ops and _place_of(name, *self.sites.current()) in self.kept
        return self.promotion.run(call, is_culprit)


def _can_replace_kernel(op: str, devices: list[str]) -> bool:
    """Not of an op or a device that the program has yet to register."""
    return op.startswith("aten.") and family_of(op) not in TRANSFERS and all(hasattr(torch, each) for each in devices)


def _replace_kernel(library: torch.library.Library, name: str, device: str) -> None:
    op = pkgutil.resolve_name(f"torch.ops.{name}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        library.impl(
            op,
            lambda *args, **kwargs: run_by_reference(OpCall(op, args, kwargs)),
            _private.dispatch_key_of(device),
            allow_override=True,
        )


@contextmanager
def heal(report: Report | str | os.PathLike[str]) -> Iterator[None]:
    """In this block, the culprits of a watch run on the CPU or in float32. It takes a Report, or its JSON file."""
    replaced, kept, kernels = set(), set(), set()
    for found in document_of(report)["culprits"]:
        for node in found["nodes"] if "heal" in found else ():
            if found["heal"] == KEEP_CURE:
                kept.add(_place_of(node["op"], node["source"], node["module"]))
                continue
            for op in filter(None, (node["op"], reader_of_notes(node["op"]))):
                if found["heal"] == CPU_CURE and _can_replace_kernel(op, found["devices"]):
                    kernels |= {(op, device) for device in found["devices"]}
                else:
                    replaced.add(op)
    with ExitStack() as stack:
        # A kernel of its own costs the other ops nothing, where a mode sees them all.
        library = torch.library.Library("aten", "IMPL")
        stack.callback(_private.remove_kernels, library)
        for name, device in sorted(kernels):
            _replace_kernel(library, name, device)
        if replaced or kept:
            sites, promotion = Sites(), Promotion()
            stack.enter_context(in_all_threads(lambda: _Healing(replaced, kept, sites, promotion)))
        yield
