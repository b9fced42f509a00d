"""Gives culprit-onnx each of ONNX's node tests that ONNX Runtime can run, and lists those that it refuses.

usage: onnx_node_tests.py CULPRIT_ONNX
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def as_proto(held: Any, declared: onnx.ValueInfoProto) -> Any:
    if isinstance(held, onnx.TensorProto):
        return held
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(held, declared.name)
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(held, declared.name)
    return numpy_helper.from_array(np.asarray(held), declared.name)


def main() -> int:
    onnxruntime.set_default_logger_severity(4)
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = refused = 0
    for case in collect_testcases(None):
        assert case.model and case.data_sets
        try:
            onnxruntime.InferenceSession(case.model.SerializeToString(), plain)
        except Exception:  # its errors have no narrower base
            continue
        loaded += 1
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(case.model, Path(folder, "model.onnx"))
            for i, (held, declared) in enumerate(zip(case.data_sets[0][0], case.model.graph.input, strict=False)):
                Path(folder, f"input_{i}.pb").write_bytes(as_proto(held, declared).SerializeToString())
            words = [sys.argv[1], "find", f"{folder}/model.onnx", "--inputs", folder, "--candidate", "ort-plain"]
            done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            refused += 1
            print(case.name, (done.stdout + done.stderr).strip()[:400], flush=True)
    print(f"of {loaded} tests that ONNX Runtime loads with optimizations off, {refused} are not clean")
    return 0


if __name__ == "__main__":
    sys.exit(main())
