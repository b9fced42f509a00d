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


def write_llama(file, experts=0, last_gain=1.0):
    writer, dice, kind = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0), gguf.GGMLQuantizationType.Q8_0
    sizes = {"context_length": 128, "block_count": 2, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    sizes |= {"expert_count": experts, "expert_used_count": 2} if experts else {}
    for key, size in (sizes | {"attention.head_count": 1, "vocab_size": WORDS}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    parts = {f"attn_{part}": [WIDTH] for part in ("q", "k", "v", "output")}
    for part in ("gate", "up", "down"):
        parts |= (
            {f"ffn_{part}_exps": [experts, WIDTH], "ffn_gate_inp": [experts]} if experts else {f"ffn_{part}": [WIDTH]}
        )
    layers = {f"blk.{layer}.{part}": rows for layer in range(2) for part, rows in parts.items()}
    for name, rows in ({"token_embd": [WORDS]} | layers).items():
        values = dice.normal(0, 1 / 8, (*rows, WIDTH)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    for name in (f"blk.{layer}.{part}_norm" for layer in range(2) for part in ("attn", "ffn")):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.add_tensor("output_norm.weight", np.full(WIDTH, last_gain, np.float32))
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return file


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("model") / "a model.gguf")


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


@pytest.mark.parametrize(
    ("device", "fault", "names"),
    [
        ("BLAS", None, []),
        ("CPU", "experts", ["ffn_moe_swiglu-0", "ffn_moe_swiglu-1"]),
        ("CPU", "index", ["ffn_moe_argsort-0"]),
    ],
)
def test_rounding_picks_no_other_expert_and_hides_no_fault(tmp_path, device, fault, names):
    flags = ["--tokens", ",".join(map(str, range(WORDS))), "--decode", 0, "--json", tmp_path / "report.json"]
    done = tool("find", write_llama(tmp_path / "m.gguf", experts=32), "--candidate", device, *flags, fault=fault)
    assert done.returncode == (1 if fault else 0), done.stdout + done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert [node["name"] for found in report["culprits"] for node in found["nodes"]] == names
    assert report["verdict"] == ("found" if fault else "clean")


def test_each_product_shows_an_error_that_does_not_reach_the_logits(llama):
    flags = ["find", llama, "--candidate", "CPU", "--tokens", "1,2,3", "--decode", 0]
    assert tool(*flags, fault="slight").returncode == 0
    assert "culprit 1: ffn_up-0" in tool(*flags, "--each-product", fault="slight").stdout
    tokens = ",".join(map(str, range(40)))
    assert tool("find", llama, "--candidate", "BLAS", "--tokens", tokens, "--each-product").returncode == 0


def test_a_model_that_is_broken_on_the_cpu_is_not_clean(tmp_path):
    done = tool("find", write_llama(tmp_path / "m.gguf", last_gain=np.nan), "--candidate", "CPU", "--tokens", "1,2")
    assert (done.returncode, "not finite on the CPU" in done.stderr) == (2, True), done.stderr


def test_a_stored_reproducer_opens_and_a_damaged_one_is_refused(tmp_path):
    stored = Path(__file__).parents[2] / "fixtures/ggml-graph-1"
    assert [tool("run", stored, fault=fault).returncode for fault in ("overrun", None)] == [1, 0]
    assert "takes no op" in tool("run", stored, "--candidate", "BLAS").stderr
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
