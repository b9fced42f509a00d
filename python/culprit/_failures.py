"""How a run of a backend ended, as the search takes it."""

import traceback
from collections.abc import Callable
from typing import Any

# ("pass", result), or a status with a message and a log.
Ending = tuple[Any, ...]


class Unsupported(Exception):
    """A backend raises this for a region that it does not claim to run. That is neither a pass nor a failure."""


def as_text(text: str) -> str:
    return text.encode(errors="replace").decode()


def attempt(work: Callable[[], Any]) -> Ending:
    try:
        return "pass", work()
    except Unsupported as refusal:
        return "invalid", as_text(str(refusal)), ""
    except Exception as failure:
        return "error", as_text(f"{type(failure).__name__}: {failure}"), as_text(traceback.format_exc()[-4000:])
