"""The Python objects that a call can reach and change: attributes, containers, closures and the globals it names."""

import functools
import sys
import sysconfig
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from .._values import slots_of
from ._private import HIDDEN_STEPS, modules_behind

LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
MACHINERY = ("culprit.", "torch._", "torch.fx.graph.", "torch.fx.node.", "torch.distributed.distributed_c10d.")
LARGEST_SEARCHED = 100_000  # entries; a larger container is a data set
ABSENT: Any = object()


def is_library_file(file: str | None) -> bool:
    return not file or file.startswith(LIBRARY_FOLDERS) or "site-packages" in file or file.startswith("<frozen")


@dataclass
class Holder:
    """Something whose entries can be replaced, with those that it had."""

    name: str
    held: Any
    keys: tuple[str, ...] | None = None  # if only some attributes count, or some entries of a dict
    are_attributes: bool = True
    before: dict[Any, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.before = self.now()

    def now(self) -> dict[Any, Any]:
        if self.keys is None:
            return dict(dict.items(self.held) if isinstance(self.held, dict) else enumerate(self.held))
        if isinstance(self.held, dict | type):
            entries = self.held if isinstance(self.held, dict) else vars(self.held)
            return {key: entries[key] for key in self.keys if key in entries}
        return {key: value for key in self.keys if (value := _attribute(self.held, key)) is not ABSENT}

    def changes(self) -> dict[Any, Any]:
        now = self.now()
        return {
            k: now.get(k, ABSENT) for k in self.before | now if now.get(k, ABSENT) is not self.before.get(k, ABSENT)
        }

    def name_of(self, key: Any) -> str:
        if self.are_attributes and isinstance(key, str):
            return self.name if key in (*HIDDEN_STEPS, "cell_contents") else f"{self.name}.{key}".lstrip(".")
        if isinstance(key, str | int | float | tuple):
            return f"{self.name}[{key!r}]"
        return f"{self.name}[#{next(i for i, each in enumerate(self.before | self.now()) if each is key)}]"

    def restore(self) -> None:
        if not (changed := self.changes()):
            return
        if isinstance(self.held, list | deque | set):
            self.held.clear()
            (self.held.update if isinstance(self.held, set) else self.held.extend)(self.before.values())
            return
        # A subclass may forbid or reinterpret the change.
        base: Any = next((kind for kind in (OrderedDict, dict, type) if isinstance(self.held, kind)), object)
        put, remove = (
            (base.__setitem__, base.__delitem__) if issubclass(base, dict) else (base.__setattr__, base.__delattr__)
        )
        for key in changed:
            put(self.held, key, self.before[key]) if key in self.before else remove(self.held, key)


def _attribute(value: Any, key: str) -> Any:
    try:
        return object.__getattribute__(value, key)
    except (AttributeError, ValueError):
        return ABSENT


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_machinery(kind: type) -> bool:
    """Loggers, files, threads and compilers are no part of a model's state."""
    package = kind.__module__.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and kind is not SimpleNamespace
    return is_standard or f"{kind.__module__}.".startswith(MACHINERY)


def _is_users(value: type | ModuleType) -> bool:
    module = sys.modules.get(value.__module__) if isinstance(value, type) else value
    is_main = getattr(module, "__name__", "") == "__main__"
    return is_main or not is_library_file(vars(module).get("__file__") if module else None)


def _holders_in(value: Any, name: str, are_attributes: bool) -> Iterator[Holder]:
    if isinstance(value, dict | list | deque | set):
        yield Holder(name, value, are_attributes=are_attributes)
    if isinstance(value, FunctionType):
        if value.__module__ and value.__module__.startswith(("culprit.", "torch._")) and hasattr(value, "__wrapped__"):
            return
        for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield Holder("" if is_library_file(value.__code__.co_filename) else variable, cell, ("cell_contents",))
        if not is_library_file(value.__code__.co_filename):
            yield Holder("", value.__globals__, tuple(sorted(_names_in(value.__code__))))
    elif isinstance(value, type | ModuleType):
        if _is_users(value):
            keys = tuple(key for key in vars(value) if key == "__call__" or not key.startswith("__"))
            yield Holder(value.__name__, value if isinstance(value, type) else vars(value), keys)
    elif not _is_machinery(type(value)) and not isinstance(value, np.ndarray):
        if not isinstance(value, torch.Tensor) and isinstance(attributes := _attribute(value, "__dict__"), dict):
            yield Holder(name, attributes)
        # A lazy module and its weights change their classes in the first call.
        yield Holder(name, value, (*slots_of(value), "__class__"))


def _fixed_parts(value: Any, name: str) -> list[tuple[str, Any]]:
    if isinstance(value, tuple):
        return [(f"{name}[{i}]", part) for i, part in enumerate(value)]
    if isinstance(value, MethodType):
        return [(name, value.__self__), (name, value.__func__)]
    if isinstance(value, functools.partial):
        return [(name, value.func), (name, value.args), (name, value.keywords)]
    if isinstance(value, FunctionType | staticmethod | classmethod):
        return [(name, getattr(value, key, None)) for key in ("__wrapped__", "__defaults__")]
    if isinstance(value, type):
        return [(name, value.__bases__)] if _is_users(value) else []
    return [(name, module) for module in modules_behind(value)]


class Reachable:
    """Each object goes by the shortest path to it."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.holders: list[Holder] = []
        self.objects: dict[int, tuple[str, Any]] = {}
        pending = deque((name, root, False) for name, root in roots.items())
        while pending:
            name, value, are_attributes = pending.popleft()
            if value is None or isinstance(value, str | bytes | int | float) or id(value) in self.objects:
                continue
            self.objects[id(value)] = name, value
            pending += [(path, part, False) for path, part in _fixed_parts(value, name)]
            for holder in _holders_in(value, name, are_attributes):
                self.holders.append(holder)
                if len(holder.before) > LARGEST_SEARCHED:
                    continue
                for number, (key, part) in enumerate(holder.before.items()):
                    is_told = isinstance(key, str | int)
                    path = holder.name_of(key) if is_told else f"{holder.name}[#{number}]"
                    is_hidden = is_told and key in HIDDEN_STEPS
                    (pending.appendleft if is_hidden else pending.append)((path, part, is_hidden))

    def of_type(self, kind: Any) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self.objects.values() if issubclass(type(value), kind)]
