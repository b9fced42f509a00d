"""culprit-onnx from Python."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import _tool
from ._core import BadInput
from ._function_runtime import Runtime, Tasks, served
from ._process import Guarded
from ._report import Report, report_of

__all__ = ["find"]

Feeds = Mapping[str, Any]
PathLike = str | os.PathLike[str]


def _file_of(model: Any, file: Path) -> str:
    if not hasattr(model, "SerializeToString"):
        return str(Path(model).absolute())
    file.write_bytes(model.SerializeToString())
    return str(file)


def _file_of_sample(sample: Any, file: Path) -> str:
    if isinstance(sample, str | os.PathLike):
        return str(os.fspath(sample))
    if not isinstance(sample, Mapping):
        raise BadInput(f"a sample is of the type {type(sample).__name__}; expected a dict by input name, or a path")
    # np.savez would take an input called "file" for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in sample.items():
            array = np.asarray(value)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)
    return str(file)


def find(
    model: PathLike | Any,
    inputs: Feeds | PathLike | Sequence[Feeds | PathLike] | None = None,
    candidate: str | Runtime | None = None,
    *,
    second: PathLike | Any | None = None,
    timeout: float = 600,
    **flags: object,
) -> Report:
    """Searches an ONNX model, given as a path or a ModelProto. `inputs` is one sample or a list of them.

    `candidate` is "ort" by default. It may be a function from a model's path and its feeds to its outputs. Other
    keywords are the tool's flags, as in `repro="bug"`.
    """
    samples = [] if inputs is None else inputs if isinstance(inputs, list | tuple) else [inputs]
    if inputs is not None and not samples:
        raise BadInput("the list of samples is empty; expected at least one, or None for made-up inputs")
    tasks = Tasks()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        words = [str(_tool.PROGRAM), "find", _file_of(model, folder / "model.onnx")]
        words += [] if second is None else [_file_of(second, folder / "second.onnx")]
        words += [f"--inputs={_file_of_sample(each, folder / f'sample{i}.npz')}" for i, each in enumerate(samples)]
        files: dict[str, Any] = {"json": folder / "report.json", "html": folder / "report.html", **flags}
        chosen = candidate or ("ort" if second is None else None)
        with served(chosen, folder, timeout, tasks) if callable(chosen) else nullcontext(chosen) as backend:
            for flag, value in {"candidate": backend, "timeout": timeout, **files}.items():
                if value is not None and value is not False:
                    words.append("--" + flag.replace("_", "-") + ("" if value is True else f"={value}"))
            text = _run_tool(words, folder, tasks)
        return report_of(json.loads(Path(files["json"]).read_bytes()), text, Path(files["html"]).read_text("utf-8"))


def _run_tool(words: list[str], folder: Path, tasks: Tasks) -> str:
    said: list[str] = []

    def relay(stream: IO[bytes]) -> None:
        for line in stream:
            said.append(line.decode(errors="replace"))
            tasks.put(partial(print, said[-1], end="", file=sys.stderr))
        tasks.put(None)

    with (
        (folder / "text").open("w+", encoding="utf-8", errors="replace") as text,
        Guarded(words, env=_tool.environment(), stdout=text, stderr=subprocess.PIPE) as tool,
    ):
        threading.Thread(target=relay, args=[tool.stderr], daemon=True).start()
        while task := tasks.get():
            task()
        if tool.wait() not in (0, 1, 3):
            raise BadInput("".join(said).strip().rpartition("\n")[2].removeprefix("culprit-onnx: "))
        text.seek(0)
        return "".join(line for line in text if not line.startswith("next: "))
