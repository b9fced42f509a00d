"""What is compared of a call, what is put back, and what is no fault."""

import copy
import re

import culprit.torch
import pytest
import torch
from faults import aten, changing_results, lines_of, planting, wrong_tanh
from torch import nn


def verdict_of(model, args, backend, **more):
    return culprit.torch.find(model, args, backend, max_probes=1, **more)


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self._cache = torch.zeros(8)

    def forward(self, x):
        self._cache.copy_(torch.tanh(x))
        return x * 2


def test_a_wrong_write_behind_a_closure_is_seen():
    cached = Cached()
    report = verdict_of(lambda x: cached(x), torch.linspace(-2, 2, 8), wrong_tanh)
    assert (report.verdict, report.reason) == ("unexplained", "budget")
    assert "cached._cache after the call" in str(report) and not cached._cache.any()


def losing_the_step(module, _):
    for node in module.graph.find_nodes(op="call_method", target="addcdiv_"):
        node.target, node.args, node.kwargs = "add_", (node.args[0], 0), {}
    module.recompile()
    return module


def test_a_wrong_step_of_an_optimizer_is_seen_and_undone():
    weight = nn.Parameter(torch.ones(8))
    weight.grad = torch.ones(8)
    optimizer = torch.optim.Adam([weight], lr=1e-5)
    assert verdict_of(lambda: optimizer.step(), (), "aot_eager")
    assert not verdict_of(lambda: optimizer.step(), (), losing_the_step)
    assert weight.equal(torch.ones(8)) and not optimizer.state


@pytest.mark.parametrize("change", [torch.Tensor.double, lambda y: y * 1.05])
def test_another_dtype_and_a_small_error_in_bfloat16_are_seen(change):
    assert not verdict_of(lambda x: x + 1, torch.randn(2000).bfloat16(), changing_results(change))


def test_small_gradients_count():
    weight = torch.randn(8, requires_grad=True)
    report = verdict_of(
        lambda x: x + 1e-7 * torch.tanh(weight),
        torch.ones(8, requires_grad=True),
        planting(aten.tanh_backward.default, aten.mul.Tensor),
    )
    assert "the gradient of weight" in str(report)
    assert "random" not in str(verdict_of(lambda x: x * weight, torch.ones(8), "eager"))


def test_a_whole_training_step_leaves_everything_as_it_was():
    model = nn.Sequential(nn.LazyLinear(4), nn.BatchNorm1d(4), nn.Dropout())
    x, losses = torch.randn(6, 3).share_memory_(), []
    model(x)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        loss = model(x.mul_(2)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    before, dice = copy.deepcopy((model.state_dict(), x)), torch.get_rng_state()
    assert verdict_of(step, x, "aot_eager")
    culprit.assert_close(before, (model.state_dict(), x), rule="exact")
    assert not losses and not optimizer.state and model[0].weight.grad is None and dice.equal(torch.get_rng_state())


def test_the_callers_own_backward_pass_still_works():
    weight = torch.randn(4, requires_grad=True)
    hidden = torch.tanh(weight)
    assert verdict_of(lambda pair: pair[0] * weight, ([hidden],), "aot_eager")
    hidden.sum().backward()
    culprit.assert_close(1 - hidden**2, weight.grad)


def test_float64_excuses_a_backend_that_is_nearer_to_it():
    def cancelling(x):
        return (x + 1e4) - 1e4

    def in_float64(module, _):
        return lambda *args: [each.float() for each in module(*(arg.double() for arg in args))]

    x = torch.randn(64) / 100
    assert "as near to float64" in str(report := verdict_of(cancelling, x, in_float64)) and report
    assert not verdict_of(cancelling, x, changing_results(lambda y: y + 0.1))
    assert not verdict_of(cancelling, x, in_float64, atol=1e-6)


def test_a_choice_that_rounding_tips_is_no_fault():
    def rounding(scale):
        return planting(aten.mul.Tensor, lambda x, y: x * y * torch.tensor([1, scale]))

    def choosing(x):
        scores = x * 1.0
        torch._dynamo.graph_break()
        return choose(scores)

    choose = torch.compiler.disable(lambda scores: scores.argmax().item())
    report = verdict_of(choosing, torch.ones(2), rounding(1 + 2**-23))
    assert report and "tipped" in str(report)
    assert not verdict_of(choosing, torch.ones(2), rounding(1 + 2**-12))


def test_clean_says_what_it_covered_and_needs_something_to_compare():
    def model(x):
        print(end="")
        return x.log()

    assert re.search(
        "covered: inference: 1 result.*\nleft in eager by Dynamo: (?!nothing)",
        str(verdict_of(model, torch.rand(3), "eager")),
    )
    assert verdict_of(model, -torch.rand(3), "eager").reason == "nothing_compared"


def test_a_model_that_does_not_repeat_itself_blames_nothing():
    numbers = iter(range(100))
    next_number = torch.compiler.disable(lambda: next(numbers))
    report = verdict_of(lambda x: x + next_number(), torch.ones(2), "eager")
    assert (report.verdict, report.stage) == ("unexplained", None)
    total = torch.zeros(2)
    assert (
        verdict_of(lambda x: total.add_(x * next_number()) is None, torch.ones(2), "eager").reason == "nothing_compared"
    )


class Counting(torch.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x.sin() * self.calls


def test_a_module_that_is_compiled_already_gets_its_attributes_back():
    model = Counting()
    assert culprit.torch.find(torch.compile(model, backend="eager"), torch.randn(8)) and model.calls == 0


def test_a_compiled_part_is_checked_with_its_own_backend():
    inner = torch.compile(lambda x: torch.tanh(x), backend=wrong_tanh)
    assert not culprit.torch.find(lambda x: inner(x) + 1, torch.randn(8), max_probes=1)


def test_compile_checks_every_call_and_heals():
    heard = []
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Tanh())
    checked = culprit.torch.compile(model, backend=wrong_tanh, on_report=heard.append)
    with torch.no_grad():
        checked(torch.zeros(2, 4))
        assert not checked.reports
        x = 3 * torch.randn(2, 4)
        with pytest.warns(UserWarning, match="aten.tanh"):
            culprit.assert_close(model(x), checked(x))
    checked(x).sum().backward()
    culprit.assert_close(torch.autograd.grad(model(x).sum(), model[0].weight)[0], model[0].weight.grad)
    assert [report.verdict for report in checked.reports] == ["found"] and heard == checked.reports
    assert list(checked.parameters()) == list(model.parameters())


def test_compile_sees_a_stale_graph_and_can_check_less_often():
    scale = [2.0]
    read_once = torch.compiler.assume_constant_result(lambda: scale[0])
    checked, x = culprit.torch.compile(lambda x: x * read_once(), backend="eager", check_every=3), torch.ones(1)
    results = [checked(x).item()]
    scale[0] = 5.0
    with pytest.warns(UserWarning, match="a guard is missing"):
        results += [checked(x).item() for _ in range(4)]
    assert (results, [report.stage for report in checked.reports]) == ([2, 2, 2, 5, 5], ["Dynamo"])


def test_compile_writes_once_and_lets_the_models_own_errors_through():
    norm = nn.BatchNorm1d(2)
    checked = culprit.torch.compile(norm, backend="aot_eager")
    checked(torch.randn(4, 2)).sum().backward()
    with torch.no_grad():
        checked(torch.randn(4, 2))
    assert norm.num_batches_tracked == 2 and not checked.reports
    with pytest.raises(Exception, match="running_mean|elements|broadcast"):
        checked(torch.randn(4, 3))


def test_the_backend_named_culprit_checks_a_later_call_with_its_options(monkeypatch):
    from torch._inductor.lowering import lowerings

    def model(x):
        return x.abs() + 1

    monkeypatch.setitem(lowerings, aten.abs.default, lambda x: x)
    heard, x = [], torch.linspace(-2, 2, 8)
    compiled = torch.compile(model, backend="culprit", options={"on_report": heard.append, "fx_graph_cache": False})
    compiled(torch.zeros(8))
    with pytest.warns(UserWarning, match="now runs in eager"):
        assert compiled(x).equal(model(x))
    assert lines_of(heard[0]) == ["return x.abs() + 1"]
