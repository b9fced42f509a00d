"""One lasting process for work that may crash or hang. It is started afresh, never forked."""

import atexit
import faulthandler
import io
import os
import pickle
import pkgutil
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import IO, Any

import cloudpickle

from ._failures import Ending, attempt
from ._process import Guarded, how_it_died

START = "import sys; sys.path[:] = sys.argv[1:]; from culprit._worker import serve; serve()"
SECONDS_TO_START = 300
LOG_BYTES = 4000


class CannotSend(Exception):
    """The work, or its answer, does not survive the way between the processes."""


# For the types that their library cannot pickle. Each function gives what `__reduce__` would, or NotImplemented.
REDUCERS: dict[type, Callable[[Any], Any]] = {}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        for kind, reduce in REDUCERS.items():
            if issubclass(type(value), kind):
                return reduce(value)
        if issubclass(type(value), ModuleType) and type(value) is not ModuleType:
            return pkgutil.resolve_name, (value.__name__,)
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    return stream.getvalue()


def _write(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8))
    stream.write(message)
    stream.flush()


def _read(stream: IO[bytes]) -> bytes | None:
    size = int.from_bytes(stream.read(8))
    message = stream.read(size)
    return message if size and len(message) == size else None


def _load(request: bytes) -> Callable[[], Any]:
    paths, folder, environment, work = pickle.loads(request)
    sys.path[:] = paths
    os.chdir(folder)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    loaded: Callable[[], Any] = pickle.loads(work)
    return loaded


def serve() -> None:
    """It answers each request twice: when it has loaded the work, and when that has ended."""
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        faulthandler.enable(all_threads=False)
        while request := _read(requests):
            loading = attempt(partial(_load, request))
            _write(answers, pickle.dumps(loading.message))
            if loading.passed:
                answer = attempt(partial(_pickled, attempt(loading.result)))
                _write(answers, answer.result or pickle.dumps(answer.message))


class _Session:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        words = [sys.executable, "-c", START, *sys.path]
        self.process = Guarded(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log)
        self.owner = os.getpid()
        self.answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.unheard = 0  # answers to work that nobody waits for
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as stream:
            while answer := _read(stream):
                self.answers.put(answer)
        self.answers.put(None)

    def send(self, work: Callable[[], Any]) -> None:
        packed = attempt(partial(_pickled, work))
        if not packed.passed:
            raise CannotSend(packed.message)
        assert self.process.stdin
        with suppress(OSError):  # that it has died shows in the answer
            _write(self.process.stdin, pickle.dumps((sys.path, os.getcwd(), dict(os.environ), packed.result)))

    def receive(self, timeout: float) -> Any:
        """Raises queue.Empty after the time, and EOFError if the process has died."""
        if (answer := self.answers.get(timeout=timeout)) is None:
            raise EOFError
        loaded = attempt(lambda: pickle.loads(answer))
        return loaded.result if loaded.passed else loaded.message

    def last_words(self, start: int) -> str:
        self.log.seek(max(start, self.log.seek(0, os.SEEK_END) - LOG_BYTES))
        return self.log.read().decode(errors="replace").partition("\nExtension modules:")[0]

    def close(self) -> None:
        self.process.end()
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()
        self.log.close()


class Worker:
    def __init__(self) -> None:
        self._session: _Session | None = None
        self._turn = threading.RLock()
        atexit.register(self.stop)

    def _running(self) -> _Session:
        if self._session and (self._session.owner != os.getpid() or self._session.process.poll() is not None):
            self.stop()
        self._session = self._session or _Session()
        return self._session

    @property
    def is_running(self) -> bool:
        return self._session is not None

    def warm_up(self, work: Callable[[], None] = lambda: None) -> None:
        """A new worker does that while the caller goes on."""
        with self._turn:
            if self._session is None:
                session = self._running()
                session.send(work)
                session.unheard = 2

    def run(self, work: Callable[[], Any], timeout: float) -> Ending:
        """Raises CannotSend if that says nothing of the work itself."""
        with self._turn:
            session = self._running()
            try:
                return self._exchange(session, work, timeout)
            except CannotSend:
                raise
            except BaseException:
                self.stop()
                raise

    def _exchange(self, session: _Session, work: Callable[[], Any], timeout: float) -> Ending:
        try:
            while session.unheard:
                session.receive(SECONDS_TO_START)
                session.unheard -= 1
            start = os.fstat(session.log.fileno()).st_size
            session.send(work)
            if problem := session.receive(SECONDS_TO_START):
                raise CannotSend(problem)
        except (queue.Empty, EOFError):
            words = session.last_words(0)
            self.stop()
            raise CannotSend(f"the worker did not start: {words}") from None
        try:
            answer = session.receive(timeout)
        except queue.Empty:
            self.stop()
            return Ending("timeout", f"no answer within {timeout:g} s")
        except EOFError:
            ending = Ending("crash", how_it_died(session.process.wait()), session.last_words(start))
            self.stop()
            return ending
        if not isinstance(answer, Ending):
            raise CannotSend(answer)
        return answer

    def stop(self) -> None:
        session, self._session = self._session, None
        if session and session.owner == os.getpid():
            session.close()


WORKER = Worker()


def rehearsed(work: Callable[[], Any], timeout: float) -> Ending:
    """Does the work here, where the caller's patches hold, unless the worker has died or hung of it."""
    with suppress(CannotSend):
        if (ending := WORKER.run(partial(_for_nothing, work), timeout)).is_fatal:
            return ending
    return attempt(work)


def _for_nothing(work: Callable[[], Any]) -> None:
    work()
