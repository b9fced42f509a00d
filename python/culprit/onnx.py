"""culprit-onnx from Python."""

import json
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import _tool
from ._core import BadInput
from ._fork import in_fork
from ._report import Report, report_of

__all__ = ["find"]

Feeds = Mapping[str, Any]
Runtime = Callable[[str, dict[str, Any]], Sequence[Any] | Mapping[str, Any]]
PathLike = str | os.PathLike[str]


def _run_request(runtime: Runtime, model: str, inputs: str, outputs: str) -> None:
    fed, wanted = (Path(inputs).with_name(name).read_text().split("\0")[:-1] for name in ("fed", "wanted"))
    results = runtime(model, {name: np.load(f"{inputs}/{i}.npy") for i, name in enumerate(fed)})
    listed = [results] if isinstance(results, np.ndarray) else results
    for i, result in enumerate([listed[name] for name in wanted] if isinstance(listed, Mapping) else listed):
        np.save(f"{outputs}/{i}.npy", result)


def _answer(listener: socket.socket, runtime: Runtime, timeout: float) -> None:
    with listener.accept()[0] as line, line.makefile() as heard, suppress(ConnectionError):
        paths = json.loads(heard.readline())
        ending = in_fork(lambda: _run_request(runtime, *paths), timeout + 2)
        line.sendall(json.dumps(("pass", "", "") if ending[0] == "pass" else ending).encode() + b"\n")


def _file_of(model: Any, file: Path) -> str:
    if not hasattr(model, "SerializeToString"):
        return str(Path(model).absolute())
    file.write_bytes(model.SerializeToString())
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

    `candidate` is "ort" by default. It may be a function from a model's path and its feeds to its outputs, each call
    of which runs in a copy of this process. Other keywords are the tool's flags, as in `repro="bug"`.
    """
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as listener:
        folder = Path(name)
        words = [str(_tool.PROGRAM), "find", _file_of(model, folder / "model.onnx")]
        words += [] if second is None else [_file_of(second, folder / "second.onnx")]
        for i, sample in enumerate([inputs] if isinstance(inputs, Mapping | str | os.PathLike) else inputs or []):
            if isinstance(sample, Mapping):
                np.savez(folder / f"sample{i}.npz", **sample)
            words.append(f"--inputs={folder / f'sample{i}.npz' if isinstance(sample, Mapping) else os.fspath(sample)}")
        listener.bind(str(folder / "socket"))
        listener.listen()
        relay = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("_relay.py")), name])
        chosen = f"cmd:{relay}" if callable(candidate) else candidate or ("ort" if second is None else "ort-plain")
        flags = {"json": folder / "report.json", "html": folder / "report.html", **flags}
        for flag, value in {"candidate": chosen, "timeout": timeout, **flags}.items():
            if value is not None and value is not False:
                words.append("--" + flag.replace("_", "-") + ("" if value is True else f"={value}"))
        return _wait_for(words, folder, listener, candidate if callable(candidate) else None, timeout, flags)


def _wait_for(
    words: list[str], folder: Path, listener: socket.socket, runtime: Runtime | None, timeout: float, flags: Feeds
) -> Report:
    said = []
    with (
        (folder / "text").open("w+", errors="replace") as text,
        subprocess.Popen(words, env=_tool.environment(), stdout=text, stderr=subprocess.PIPE) as tool,
    ):
        assert tool.stderr
        try:
            while True:
                if listener in select.select([listener, tool.stderr], [], [])[0] and runtime:
                    _answer(listener, runtime, timeout)
                elif chunk := os.read(tool.stderr.fileno(), 65536):
                    said.append(chunk.decode(errors="replace"))
                    print(said[-1], end="", file=sys.stderr)
                else:
                    break
        except BaseException:
            tool.terminate()
            raise
        if tool.wait() not in (0, 1, 3):
            raise BadInput("".join(said).strip().rpartition("\n")[2].removeprefix("culprit-onnx: "))
        text.seek(0)
        lines = [line for line in text if not line.startswith("next: ")]
    return report_of(json.loads(Path(flags["json"]).read_bytes()), "".join(lines), Path(flags["html"]).read_text())
