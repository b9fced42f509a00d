"""Repairs int8 models with culprit, and by the ranking of ONNX Runtime's qdq_loss_debug."""

import argparse
import json
import logging
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug
from subjects import Feeds, image, subject, tokens

LAYERS = ["Conv", "Gemm", "MatMul"]


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Feeds]) -> None:
        self.samples, self.left = samples, iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self.left, None)


def samples_of(name: str) -> list[Feeds]:
    if name != "minilm":
        return [{"x": image(seed)} for seed in range(4)]
    ids = [tokens(16, seed) for seed in range(4)]
    return [{"input_ids": i, "attention_mask": np.ones_like(i), "token_type_ids": np.zeros_like(i)} for i in ids]


def outputs(model: Path, samples: list[Feeds]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, sample)[0].astype(np.float64) for sample in samples]


class Trial:
    def __init__(self, name: str, folder: Path) -> None:
        self.model, self.samples, self.folder = subject(name).model, samples_of(name), folder
        self.expected = outputs(self.model, self.samples)
        self.layers = {n.output[0]: n.name for n in onnx.load(self.model).graph.node if n.op_type in LAYERS}
        self.int8 = self.quantize([], "int8.onnx")

    def quantize(self, excluded: list[str], name: str = "tried.onnx") -> Path:
        file, reader = self.folder / name, Reader(self.samples)
        quantization.quantize_static(self.model, file, reader, op_types_to_quantize=LAYERS, nodes_to_exclude=excluded)
        return file

    def error(self, model: Path) -> float:
        pairs = zip(self.expected, outputs(model, self.samples), strict=True)
        return max(float(np.square(e - a).sum() / np.square(e).sum()) for e, a in pairs)

    def with_culprit(self, program: str, threshold: float) -> tuple[int, float]:
        words: list[Any] = [program, "find", self.model, self.int8, "--rule", "nmse", "--threshold", threshold]
        for i, sample in enumerate(self.samples):
            np.savez(self.folder / f"{i}.npz", **sample)
            words += ["--inputs", self.folder / f"{i}.npz"]
        words += ["--fixed", self.folder / "fixed.onnx"]
        said = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False).stdout
        restored = json.loads(re.findall(r"node_block_list = (.*)", said)[0])
        return len(set(restored) & set(self.layers.values())), self.error(self.folder / "fixed.onnx")

    def with_peer(self, measure: str, threshold: float) -> tuple[int, float]:
        """Leaves out the layers with the worst signal-to-noise ratio, and bisects for how many."""
        seen = []
        for model in (self.int8, self.model):
            qdq_loss_debug.modify_model_output_intermediate_tensors(model, self.folder / "exposed.onnx")
            seen.append(qdq_loss_debug.collect_activations(str(self.folder / "exposed.onnx"), Reader(self.samples)))
        errors = qdq_loss_debug.compute_activation_error(qdq_loss_debug.create_activation_matching(*seen))
        ranked = sorted(self.layers, key=lambda value: errors.get(value, {}).get(measure, np.inf))
        order, low, high, error = [self.layers[value] for value in ranked], 1, len(ranked), 0.0
        while low < high:
            middle = (low + high) // 2
            if (tried := self.error(self.quantize(order[:middle]))) <= threshold:
                high, error = middle, tried
            else:
                low = middle + 1
        return high, error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="culprit-onnx")
    parser.add_argument("models", nargs="*", default=["minilm", "resnet-50"])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(name, Path(scratch))
            before = trial.error(trial.int8)
            print(f"{name}: {len(trial.layers)} layers, NMSE {before:.3g}, to be brought to a third", flush=True)
            for label in ("culprit", "qdq_err", "xmodel_err"):
                start, goal = time.monotonic(), before / 3
                own = label == "culprit"
                count, error = trial.with_culprit(args.program, goal) if own else trial.with_peer(label, goal)
                print(f"  {label}: {count} layers, NMSE {error:.3g}, {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
