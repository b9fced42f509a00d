"""How a run of a backend ended, as the search takes it."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["pass", "mismatch", "error", "crash", "timeout", "invalid"]


@dataclass(frozen=True)
class Ending:
    status: Status
    message: str = ""
    log: str = ""
    result: Any = None

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def is_fatal(self) -> bool:
        return self.status in ("crash", "timeout")


class Unsupported(Exception):
    """A backend raises this for a region that it does not claim to run. That is neither a pass nor a failure."""


def as_text(text: str) -> str:
    return text.encode(errors="replace").decode()


def ending_of(failure: Exception) -> Ending:
    if isinstance(failure, Unsupported):
        return Ending("invalid", as_text(str(failure)))
    log = "".join(traceback.format_exception(failure))[-4000:]
    return Ending("error", as_text(f"{type(failure).__name__}: {failure}"), as_text(log))


def attempt(work: Callable[[], Any]) -> Ending:
    try:
        return Ending("pass", result=work())
    except Exception as failure:
        return ending_of(failure)
