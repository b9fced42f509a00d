"""The models that bench/hunt searches, each with inputs and a node to spoil. They are made once."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

CACHE = Path.home() / ".cache" / "culprit" / "subjects"
Feeds = dict[str, Any]


class Subject(NamedTuple):
    model: Path
    inputs: Path
    node: str
    wrong_op: str


def tokens(count: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).integers(1000, 20000, (1, count))


def image(seed: int = 0) -> Any:
    """Smooth, as photographs are."""
    coarse = np.random.default_rng(seed).normal(size=(1, 3, 14, 14))
    return np.kron(coarse, np.ones((16, 16))).astype(np.float32)


def minilm(file: Path) -> Feeds:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), file)
    ids = tokens(32)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def export(network: Any, forward: Callable[[Any], Any], example: Any, file: Path) -> Feeds:
    import torch

    wrapper = torch.nn.Module()
    wrapper.network, wrapper.forward = network, forward
    torch.onnx.export(wrapper.eval(), (torch.from_numpy(example),), file, input_names=["x"], dynamo=False)
    return {"x": example}


def resnet(file: Path) -> Feeds:
    from transformers import AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return export(network, lambda x: network(x).logits, image(), file)


def gpt2(file: Path) -> Feeds:
    from transformers import AutoModelForCausalLM

    network = AutoModelForCausalLM.from_pretrained("openai-community/gpt2", attn_implementation="eager")
    return export(network, lambda x: network(x, use_cache=False).logits, tokens(32), file)


def save_chain(nodes: list[Any], weights: list[Any], width: int, file: Path) -> Feeds:
    ends = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [4, width]) for n in ("v0", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), file)
    return {"v0": np.random.default_rng(0).normal(size=(4, width)).astype(np.float32)}


def heavy(file: Path) -> Feeds:
    """2.5 GB of random weights, in 38 layers."""
    width, nodes, weights = 4096, [], []
    with file.with_name("weights").open("wb") as data:
        for i in range(38):
            t = onnx.TensorProto(name=f"w{i}", data_type=onnx.TensorProto.FLOAT, dims=[width, width])
            t.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", "weights"), ("offset", data.tell()), ("length", 4 * width**2)):
                t.external_data.add(key=key, value=str(value))
            data.write((np.random.default_rng(i).standard_normal((width, width), np.float32) / 45).tobytes())
            weights.append(t)
            nodes.append(helper.make_node("MatMul", [f"v{i}", t.name], [f"p{i}"], f"product{i}"))
            nodes.append(helper.make_node("Relu", [f"p{i}"], [f"v{i + 1}"], f"relu{i}"))
    return save_chain(nodes, weights, width, file)


def chain(count: int) -> Callable[[Path], Feeds]:
    def make(file: Path) -> Feeds:
        steps = [("Add", ["step"]), ("Neg", [])] * (count // 2)
        steps[count // 2] = ("Relu", [])
        nodes = [helper.make_node(op, [f"v{i}", *more], [f"v{i + 1}"], f"n{i}") for i, (op, more) in enumerate(steps)]
        return save_chain(nodes, [numpy_helper.from_array(np.array(0.25, np.float32), "step")], 8, file)

    return make


# How to make it, the op of which the middle one is spoiled, and what that becomes.
RECIPES: dict[str, tuple[Callable[[Path], Feeds], str, str]] = {
    "minilm": (minilm, "Erf", "Tanh"),
    "resnet-50": (resnet, "Relu", "Abs"),
    "gpt2": (gpt2, "Tanh", "Erf"),
    "2.5GB": (heavy, "Relu", "Abs"),
    "10k-nodes": (chain(10_000), "Relu", "Abs"),
    "100k-nodes": (chain(100_000), "Relu", "Abs"),
}


def subject(name: str) -> Subject:
    make, op, wrong_op = RECIPES[name]
    model, inputs = CACHE / name / "model.onnx", CACHE / name / "inputs.npz"
    if not inputs.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        np.savez(inputs, **make(model))
    nodes = [node.name for node in onnx.load(model, load_external_data=False).graph.node if node.op_type == op]
    return Subject(model, inputs, nodes[len(nodes) // 2], wrong_op)
