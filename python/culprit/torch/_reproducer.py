"""A culprit as a script that needs no culprit."""

import inspect
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import torch

from .._process import Guarded
from . import _standalone
from ._judge import measure
from ._memory import Packed
from ._places import shortened
from ._settings import Settings, as_statements

SCRIPT = '''#!/usr/bin/env python3
"""{summary}"""

import argparse
import pkgutil
import subprocess
import sys
import types
from math import inf
from tempfile import TemporaryDirectory
from pathlib import Path
from typing import Any

import torch

FOUND_WITH = {version!r}
SOURCE_LINES = {frames!r}
# For each value of inputs.pt: its storage and that one's size, and its shape, strides, offset and device.
LAYOUTS = {layouts!r}
# For each output, what the search's rule came to.
LIMITS = {limits}

{settings}

{helpers}

def load(device=None):
    return placed(torch.load(Path(__file__).with_name("inputs.pt")), LAYOUTS, device)


def agree(expected, actual):
    for e, a, limits in zip(expected, actual, LIMITS, strict=True):
        for limit in limits:
            if not is_within(e, a, **limit):
                print(difference(e, a, **limit))
                return False
    return True


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--here", action="store_true", help="run in this process, as under a debugger")


{body}


if __name__ == "__main__":
    flags = parser.parse_args()
    if not flags.here:  # so that a crash gives 1 too
        status = subprocess.run([sys.executable, __file__, "--here", *sys.argv[1:]]).returncode
        sys.exit(status if status in (0, 2) else 1)
    with torch.no_grad():
        if not passes(flags):
            sys.exit(1)
    print("the results agree")
'''
ALWAYS_NEEDED: list[Callable[..., Any]] = [_standalone.placed, _standalone.is_within, _standalone.difference]
SECONDS_TO_START = 60
CANNOT_TRY = 2  # the status of a script that lacks what it needs


def limits_for(expected: Any, broken: str | None, rule: Any) -> list[str]:
    """The rule's usual limit for a value, and the one that it broke."""
    usual = measure(expected, expected, rule).limit
    return [usual, broken] if broken and broken != usual else [usual]


@dataclass
class Reproducer:
    summary: str
    body: str  # it defines passes(flags)
    inputs: Packed
    limits: list[list[str]]
    frames: list[str]
    settings: Settings
    helpers: Sequence[Callable[..., Any]] = ()
    files: dict[str, bytes] = field(default_factory=dict)
    otherwise: "Reproducer | None" = None  # to save instead, if this one does not fail

    def script(self) -> str:
        return SCRIPT.format(
            summary=self.summary,
            version=str(torch.__version__),
            frames=list(dict.fromkeys(map(shortened, self.frames))),
            layouts=[layout and tuple(layout) for layout in self.inputs.layouts],
            limits="[" + ", ".join("[dict(" + "), dict(".join(each) + ")]" for each in self.limits) + "]",
            settings="".join(f"import {name}\n" for name in self.inputs.imports) + as_statements(self.settings),
            helpers="\n\n".join(map(inspect.getsource, [*ALWAYS_NEEDED, *self.helpers])),
            body=self.body.strip(),
        )

    def save(self, folder: Path, timeout: float) -> Path:
        """Runs it once, and warns if it passes."""
        folder.mkdir(parents=True, exist_ok=True)
        script = folder / "repro.py"
        script.write_text(self.script(), encoding="utf-8")
        torch.save(self.inputs.values, folder / "inputs.pt")
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        paths = {"PYTHONPATH": os.pathsep.join(sys.path)}  # for a backend of the user's
        line = [sys.executable, "-B", str(script.absolute()), "--here"]
        with Guarded(line, env=os.environ | paths, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as run:
            with suppress(subprocess.TimeoutExpired):  # a hang is a failure
                run.wait(timeout + SECONDS_TO_START)
            has_passed = run.returncode in (0, CANNOT_TRY)
        if has_passed and self.otherwise:
            return self.otherwise.save(folder, timeout)
        if has_passed:
            warnings.warn(f"{script} does not fail in a fresh process", stacklevel=3)
        return script
