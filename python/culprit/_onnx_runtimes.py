"""Runtimes for an ONNX file, by name. Reproducers copy these functions, so each stands alone."""

from typing import Any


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


# Each with the package that it needs.
RUNTIMES = {
    "ort": (on_ort, "onnxruntime"),
    "ort-plain": (on_plain_ort, "onnxruntime"),
    "openvino": (on_openvino, "openvino"),
    "onnx-reference": (on_reference, "onnx"),
}
