#pragma once

#include <culprit/compare/comparison.hpp>
#include <vector>

namespace culprit::detail {

/// The repro.py of every ONNX reproducer. `script_with` fills in its limits, and it reads the rest from bundle.json.
inline constexpr std::string_view repro_script = R"python(#!/usr/bin/env python3
"""Runs model.onnx, and compares its outputs with those in test_data_set_0.

    python repro.py                  on the runtime that failed
    python repro.py BACKEND          on ort, ort-plain, ort-fp16 or opencv, or on any that runner.py has
    python repro.py PROGRAM ARG...   on a runner, which is given MODEL.onnx INPUT_DIR OUTPUT_DIR
    python repro.py --serve PROGRAM ARG...   on a runner that reads those from its standard input

The exit status is 0 if they agree, 1 if not, and 2 if it cannot be tried. It needs only NumPy and that runtime.
"""

import json
import os
import subprocess
import sys
import tempfile
from math import inf
from pathlib import Path
from typing import Any

try:
    import numpy as np
except ImportError:
    print("This cannot be tried here: it needs NumPy", file=sys.stderr)
    sys.exit(2)

HERE = Path(__file__).resolve().parent
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 12: "u4", 13: "u8"}
STRING = 8
# For each output, what the search's rule came to: each error is at most atol + rtol * |expected|, and their root mean
# square at most rmse. A limit may hold for a range along an axis, or after the errors' mean along one is taken off.
LIMITS = @LIMITS@


def read_tensor(file: Path) -> tuple[str, Any]:
    """The name and array of a TensorProto, or None for a type that NumPy lacks."""
    data, at = file.read_bytes(), 0
    fields: dict[int, list[Any]] = {}

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            byte, at = data[at], at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while at < len(data):
        tag, number = varint(), varint()
        is_bytes = tag & 7 == 2
        fields.setdefault(tag >> 3, []).append(data[at : at + number] if is_bytes else number)
        at += number if is_bytes else 0
    if 8 not in fields:
        return "", None
    name, kind, shape = fields[8][0].decode(), fields[2][0], fields.get(1, [])
    if kind == STRING:
        return name, np.array([item.decode() for item in fields.get(6, [])], object).reshape(shape)
    return name, np.frombuffer(fields[9][0], DTYPES[kind]).reshape(shape) if kind in DTYPES else None


def read_all(stem: str) -> list[tuple[str, Any]]:
    folder = HERE / "test_data_set_0"
    return [read_tensor(folder / f"{stem}_{i}.pb") for i in range(len(list(folder.glob(f"{stem}_*.pb"))))]


def run_ort(backend: str, inputs: list[tuple[str, Any]]) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if backend != "ort":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = HERE / ("model_fp16.onnx" if backend == "ort-fp16" else "model.onnx")
    model.stat()  # a missing file is no failure of the runtime
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return list(session.run(None, {i.name: array for i, (_, array) in zip(session.get_inputs(), inputs, strict=True)}))


def run_opencv(inputs: list[tuple[str, Any]], expected: list[tuple[str, Any]]) -> list[Any]:
    import cv2

    net = cv2.dnn.readNetFromONNX(str(HERE / "model.onnx"))
    for name, array in inputs:
        net.setInput(cv2.Mat(np.atleast_1d(array).astype(np.float32), wrap_channels=False), name)
    outputs = net.forward([name for name, _ in expected])
    # OpenCV has no rank below 2.
    return [
        a.reshape(e.shape) if a.squeeze().shape == e.squeeze().shape else a
        for a, (_, e) in zip(outputs, expected, strict=True)
    ]


def run_program(words: list[str], inputs: list[tuple[str, Any]], count: int) -> list[Any]:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as taken:
        os.mkdir(given := os.path.join(scratch, "inputs"))
        Path(scratch, "fed").write_text("".join(name + "\0" for name, _ in inputs), "utf-8")
        for i, (_, array) in enumerate(inputs):
            np.save(Path(given, f"{i}.npy"), array)
        paths = [str(HERE / "model.onnx"), given, taken]
        if words[0] == "--serve":
            done = subprocess.run(words[1:], input="\t".join(paths) + "\n", text=True, stdout=subprocess.PIPE)
        else:
            done = subprocess.run([*words, *paths], text=True, stdout=subprocess.PIPE)
        if done.returncode == 77 or "culprit: 77" in done.stdout:
            raise OSError("the runtime is not installed, or does not support the model")
        done.check_returncode()
        if not all(Path(taken, f"{i}.npy").exists() for i in range(count)):
            raise RuntimeError("the program did not write every output")
        return [np.load(Path(taken, f"{i}.npy")) for i in range(count)]


def is_within(expected: Any, actual: Any, limit: dict[str, Any]) -> bool:
    if expected.shape != actual.shape or (expected.dtype.kind != "f" and not limit["atol"] and not limit["rtol"]):
        return np.array_equal(expected, actual)
    e, a = expected.astype(np.float64), actual.astype(np.float64)
    if "axis" in limit:
        e, a = (t.take(range(limit["begin"], limit["end"]), limit["axis"]) for t in (e, a))
    finite = np.isfinite(e) & np.isfinite(a)
    if not np.array_equal(e[~finite], a[~finite], equal_nan=True):
        return False
    error = np.where(finite, a, 0) - np.where(finite, e, 0)
    if "centred_axis" in limit:
        error -= error.mean(limit["centred_axis"], keepdims=True)
    error = abs(error[finite])
    is_quiet = not error.any() or np.sqrt(np.mean(error**2)) <= limit["rmse"]
    return bool(is_quiet and np.all(error <= limit["atol"] + limit["rtol"] * abs(e[finite])))


def main() -> int:
    bundle = json.loads((HERE / "bundle.json").read_bytes())
    words = sys.argv[1:] or [bundle["candidate"].partition("==")[0]]
    if (HERE / "runner.py").exists() and len(words) == 1 and not words[0].startswith(("ort-", ".", "/")):
        words = ["--serve", sys.executable, str(HERE / "runner.py"), *words, bundle["settings"].get("precision", "")]
    inputs, expected = read_all("input"), read_all("output")
    for _ in range(bundle["attempts"]):
        if words in (["ort"], ["ort-plain"], ["ort-fp16"]):
            outputs = run_ort(words[0], inputs)
        elif words == ["opencv"]:
            outputs = run_opencv(inputs, expected)
        elif sys.argv[1:] or words[0] == "--serve":
            outputs = run_program(words, inputs, len(expected))
        else:
            print(f"This was made with {words[0]!r}. To run a program, pass it as arguments.", file=sys.stderr)
            return 2
        for (name, e), a, limits in zip(expected, outputs, LIMITS, strict=True):
            if e is not None and not all(is_within(e, np.asarray(a), limit) for limit in limits):
                print(f"{name!r} differs\nexpected {e.shape}:\n{e}\nactual {np.shape(a)}:\n{a}")
                return 1
    print("the outputs agree")
    return 0


if __name__ == "__main__":
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(__doc__)
        sys.exit(0)
    try:
        sys.exit(main())
    except (ImportError, OSError) as problem:
        print(f"This cannot be tried here: {problem}", file=sys.stderr)
        sys.exit(2)
)python";

inline std::string script_with(const std::vector<std::vector<resolved_limit>>& by_output) {
  std::string list = "[\n";
  for (const std::vector<resolved_limit>& limits : by_output) {
    list += "    [";
    for (const resolved_limit& limit : limits) list += "dict(" + to_string(limit) + "), ";
    list += "],\n";
  }
  constexpr std::string_view mark = "@LIMITS@";
  return std::string(repro_script).replace(repro_script.find(mark), mark.size(), list + ']');
}

}  // namespace culprit::detail
