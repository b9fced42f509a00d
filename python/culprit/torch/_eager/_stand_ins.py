"""Plain PyTorch for fused kernels. The notes that one keeps for its backward pass are of no use to another."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _private
from ._call import OpCall, family_of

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
    query, key, value = (given[name] for name in ("query", "key", "value"))
    mask = given.get("attn_mask", given.get("attn_bias"))
    shift = key.shape[-2] - query.shape[-2] if "flash" in call.family else 0  # it counts from the last key
    options = {"scale": given["scale"], "enable_gqa": query.dim() > 2 and query.shape[-3] != key.shape[-3]}

    def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = mask) -> list[Tensor]:
        if given["is_causal"]:
            past = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril(shift)
            mask = past if mask is None else mask.where(past, -torch.inf if mask.is_floating_point() else False)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return [functional.scaled_dot_product_attention(query, key, value, mask, **options)]

    if not call.is_backward:
        return attend(query, key, value)
    if "grad_input_mask" not in given:
        return _gradients(attend, [query, key, value], [call.args[0]])
    learnt = [mask] if given["grad_input_mask"][3] else []
    return (*_gradients(attend, [query, key, value, *learnt], [call.args[0]]), None)[:4]


def _recurrence(call: OpCall) -> Any:
    given = call.by_name()
    states = [given[name] for name in ("hx", "cx") if given[name] is not None]
    weights_without_biases = 3 if given.get("proj_size") else 2
    settings = given["weight_stride0"] > weights_without_biases, given["num_layers"], 0.0, True, given["bidirectional"]

    def recur(x: Tensor, *rest: Tensor) -> Any:
        state, weights = rest[:2] if len(states) == 2 else rest[0], rest[len(states) :]
        function = RECURRENCES[given["mode"]]
        if given["batch_sizes"]:
            return function(x, torch.tensor(given["batch_sizes"]), state, weights, *settings)
        return function(x, state, weights, *settings, given["batch_first"])

    operands = [given["input"], *states, *given["weight"]]
    if not call.is_backward:
        return recur(*operands)
    of_input, *rest = _gradients(recur, operands, [given[name] for name in ("grad_output", "grad_hy", "grad_cy")])
    return of_input, *[*rest[: len(states)], None][:2], rest[len(states) :]


def _lstm_of_mps(call: OpCall) -> Any:
    given = call.by_name()
    settings = given["has_biases"], given["num_layers"], 0.0, True, given["bidirectional"], given["batch_first"]

    def recur(x: Tensor, *rest: Tensor) -> Any:
        return torch.lstm(x, rest[:2], rest[2:], *settings)

    operands = [given["input"], *given["hx"], *given["params"]]
    if not call.is_backward:
        return recur(*operands)
    of_input, *rest = _gradients(recur, operands, list(call.args[:3]))
    return of_input, rest[:2], rest[2:]


def _lstm_of_onednn(call: OpCall) -> Any:
    """One direction of one layer, with time as its first axis."""
    given = call.by_name()

    def in_order(steps: Tensor) -> Tensor:
        return steps.flip(0) if given["reverse"] else steps

    def recur(x: Tensor, *rest: Tensor) -> Any:
        *weights, hidden, cell = rest
        state = [each.reshape(1, *each.shape[-2:]) for each in (hidden, cell)]
        used = weights if given["has_biases"] else weights[:2]
        y, *state = torch.lstm(in_order(x), state, used, given["has_biases"], 1, 0.0, True, False, False)
        return in_order(y), state[0].view_as(hidden), state[1].view_as(cell)

    if not call.is_backward:
        return recur(*call.args[:7])
    found = _gradients(recur, list(call.args[:7]), [given[name] for name in ("grad_output", "grad_hy", "grad_cy")])
    return found if given["has_biases"] else (*found[:3], None, None, *found[5:])


def _log_sigmoid(call: OpCall) -> Any:
    x = call.by_name()["self"]
    return call.args[0] * torch.sigmoid(-x) if call.is_backward else [functional.logsigmoid(x)]


def _biased(call: OpCall) -> list[Tensor]:
    given = call.by_name()
    biases = [given[f"{side}_bias"] for side in ("input", "hidden")]
    return [gates if bias is None else gates + bias for gates, bias in zip(call.args, biases, strict=False)]


def _lstm_cell(call: OpCall) -> Any:
    sums = torch.add(*_biased(call)).chunk(4, 1)
    entering, forgetting, news, leaving = sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()
    cell = forgetting * call.args[2] + entering * news
    return leaving * cell.tanh(), cell, torch.cat([entering, forgetting, news, leaving], 1)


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
    news = (new[2] + reset * old[2]).tanh()
    return torch.lerp(news, call.args[2], keeping), torch.cat([reset, keeping, news, call.args[2], old[2]], 1)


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
    "lstm_mps": _lstm_of_mps,
    "mkldnn_rnn_layer": _lstm_of_onednn,
    "log_sigmoid": _log_sigmoid,
    "fused_lstm_cell_backward": _lstm_cell_backward,
    "fused_lstm_cell": _lstm_cell,
    "fused_gru_cell_backward": _gru_cell_backward,
    "fused_gru_cell": _gru_cell,
}


@cache
def stand_in_for(op: Any) -> Callable[[OpCall], Any] | None:
    """It gives the op's first results, and may leave out the notes after them."""
    family = family_of(op)
    if op.namespace != "aten" or not str(op).endswith(".default") or "for_cpu" in family:
        return None
    return next((function for word, function in STAND_INS.items() if word in family), None)


@cache
def reader_of_notes(name: str) -> str | None:
    """The backward op that cannot be trusted once that op is wrong, or is replaced by its stand-in."""
    family = name.split(".")[1]
    others = f"{family}_backward_impl", f"{family}_backward", f"{family.removesuffix('_forward').lstrip('_')}_backward"
    op = next((getattr(torch.ops.aten, each) for each in others if hasattr(torch.ops.aten, each)), None)
    return str(op.default) if op and "default" in op.overloads() and stand_in_for(op.default) else None
