"""Runs a user's script as Python would, and watches or heals it."""

import atexit
import os
import runpy
import signal
import sys
import traceback
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from .. import _private
from .._compile import _checked
from .._places import OWN_FOLDER, TORCH_FOLDER
from .._report import Report
from ._findings import Journal
from ._threads import in_all_threads
from ._watch import Watch


@dataclass
class Script:
    target: str
    is_module: bool
    args: list[str]

    def run(self) -> int:
        """Gives its exit status. What it raises goes to the caller."""
        sys.argv = [self.target, *self.args]
        try:
            if self.is_module:
                sys.path[0] = os.getcwd()
                runpy.run_module(self.target, run_name="__main__", alter_sys=True)
            elif os.path.isdir(self.target) or zipfile.is_zipfile(self.target):
                runpy.run_path(self.target, run_name="__main__")
            else:
                self._run_file()
        except SystemExit as end:
            if not isinstance(end.code, int | None):
                print(end.code, file=sys.stderr)
            return end.code or 0 if isinstance(end.code, int | None) else 1
        return 0

    def _run_file(self) -> None:
        """runpy would change sys.argv[0], and take the script's globals away from its threads and exit handlers."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__, sys.path[0] = os.path.abspath(self.target), os.path.dirname(os.path.realpath(self.target))
        exec(compile(Path(self.target).read_bytes(), main.__file__, "exec"), vars(main))


def print_failure(problem: BaseException) -> None:
    """Without the frames of the watch."""
    shown = traceback.TracebackException.from_exception(problem)
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith((OWN_FOLDER, "<frozen runpy"))]
    print("".join(shown.format()), end="", file=sys.stderr)


def checking_compiles() -> Any:
    """PyTorch's own compiles, as of the bodies of torch.cond, are left alone."""

    def compile_for_caller(*args: Any, **kwargs: Any) -> Any:
        file = sys._getframe(1).f_code.co_filename
        is_internal = file.startswith(TORCH_FOLDER) and not file.endswith(
            ("module.py", os.path.join("compiler", "__init__.py"))
        )
        return (_private.torch_compile if is_internal else _checked.compile)(*args, **kwargs)

    return mock.patch.object(torch, "compile", compile_for_caller)


@contextmanager
def _only_in_steps(watch: Watch, first: int, last: int | None) -> Iterator[None]:
    """A step begins with each call of a module that no other has called."""
    depth = step = 0

    def enter(*_: Any) -> None:
        nonlocal depth, step
        if not torch.compiler.is_compiling():
            step, depth = step + (depth == 0 and _private.running_autograd_number() is None), depth + 1
            watch.is_due = first <= step <= (last or step)

    def leave(*_: Any) -> None:
        nonlocal depth
        if not torch.compiler.is_compiling():
            depth -= 1

    warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
    watch.is_due, hooks = first == 1, torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave, always_call=True):
        yield
    if first > step and first > 1:
        watch.findings.remarks.append(f"no step was checked, since the script made only {step}")
    elif first > 1 or (last and last < step):
        watch.findings.remarks.append(f"only steps {first} to {min(step, last or step)} of {step} were checked")


def watch_script(folder: str, script: Script, steps: tuple[int, int | None] | None, progress: bool) -> None:
    journal = Journal(Path(folder))
    findings = journal.load()

    def leave() -> None:
        sys.stdout.flush()
        os._exit(0)

    def hear(news: Report | str | None) -> None:
        if news is None:
            findings.compiled_calls += 1
        elif isinstance(news, str):
            findings.passed_over.add(news.partition("\n")[0])
        else:
            findings.compiled_reports.append(replace(news, _healed=None))
            watch.save()

    watch = Watch(findings, journal, progress, on_loss=leave)
    _checked.listeners.append(hear)
    try:
        with ExitStack() as stack:
            for context in (
                checking_compiles(),
                *([_only_in_steps(watch, *steps)] if steps else []),
                in_all_threads(watch.mode),
            ):
                stack.enter_context(context)
            status = script.run()
        findings.own_failure = f"it exited with {status}" if status else ""
    except KeyboardInterrupt:
        findings.is_interrupted = True
    except Exception as problem:
        print_failure(problem)
        findings.own_failure = f"{type(problem).__name__}: {problem}".partition("\n")[0]
    if findings.is_interrupted:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    watch.save()
    atexit.register(watch.end)  # by then the script's threads have ended
