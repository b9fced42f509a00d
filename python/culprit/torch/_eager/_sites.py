"""Where in the program an op runs: its source lines and its module."""

import sys
import weakref
from types import FrameType
from typing import NamedTuple

import torch

from .. import _private
from .._places import frames_from

REMEMBERED_STEPS = 1 << 16  # of autograd, more than one forward pass records
NEAREST_STEPS = 8  # a write to a view adds steps of its own after its op's


class Site(NamedTuple):
    source: tuple[str, ...]
    module: str


class Sites:
    def __init__(self) -> None:
        self._paths: weakref.WeakKeyDictionary[torch.nn.Module, str] = weakref.WeakKeyDictionary()
        self._known: dict[Site, Site] = {}
        self._forward: dict[int, tuple[int, Site]] = {}
        self._latest = _private.latest_autograd_number()

    def _path_of(self, module: torch.nn.Module, frame: FrameType | None) -> str:
        """From the outermost module that holds it, whose method may be one such as `generate`."""
        if module not in self._paths:
            owners = [module]
            while frame:
                if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
                    owner := frame.f_locals.get("self"), torch.nn.Module
                ):
                    owners.append(owner)
                frame = frame.f_back
            root = next(owner for owner in reversed(owners) if any(part is module for part in owner.modules()))
            self._paths.update({part: path.replace("_orig_mod.", "") for path, part in root.named_modules()})
        return self._paths[module]

    def _here(self) -> Site:
        frame: FrameType | None = sys._getframe()
        source = tuple(frames_from(frame))
        while frame and not _private.is_module_call(frame.f_code):
            frame = frame.f_back
        site = Site(source, self._path_of(frame.f_locals["self"], frame) if frame else "")
        return self._known.setdefault(site, site)

    def note_forward(self) -> None:
        """If the op in hand has recorded a step for the backward pass."""
        if (number := _private.latest_autograd_number()) != self._latest:
            self._latest = number
            self._forward[number % REMEMBERED_STEPS] = number, self._here()

    def current(self) -> Site:
        """In the backward pass, that of the forward op."""
        running = _private.running_autograd_number()
        for number in range(running, running - NEAREST_STEPS, -1) if running is not None else ():
            if (known := self._forward.get(number % REMEMBERED_STEPS)) and known[0] == number:
                return known[1]
        return self._here()
