"""Tensors as memory: what they view, what they share, and copies that keep both."""

import copy
import importlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import torch
from torch import Tensor

from .. import _core
from . import _private
from ._standalone import placed

CPU = torch.device("cpu")
OVERLAP_EFFORT: Any = 10_000  # NumPy's search for a shared element is exponential in the rank


def is_wrapper(tensor: Tensor) -> bool:
    """Whether it is of a subclass that turns ops into others."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def is_plain(value: Any) -> TypeGuard[Tensor]:
    """Whether it is a tensor that its storage, shape, strides and offset describe in full."""
    return (
        isinstance(value, Tensor)
        and not (is_wrapper(value) or torch.nn.parameter.is_lazy(value))
        and value.layout == torch.strided
        and not (value.is_nested or value.is_quantized or value.is_meta or value.is_conj() or value.is_neg())
        and _private.has_storage(value)
    )


def plain_parts(value: Any) -> list[Tensor]:
    """The plain tensors that hold the numbers of any kind of tensor."""
    if is_plain(value) or not isinstance(value, Tensor):
        return [value] if isinstance(value, Tensor) else []
    if hasattr(value, "__tensor_flatten__"):
        return [part for name in value.__tensor_flatten__()[0] for part in plain_parts(getattr(value, name))]
    if value.layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc):
        return _private.sparse_parts(value)
    if value.layout != torch.strided or value.is_nested or value.is_meta or torch.nn.parameter.is_lazy(value):
        return []
    return [] if value.is_quantized or not _private.has_storage(value) else [viewing(value.untyped_storage(), value)]


def viewing(storage: torch.UntypedStorage, like: Tensor) -> Tensor:
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


def whole_of(tensor: Tensor) -> Tensor:
    """All of its storage, as one row."""
    return tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)


def span_of(tensor: Tensor) -> tuple[int, int]:
    """The bytes of its storage from its first element to its last."""
    first = tensor.storage_offset()
    reach = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (first * tensor.itemsize, (first + reach) * tensor.itemsize) if tensor.numel() else (0, 0)


def bytes_in(storage: torch.UntypedStorage, start: int, end: int) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, start, (end - start,), (1,))


def have_same_bytes(one: Tensor, other: Tensor) -> bool:
    """Of two results of `bytes_in` on the CPU."""
    return _core.have_same_bytes(one.numpy(), other.numpy())


def spans_by_storage(values: Iterable[Any]) -> dict[torch.UntypedStorage, tuple[int, int]]:
    spans: dict[torch.UntypedStorage, list[tuple[int, int]]] = defaultdict(list)
    for value in filter(is_plain, values):
        spans[value.untyped_storage()] += [span_of(value)] if value.numel() else []
    return {
        storage: (min(start for start, _ in each), max(end for _, end in each)) if each else (0, 0)
        for storage, each in spans.items()
    }


class Scratch:
    """Memory on the CPU for copies that are short-lived. New pages would cost several times as much as the copy."""

    SMALLEST, BLOCKS = 1 << 18, 4

    def __init__(self) -> None:
        self._blocks: list[torch.UntypedStorage] = []

    def storages(self, sizes: list[int]) -> list[torch.UntypedStorage]:
        """They take the place of those that it gave before."""
        made = {}
        largest = sorted((i for i, size in enumerate(sizes) if size >= self.SMALLEST), key=lambda i: -sizes[i])
        for rank, i in enumerate(largest[: self.BLOCKS]):
            if rank == len(self._blocks) or self._blocks[rank].nbytes() < sizes[i]:
                self._blocks[rank : rank + 1] = [_new_storage(sizes[i], CPU)]
            made[i] = self._blocks[rank]
        return [made[i] if i in made else _new_storage(size, CPU) for i, size in enumerate(sizes)]


def _new_storage(size: int, device: torch.device) -> torch.UntypedStorage:
    return torch.empty(size, dtype=torch.uint8, device=device).untyped_storage()


def copies(values: Sequence[Any], device: torch.device | None = None, scratch: Scratch | None = None) -> list[Any]:
    """With their strides and offsets, and sharing memory where the values do. Only whole runs of bytes are moved, so
    a device's own handling of strides plays no part."""
    spans = spans_by_storage(values)
    if scratch:
        made = dict(zip(spans, scratch.storages([end for _, end in spans.values()]), strict=True))
    else:
        made = {storage: _new_storage(end, device or storage.device) for storage, (_, end) in spans.items()}
    # To read a device waits for it, and so for what it is still writing to the CPU's memory.
    for storage, (start, end) in sorted(spans.items(), key=lambda item: item[0].device == CPU):
        bytes_in(made[storage], start, end).copy_(bytes_in(storage, start, end))
    return [viewing(made[v.untyped_storage()], v) if is_plain(v) else _copy_of_other(v, device) for v in values]


def _copy_of_other(value: Any, device: torch.device | None) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone().to(device or value.device)
    if type(value) in (list, tuple):
        return type(value)(copies(value, device))
    return copy.copy(value) if isinstance(value, dict | set) else value


def converted_together(tensors: Sequence[Tensor], convert: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Each converted element by element, and sharing memory as before."""
    keys = [(t.untyped_storage(), t.dtype) if is_plain(t) else None for t in tensors]
    shared = {key for key, count in Counter(keys).items() if key and count > 1}
    wholes = {key: convert(whole_of(t)) for key, t in dict(zip(keys, tensors, strict=True)).items() if key in shared}
    return [
        wholes[key].as_strided(t.shape, t.stride(), t.storage_offset()) if key in wholes else convert(t)
        for t, key in zip(tensors, keys, strict=True)
    ]


def on_host(tensor: Tensor) -> Tensor:
    """A copy that nothing else refers to."""
    return copies([tensor], CPU)[0]


def overwrite(tensor: Tensor, numbers: Tensor) -> None:
    """Gives a tensor on any device the numbers of one on the CPU, without a kernel of the device."""
    host, span = on_host(tensor), span_of(tensor)
    unique = tuple(slice(1 if step == 0 else None) for step in tensor.stride())
    host[unique].copy_(numbers[unique])
    bytes_in(tensor.untyped_storage(), *span).copy_(bytes_in(host.untyped_storage(), *span))


def _overlap(one: Tensor, other: Tensor) -> bool:
    def addresses(tensor: Tensor) -> Any:  # never read
        at, strides = 1 + span_of(tensor)[0], tuple(step * tensor.itemsize for step in tensor.stride())
        face = {"data": (at, True), "shape": tuple(tensor.shape), "strides": strides, "typestr": f"V{tensor.itemsize}"}
        return np.asarray(type("Addresses", (), {"__array_interface__": face | {"version": 3}})())

    try:
        return np.shares_memory(addresses(one), addresses(other), max_work=OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


def overlaps(results: dict[str, Any], others: dict[str, Any]) -> set[tuple[str, str]]:
    """The pairs of a result and another value, or another result, that have an element in common."""
    by_storage = defaultdict(list)
    for name, value in sorted((others | results).items(), key=lambda item: (item[0] not in results, item[0])):
        if is_plain(value) and value.numel():
            by_storage[value.untyped_storage()].append((name, value))
    pairs = (pair for sharing in by_storage.values() for pair in itertools.combinations(sharing, 2))
    return {(first, second) for (first, one), (second, other) in pairs if first in results and _overlap(one, other)}


def makers_of(device: Any) -> list[str]:
    """The package of a device that PyTorch does not have built in."""
    package = getattr(getattr(torch, str(device).partition(":")[0], None), "__name__", "torch").partition(".")[0]
    return [] if package == "torch" else [package]


def import_all(packages: Iterable[str]) -> None:
    for package in packages:
        with suppress(ImportError):
            importlib.import_module(package)


class Layout(NamedTuple):
    storage: int
    size: int  # of the storage, in bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    device: str


def _from_bytes(data: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(data).view(dtype).view(shape) if data.size else torch.empty(shape, dtype=dtype)


@dataclass(frozen=True)
class _Pickled:
    """It loads as a tensor, and is much quicker about it than one."""

    tensor: Tensor

    def __reduce__(self) -> Any:
        data = bytes_in(self.tensor.untyped_storage(), *span_of(self.tensor)).numpy()
        return _from_bytes, (data, self.tensor.dtype, tuple(self.tensor.shape))


@dataclass(frozen=True)
class Packed:
    """Values for another process or a file. It holds only the elements that they view."""

    values: list[Any]
    layouts: list[Layout | None]
    imports: tuple[str, ...] = ()  # what may have registered their devices

    @staticmethod
    def of(values: Sequence[Any], devices: Sequence[Any] | None = None) -> "Packed":
        """`devices` says where each belongs, if they are copies on the CPU."""
        spans = spans_by_storage(values)
        numbers = {storage: number for number, storage in enumerate(spans)}
        held, layouts = list(values), list[Layout | None]([None] * len(values))
        for i, value in enumerate(values):
            if not is_plain(value):
                held[i] = _copy_of_other(value, None)
                continue
            storage, host = value.untyped_storage(), value.detach() if value.is_cpu else on_host(value)
            unique = [
                min(size, 1) if step == 0 else size for size, step in zip(value.shape, value.stride(), strict=True)
            ]
            held[i] = torch.empty(unique, dtype=value.dtype).copy_(host.as_strided(unique, value.stride()))
            place = str(devices[i] if devices else value.device)
            size = spans[storage][1]
            layouts[i] = Layout(
                numbers[storage], size, tuple(value.shape), value.stride(), value.storage_offset(), place
            )
        return Packed(held, layouts, tuple({name for each in layouts if each for name in makers_of(each.device)}))

    def placed(self, device: str | None = None) -> list[Any]:
        import_all(self.imports)
        return placed(self.values, self.layouts, device)

    @property
    def devices(self) -> set[str]:
        return {layout.device for layout in self.layouts if layout} - {"cpu"}

    def __reduce__(self) -> Any:
        values = [_Pickled(v) if layout else v for v, layout in zip(self.values, self.layouts, strict=True)]
        return Packed, (values, self.layouts, self.imports)


def is_usable(device: str | torch.device) -> bool:
    """False once a fault has taken the device down."""
    try:
        return torch.ones(1).to(device).cpu().item() == 1
    except RuntimeError:
        return False


def is_capturing(device: torch.device | None) -> bool:
    """Whether ops are only being recorded, as for a CUDA graph. To read a value would spoil the recording."""
    module = device and getattr(torch, device.type, None)
    return getattr(module, "is_current_stream_capturing", bool)()
