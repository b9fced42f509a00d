"""A Python function as a backend of culprit-onnx, and that tool's backends as Python functions."""

import json
import queue
import secrets
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np

from ._core import BadInput
from ._failures import attempt
from ._onnx_runtimes import RUNTIMES
from ._process import helper
from ._worker import WORKER, rehearsed

Runtime = Callable[[str, dict[str, Any]], Sequence[Any] | Mapping[str, Any]]
Tasks = queue.SimpleQueue[Callable[[], None] | None]
SECONDS_OF_GRACE = 2  # so that it is the tool that calls a run a time-out


def _results(runtime: Runtime, model: str, inputs: str) -> list[Any]:
    fed, wanted = (Path(inputs).with_name(name).read_text("utf-8").split("\0")[:-1] for name in ("fed", "wanted"))
    return results_of(runtime, model, {name: np.load(f"{inputs}/{i}.npy") for i, name in enumerate(fed)}, wanted)


def results_of(runtime: Runtime, model: str, feeds: dict[str, Any], wanted: list[str]) -> list[Any]:
    results = runtime(model, feeds)
    listed = [results] if isinstance(results, np.ndarray) else results
    return [listed[name] for name in wanted] if isinstance(listed, Mapping) else list(listed)


def _save(results: list[Any], folder: str) -> None:
    for i, result in enumerate(map(np.asarray, results)):
        np.save(f"{folder}/{i}.npy", result.astype(str) if result.dtype == object else result)


def _answer(line: Connection, runtime: Runtime, timeout: float) -> None:
    with line, suppress(ConnectionError, EOFError):
        model, inputs, outputs = line.recv()
        ending = rehearsed(partial(_results, runtime, model, inputs), timeout + SECONDS_OF_GRACE)
        if ending.passed:
            ending = attempt(partial(_save, ending.result, outputs))
        line.send((ending.status, ending.message, ending.log))


@contextmanager
def served(runtime: Runtime, folder: Path, timeout: float, tasks: Tasks) -> Iterator[str]:
    """Gives the backend's name for the tool. Each of its requests becomes a task for the caller's thread."""
    key, is_over = secrets.token_hex(), threading.Event()

    def accept() -> None:
        while not is_over.is_set():
            with suppress(AuthenticationError, ConnectionError, EOFError):
                tasks.put(partial(_answer, listener.accept(), runtime, timeout))

    with Listener(("127.0.0.1", 0), authkey=key.encode()) as listener:
        (folder / "address").write_text(json.dumps([listener.address[1], key]))
        WORKER.warm_up()
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield "cmd:" + shlex.join([*helper("_relay.py"), str(folder)])
        finally:
            is_over.set()
            Client(listener.address).close()
            thread.join()


def on_program(command: str, path: str, feeds: dict[str, Any]) -> Any:
    """A runner as culprit-onnx takes it, after "cmd:" or "serve:". Either is started for this one run."""
    import pathlib
    import shlex
    import subprocess
    import tempfile

    import numpy

    kind, _, words = command.partition(":")
    with tempfile.TemporaryDirectory() as given, tempfile.TemporaryDirectory() as taken:
        for i, value in enumerate(feeds.values()):
            numpy.save(f"{given}/{i}.npy", value)
        paths = [path, given, taken]
        line, request = (paths, "") if kind == "cmd" else ([], "\t".join(paths) + "\n")
        done = subprocess.run([*shlex.split(words), *line], input=request, capture_output=True, text=True)
        if done.returncode or (kind == "serve" and "culprit: 0" not in done.stdout.splitlines()):
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or f"the runner exited with {done.returncode}")
        return [numpy.load(f"{taken}/{i}.npy") for i in range(len(list(pathlib.Path(taken).glob("*.npy"))))]


def runtime_named(name: str) -> Callable[..., Any]:
    if name.startswith(("cmd:", "serve:")):
        return partial(on_program, name)
    if name not in RUNTIMES:
        raise BadInput(f"there is no runtime {name!r}; expected {', '.join(RUNTIMES)}, cmd:, serve: or a function")
    if not all(find_spec(module.partition(".")[0]) for module in RUNTIMES[name].modules.split()):
        raise BadInput(
            f"the runtime {name!r} is not installed; expected it after: pip install {RUNTIMES[name].packages}"
        )
    return RUNTIMES[name].run
