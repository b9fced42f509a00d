"""Starts culprit-onnx on the ONNX Runtime that is installed beside this package."""

import importlib.util
import os
import sys
from pathlib import Path

from ._core import Error

PROGRAM = Path(__file__).with_name("bin") / "culprit-onnx"


def environment() -> dict[str, str]:
    if not PROGRAM.exists():
        raise Error("this package was built without culprit-onnx, as it is on Windows; see docs/installing.md")
    settings = {"CULPRIT_PYTHON": sys.executable, **os.environ}
    if "CULPRIT_ONNXRUNTIME_LIBRARY" in os.environ:
        return settings
    package = importlib.util.find_spec("onnxruntime")
    found = sorted(Path(package.origin).parent.glob("capi/libonnxruntime.*")) if package and package.origin else []
    if not found:
        raise Error("there is no ONNX Runtime library; expected it after: pip install 'culprit-ml[onnx]'")
    return {**settings, "CULPRIT_ONNXRUNTIME_LIBRARY": str(found[-1])}


def main() -> int:
    try:
        os.execve(PROGRAM, ["culprit-onnx", *sys.argv[1:]], environment())
    except Error as problem:
        print(f"culprit-onnx: {problem}", file=sys.stderr)
        return 2
