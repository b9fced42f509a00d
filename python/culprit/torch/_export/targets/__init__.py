"""Converters by name. Each module has a `convert` from an ExportedProgram to a callable, which reproducers copy."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from ...._core import BadInput

Convert = Callable[[Any], Callable[..., Any]]
PACKAGES = {"onnx": ["onnxscript", "onnxruntime"], "aoti": [], "executorch": ["executorch"], "openvino": ["openvino"]}


def converter_named(name: str) -> Convert:
    if name not in PACKAGES:
        raise BadInput(f"there is no export {name!r}; expected {', '.join(PACKAGES)} or a function")
    if missing := [package for package in PACKAGES[name] if not importlib.util.find_spec(package)]:
        raise BadInput(f"the export {name!r} needs what is not installed; expected {' and '.join(missing)}")
    return importlib.import_module(f"{__name__}.{name}").convert
