"""Functions that reproducers copy, so they may use only torch."""

from typing import Any

import torch


def placed(values: list[Any], layouts: list[Any], device: str | None = None) -> list[Any]:
    """Gives each tensor its device, strides and offset again, and lets those share memory that did."""
    storages: dict[int, torch.UntypedStorage] = {}
    for value, layout in zip(values, layouts, strict=True):
        if layout is not None:
            storage, size, _, strides, offset, _ = layout
            if storage not in storages:
                storages[storage] = torch.zeros(size, dtype=torch.uint8).untyped_storage()
            torch.empty(0, dtype=value.dtype).set_(storages[storage], offset, value.shape, strides).copy_(value)
    out = list(values)
    moved: dict[int, torch.UntypedStorage] = {}
    for i, (value, layout) in enumerate(zip(values, layouts, strict=True)):
        if layout is not None:
            storage, _, shape, strides, offset, home = layout
            if storage not in moved:
                block = torch.empty(0, dtype=torch.uint8).set_(storages[storage])
                moved[storage] = block.to(device or home).untyped_storage()
            out[i] = torch.empty(0, dtype=value.dtype, device=device or home).set_(
                moved[storage], offset, shape, strides
            )
    return out


def is_within(
    e: Any,
    a: Any,
    rtol: float,
    atol: float,
    rmse: float,
    axis: int | None = None,
    begin: int = 0,
    end: int = 0,
    centred_axis: int | None = None,
) -> bool:
    if isinstance(e, list | tuple):
        return len(e) == len(a) and all(is_within(*pair, rtol, atol, rmse) for pair in zip(e, a, strict=True))
    if not isinstance(e, torch.Tensor):
        return bool(e == a or (e != e and a != a) or (isinstance(e, float) and abs(a - e) <= atol + rtol * abs(e)))
    e, a = e.detach().cpu(), a.detach().cpu()
    if e.shape != a.shape or not (e.is_floating_point() or e.is_complex()):
        return e.equal(a)
    e, a = (t.to(torch.cdouble if t.is_complex() else torch.double) for t in (e, a))
    if axis is not None:
        e, a = (t.narrow(axis, begin, end - begin) for t in (e, a))
    finite = e.isfinite() & a.isfinite()
    error = torch.where(finite, a - e, 0)
    error = (error if centred_axis is None else error - error.mean(centred_axis, keepdim=True))[finite].abs()
    is_near = (error <= atol + rtol * e[finite].abs()).all() and not error.square().mean().sqrt() > rmse
    return bool(is_near and a[~finite].allclose(e[~finite], 0, 0, equal_nan=True))


def difference(e: Any, a: Any, rtol: float, atol: float, **_: Any) -> str:
    text = f"expected:\n{e}\ngot:\n{a}"
    if not (isinstance(e, torch.Tensor) and isinstance(a, torch.Tensor) and e.shape == a.shape and e.numel()):
        return text
    e, a = (t.detach().cpu().to(torch.cdouble if t.is_complex() else torch.double) for t in (e, a))
    excess = ((a - e).abs() / (atol + rtol * e.abs())).nan_to_num(torch.inf, torch.inf)
    at = torch.unravel_index(excess.masked_fill(a.isclose(e, 0, 0, equal_nan=True), 0).argmax(), e.shape)
    return f"{text}\nworst at {[int(i) for i in at]}: expected {e[at].item():.8g}, got {a[at].item():.8g}"
