"""Whole scripts on CUDA."""

import json
import os
import subprocess
import sys
from pathlib import Path

import culprit
import pytest
import torch

HERE = Path(__file__).parent


@pytest.fixture
def python(tmp_path):
    def run(*words, faults=""):
        folders = [str(HERE / "faulty"), *sys.path] if faults else sys.path
        settings = os.environ | {"CUDA_FAULTS": faults, "PYTHONPATH": os.pathsep.join(folders)}
        return subprocess.run([sys.executable, *words], env=settings, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("model", ["Vision", "Language", "Recurrent"])
def test_sound_training_is_clean(python, model, dtype):
    done = python("-m", "culprit.torch", HERE / "training.py", model, dtype)
    assert done.returncode == 0 and "on cuda" in done.stderr, done.stderr


JOB = """
import sys, torch
torch.manual_seed(0)
weight = torch.randn(64).to(sys.argv[1]).requires_grad_()
for rows in (2, 3, 4):
    x = torch.randn(rows, 64).to(sys.argv[1])
    (torch.tanh(x) * torch.sigmoid(weight) + torch.sin(x) * weight).sum().backward()
torch.save(weight.grad.cpu(), sys.argv[2])
"""


def test_wrong_kernels_and_a_lost_device_are_named_and_healed(python, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    faults = "tanh sigmoid_backward sin"
    done = python("-m", "culprit.torch", "--json", "r.json", "--repro", "bug", "job.py", "cuda", "a.pt", faults=faults)
    assert done.returncode == 1, done.stderr
    names = [each["nodes"][0]["name"] for each in json.loads((tmp_path / "r.json").read_text())["culprits"]]
    assert sorted(names) == sorted(faults.split()), done.stderr
    script = f"bug/{names.index('tanh') + 1}/repro.py"
    assert [python(script, "--here", faults=each).returncode for each in ("tanh", "")] == [1, 0]
    assert python("-m", "culprit.torch", "--heal", "r.json", "job.py", "cuda", "b.pt", faults=faults).returncode == 0
    python("job.py", "cpu", "cpu.pt")
    culprit.assert_close(torch.load(tmp_path / "cpu.pt"), torch.load(tmp_path / "b.pt"))


def test_an_index_out_of_range_is_the_scripts_own_failure(python, tmp_path):
    (tmp_path / "own.py").write_text("import torch\ntorch.ones(3).cuda()[torch.tensor([7]).cuda()].sum().item()")
    done = python("-m", "culprit.torch", "own.py")
    assert done.returncode == 2 and "culprit 1" not in done.stderr, done.stderr


GRAPHS = """
import torch
model, x = torch.nn.Linear(64, 64).cuda(), torch.randn(8, 64).cuda()
side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
side.wait_stream(torch.cuda.current_stream())
with torch.no_grad():
    with torch.cuda.stream(side):
        expected = model(x).relu()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = model(x).relu()
graph.replay()
assert torch.equal(expected, result)
"""


def test_a_script_may_use_streams_and_capture_a_graph(python, tmp_path):
    (tmp_path / "graphs.py").write_text(GRAPHS)
    done = python("-m", "culprit.torch", "graphs.py")
    assert done.returncode == 3 and "captured" in done.stderr and "culprit 1" not in done.stderr, done.stderr


def test_a_script_may_compile(python, tmp_path):
    (tmp_path / "it.py").write_text(
        "import torch\nnorm = torch.compile(torch.nn.LayerNorm(64).cuda())\n"
        "norm(torch.randn(4, 64).cuda()).square().sum().backward()"
    )
    done = python("-m", "culprit.torch", "it.py")
    assert done.returncode == 0 and "1 compiled call" in done.stderr, done.stderr
