"""Small ONNX models, and a way to run the tool on them."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

TOOL = os.environ.get("CULPRIT_ONNX", str(Path(__file__).parents[3] / "build/bin/culprit-onnx"))
FLOAT = TensorProto.FLOAT


def node(op, inputs, outputs, fault="", **attributes):
    """A test's runner reads the fault from the node's name."""
    named = {"name": f"{fault}.{outputs}"} if fault else {}
    return helper.make_node(op, inputs.split(","), outputs.split(","), **named, **attributes)


def value(name, shape, dtype=FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def model(nodes, inputs, outputs, weights=None, opset=13, ir=7, **fields):
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir, **fields)


def softmax_model():
    """OpenCV 4.6 takes axis 1 for a Softmax that names none, where opset 13 says the last."""
    nodes = [node("Relu", "x", "a"), node("Softmax", "a", "b"), node("Tanh", "b", "y")]
    return model(nodes, [value("x", [1, 3, 4])], [value("y", [1, 3, 4])])


def pad_pool_model():
    """ONNX Runtime folds a zero Pad into MaxPool's padding, which never wins the maximum."""
    nodes = [
        node("Conv", "x,w", "a"),
        node("Pad", "a,pads", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2], strides=[2, 2]),
        node("Tanh", "c", "y"),
    ]
    weights = {"w": normal(2, 2, 1, 1), "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1])}
    return model(nodes, [value("x", [1, 2, 6, 6])], [value("y", [1, 2, 4, 4])], weights)


def overflow_nodes(source, result):
    """Squares values near 1000, which float16 cannot hold. The node to blame gives "square"."""
    scale = numpy_helper.from_array(np.array(1000, np.float32))
    return [
        helper.make_node("Constant", [], ["scale"], value=scale),
        node("Mul", f"{source},scale", "large"),
        node("Mul", "large,large", "square"),
        node("Sqrt", "square", "root"),
        node("Div", "root,scale", result),
    ]


def run_plain(source, feeds, disabled=None):
    options = onnxruntime.SessionOptions()
    if disabled is None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(str(source), options, disabled_optimizers=disabled).run(None, feeds)


@dataclass
class Run:
    status: int
    out: str
    err: str
    report: dict

    @property
    def culprits(self):
        return [[n["outputs"][0] for n in culprit["nodes"]] for culprit in self.report["culprits"]]

    def assert_refused(self, *words):
        lines = [line for line in self.err.splitlines() if not line.startswith("note: ")]
        assert (self.status, len(lines), self.report) == (2, 1, {}), self.err
        for word in words:
            assert word in lines[0]


def tool(*arguments, **options):
    return subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def find(folder, source, candidate, *flags):
    """`source` is a model, which is saved as model.onnx, or a path."""
    if isinstance(source, onnx.ModelProto):
        (folder / "model.onnx").write_bytes(source.SerializeToString())
        source = folder / "model.onnx"
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    done = tool("find", source, "--candidate", candidate, "--json", report, *flags)
    # Whether progress is shown depends on the speed of the machine.
    messages = re.sub(r"(?m)^.*: \d+ probes?, \d+ of \d+ ops? suspected\n", "", done.stderr)
    return Run(done.returncode, done.stdout, messages, json.loads(report.read_text()) if report.exists() else {})
