"""Fused kernels that the CPU lacks. Healed, each must give what plain PyTorch gives, gradients too."""

import json

import culprit.torch
import pytest
import torch
from torch import nn
from torch.nn import functional

aten = torch.ops.aten


@pytest.fixture
def check(tmp_path):
    def values(function, operands):
        leaves = [each.detach().requires_grad_() for each in operands]
        results = function(*leaves)
        loss = sum((each.float() * (2 + torch.arange(each.shape[-1]).sin())).square().sum() for each in results)
        return [each.float() for each in (*results, *torch.autograd.grad(loss, leaves))]

    def run(op, fused, plain, operands):
        found = {"heal": "float32", "nodes": [{"op": str(op.default)}]}
        (tmp_path / "r.json").write_text(json.dumps({"version": 1, "search": "each op", "culprits": [found]}))
        narrow = [each.half() for each in operands]
        with culprit.torch.heal(tmp_path / "r.json"):
            actual = values(fused, narrow)
        culprit.assert_close(values(plain, [each.float() for each in narrow]), actual, rule="scaled", rtol=0.01)

    return run


def with_weights(layer, weights, *args):
    names = [name for name, _ in layer.named_parameters()]
    return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), args)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("projection", [0, 3])
def test_an_lstm_of_cudnn(check, bias, projection):
    layer = nn.LSTM(4, 5, 2, bias, batch_first=True, bidirectional=True, proj_size=projection)

    def fused(x, h, c, *weights):
        settings = 2, 5, projection, 2, True, 0.0, True, True, [], None
        return aten._cudnn_rnn(x, weights, len(weights) // 4, None, h, c, *settings)[:3]

    def plain(x, h, c, *weights):
        y, state = with_weights(layer, weights, x, (h, c))
        return y, *state

    operands = torch.randn(2, 6, 4), torch.randn(4, 2, projection or 5), torch.randn(4, 2, 5)
    check(aten._cudnn_rnn, fused, plain, [*operands, *layer.parameters()])


def test_a_gru_of_miopen_on_packed_sequences(check):
    layer, sizes = nn.GRU(4, 5), [3, 2, 1]

    def fused(x, h, *weights):
        return aten.miopen_rnn(x, weights, 4, h, None, 3, 5, 1, False, 0.0, True, False, sizes, None)[:2]

    def plain(x, h, *weights):
        y, last = with_weights(layer, weights, nn.utils.rnn.PackedSequence(x, torch.tensor(sizes)), h)
        return y.data, last

    check(aten.miopen_rnn, fused, plain, [torch.randn(6, 4), torch.randn(1, 3, 5), *layer.parameters()])


def test_an_lstm_of_mps(check):
    layer = nn.LSTM(4, 5, 2, batch_first=True)

    def fused(x, h, c, *weights):
        return aten._lstm_mps(x, [h, c], weights, True, 2, 0.0, True, False, True)[:3]

    def plain(x, h, c, *weights):
        y, state = with_weights(layer, weights, x, (h, c))
        return y, *state

    check(aten._lstm_mps, fused, plain, [torch.randn(3, 6, 4), *torch.randn(2, 2, 3, 5), *layer.parameters()])


def test_an_lstm_cell(check):
    def fused(x, h, c, of_x, of_h, *biases):
        return aten._thnn_fused_lstm_cell(x @ of_x.T, h @ of_h.T, c, *biases)[:2]

    def plain(x, h, c, *weights):
        return torch.lstm_cell(x, (h, c), *weights)

    check(aten._thnn_fused_lstm_cell, fused, plain, [*torch.randn(3, 2, 5), *nn.LSTMCell(5, 5).parameters()])


def test_a_gru_cell(check):
    def fused(x, h, of_x, of_h, *biases):
        return aten._thnn_fused_gru_cell(x @ of_x.T, h @ of_h.T, h, *biases)[:1]

    operands = [*torch.randn(2, 2, 5), *nn.GRUCell(5, 5).parameters()]
    check(aten._thnn_fused_gru_cell, fused, lambda *given: [torch.gru_cell(*given)], operands)


def attention_operands():
    return [torch.randn(2, 2, 3, 8), *torch.randn(2, 2, 2, 5, 8)]


def test_flash_attention_counts_from_the_last_key(check):
    op, past = aten._scaled_dot_product_flash_attention, torch.ones(3, 5, dtype=torch.bool).tril(2)
    check(
        op,
        lambda *qkv: op(*qkv, is_causal=True)[:1],
        lambda *qkv: [functional.scaled_dot_product_attention(*qkv, past)],
        attention_operands(),
    )


def test_attention_with_a_learnt_bias(check):
    op, future = aten._scaled_dot_product_efficient_attention, torch.ones(3, 5, dtype=torch.bool).triu(1)

    def plain(query, key, value, bias):
        return [(query @ key.mT * 0.3 + bias).masked_fill(future, -torch.inf).softmax(-1) @ value]

    operands = [*attention_operands(), torch.randn(2, 2, 3, 5)]
    check(op, lambda *given: op(*given, True, is_causal=True, scale=0.3)[:1], plain, operands)


def test_a_dropout_that_the_backward_pass_could_not_repeat_is_refused(check):
    op = aten._scaled_dot_product_flash_attention
    with pytest.raises(Exception, match="while its dropout is on"):
        check(op, lambda *qkv: op(*qkv, 0.5)[:1], None, attention_operands())
