"""A mode holds in one thread and in autograd's. This carries it into the threads that a program starts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock


@contextmanager
def in_all_threads(make_mode: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    start = threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        run = thread.run

        def run_in_mode() -> None:
            with make_mode():
                run()

        vars(thread)["run"] = run_in_mode
        start(thread)

    with mock.patch.object(threading.Thread, "start", start_in_mode), make_mode():
        yield
