"""culprit-gguf on a small Llama with random weights."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

TOOL, FAULTY = os.environ["CULPRIT_GGUF"], os.environ["CULPRIT_FAULTY"]
WIDTH, WORDS = 64, 96


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "a model.gguf"
    writer, dice, kind = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0), gguf.GGMLQuantizationType.Q8_0
    sizes = {"context_length": 128, "block_count": 2, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    for key, size in (sizes | {"attention.head_count": 1, "vocab_size": WORDS}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    parts = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    for name in ["token_embd", *(f"blk.{layer}.{part}" for layer in range(2) for part in parts)]:
        values = dice.normal(0, 1 / 8, (WORDS if name == "token_embd" else WIDTH, WIDTH)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    for name in ["output_norm", *(f"blk.{layer}.{part}_norm" for layer in range(2) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return file


def tool(*words, fault=None):
    settings = {**os.environ, **({"LD_PRELOAD": FAULTY, "CULPRIT_FAULT": fault} if fault else {})}
    return subprocess.run([TOOL, *map(str, words)], env=settings, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("device", ["CPU", "BLAS", "Vulkan0"])
def test_a_healthy_device_is_clean_though_it_does_not_round_activations(llama, device):
    assert f"{device}: " in tool("devices").stdout
    tokens = ",".join(map(str, range(40)))
    done = tool("find", llama, "--candidate", device, "--tokens", tokens, "--decode", 1, "--threshold", 2e-5)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("decode", "ffn_swiglu-0", "decode step 1"),
        ("abort", "ffn_up-0", "SIGABRT"),
        ("weights", "ffn_up-0", "SIGABRT"),
        ("overrun", "ffn_up-0", "writes past the end of 'ffn_up-0'"),
        ("scribble", "ffn_up-0", "overwrites 'ffn_norm-0'"),
    ],
)
def test_a_fault_is_named_and_reproduced(tmp_path, llama, fault, name, words):
    flags = ["--tokens", "1,2,3", "--json", tmp_path / "report.json", "--repro", tmp_path / "bug"]
    done = tool("find", llama, "--candidate", "CPU", *flags, fault=fault)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [[node["name"] for node in found["nodes"]] for found in report["culprits"]] == [[name]]
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout
    assert [tool("run", tmp_path / "bug/1", fault=each).returncode for each in (fault, None)] == [1, 0]
    if name == "ffn_up-0":
        assert "MUL_MAT(type_a=q8_0,type_b=f32,m=64,n=3,k=64" in (tmp_path / "bug/1/report.md").read_text()


def test_a_stored_reproducer_opens_and_a_damaged_one_is_refused(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/ggml-graph-1"
    assert [tool("run", stored, fault=fault).returncode for fault in ("overrun", None)] == [1, 0]
    shutil.copytree(stored, tmp_path / "copy")
    (tmp_path / "copy/data.bin").write_bytes(b"short")
    assert tool("run", tmp_path / "copy").returncode == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--candidate", "GPU9"], "expected one of"), (["--tokens", "1,96"], "no token 96"), ([], "expected --tokens")],
)
def test_bad_input_is_named(llama, flags, words):
    done = tool("find", llama, *flags, *([] if "--candidate" in flags else ["--candidate", "CPU"]))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert "cannot load" in tool("find", __file__, "--candidate", "CPU").stderr
