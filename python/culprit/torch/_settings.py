"""The settings that decide how PyTorch runs and compiles, for another process or a reproducer."""

import ast
import os
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import torch

from . import _private

Settings = dict[str, Any]  # by dotted name; only those that differ from their defaults

AUTOCAST = "autocast:"  # and a device type
# For each function that sets something: the one that reads it, and its default.
SETTERS: dict[str, tuple[str, Any]] = {
    "torch.set_default_dtype": ("torch.get_default_dtype", torch.float32),
    "torch.set_float32_matmul_precision": ("torch.get_float32_matmul_precision", "highest"),
    "torch.use_deterministic_algorithms": ("torch.are_deterministic_algorithms_enabled", False),
    "torch.set_num_threads": ("torch.get_num_threads", None),
    **{
        f"torch.backends.cuda.enable_{kind}_sdp": (f"torch.backends.cuda.{kind}_sdp_enabled", True)
        for kind in ("flash", "mem_efficient", "math")
    },
}
FLAGS = {
    "torch.backends.mkldnn.enabled": True,
    "torch.backends.cudnn.enabled": True,
    "torch.backends.cudnn.benchmark": False,
    "torch.backends.cudnn.deterministic": False,
    "torch.backends.cudnn.allow_tf32": True,
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction": True,
}


def _read(name: str) -> Any:
    return pkgutil.resolve_name(SETTERS[name][0])() if name in SETTERS else pkgutil.resolve_name(name)


def _write(name: str, value: Any) -> None:
    owner, _, key = name.rpartition(".")
    pkgutil.resolve_name(name)(value) if name in SETTERS else setattr(pkgutil.resolve_name(owner), key, value)


def kernel_settings() -> Settings:
    found: Settings = {}
    for name, default in (FLAGS | {name: default for name, (_, default) in SETTERS.items()}).items():
        with suppress(RuntimeError):  # the older switches for TF32 refuse to be read once the newer ones are set
            found |= {name: value} if (value := _read(name)) != default else {}
    return found


def autocast_settings() -> Settings:
    accelerator = torch.accelerator.current_accelerator()
    kinds = [
        kind for kind in ("cpu", accelerator and accelerator.type) if kind and torch.amp.is_autocast_available(kind)
    ]
    return {AUTOCAST + kind: torch.get_autocast_dtype(kind) for kind in kinds if torch.is_autocast_enabled(kind)}


def compiler_settings() -> Settings:
    return kernel_settings() | _private.changed_configs()


@contextmanager
def changed(settings: Settings) -> Iterator[None]:
    """An autocast of None is turned off."""
    with ExitStack() as stack:
        for patch in _private.patched_configs(settings):
            stack.enter_context(patch)
        for name, value in settings.items():
            if name.startswith(AUTOCAST):
                stack.enter_context(torch.autocast(name.removeprefix(AUTOCAST), value, value is not None))
            elif (name in SETTERS or name in FLAGS) and (before := _read(name)) != value:
                _write(name, value)
                stack.callback(_write, name, before)
        yield


def without_autocast() -> Settings:
    return dict.fromkeys(autocast_settings())


def code_for(value: Any) -> str | None:
    """An expression that needs only torch and pkgutil. None if there is none, or if it would hold a path."""
    if isinstance(value, _private.ANY_OP):
        return _private.name_of_op(value)
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return str(value)
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, float):
        return repr(value) if abs(value) < float("inf") else f"float({str(value)!r})"
    if type(value) in (list, tuple):
        parts = [code_for(part) for part in value]
        return (
            None
            if None in parts
            else "[{}]".format(", ".join(map(str, parts)))
            if type(value) is list
            else "({})".format("".join(f"{part}, " for part in parts))
        )
    if isinstance(value, ModuleType):
        return f"pkgutil.resolve_name({value.__name__!r})"
    if name := importable_name(value):
        return f"pkgutil.resolve_name({name!r})"
    with suppress(ValueError, SyntaxError):
        is_path = isinstance(value, str) and os.path.isabs(value)
        return repr(value) if ast.literal_eval(repr(value)) == value and not is_path else None
    return None


def importable_name(value: Any) -> str | None:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    with suppress(ImportError, AttributeError, ValueError):
        if module != "__main__" and pkgutil.resolve_name(f"{module}:{name}") is value:
            return f"{module}:{name}"
    return None


def as_statements(settings: Settings) -> str:
    lines = [f"import {module}" for module in _private.CONFIGS if any(name.startswith(module) for name in settings)]
    for name, value in settings.items():
        if (code := code_for(value)) is None:
            lines.append(f"# {name} was set as well, to something that cannot be written here")
        elif name.startswith(AUTOCAST):
            lines += [f"torch.autocast({name.removeprefix(AUTOCAST)!r}, {code}).__enter__()"] if value else []
        else:
            lines.append(f"{name}({code})" if name in SETTERS else f"{name} = {code}")
    return "\n".join(lines)
