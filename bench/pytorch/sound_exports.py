"""Pretrained models against their ONNX files from both exporters: as they are, and with one node made wrong."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import culprit.torch
import onnx
import pretrained
import torch

MODELS = ("resnet18", "minilm", "distilgpt2", "whisper_encoder")
WRONG = {"Relu": "Softplus", "Softmax": "LogSoftmax"}


def export(model: Any, args: tuple[Any, ...], file: Path, dynamo: bool) -> Any:
    with torch.no_grad():
        return torch.onnx.export(model, args, file, dynamo=dynamo, verbose=False, external_data=False)


def spoil(file: Path) -> None:
    proto = onnx.load(file)
    node = [node for node in proto.graph.node if node.op_type in WRONG][2]
    node.op_type = WRONG[node.op_type]
    onnx.save(proto, file)


def is_answered(name: str, dynamo: bool, folder: Path) -> bool:
    (model, args), file = getattr(pretrained, name)(), folder / "model.onnx"
    export(model, args, file, dynamo)
    sound = culprit.torch.find(model, args, against=file)
    spoil(file)
    start = time.monotonic()
    spoilt = culprit.torch.find(model, args, against=file)
    nodes = [f"{node.op} in {node.module}" for found in spoilt.culprits for node in found.nodes]
    print(f"{name}, dynamo={dynamo}: {sound.verdict}; {spoilt.verdict} in {time.monotonic() - start:.0f} s: {nodes}")
    became = [node.op for found in spoilt.culprits for node in found.became]
    return (
        bool(sound)
        and spoilt.verdict == "found"
        and len(spoilt.culprits) == 1
        and bool(set(became) & {*WRONG.values()})
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        answers = [
            is_answered(name, dynamo, Path(scratch)) for name in sys.argv[1:] or MODELS for dynamo in (True, False)
        ]
    sys.exit(not all(answers))
