"""All that a call may change, saved so that it can be compared and put back."""

import random
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._values import parts_of
from . import _private
from ._memory import CPU, bytes_in, have_same_bytes, is_plain, plain_parts, span_of, viewing
from ._ops import draws_numbers, only_views, tensors_among
from ._reachable import ABSENT, Reachable

UNNAMED = "unnamed tensor"
LARGEST_SAVED_ARRAY = 1 << 26  # bytes; a larger NumPy array is a data set


@dataclass
class SavedMemory:
    name: str
    view: Tensor
    before: Tensor  # the bytes that it spans, on the CPU

    def live(self) -> Tensor:
        return bytes_in(self.view.untyped_storage(), *span_of(self.view))

    def has_changed(self) -> bool:
        return not have_same_bytes(self.live().cpu(), self.before)

    def value_before(self) -> Tensor:
        flat = self.before.view(self.view.dtype)
        return flat.as_strided(self.view.shape, self.view.stride())


def _form_of(tensor: Tensor) -> Any:
    return tensor.untyped_storage(), tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype


class SavedTensor:
    """What a tensor has beside its numbers."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        self.name, self.tensor, self.data = name, tensor, tensor.data if is_plain(tensor) else None
        self.version, self.step, self.requires_grad = _private.version_of(tensor), tensor.grad_fn, tensor.requires_grad
        self.grad = tensor.grad if tensor.is_leaf else None

    def has_moved(self) -> bool:
        return self.data is not None and _form_of(self.data) != _form_of(self.tensor)

    def has_new_grad(self) -> bool:
        return self.step is None and self.tensor.is_leaf and self.tensor.grad is not self.grad

    def restore(self) -> None:
        tensor = self.tensor
        if self.step is None and tensor.grad_fn is not None and not _private.is_view(tensor):
            tensor.detach_()
        if self.has_moved():
            tensor.data = self.data
        if tensor.is_leaf and tensor.requires_grad != self.requires_grad:
            tensor.requires_grad_(self.requires_grad)
        if self.has_new_grad():
            tensor.grad = self.grad
        # Or a backward pass that is yet to come would take the tensor for overwritten.
        if self.version is not None and self.version != _private.version_of(tensor):
            _private.set_version(tensor, self.version)


class State(_private.Mode):
    """Python objects are saved at once. Memory is saved when an op first touches it while this mode is on, which
    reaches tensors wherever they are kept."""

    def __init__(self, roots: dict[str, Any]) -> None:
        super().__init__()
        self.reachable = Reachable(roots)
        self.draws_numbers = False
        self.memory: dict[Any, SavedMemory] = {}
        self._fresh: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._resets: dict[Any, Callable[[], Any]] = {}
        with _private.unwatched():
            found = [(name, t) for name, t in self.reachable.of_type(Tensor) if not torch.nn.parameter.is_lazy(t)]
            self.tensors = [SavedTensor(name, tensor) for name, tensor in found]
            found += [(f"{each.name}.grad", each.grad) for each in self.tensors if each.grad is not None]
            self.parts = {name + "." * i: part for name, t in found for i, part in enumerate(plain_parts(t))}
            self._owners = {part.untyped_storage(): name for name, part in reversed(self.parts.items())}
        self._save_generators_and_arrays()

    def _save_generators_and_arrays(self) -> None:
        self._resets[random] = partial(random.setstate, random.getstate())
        self._resets[np.random] = partial(np.random.set_state, np.random.get_state())
        for _, dice in [
            ("", torch.default_generator),
            *self.reachable.of_type(torch.Generator | np.random.RandomState),
        ]:
            self._resets[dice] = partial(dice.set_state, dice.get_state())
        for _, dice in self.reachable.of_type(random.Random):
            self._resets[dice] = partial(dice.setstate, dice.getstate())
        for _, dice in self.reachable.of_type(np.random.Generator):
            self._resets[dice] = partial(setattr, dice.bit_generator, "state", dice.bit_generator.state)
        for _, array in self.reachable.of_type(np.ndarray):
            if array.flags.writeable and array.nbytes <= LARGEST_SAVED_ARRAY:
                self._resets[id(array)] = partial(np.copyto, array, array.copy())

    def _save_generator_of(self, device: torch.device) -> None:
        module: Any = getattr(torch, device.type, None)
        if device.type != "cpu" and device not in self._resets and hasattr(module, "get_rng_state"):
            self._resets[device] = partial(module.set_rng_state, module.get_rng_state(device), device)

    def save(self, tensor: Tensor) -> None:
        for part in plain_parts(tensor):
            storage, span = part.untyped_storage(), span_of(part)
            if storage in self._fresh or (storage, span) in self.memory or not part.numel():
                continue
            owner = self._owners.setdefault(storage, f"{UNNAMED} {len(self._owners)}")
            is_whole = owner not in self.parts or span_of(self.parts[owner]) == span
            name = (
                owner
                if is_whole and all(each.name != owner for each in self.memory.values())
                else f"{owner}, bytes {span[0]} to {span[1]},"
            )
            view = self.parts[owner] if name in self.parts else part
            saved = bytes_in(storage, *span).to(CPU, copy=True)
            self.memory[storage, span] = SavedMemory(name, viewing(storage, view), saved)

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = tensors_among(args, kwargs)
        with _private.unwatched():
            for operand in [] if only_views(op) else operands:
                self.save(operand)
            if draws_numbers(op, args, kwargs):
                self.draws_numbers = True
                self._save_generator_of(kwargs.get("device") or (operands[0].device if operands else CPU))
        result = op(*args, **kwargs)
        with _private.unwatched():
            given = set() if op is torch.ops.aten.lift_fresh.default else _storages_of(operands)
            self._fresh.update(_storages_of(tensors_among(result)) - given - self._owners.keys())
        return result

    def leaves(self, value: Any, name: str, entered: tuple[int, ...] = ()) -> dict[str, Any]:
        """The tensors and plain values in something, by their paths."""
        if isinstance(value, Tensor | np.ndarray | np.generic | int | float | complex | str | bytes) or value is None:
            return {name: value}
        known = None if isinstance(value, tuple) else self.reachable.objects.get(id(value))
        if known and not isinstance(value, list | dict) or id(value) in entered:
            return {name: f"the same object as {known[0] if known else 'one that holds it'}"}
        if isinstance(value, torch.dtype | torch.device | range | slice) or (parts := parts_of(value)) is None:
            return {name: value}
        keyed = enumerate(parts) if isinstance(parts, list) else parts.items()
        found: dict[str, Any] = {}
        for number, (key, part) in enumerate(keyed):
            step = f".{key}" if isinstance(key, str) else f"[{key if isinstance(key, int | tuple) else f'#{number}'}]"
            found |= self.leaves(part, name + step, (*entered, id(value)))
        return found or {name: "empty"}

    def changes(self) -> dict[str, Any]:
        """What differs from before, by name."""
        found = {each.name: each.view for each in self.memory.values() if each.has_changed()}
        found |= {each.name: each.tensor for each in self.tensors if each.has_moved()}
        found |= {f"{each.name}.grad": each.tensor.grad for each in self.tensors if each.has_new_grad()}
        for holder in self.reachable.holders:
            for key, value in holder.changes().items():
                found |= self.leaves(None if value is ABSENT else value, holder.name_of(key))
        return found

    def name_of_memory(self, tensor: Tensor) -> str | None:
        """None if the call made it."""
        parts = plain_parts(tensor)
        owner = self._owners.get(parts[0].untyped_storage()) if parts else None
        return owner and f"{owner} (from element {tensor.storage_offset()})"

    def is_saved_view(self, value: Any) -> bool:
        return any(value is each.view for each in self.memory.values())

    def value_before(self, name: str) -> Any:
        """None if there was none."""
        return next((each.value_before() for each in self.memory.values() if each.name == name), self.parts.get(name))

    def restore(self) -> None:
        with _private.unwatched(), torch.no_grad():
            for holder in self.reachable.holders:
                holder.restore()
            # Where spans overlap, the one that was saved first has the oldest bytes.
            for each in reversed(self.memory.values()):
                if each.has_changed():
                    each.live().copy_(each.before)
            for saved in self.tensors:
                saved.restore()
            for reset in self._resets.values():
                reset()


def _storages_of(tensors: list[Tensor]) -> set[torch.UntypedStorage]:
    return {part.untyped_storage() for tensor in tensors for part in plain_parts(tensor)}
