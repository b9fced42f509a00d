"""Each op in half precision against float32, and the numbers that float16 cannot hold."""

import subprocess
import sys

import culprit.torch
import pytest
import torch
from faults import lines_of
from torch import nn
from torch.nn import functional


class Overflowing(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.out = nn.Linear(8, 8, bias=False), nn.Linear(8, 2)
        self.up.weight.data.uniform_(20_000, 40_000)

    def forward(self, x):
        large = self.up(x)
        return self.out((large.float() / large.float().max()).to(x.dtype))


def test_a_harmful_overflow_is_named_and_healed():
    model, x = Overflowing(), torch.rand(3, 8) + 0.5
    expected = model(x)
    report = culprit.torch.find(model.half(), x.half(), backend=None, gradients=False)
    assert [(node.op, node.module) for found in report.culprits for node in found.nodes] == [("aten.mm.default", "up")]
    culprit.assert_close(expected, report.healed()(x.half()).float(), atol=0.01)


def test_a_clamp_does_not_hide_an_overflow():
    with culprit.torch.watch() as report:
        large = (torch.linspace(100, 400, 8).half() * 300).clamp(max=64_000)
        (large.float() / 1000).sum()
    assert lines_of(report) == ["large = (torch.linspace(100, 400, 8).half() * 300).clamp(max=64_000)"]


def test_a_mask_that_overflows_and_a_nan_that_is_dropped_do_no_harm():
    with culprit.torch.watch() as report:
        mask = torch.tensor([0, torch.finfo(torch.half).min]).half()
        (mask + mask).softmax(0)
        (mask * 2).zero_().add(1).sum()
        x = torch.tensor([-1.0, 1.0]).half()
        torch.where(x > 0, x.log(), 0)
    assert report and "later ops drop it" in str(report)


def test_the_first_nan_is_named_although_the_reference_agrees():
    with culprit.torch.watch() as report:
        roots = torch.tensor([-1.0, 4.0]).sqrt()
        (roots * 2).sum().item()
    assert report.verdict == "unexplained" and "the first NaN: aten.sqrt.default" in str(report)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sound_training_in_half_precision_is_clean(dtype):
    model = nn.Sequential(
        nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.MaxPool1d(2), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    )
    optimizer = torch.optim.AdamW(model.parameters())
    with culprit.torch.watch() as report:
        with torch.autocast("cpu", dtype):
            functional.cross_entropy(model(torch.randn(3, 4, 18)), torch.randint(4, (3, 8))).backward()
        optimizer.step()
        with torch.inference_mode():
            model.eval().to(dtype)(torch.randn(3, 4, 18).to(dtype)).topk(3)
    assert report, report


@pytest.mark.parametrize("options", [{}, {"bias": False, "bidirectional": True, "batch_first": True}])
def test_a_sound_lstm_in_bfloat16_is_clean(options):
    model = nn.LSTM(16, 32, 2, **options).bfloat16()
    with culprit.torch.watch() as report:
        functional.logsigmoid(model(torch.randn(12, 8, 16).bfloat16())[0]).sum().backward()
    assert report, report


def test_a_gradient_of_zeros_that_has_no_memory_can_be_checked():
    x = torch.randn(5).half().requires_grad_()
    with culprit.torch.watch() as report:
        (zeros,) = torch.autograd.grad((x * 2).sgn().sum(), x)
    assert report, report
    culprit.assert_close(torch.zeros(5).half(), zeros)


def test_an_op_may_read_the_memory_that_it_writes():
    x = torch.rand(2, 8).half() + 1
    with culprit.torch.watch() as report:
        torch._foreach_mul_([x], [x])
        x[1].add_(x[1].view(8))
        x[0].sub_(x[1])
    assert report, report


def test_a_run_with_nothing_to_check_is_not_clean():
    with culprit.torch.watch() as report:
        torch.ones(2) + 1
    assert report.reason == "nothing_compared"


def in_place(dtype):
    x = torch.full((4,), 300).to(dtype)
    x[1:] *= 300
    return x / 1000


def into_a_buffer(dtype):
    x, buffer = torch.full((4,), 300).to(dtype), torch.zeros(8).to(dtype)
    buffer[4:] = x * x
    return buffer / 1000


def cast_back(dtype):
    x = torch.full((4,), 300).to(dtype)
    return ((x * x).float() + 1).to(dtype) / 1000


def lost_epsilon(dtype):
    return functional.normalize(torch.tensor([[0, 0], [3, 4]]).to(dtype))


def lost_squares(dtype):
    x = torch.full((4,), 1e-4).to(dtype)
    harmless = torch.tensor([-20, 0, 0, 0]).to(dtype).exp() * 1e-3
    return harmless / (x * x).sum().sqrt()


def adam(dtype, foreach=False):
    weights = [nn.Parameter(torch.ones(3).to(dtype)) for _ in range(2)]
    optimizer = torch.optim.Adam(weights, 0.1, foreach=foreach)
    for _ in range(3):
        for weight in weights:
            weight.grad = torch.tensor([1, 1e-4, 0]).to(dtype)
        optimizer.step()
    return torch.cat(weights).detach()


@pytest.mark.parametrize(
    "job, ops",
    [
        (in_place, ["mul_"]),
        (into_a_buffer, ["mul"]),
        (cast_back, ["mul"]),
        (lost_epsilon, ["clamp_min"]),
        (lost_squares, ["mul"]),
        (adam, ["add_", "addcmul_"]),
        (lambda dtype: adam(dtype, foreach=True), ["_foreach_add_", "_foreach_addcmul_"]),
    ],
)
def test_a_number_out_of_range_is_named_where_it_begins_and_healed(job, ops):
    with culprit.torch.watch() as report:
        job(torch.half)
    assert sorted(node.name for found in report.culprits for node in found.nodes) == ops, report
    with culprit.torch.heal(report):
        healed = job(torch.half)
    culprit.assert_close(job(torch.float), healed.float(), rtol=0.01)


def test_the_reproducer_of_an_underflow_shows_the_element(tmp_path):
    with culprit.torch.watch() as report:
        lost_epsilon(torch.half)
    (script,) = report.save_reproducers(tmp_path)
    done = subprocess.run([sys.executable, script, "--here"], capture_output=True, text=True)
    assert done.returncode == 1 and "worst at [0, 0]: expected 1e-12, got 0" in done.stdout


def test_a_loss_that_overflows_is_named_although_its_gradients_are_right():
    weight = torch.full((4,), 300).half().requires_grad_()
    with culprit.torch.watch() as report:
        (weight.square().mean() / 1000).backward()
    assert [node.name for found in report.culprits for node in found.nodes] == ["pow"]


def test_a_nan_that_is_written_in_place_is_not_clean():
    with culprit.torch.watch() as report:
        torch.tensor([-1.0, 4.0]).half().sqrt_()
    assert report.verdict == "unexplained" and "the first NaN: aten.sqrt_.default" in str(report)


@pytest.mark.parametrize("foreach", [False, True])
def test_a_step_that_the_scaler_skips_may_clip_its_infinite_gradients(foreach):
    model, scaler = nn.Linear(8, 8), torch.amp.GradScaler("cpu", init_scale=2.0**17)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with culprit.torch.watch() as report:
        for _ in range(4):
            with torch.autocast("cpu", torch.half):
                loss = model(torch.ones(1, 8)).float().sum()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=foreach).item()
            scaler.step(optimizer)
            scaler.update()
    assert scaler.get_scale() < 2**17 and report and "NaN" not in str(report), report
