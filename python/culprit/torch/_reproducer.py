"""A culprit as a script that needs only torch."""

import os
import signal
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import torch

from ._cutting import Cut
from ._job import Job

SCRIPT = '''#!/usr/bin/env python3
"""Exits with 1 if compiling `forward` changes its results, and with 0 if not. Try --backend eager."""

import argparse
import math  # noqa: F401
import operator  # noqa: F401
import os
import pkgutil
import sys
import types
from math import inf, nan  # noqa: F401
from pathlib import Path

import torch
from torch import device  # noqa: F401

FOUND_WITH = {version!r}
SOURCE_LINES = {frames!r}
BACKEND, DYNAMIC, STATIC_AXES = {backend!r}, {dynamic!r}, {static_axes!r}
# For each output, what the search's rule came to.
LIMITS = {limits}


{code}


def is_within(e, a, rtol, atol, rmse, axis=None, begin=0, end=0, centred_axis=None):
    if not isinstance(e, torch.Tensor):
        return e == a
    if e.shape != a.shape or not (e.is_floating_point() or e.is_complex()):
        return e.equal(a)
    e, a = (t.to(torch.cdouble if t.is_complex() else torch.double) for t in (e, a))
    if axis is not None:
        e, a = (t.narrow(axis, begin, end - begin) for t in (e, a))
    finite = e.isfinite() & a.isfinite()
    error = torch.where(finite, a - e, 0)
    error = (error if centred_axis is None else error - error.mean(centred_axis, keepdim=True))[finite].abs()
    is_near = (error <= atol + rtol * e[finite].abs()).all() and not error.square().mean().sqrt() > rmse
    return is_near and a[~finite].allclose(e[~finite], 0, 0, equal_nan=True)


def differs(backend):
    def load():
        return torch.load(Path(__file__).with_name("inputs.pt"))

    expected, values = forward(modules, *load()), load()
    for value, axes in zip(values, STATIC_AXES if DYNAMIC else []):
        for axis in axes:
            torch._dynamo.mark_static(value, axis)
    actual = torch.compile(forward, backend=backend, dynamic=DYNAMIC)(modules, *values)
    for e, a, limits in zip(expected, actual, LIMITS):
        if not all(is_within(e, a, **limit) for limit in limits):
            print("eager:", e, "compiled:", a, sep="\\n")
            return True
    print("the results agree")
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default=BACKEND, required=BACKEND is None, help="a name, or MODULE:FUNCTION")
    name = parser.parse_args().backend
    try:
        chosen = pkgutil.resolve_name(name) if ":" in name else name
        torch._dynamo.lookup_backend(chosen)
    except Exception as problem:
        parser.error(f"cannot find the backend: {{problem}}")
    # In a child, so that a crash gives 1 too.
    if os.fork():
        sys.exit(os.wait()[1] != 0)
    with torch.no_grad():
        sys.exit(differs(chosen))
'''


def _code_of(module: torch.fx.GraphModule, name: str) -> tuple[str, str]:
    """Its function after those of its submodules, and an expression for its `self`."""
    texts, members = [], []
    for key, child in module.named_children():
        if isinstance(child, torch.fx.GraphModule):
            text, inner = _code_of(child, f"{name}_{key}")
            texts += [text, f"{name}_{key}_modules = {inner}"]
            members.append(f"{key}=lambda *args: {name}_{key}({name}_{key}_modules, *args)")
    code = module.code[module.code.index("def forward(") :].strip().replace("def forward(", f"def {name}(", 1)
    return "\n\n\n".join([*texts, code]), f"types.SimpleNamespace({', '.join(members)})"


def _name_of(backend: Any) -> str | None:
    if isinstance(backend, str):
        return backend
    name = getattr(backend, "__qualname__", "<none>")
    return None if "<" in name or backend.__module__ == "__main__" else f"{backend.__module__}:{name}"


@dataclass
class Reproducer:
    script: str
    values: list[Any]

    @staticmethod
    def of(cut: Cut, values: list[Any], job: Job, frames: list[str], limits: list[list[str]]) -> "Reproducer":
        code, modules = _code_of(cut.module, "forward")
        script = SCRIPT.format(
            version=str(torch.__version__),
            frames=list(dict.fromkeys(frames)),
            backend=_name_of(job.backend),
            dynamic=cut.dynamic,
            static_axes=cut.static_axes,
            limits="[" + ", ".join("[dict(" + "), dict(".join(each) + ")]" for each in limits) + "]",
            code=f"{code}\n\n\nmodules = {modules}",
        )
        return Reproducer(script, values)

    def save(self, folder: Path, timeout: float) -> None:
        """Runs it once, and warns if it passes."""
        folder.mkdir(parents=True)
        (folder / "repro.py").write_text(self.script, encoding="utf-8")
        torch.save(self.values, folder / "inputs.pt")
        paths = {"PYTHONPATH": os.pathsep.join(sys.path)}  # for a backend of the user's
        line = [sys.executable, "-B", str(folder.absolute() / "repro.py")]
        with subprocess.Popen(
            line, env=os.environ | paths, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        ) as run:
            try:
                if run.wait(timeout) == 0:
                    warnings.warn(f"{folder / 'repro.py'} does not fail in a fresh process", stacklevel=3)
            except subprocess.TimeoutExpired:
                pass  # a hang is a failure
            finally:
                if run.returncode is None:
                    os.killpg(run.pid, signal.SIGKILL)
