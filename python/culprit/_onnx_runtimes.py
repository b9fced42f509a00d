"""Runtimes for an ONNX file, by name. Reproducers copy these functions, so each stands alone."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from ._core import BadInput


def on_ort(path: str, feeds: dict[str, Any], optimizes: bool = True) -> Any:
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)


def on_plain_ort(path: str, feeds: dict[str, Any]) -> Any:
    return on_ort(path, feeds, optimizes=False)


def on_openvino(path: str, feeds: dict[str, Any]) -> Any:
    import sys

    # Its converter would report usage over the network.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    exact = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": "f32"}
    compiled = openvino.Core().compile_model(path, "CPU", exact)
    results = compiled([feeds[min(given.names & feeds.keys())] for given in compiled.inputs])
    return [results[output] for output in compiled.outputs]


def on_reference(path: str, feeds: dict[str, Any]) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(path).run(None, feeds)


def on_program(command: str, path: str, feeds: dict[str, Any]) -> Any:
    """A runner as culprit-onnx takes it, after "cmd:" or "serve:". Either is started for this one run."""
    import pathlib
    import shlex
    import subprocess
    import tempfile

    import numpy

    kind, _, words = command.partition(":")
    with tempfile.TemporaryDirectory() as given, tempfile.TemporaryDirectory() as taken:
        for i, value in enumerate(feeds.values()):
            numpy.save(f"{given}/{i}.npy", value)
        paths = [path, given, taken]
        line, request = (paths, "") if kind == "cmd" else ([], "\t".join(paths) + "\n")
        done = subprocess.run([*shlex.split(words), *line], input=request, capture_output=True, text=True)
        if done.returncode or (kind == "serve" and "culprit: 0" not in done.stdout.splitlines()):
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or f"the runner exited with {done.returncode}")
        return [numpy.load(f"{taken}/{i}.npy") for i in range(len(list(pathlib.Path(taken).glob("*.npy"))))]


# Each with the package that it needs.
RUNTIMES: dict[str, tuple[Callable[..., Any], str]] = {
    "ort": (on_ort, "onnxruntime"),
    "ort-plain": (on_plain_ort, "onnxruntime"),
    "openvino": (on_openvino, "openvino"),
    "onnx-reference": (on_reference, "onnx"),
}


def runtime_named(name: str) -> Callable[..., Any]:
    if name.startswith(("cmd:", "serve:")):
        return partial(on_program, name)
    if name not in RUNTIMES:
        raise BadInput(f"there is no runtime {name!r}; expected {', '.join(RUNTIMES)}, cmd:, serve: or a function")
    function, package = RUNTIMES[name]
    if not find_spec(package):
        raise BadInput(f"the runtime {name!r} is not installed; expected the package {package}")
    return function
