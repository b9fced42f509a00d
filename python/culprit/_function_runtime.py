"""A Python function as a backend of culprit-onnx."""

import json
import queue
import secrets
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np

from ._failures import attempt
from ._process import helper
from ._worker import WORKER, rehearsed

Runtime = Callable[[str, dict[str, Any]], Sequence[Any] | Mapping[str, Any]]
Tasks = queue.SimpleQueue[Callable[[], None] | None]
SECONDS_OF_GRACE = 2  # so that it is the tool that calls a run a time-out


def _results(runtime: Runtime, model: str, inputs: str) -> list[Any]:
    fed, wanted = (Path(inputs).with_name(name).read_text().split("\0")[:-1] for name in ("fed", "wanted"))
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
