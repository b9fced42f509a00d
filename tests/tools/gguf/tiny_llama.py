"""A small Llama with random weights, and culprit-gguf on it."""

import json
import os
import subprocess

import gguf
import numpy as np

TOOL, FAULTY = os.environ["CULPRIT_GGUF"], os.environ["CULPRIT_FAULTY"]
WIDTH, WORDS = 64, 96


def write_llama(file, kind="Q8_0", experts=0, last_gain=1.0, base=10000.0, change=lambda name, values: values):
    writer, dice, kind = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0), gguf.GGMLQuantizationType[kind]
    sizes = {"context_length": 128, "block_count": 2, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    sizes |= {"expert_count": experts, "expert_used_count": 2} if experts else {}
    for key, size in (sizes | {"attention.head_count": 1, "vocab_size": WORDS}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(base)
    writer.add_tokenizer_model("none")
    parts = {f"attn_{part}": [WIDTH] for part in ("q", "k", "v", "output")}
    for part in ("gate", "up", "down"):
        parts |= (
            {f"ffn_{part}_exps": [experts, WIDTH], "ffn_gate_inp": [experts]} if experts else {f"ffn_{part}": [WIDTH]}
        )
    layers = {f"blk.{layer}.{part}": rows for layer in range(2) for part, rows in parts.items()}
    for name, rows in ({"token_embd": [WORDS]} | layers).items():
        values = dice.normal(0, 1 / 8, (*rows, WIDTH)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(change(name, values), kind), raw_dtype=kind)
    for name in (f"blk.{layer}.{part}_norm" for layer in range(2) for part in ("attn", "ffn")):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.add_tensor("output_norm.weight", np.full(WIDTH, last_gain, np.float32))
    return finished(writer, file)


def write_mamba(file):
    """Its state is written in place, and some of its tensors are empty."""
    writer, dice = gguf.GGUFWriter(file, "mamba"), np.random.default_rng(0)
    sizes = {"context_length": 128, "block_count": 1, "embedding_length": WIDTH, "vocab_size": WORDS}
    sizes |= {"feed_forward_length": 0, "attention.head_count": 0, "ssm.conv_kernel": 4, "ssm.inner_size": 128}
    for key, size in (sizes | {"ssm.state_size": 16, "ssm.time_step_rank": 4}).items():
        writer.add_uint32(f"mamba.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    layer = {
        "attn_norm.weight": [WIDTH],
        "ssm_in.weight": [256, WIDTH],
        "ssm_conv1d.weight": [128, 4],
        "ssm_conv1d.bias": [128],
    }
    layer |= {
        "ssm_x.weight": [36, 128],
        "ssm_dt.weight": [128, 4],
        "ssm_dt.bias": [128],
        "ssm_a": [128, 16],
        "ssm_d": [128],
    }
    shapes = {f"blk.0.{name}": shape for name, shape in (layer | {"ssm_out.weight": [WIDTH, 128]}).items()}
    for name, shape in (shapes | {"token_embd.weight": [WORDS, WIDTH], "output_norm.weight": [WIDTH]}).items():
        values = dice.normal(0, 0.3, shape).astype(np.float32)
        writer.add_tensor(name, -np.exp(values) if name.endswith("ssm_a") else values)
    return finished(writer, file)


def finished(writer, file):
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return file


def tool(*words, fault=None):
    settings = {**os.environ, **({"LD_PRELOAD": FAULTY, "CULPRIT_FAULT": fault} if fault else {})}
    return subprocess.run([TOOL, *map(str, words)], env=settings, capture_output=True, text=True, timeout=600)


def find(folder, *words, tokens=40, fault=None):
    """The JSON report, with the names of the culprits and what was printed."""
    files = [word for kind in ("json", "html", "dot") for word in (f"--{kind}", folder / f"report.{kind}")]
    done = tool("find", *words, "--tokens", ",".join(str(i % WORDS) for i in range(tokens)), *files, fault=fault)
    assert done.returncode in (0, 1, 3), done.stderr
    report = json.loads((folder / "report.json").read_text())
    names = [node["name"] for found in report["culprits"] for node in found["nodes"]]
    return report | {"names": names, "out": done.stdout}
