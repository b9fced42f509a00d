"""ONNX Runtime with one wrong node.

planted.py NODE OP [MODEL INPUT_DIR OUTPUT_DIR]    a runner for cmd:, or without the paths for serve:
planted.py NODE OP --check MODEL INPUTS.npz        exits with 1 if the fault shows, for Polygraphy
"""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def parse(file: Path) -> Any:
    """The rest of onnx takes longer to import than a run takes."""
    package = importlib.util.find_spec("onnx")
    assert package and package.origin
    spec = importlib.util.spec_from_file_location("messages", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ModelProto.FromString(file.read_bytes())


def session_of(file: Path, name: str = "", op: str = "") -> Any:
    model = parse(file)
    for node in model.graph.node:
        if op and node.name == name:
            node.op_type = op
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(file.parent))
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(name: str, op: str, model: str, inputs: str, outputs: str) -> None:
    session = session_of(Path(model), name, op)
    feeds = {given.name: np.load(f"{inputs}/{i}.npy") for i, given in enumerate(session.get_inputs())}
    for i, result in enumerate(session.run(None, feeds)):
        np.save(f"{outputs}/{i}.npy", result)


def shows_fault(name: str, op: str, model: str, inputs: str) -> bool:
    values, sides = np.load(inputs), []
    for planted in ("", op):
        session = session_of(Path(model).absolute(), name, planted)
        sides.append(session.run(None, {given.name: values[given.name] for given in session.get_inputs()}))
    return not all(np.allclose(e, a, 1e-3, 1e-4) for e, a in zip(*sides, strict=True))


if __name__ == "__main__":
    fault, rest = sys.argv[1:3], sys.argv[3:]
    if rest[:1] == ["--check"]:
        sys.exit(shows_fault(*fault, *rest[1:]))
    if rest:
        run(*fault, *rest)
    for line in [] if rest else sys.stdin:
        run(*fault, *line.rstrip("\n").split("\t"))
        print("culprit: 0", flush=True)
