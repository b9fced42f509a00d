"""Runtimes and releases by name, `check`, and what is fit to ship or to send."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, overflow_nodes, pad_pool_model, tool, value
from onnxruntime import quantization
from test_processes import chain, faulty
from test_servers import serving
from test_two_models import between, convnet, feeds, nmse, quantized, save_samples, scale


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("CULPRIT_PYTHON", sys.executable)


def test_backends_says_what_is_there_and_how_to_get_the_rest():
    rows = dict(line.split(None, 1) for line in tool("backends").stdout.splitlines())
    assert "installed" in rows["openvino"] and "pip install tensorrt" in rows["tensorrt"]


@pytest.mark.parametrize("name", ["openvino", "onnx-reference", "ort-plain:CPU"])
def test_a_named_runtime_is_a_candidate_and_a_reference(tmp_path, name):
    assert find(tmp_path, convnet(2), name).status == 0
    assert find(tmp_path, pad_pool_model(), "ort", "--reference", name).culprits == [["b", "c"]]


def test_a_named_runtime_gets_a_cure_and_a_reproducer_that_stands_alone(tmp_path):
    run = find(tmp_path, pad_pool_model(), "ort:CPU", "--repro", tmp_path / "bug")
    assert "Pad_Fusion" in run.out.partition("cure:")[2]
    assert subprocess.run([sys.executable, tmp_path / "bug/1/repro.py"], capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("name", "words"), [("tensorrt", "pip install"), ("ort:Abacus", "expected"), ("ort==;ls", "no backend")]
)
def test_a_runtime_that_is_not_there_is_bad_input(tmp_path, name, words):
    find(tmp_path, convnet(1), name).assert_refused(words)


def test_the_ops_that_a_runtime_lacks_are_listed_by_type_at_once(tmp_path):
    source = chain(60, dict.fromkeys(range(1, 61, 3), "unsupported"))
    for each in source.graph.node[::3]:
        each.op_type = "Tanh"
    run = find(tmp_path, source, serving(faulty(tmp_path)))
    assert run.report["unsupported"] == [{"op": "Tanh", "count": 20}] and len(run.report["steps"]) < 20, run.out
    assert "Tanh" in run.out


def test_versions_names_both_ends_of_a_range(tmp_path, monkeypatch):
    """A stand-in for uv lists nine releases, and their environments are there already. Only 3 to 6 optimize."""
    find(tmp_path, pad_pool_model(), "ort", "--repro", tmp_path / "bug")
    listed = [f"0.{number}" for number in range(1, 10)]
    (tmp_path / "uv.py").write_text(f"import json; print(json.dumps({{'versions': {listed}}}))")
    for version in listed:
        python = tmp_path / f"culprit/runtimes/onnxruntime-{version}/bin/python"
        python.parent.mkdir(parents=True)
        name = "ort" if "0.3" <= version <= "0.6" else "ort-plain"
        python.write_text(f'#!/bin/sh\nscript=$1; shift 2; exec {sys.executable} "$script" {name} "$@"')
        python.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = tool("versions", tmp_path / "bug/1")
    assert done.returncode == 0 and len(done.stdout.splitlines()) < 11, done.stdout + done.stderr
    told = (tmp_path / "bug/1/report.md").read_text()
    assert "first release that fails is 0.3" in told and "last release that fails is 0.6" in told
    assert find(tmp_path, pad_pool_model(), "ort==0.4", "--reference", "ort==0.2").culprits == [["b", "c"]]


def test_check_gives_only_the_verdict(tmp_path):
    onnx.save(pad_pool_model(), tmp_path / "m.onnx")
    passing, failing = (tool("check", tmp_path / "m.onnx", "--candidate", each) for each in ("ort-plain", "ort"))
    assert (passing.returncode, failing.returncode) == (0, 1)
    assert "culprit 1" not in failing.stdout and " find " in failing.stdout


def test_an_anonymous_reproducer_has_nothing_of_the_model(tmp_path):
    source, secret = pad_pool_model(), normal(1, 2, 6, 6, seed=7)
    for each in source.graph.node:
        each.name = each.doc_string = f"secret_{each.op_type}"
    source.graph.name = source.producer_name = "secret"
    np.savez(tmp_path / "secret.npz", x=secret)
    (tmp_path / "secret.onnx").write_bytes(source.SerializeToString())
    flags = ["--inputs", tmp_path / "secret.npz", "--repro"]
    find(tmp_path, tmp_path / "secret.onnx", "ort", *flags, tmp_path / "real")
    real = onnx.load_tensor(next((tmp_path / "real/1").rglob("input_0.pb"))).raw_data
    find(tmp_path, tmp_path / "secret.onnx", "ort", *flags, tmp_path / "bug", "--anonymous")
    held = b"".join(file.read_bytes() for file in (tmp_path / "bug").rglob("*") if file.is_file())
    assert b"secret" not in held and not any(real[at : at + 8] in held for at in range(0, len(real), 8))
    assert tool("run", tmp_path / "bug/1").returncode == 1


def test_nothing_anonymous_is_written_if_nothing_made_up_fails(tmp_path):
    """The runner knows its fault by the node's name."""
    run = find(tmp_path, chain(3, {2: "wrong"}), serving(faulty(tmp_path)), "--repro", tmp_path / "bug", "--anonymous")
    assert "was not written" in run.out and not [file for file in (tmp_path / "bug").rglob("*") if file.is_file()]


def test_a_repair_is_held_to_samples_that_it_was_not_chosen_on(tmp_path):
    second = scale(quantized(tmp_path, quantization.QuantFormat.QDQ), "w2_scale", 3)
    flags = ["--inputs", save_samples(tmp_path / "samples", feeds(8)), "--fixed", tmp_path / "fixed.onnx"]
    run = between(tmp_path, convnet(), second, *flags, "--rule", "nmse", "--threshold", 0.01)
    assert (run.report["fixed"]["held_out"], run.out.splitlines()[-1].split()[0]) == (2, "wrote"), run.out
    assert max(nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", each) for each in feeds(8)) < 0.01


@pytest.mark.parametrize(("threshold", "why"), [(0.5, "passes as it is"), (1e-12, "all of the first model")])
def test_a_repair_of_nothing_or_of_everything_is_not_written(tmp_path, threshold, why):
    flags = ["--fixed", tmp_path / "fixed.onnx", "--rule", "nmse", "--threshold", threshold]
    run = between(tmp_path, convnet(), quantized(tmp_path, quantization.QuantFormat.QDQ), *flags)
    assert why in run.out.splitlines()[-1] and not run.report["fixed"]["written"], run.out
    assert not (tmp_path / "fixed.onnx").exists()


def test_a_second_model_is_run_with_default_options(tmp_path):
    for name in ("first.onnx", "second.onnx"):
        onnx.save(pad_pool_model(), tmp_path / name)
    assert tool("find", tmp_path / "first.onnx", tmp_path / "second.onnx").returncode == 1


def test_float16_finds_an_overflow_wherever_a_long_chain_is_cut(tmp_path):
    nodes = [node("Neg", f"n{i}", f"n{i + 1}") for i in range(2045)] + overflow_nodes("n2045", "y")
    assert find(tmp_path, model(nodes, [value("n0", [1, 4])], [value("y", [1, 4])]), "ort-fp16").culprits == [
        ["square"]
    ]
