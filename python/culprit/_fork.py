"""Work in a copy of this process, which may crash, hang and change what it likes."""

import ctypes
import faulthandler
import os
import pickle
import select
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from ._failures import Ending, attempt

SET_PARENT_DEATH_SIGNAL = 1


def _serve(work: Callable[[], Any], pipe: int, pack: Callable[[Any], bytes]) -> None:
    ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.disable()

    def answer() -> None:
        ending = attempt(lambda: pack(work()))
        with open(pipe, "wb") as stream:
            pickle.dump(ending, stream)

    # OpenMP's pool of threads belongs to the thread that forked, and its threads are gone.
    threading.stack_size(256 << 20)
    thread = threading.Thread(target=answer)
    thread.start()
    thread.join()


def in_fork(
    work: Callable[[], Any],
    timeout: float | None = None,
    pack: Callable[[Any], bytes] = pickle.dumps,
    unpack: Callable[[bytes], Any] = pickle.loads,
) -> Ending:
    sys.stdout.flush()
    sys.stderr.flush()
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            _serve(work, writing, pack)
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as stream:
            if not select.select([stream], [], [], timeout)[0]:
                return "timeout", f"no answer within {timeout:g} s", ""
            try:
                status, *rest = pickle.load(stream)
            except (EOFError, pickle.UnpicklingError):
                code, child = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 0
                return "crash", f"killed by {signal.Signals(-code).name}" if code < 0 else "the process exited", ""
        return (status, unpack(rest[0])) if status == "pass" else (status, *rest)
    finally:
        if child:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
