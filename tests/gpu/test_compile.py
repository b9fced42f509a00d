"""Hunts in torch.compile on CUDA, where Inductor writes Triton."""

import subprocess
import sys
from pathlib import Path

import culprit.torch
import models
import pytest
import torch


@pytest.fixture(autouse=True)
def afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def on_cuda(name):
    model = getattr(models, name)().cuda().eval()
    return model, model.example().cuda()


@pytest.mark.parametrize("way", ["float32", "autocast", "gradients", "reduce-overhead"])
@pytest.mark.parametrize("name", ["Vision", "Language"])
def test_a_sound_model_is_clean(name, way):
    with torch.autocast("cuda", torch.bfloat16, enabled=way == "autocast"):
        report = culprit.torch.find(
            *on_cuda(name), gradients=way == "gradients", mode=way if way == "reduce-overhead" else None
        )
    assert report, str(report)


def test_a_wrong_lowering_is_named_and_healed(monkeypatch):
    from torch._inductor.lowering import lowerings

    monkeypatch.setitem(lowerings, torch.ops.aten.tanh.default, lowerings[torch.ops.aten.sigmoid.default])
    model, x = on_cuda("Language")
    with torch.no_grad(), torch.compiler.config.patch(force_disable_caches=True):
        report = culprit.torch.find(model, x)
        assert [node.op for found in report.culprits for node in found.nodes] == ["aten.tanh.default"], str(report)
        culprit.assert_close(model(x), report.healed()(x))


def test_a_reproducer_runs_on_the_device(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "python")
    from faults import wrong_tanh

    (script,) = culprit.torch.find(*on_cuda("Language"), wrong_tanh, gradients=False).save_reproducers(tmp_path)
    monkeypatch.setenv("PYTHONPATH", sys.path[0], prepend=":")
    assert "cuda" in script.read_text() and subprocess.run([sys.executable, script]).returncode == 1


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_each_call_of_a_training_loop_is_checked(mode, recwarn):
    model, x = on_cuda("Language")
    checked, optimizer = culprit.torch.compile(model.train(), mode=mode), torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(4):
        optimizer.zero_grad()
        checked(x).square().mean().backward()
        optimizer.step()
    assert [str(report) for report in checked.reports] == []
    assert [str(each.message) for each in recwarn if "could not be checked" in str(each.message)] == []


def test_one_call_in_eager_is_held_against_the_cpu():
    report = culprit.torch.find(*on_cuda("Vision"), backend=None)
    assert report and "on cuda" in str(report), str(report)


@pytest.mark.parametrize("export", ["aoti", "onnx"])
def test_a_model_on_the_device_can_be_exported(export):
    if export == "onnx":
        pytest.importorskip("onnxscript")
    report = culprit.torch.find(*on_cuda("Vision"), export=export)
    assert report, str(report)
