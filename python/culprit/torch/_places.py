"""Places in the user's source, as "file:line"."""

import linecache
import os
import re
import sys
from pathlib import Path
from types import FrameType

import torch

from ._reachable import is_library_file

OWN_FOLDER = str(Path(__file__).parents[1]) + os.sep
TORCH_FOLDER = torch.__path__[0] + os.sep


def users_frame(frames: list[str]) -> list[str]:
    """The innermost that is not PyTorch's own."""
    return ([frame for frame in frames if not frame.startswith((TORCH_FOLDER, "torch/"))] or frames)[-1:]


def frames_in(traceback: str) -> list[str]:
    return [f"{file}:{line}" for file, line in re.findall(r'File "(.*)", line (\d+)', traceback)]


def users_frames_in(traceback: str) -> list[str]:
    return [frame for frame in frames_in(traceback) if not frame.startswith((TORCH_FOLDER, OWN_FOLDER, "<"))]


def with_its_line(frame: str) -> str:
    file, _, line = frame.rpartition(":")
    return f"{frame}: {linecache.getline(file, int(line)).strip()}"


def shortened(frame: str) -> str:
    """For a file that may be sent to others: from the root of its package, or else its name alone."""
    file, _, line = frame.rpartition(":")
    roots = [root for root in sys.path if root and is_library_file(root) and file.startswith(root + os.sep)]
    return f"{Path(file).relative_to(max(roots, key=len)).as_posix() if roots else Path(file).name}:{line}"


def frames_from(frame: FrameType | None) -> list[str]:
    """Those of the program itself, the innermost last."""
    found = []
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith((OWN_FOLDER, "<frozen")) and not is_plumbing(file):
            found.append(f"{file}:{frame.f_lineno}")
        frame = frame.f_back
    return found[::-1]


def is_of_the_model(file: str) -> bool:
    return not file.startswith((TORCH_FOLDER, OWN_FOLDER, "<frozen"))


def is_plumbing(file: str) -> bool:
    return file.startswith(TORCH_FOLDER + "_") or file.endswith(os.path.join("nn", "modules", "module.py"))
