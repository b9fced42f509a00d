"""Names the nodes that make one backend differ from another. See also culprit.torch and culprit.onnx."""

import importlib
from typing import Any

from ._compare import Comparison, assert_close, compare
from ._core import BadInput, Error
from ._core import version as __version__
from ._failures import Unsupported
from ._graph import Graph, Region, find, find_between, per_node
from ._report import Culprit, Node, Report

__all__ = [
    "BadInput",
    "Comparison",
    "Culprit",
    "Error",
    "Graph",
    "Node",
    "Region",
    "Report",
    "Unsupported",
    "__version__",
    "assert_close",
    "compare",
    "find",
    "find_between",
    "per_node",
]


def __getattr__(name: str) -> Any:
    if name in ("torch", "onnx"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
