"""Plain PyTorch for the fused kernels that only devices have."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _private
from ._call import OpCall

ATTENTION = "scaled_dot_product"
RECURRENCES = (torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru)  # by the mode of cuDNN and MIOpen


def _gradients(forward: Callable[..., Sequence[Tensor]], operands: list[Tensor], given: list[Tensor | None]) -> Any:
    with _private.with_autograd():
        leaves = [operand.clone().requires_grad_() for operand in operands]
        used = [pair for pair in zip(forward(*leaves), given, strict=False) if pair[1] is not None]
        return torch.autograd.grad(
            [each for each, _ in used], leaves, [each for _, each in used], materialize_grads=True
        )


def _attention(call: OpCall) -> Any:
    given = call.by_name()
    operands = [given[name] for name in ("query", "key", "value")]
    mask = given.get("attn_mask", given.get("attn_bias"))
    options = {"is_causal": bool(given.get("is_causal")), "scale": given.get("scale")}
    options["enable_gqa"] = operands[0].shape[-3] != operands[1].shape[-3]

    def attend(*qkv: Tensor) -> list[Tensor]:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return [functional.scaled_dot_product_attention(*qkv, mask, **options)]

    return _gradients(attend, operands, [call.args[0]]) if "backward" in call.family else attend(*operands)


def _recurrence(call: OpCall) -> Any:
    given = call.by_name()
    states = [given[name] for name in ("hx", "cx") if given[name] is not None]
    settings = given["weight_stride0"] >= 4, given["num_layers"], 0.0, True, given["bidirectional"]

    def recur(x: Tensor, *rest: Tensor) -> Any:
        state, weights = rest[:2] if len(states) == 2 else rest[0], rest[len(states) :]
        function = RECURRENCES[given["mode"]]
        if given["batch_sizes"]:
            return function(x, torch.tensor(given["batch_sizes"]), state, weights, *settings)
        return function(x, state, weights, *settings, given["batch_first"])

    operands = [given["input"], *states, *given["weight"]]
    if "backward" not in call.family:
        return recur(*operands)
    of_input, *rest = _gradients(recur, operands, [given[name] for name in ("grad_output", "grad_hy", "grad_cy")])
    return of_input, *[*rest[: len(states)], None][:2], rest[len(states) :]


def _biased(call: OpCall) -> list[Tensor]:
    given = call.by_name()
    biases = [given[f"{side}_bias"] for side in ("input", "hidden")]
    return [gates if bias is None else gates + bias for gates, bias in zip(call.args, biases, strict=False)]


def _lstm_cell(call: OpCall) -> Any:
    entering, forgetting, news, leaving = torch.add(*_biased(call)).chunk(4, 1)
    cell = forgetting.sigmoid() * call.args[2] + entering.sigmoid() * news.tanh()
    return leaving.sigmoid() * cell.tanh(), cell


def _lstm_cell_backward(call: OpCall) -> Any:
    of_hidden, of_cell, old, cell, gates, has_bias = call.args
    entering, forgetting, news, leaving = gates.chunk(4, 1)
    of_hidden, of_cell = (torch.zeros_like(cell) if each is None else each for each in (of_hidden, of_cell))
    of_cell = of_cell + of_hidden * leaving * (1 - cell.tanh().square())
    parts = [
        of_cell * news * entering * (1 - entering),
        of_cell * old * forgetting * (1 - forgetting),
        of_cell * entering * (1 - news.square()),
        of_hidden * cell.tanh() * leaving * (1 - leaving),
    ]
    of_gates = torch.cat(parts, 1)
    return of_gates, of_cell * forgetting, of_gates.sum(0) if has_bias else None


def _gru_cell(call: OpCall) -> Any:
    new, old = (gates.chunk(3, 1) for gates in _biased(call))
    reset, keeping = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    return (torch.lerp((new[2] + reset * old[2]).tanh(), call.args[2], keeping),)


def _gru_cell_backward(call: OpCall) -> Any:
    of_hidden, notes, has_bias = call.args
    reset, keeping, news, hidden, old = notes.chunk(5, 1)
    of_news = of_hidden * (1 - keeping) * (1 - news.square())
    shared = [of_news * old * reset * (1 - reset), of_hidden * (hidden - news) * keeping * (1 - keeping)]
    of_gates = [torch.cat([*shared, last], 1) for last in (of_news, of_news * reset)]
    return *of_gates, of_hidden * keeping, *(each.sum(0) if has_bias else None for each in of_gates)


# The first word that an op's name holds counts.
STAND_INS: dict[str, Callable[[OpCall], Any]] = {
    ATTENTION: _attention,
    "cudnn_rnn": _recurrence,
    "miopen_rnn": _recurrence,
    "fused_lstm_cell_backward": _lstm_cell_backward,
    "fused_lstm_cell": _lstm_cell,
    "fused_gru_cell_backward": _gru_cell_backward,
    "fused_gru_cell": _gru_cell,
}


def stand_in_for(call: OpCall) -> Callable[[OpCall], Any] | None:
    """It gives the first of the op's results, and none of the notes that a kernel keeps for its backward pass."""
    return next((function for word, function in STAND_INS.items() if word in call.family), None)
