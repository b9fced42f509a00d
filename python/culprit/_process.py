"""Programs that never outlive this process."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def helper(name: str) -> list[str]:
    """The command for one of this package's scripts that need only the standard library."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


class Guarded(subprocess.Popen[bytes]):
    """It ends when the `with` block is left or this process dies. So does all that it started, unless it
    `shares_terminal`, for which it must stay in this process's group."""

    def __init__(self, words: Sequence[str], shares_terminal: bool = False, **options: Any) -> None:
        super().__init__(words, start_new_session=not shares_terminal, **options)
        self.warden = subprocess.Popen(
            [*helper("_warden.py"), str(self.pid if shares_terminal else -self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def end(self) -> None:
        assert self.warden.stdin
        if not self.warden.stdin.closed:
            # A byte, since a fork of this process may hold the pipe open.
            with self.warden.stdin as lifeline:
                lifeline.write(b".")
        self.wait()
        self.warden.wait()

    def __exit__(self, *failure: Any) -> None:
        self.end()
        super().__exit__(*failure)


def how_it_died(status: int) -> str:
    return f"killed by {signal.Signals(-status).name}" if status < 0 else f"the process exited with {status}"
