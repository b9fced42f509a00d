"""Hunts in torch.compile. Only a few use Inductor, which is slow."""

import os
import re
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import culprit.torch
import faults
import pytest
import torch
from faults import aten, crash, lines_of, planting, wrong_tanh
from torch import nn


def in_dynamos_graph(module, _):
    for node in module.graph.find_nodes(op="call_function", target=torch.tanh):
        node.target = torch.sin
    module.recompile()
    return module


class Net(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
        self.breaks = breaks

    def forward(self, x, scale=1.0):
        x = nn.functional.dropout(self.norm(self.first(x)), 0.25, self.training)
        if self.breaks:
            torch._dynamo.graph_break()
        x = torch.tanh(x * scale)
        return self.last(x.view(x.shape[0] * 2, 4).repeat(1, 2))


def results(call, net, *args, **kwargs):
    torch.manual_seed(1)
    result = call(*args, **kwargs)
    return result, torch.autograd.grad(result.square().sum(), list(net.parameters()))


@pytest.mark.parametrize(("dynamic", "backend"), [(False, wrong_tanh), (True, wrong_tanh), (False, in_dynamos_graph)])
def test_a_fault_is_found_on_its_line_past_breaks_buffers_and_random_ops(dynamic, backend):
    net, x = Net(breaks=True), torch.randn(5, 6)
    before = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    report = culprit.torch.find(net, (x,), backend, dynamic, gradients=True, kwargs={"scale": 2.0})
    assert (report.verdict, report.stage) == ("found", "the compiler"), report
    assert lines_of(report) == ["x = torch.tanh(x * scale)"]
    culprit.assert_close(before, net.state_dict(), rule="exact")
    for given in (x, torch.randn(7, 6)):
        culprit.assert_close(results(net, net, given, scale=2.0), results(report.healed(), net, given, scale=2.0))


def test_a_wrong_gradient_is_blamed_on_the_forward_line():
    net, backend = Net().eval(), planting(aten.tanh_backward.default, aten.mul.Tensor)
    assert culprit.torch.find(net, torch.randn(5, 6), backend, gradients=False)
    report = culprit.torch.find(net, torch.randn(5, 6), backend)
    assert lines_of(report) == ["x = torch.tanh(x * scale)"]


def test_a_gradient_that_cancels_is_no_false_alarm():
    def summing_otherwise(x, axes, keeps=False):
        return x.double().sum(axes, keeps).float()

    assert culprit.torch.find(
        Net(), torch.randn(50, 6), planting(aten.sum.dim_IntList, summing_otherwise), gradients=True
    )


def test_a_segfault_is_a_failure_like_any_other():
    report = culprit.torch.find(Net().eval(), torch.randn(5, 6), planting(aten.tanh.default, crash))
    assert [(found.nodes[0].op, found.failure) for found in report.culprits] == [("aten.tanh.default", "crash")]


@pytest.mark.parametrize("form", ["exported", "traced"])
def test_an_exported_program_and_a_graph_module_are_models(tmp_path, form):
    net, x = Net().eval(), torch.randn(5, 6)
    source = torch.export.export(net, (x,)) if form == "exported" else torch.fx.symbolic_trace(net)
    report = culprit.torch.find(source, (x,), wrong_tanh)
    assert [node.op for node in report.culprits[0].nodes] == ["aten.tanh.default"]
    if form == "exported":
        assert lines_of(report) == ["x = torch.tanh(x * scale)"]
        (script,) = report.save_reproducers(tmp_path)
        settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
        assert subprocess.run([sys.executable, script], env=settings).returncode == 1


def slightly_wrong_tanh(module, _):
    for op in module.graph.nodes:
        if "tanh" in str(op.target):
            op.target = tanh_and_a_little
    module.recompile()
    return module


def tanh_and_a_little(x):
    return torch.tanh(x) + 5e-4


def test_a_reproducer_keeps_the_tolerance_of_the_search(tmp_path, recwarn):
    report = culprit.torch.find(lambda x: torch.tanh(x) * 2, (torch.rand(8) + 2,), slightly_wrong_tanh, atol=1e-6)
    (script,) = report.save_reproducers(tmp_path)
    assert not [each for each in recwarn if "does not fail" in str(each.message)]
    settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    statuses = [
        subprocess.run([sys.executable, script, *words], env=settings).returncode
        for words in ([], ["--backend", "eager"])
    ]
    assert statuses == [1, 0]


class Remembering(nn.Module):
    def forward(self, x):
        self.last = torch.tanh(x)
        return x + 1


def appending(x, cache):
    cache.append(torch.tanh(x))
    return x + 1


def branching(x):
    return torch.cond(x.sum() > 0, torch.cos, torch.exp, (torch.tanh(x),))


@pytest.mark.parametrize("case", ["attribute", "cache", "compiled", "cond"])
def test_a_fault_is_seen_wherever_the_wrong_value_goes(case):
    model, *more = {
        "attribute": [Remembering()],
        "cache": [appending, []],
        "compiled": [torch.compile(lambda x: torch.tanh(x) + 1, backend=wrong_tanh)],
        "cond": [branching],
    }[case]
    report = culprit.torch.find(model, (torch.randn(4), *more), wrong_tanh)
    assert [node.op for found in report.culprits for node in found.nodes] == ["aten.tanh.default"], report


def test_gradients_reach_weights_that_a_function_closes_over():
    weight, backend = torch.randn(4, requires_grad=True), planting(aten.tanh_backward.default, aten.mul.Tensor)
    x = torch.randn(4, requires_grad=True)
    assert culprit.torch.find(lambda x: x + torch.tanh(weight), x, backend, gradients=True).verdict == "found"
    assert culprit.torch.find(lambda y: y.add_(1) * weight, x * 2, "aot_eager", gradients=True)


def test_a_model_of_which_nothing_is_compiled_is_not_clean():
    assert culprit.torch.find(lambda x: x, torch.ones(2), "eager").verdict == "unexplained"


def test_a_fault_of_dynamo_is_named_by_its_stage():
    def model(x):
        return x + torch.compiler.is_compiling()

    report = culprit.torch.find(model, torch.ones(3), "eager")
    assert (report.verdict, report.stage, report.culprits, report.healed()) == ("unexplained", "Dynamo", [], model)


def test_a_model_that_fails_in_eager_is_bad_input():
    with pytest.raises(culprit.BadInput, match="shapes cannot be multiplied"):
        culprit.torch.find(Net(), torch.randn(5, 7), "eager")


def is_usable(x):
    shifted = x + 1
    residue = shifted * 0
    return torch.where(residue == 0, 1.0, -1.0)


def lose_nan(graph):
    """What Inductor does by itself up to PyTorch 2.10."""
    for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        with graph.inserting_before(node):
            finite = graph.call_function(
                aten.full.default, ([3], 1.0), {"dtype": torch.float32, "device": torch.device("cpu")}
            )
        finite.meta = dict(node.meta)
        node.update_arg(0, finite)


def test_inductors_options_reach_the_search_and_the_reproducer(tmp_path):
    x = torch.tensor([1.0, torch.nan, 3.0])
    is_mended = torch.__version__ >= "2.11"
    compiled = torch.compile(is_usable, options={"post_grad_custom_pre_pass": lose_nan} if is_mended else None)
    report = culprit.torch.find(compiled, x)
    assert lines_of(report) == ["residue = shifted * 0"]
    assert report.cure == ["use_post_grad_passes=False" if is_mended else "joint_graph_constant_folding=False"]
    assert report.healed()(x).equal(is_usable(x))
    (script,) = report.save_reproducers(tmp_path)
    assert "culprit" not in script.read_text()
    settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    assert subprocess.run([sys.executable, script], env=settings).returncode == 1


def test_a_fault_that_only_this_process_has_is_searched_here(monkeypatch):
    monkeypatch.setattr(faults, "wrong_in_this_process", True, raising=False)
    model = nn.Sequential(OrderedDict(layers=nn.Sequential(nn.Linear(4, 4), nn.Sequential(OrderedDict(act=nn.Tanh())))))
    report = culprit.torch.find(model, 3 * torch.randn(2, 4), sound_elsewhere, gradients=False)
    assert [(node.op, node.module) for node in report.culprits[0].nodes] == [("aten.tanh.default", "layers.1.act")]


def sound_elsewhere(module, examples):
    return wrong_tanh(module, examples) if hasattr(faults, "wrong_in_this_process") else module


def test_a_late_run_of_a_graph_is_searched():
    @torch.compiler.disable(recursive=False)
    def loop(xs):
        return [step(x) for x in xs]

    def step(x):
        return x.abs() * 2

    x = torch.linspace(-2, 2, 8)
    report = culprit.torch.find(
        lambda xs: loop(xs), ([x.abs()] * 20 + [x],), planting(aten.abs.default, aten.clone.default)
    )
    assert [node.op for found in report.culprits for node in found.nodes] == ["aten.abs.default"]


def test_a_result_that_shares_memory_is_a_fault():
    def model(x):
        return torch.cos(x), x / 1.0

    report = culprit.torch.find(model, torch.randn(4), planting(aten.div.Tensor, lambda x, _: x))
    assert (report.verdict, lines_of(report), report.culprits[0].failure) == (
        "found",
        ["return torch.cos(x), x / 1.0"],
        "mismatch",
    )


def test_a_reproducer_holds_only_what_its_tensors_view(tmp_path):
    data = torch.randn(50_000, 8)
    (script,) = culprit.torch.find(lambda x: torch.tanh(x), data[100:104, ::2], wrong_tanh).save_reproducers(tmp_path)
    assert script.with_name("inputs.pt").stat().st_size < 4000
    assert str(Path(__file__).parent) not in script.read_text()


def test_only_one_module_uses_pytorchs_private_names():
    files = [file for file in Path(culprit.__file__).parent.rglob("*.py") if file.name != "_private.py"]
    texts = {file.name: file.read_text() for file in files if file.parent.name != "targets"}
    assert [name for name, text in texts.items() if re.search(r"(?<![.\w])torch\._[A-Za-z]\w*\.|os\.fork", text)] == []
