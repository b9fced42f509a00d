"""What the CPU makes of a call, and which of an op's results two sound kernels must agree on."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._failures import attempt
from .. import _private
from .._memory import CPU, converted_together, copies, overwrite
from .._ops import draws_numbers, is_float, is_narrow, tensors_among, widened_setting
from ._call import OpCall
from ._stand_ins import ATTENTION, stand_in_for

# Their results are defined by the dtype, so a wider one is no reference.
BOUND_TO_DTYPE = {
    "nan_to_num",
    "nextafter",
    "frexp",
    "_local_scalar_dense",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
}
# Signs, bases and pivots are each library's own choice.
NOT_UNIQUE = {"_linalg_svd", "_linalg_eigh", "linalg_eig", "linalg_qr", "geqrf", "linalg_lu", "linalg_lu_factor_ex"}
# The last of their results says where a value lay, and of equal values any will do.
PICKERS = {
    "max",
    "min",
    "argmax",
    "argmin",
    "topk",
    "sort",
    "kthvalue",
    "median",
    "nanmedian",
    "mode",
    "cummax",
    "cummin",
}
# Of two writes to one place, either may win.
SCATTERS = {"index_put", "_index_put_impl", "scatter", "index_copy", "put"}
RESULTS_BEFORE_NOTES = {
    ATTENTION: 1,
    "_embedding_bag": 1,
    "log_sigmoid": 1,
    "ctc_loss": 1,
    "nll_loss": 1,
    "rnn": 3,
    "lstm_mps": 3,
}


class NoReference(Exception):
    """The CPU has no kernel for the op, and nothing stands in."""


def run_on_cpu(call: OpCall) -> Any:
    if stand_in := stand_in_for(call.op):
        if draws_numbers(*call):
            raise NoReference(f"nothing can stand in for {call.op} while its dropout is on")
        return stand_in(call)
    try:
        return call.run()
    except NotImplementedError as problem:
        if decomposition := _private.decomposition_of(call.op):
            return decomposition(*call.args, **call.kwargs)
        raise NoReference from problem


def reference_call(
    call: OpCall,
    operands: Sequence[Tensor],
    dtype: torch.dtype | None,
    change: Callable[[Tensor], Tensor] = lambda t: t,
) -> OpCall:
    """On the CPU, with floats of at least that type. `operands` are on the CPU already, and stay as they are."""
    own = copies(operands) if call.written() else operands
    if dtype is None:
        return call.on(own, lambda value: CPU if isinstance(value, torch.device) else value)

    def widened(t: Tensor) -> Tensor:
        return change(t.to(dtype) if t.itemsize < dtype.itemsize else t) if is_float(t) else t

    wide = converted_together(own, widened) if call.written() else map(widened, own)
    made = call.on(wide, lambda value: widened_setting(value, dtype))
    # It means "from float16".
    return made._replace(args=(*made.args[:2], False)) if call.family in ("_softmax", "_log_softmax") else made


def values_of(call: OpCall, result: Any) -> list[Any]:
    """The results, and then the operands."""
    results = result if isinstance(result, tuple | list) else [result]
    return [*(part for each in results for part in (each if isinstance(each, list) else [each])), *call.operands()]


def reference_values(call: OpCall, operands: Sequence[Tensor], dtype: torch.dtype | None, **more: Any) -> list[Any]:
    made = reference_call(call, operands, dtype, **more)
    return values_of(made, run_on_cpu(made))


def has_narrow_numbers(call: OpCall) -> bool:
    return any(map(is_narrow, call.operands())) or call.kwargs.get("dtype") in (torch.float16, torch.bfloat16)


def results_before_notes(call: OpCall) -> int | None:
    """Notes are what a kernel keeps for its own backward pass. None if the op has none."""
    if call.is_backward:
        return None
    if "batch_norm" in call.family:
        return 3 if call.by_name().get("training") else 1
    return next((count for word, count in RESULTS_BEFORE_NOTES.items() if word in call.family), None)


def picked_values(call: OpCall, source: Tensor, indices: Tensor) -> Tensor | None:
    """What the indices of a picker or a pool point at. None if they are something else, or must be just so."""
    given = call.by_name()
    axis: Any
    if "max_pool" in call.family and not call.is_backward:
        start = source.dim() - (3 if "3d" in call.family else 2)
        source, indices, axis = source.flatten(start), indices.flatten(start), -1
    elif call.family not in PICKERS or given.get("stable") or "other" in given:
        return None
    elif (axis := given.get("dim")) is None:
        source, indices, axis = source.flatten(), indices.flatten(), 0
    elif indices.dim() < source.dim():
        indices = indices.unsqueeze(axis % source.dim())
    is_valid = source.dim() and bool(((indices >= 0) & (indices < source.shape[axis])).all())
    return source.gather(axis, indices) if is_valid else None


def writes_a_place_twice(call: OpCall, operands: Sequence[Tensor]) -> bool:
    given = call.on(operands).by_name()
    source = next((name for name in ("values", "src", "source") if isinstance(given.get(name), Tensor)), None)
    if call.family not in SCATTERS or source is None or given.get("accumulate") or given.get("reduce"):
        return False
    # Each element is numbered, so one that has lost its place is missing from the result.
    numbers = torch.arange(1.0, given[source].numel() + 1).double().view(given[source].shape)
    target = torch.zeros(given["self"].shape, dtype=torch.double)
    filled = call.op(**given | {"self": target, source: numbers})
    written = given["index"].numel() if call.family == "scatter" else numbers.numel()
    return len(filled[filled != 0].unique()) < written


def run_by_reference(call: OpCall) -> Any:
    """Stands in for the op: its results and its writes are the CPU's, on the device where they belong."""
    operands, device = call.operands(), call.kwargs.get("device") or call.device() or CPU
    before = copies(operands, CPU)
    is_widened = has_narrow_numbers(call) and call.family not in BOUND_TO_DTYPE
    made = reference_call(call, before, torch.float32 if is_widened else None)
    result, twins = run_on_cpu(made), dict(zip(made.operands(), operands, strict=True))
    for twin in made.written():
        overwrite(twins[twin].resize_(twin.shape) if twins[twin].shape != twin.shape else twins[twin], twin)
    if stand_in_for(call.op):
        result = _with_blank_notes(call, result)
    dtypes = iter(_result_types(call) if is_widened else ())

    def delivered(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        dtype = next(dtypes, value.dtype)
        return twins[value] if value in twins else copies([value.to(dtype) if is_float(value) else value], device)[0]

    return _private.map_leaves(delivered, result)


def _with_blank_notes(call: OpCall, result: Any) -> Any:
    kinds = _private.result_kinds_of(call.op)
    if len(kinds) == 1:
        return result
    return *result, *(0 if kind == "int" else torch.empty(0) for kind in kinds[len(result) :])


def _result_types(call: OpCall) -> Iterable[torch.dtype]:
    """An op that cannot run on the meta device is taken to keep the dtype of its first float."""
    blank = call.on(
        [torch.empty_like(t, device="meta") for t in call.operands()],
        lambda v: torch.device("meta") if isinstance(v, torch.device) else v,
    )
    if not stand_in_for(call.op) and (ending := attempt(blank.run)).passed:
        return [result.dtype for result in tensors_among(ending.result)]
    return itertools.cycle([each.dtype for each in call.operands() if is_float(each)][:1])
