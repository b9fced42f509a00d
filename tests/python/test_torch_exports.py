"""A model against its ONNX file, a port, a narrower copy and a converter."""

import copy
import shlex
import sys
from pathlib import Path

import culprit.torch
import onnx
import pytest
import torch
from faults import aten, lines_of, status_of
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3))

    def forward(self, x, scale=1.0):
        for layer in self.layers:
            x = x + layer(x)
        squashed = torch.sigmoid(x * scale)
        return {"sum": squashed.sum(-1), "all": squashed}


def exported(model, args, file, dynamo=False, **more):
    torch.onnx.export(model.eval(), args, file, dynamo=dynamo, verbose=False, **more)
    return file


def with_second_tanh_wrong(proto):
    [node for node in proto.graph.node if node.op_type == "Tanh"][1].op_type = "Sin"
    return proto


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_wrong_node_of_a_file_is_named_in_pytorchs_terms(tmp_path, dynamo):
    model, x = Net(), 2 * torch.randn(4, 8)
    file = exported(model, (x,), tmp_path / "model.onnx", dynamo)
    assert culprit.torch.find(model, x, against=file)
    onnx.save(with_second_tanh_wrong(onnx.load(file)), tmp_path / "wrong.onnx")
    report = culprit.torch.find(model, x, against=tmp_path / "wrong.onnx")
    ((node,), became) = report.culprits[0].nodes, [each.op for each in report.culprits[0].became]
    assert (report.stage, node.op, node.module, became) == ("the exporter", "aten.tanh.default", "layers.1.1", ["Sin"])
    if not dynamo:
        (script,) = report.save_reproducers(tmp_path / "bug")
        assert status_of(script, "--here") == 1 and script.with_name("piece.onnx").exists()


def wrong_sigmoids(path, feeds):
    import onnxruntime

    proto = onnx.load(path)
    for node in proto.graph.node:
        node.op_type = "Softsign" if node.op_type == "Sigmoid" else node.op_type
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)


def test_a_runtime_is_told_from_the_exporter(tmp_path):
    model, x = Net(), torch.randn(4, 8)
    report = culprit.torch.find(model, x, wrong_sigmoids, against=exported(model, (x,), tmp_path / "model.onnx"))
    assert (report.stage, lines_of(report)) == ("the runtime", ["squashed = torch.sigmoid(x * scale)"])


def test_a_runner_of_the_tool_can_run_the_file(tmp_path):
    model, x = Net(), torch.randn(4, 8)
    runner = Path(__file__).parents[2] / "examples/onnx/runners/run_onnxruntime.py"
    file = exported(model, (x,), tmp_path / "model.onnx")
    for kind in ("cmd:", "serve:"):
        assert culprit.torch.find(model, x, kind + shlex.join([sys.executable, str(runner)]), against=file)


class Branching(nn.Module):
    def forward(self, x):
        x = torch.tanh(x) * 3
        if len(x) > 2:
            return torch.cos(x) + 1
        return torch.exp(x) + 1


def test_a_branch_that_was_baked_in_is_found_with_its_line(tmp_path):
    model, x = Branching(), torch.randn(4, 8)
    file = exported(model, (x,), tmp_path / "model.onnx", input_names=["x"], dynamic_axes={"x": [0]})
    assert culprit.torch.find(model, x, against=file, samples=[torch.randn(3, 8)])
    report = culprit.torch.find(model, x, against=file, samples=[torch.randn(3, 8), torch.randn(2, 8)])
    assert report.verdict == "found" and "in call 3 of 3" in str(report) and "if len(x) > 2:" in str(report)


def test_a_size_that_the_file_insists_on_is_said_first(tmp_path):
    model, x = nn.Flatten(0), torch.randn(4, 8)
    file = exported(model, (x,), tmp_path / "model.onnx", input_names=["x"])
    text = str(culprit.torch.find(model, x, against=file, samples=[torch.randn(3, 8)]))
    assert "fixed axis 0 of 'x' at 4, and this call has 3" in text.partition("culprit 1")[0]


def test_what_cannot_be_checked_is_refused(tmp_path):
    model, x = Net(), torch.randn(4, 8)
    (tmp_path / "text.onnx").write_text("no model")
    with pytest.raises(culprit.BadInput, match="expected an ONNX model"):
        culprit.torch.find(model, x, against=tmp_path / "text.onnx")
    with pytest.raises(culprit.BadInput, match="no export 'tflite'"):
        culprit.torch.find(model, x, export="tflite")
    assert culprit.torch.find(nn.Dropout(), x, against=nn.Dropout()).reason == "nothing_compared"


def test_a_port_with_joined_weights_is_matched_by_its_numbers():
    first, second, x = nn.Linear(8, 8), nn.Linear(8, 8), torch.randn(4, 8)

    def original(x):
        gate = torch.sigmoid(first(x))
        return torch.tanh(gate * second(x))

    def port(squash):
        def run(x):
            joined = x @ torch.cat([first.weight, second.weight]).T + torch.cat([first.bias, second.bias])
            return torch.tanh(squash(joined[:, :8]) * joined[:, 8:])

        return run

    assert culprit.torch.find(original, x, against=port(lambda x: 1 / (1 + torch.exp(-x))))
    report = culprit.torch.find(original, x, against=port(torch.nn.functional.silu))
    assert lines_of(report) == ["gate = torch.sigmoid(first(x))"]


class Cancelling(nn.Module):
    def forward(self, x):
        return (x + 500) - 500


def test_a_narrow_copy_keeps_only_the_modules_that_need_float32():
    model, x = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), Cancelling(), nn.Linear(16, 16)), torch.randn(8, 16)
    assert culprit.torch.find(model[:2], x, against=copy.deepcopy(model[:2]).bfloat16())
    report = culprit.torch.find(model, x, against=copy.deepcopy(model).bfloat16())
    assert not report and report.modules == ["2"]
    healed = report.healed()
    culprit.assert_close(model(x), healed(x).float(), atol=0.03)
    assert {weight.dtype for weight in healed.parameters()} == {torch.bfloat16}


def without_silu(program):
    if program.graph.find_nodes(op="call_function", target=aten.silu.default):
        raise NotImplementedError("cannot convert silu")
    return program.module()


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        gated = nn.functional.silu(self.linear(x))
        return torch.tanh(gated) + x


def test_a_conversion_that_throws_is_searched_and_cured_by_decomposing(tmp_path):
    model, x = Gated(), torch.randn(4, 8)
    report = culprit.torch.find(model, x, export=without_silu)
    assert (lines_of(report), report.culprits[0].failure) == (["gated = nn.functional.silu(self.linear(x))"], "error")
    scope = {"torch": torch, "program": torch.export.export(model, (x,))}
    exec(report.cure[0], scope)
    culprit.assert_close(model(x), without_silu(scope["program"])(x))
    assert report.healed() is not model
    culprit.assert_close(model(x), report.healed()(x))
    (script,) = report.save_reproducers(tmp_path)
    assert "silu" in script.read_text() and "tanh" not in script.read_text()


def test_a_sound_model_is_clean_in_onnx_and_a_failing_export_has_its_line():
    assert culprit.torch.find(Gated(), torch.randn(4, 8), export="onnx")
    report = culprit.torch.find(lambda x: x + 1 if x.sum() > 0 else x, torch.ones(2), export="onnx")
    assert report.stage == "torch.export" and "if x.sum() > 0" in str(report)
