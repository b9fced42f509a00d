"""Finding the tensors in a value, and refusing one whose content cannot be seen."""

import re
import sys
from collections.abc import Hashable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from enum import Enum
from inspect import isbuiltin, isroutine
from types import MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from . import _core

# The types that NumPy lacks and the library knows, with their codes in DLPack.
NARROW_FLOATS = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
NAMED_BY_REPR = (NoneType, str, bytes, range, Enum, type, ModuleType)


def _from_numpy(array: Any) -> Any:
    """Only what DLPack cannot describe is copied."""
    if array.dtype.name in NARROW_FLOATS:
        return _core.retyped(_from_numpy(array.view(f"u{array.itemsize}")), NARROW_FLOATS[array.dtype.name])
    if array.dtype.type.__module__ == "ml_dtypes":
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    if array.dtype.kind not in "biufc":
        return None
    is_plain = array.dtype.isnative and array.flags.aligned and not any(s % array.itemsize for s in array.strides)
    return array if is_plain else array.astype(array.dtype.newbyteorder("="))


def _from_torch(tensor: Any) -> Any:
    """PyTorch exports neither lazy signs and zeros nor tensors that need gradients."""
    if tensor.is_meta:
        raise _core.BadInput("cannot compare a tensor on the meta device, which holds no numbers")
    tensor = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach()
    tensor = tensor.clone() if tensor._is_zerotensor() else tensor.resolve_conj().resolve_neg()
    tensor = tensor.to_dense().cpu()
    kind = str(tensor.dtype).removeprefix("torch.")
    if kind.startswith("float8") and kind not in NARROW_FLOATS:
        return tensor.float()
    if kind == "complex32":
        return tensor.cfloat()
    is_packed = re.match(r"bits|float4|u?int[1-7]$", kind)
    return tensor.view(sys.modules["torch"].uint8) if is_packed else tensor


def _is_torch(value: Any) -> bool:
    return hasattr(type(value), "resolve_conj")


def _as_array(value: Any) -> Any:
    """A NumPy array of what offers one, or None."""
    kind = type(value)
    if isinstance(value, int | float | complex) or hasattr(kind, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    with suppress(TypeError):
        return np.asarray(memoryview(value))
    is_handle = _has_hidden_state(value) and hasattr(kind, "shape")  # as OpenVINO's tensors are
    return data if is_handle and isinstance(data := getattr(value, "data", None), np.ndarray) else None


def _opened(value: Any) -> Any:
    """An array that is more than one block of numbers, as those that it is made of."""
    if isinstance(value, np.ma.MaskedArray):
        return {"data": np.where(value.mask, np.zeros((), value.dtype), value.data), "mask": np.ma.getmaskarray(value)}
    if _is_torch(value) and value.is_nested:
        return list(value.detach().unbind())
    if _is_torch(value) and hasattr(value, "__tensor_flatten__"):
        return {name: getattr(value, name) for name in value.__tensor_flatten__()[0]}
    return value


def _has_hidden_state(value: Any) -> bool:
    """Whether compiled code made the object, so that its attributes need not show what it holds."""
    bases = [base for base in type(value).__mro__ if base not in (object, SimpleNamespace)]
    return any(isbuiltin(vars(base).get("__new__")) for base in bases)


def _is_told_by_repr(value: Any) -> bool:
    """As a date or a dtype is: it cannot change, and it is either compared by value or one of a kind."""
    if isinstance(value, (*NAMED_BY_REPR, slice)) or isroutine(value):
        return True
    if not _has_hidden_state(value) or not isinstance(value, Hashable):
        return False
    has_name = type(value).__reduce__ is not object.__reduce__ and isinstance(value.__reduce__(), str)
    return has_name or type(value).__eq__ is not object.__eq__


def slots_of(value: Any) -> list[str]:
    classes = [vars(base) for base in type(value).__mro__ if "__slots__" in vars(base)]
    return [name for members in classes for name, held in members.items() if isinstance(held, MemberDescriptorType)]


def parts_of(value: Any) -> Mapping[Any, Any] | list[Any] | None:
    """What a container or a plain object holds; None for all else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, NAMED_BY_REPR) or isroutine(value):
        return None
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Sequence | ValuesView | ItemsView | KeysView):
        return list(value)
    if _has_hidden_state(value):
        return None
    return {name: getattr(value, name, None) for name in slots_of(value)} | getattr(value, "__dict__", {})


def split(value: Any) -> tuple[list[Any], str]:
    """A value's tensors, and a text for all else that it holds."""
    tensors: list[Any] = []
    entered: set[int] = set()

    def note(tensor: Any) -> str:
        tensors.append(tensor)
        return "a tensor"

    def outline(part: Any) -> str:
        if isinstance(part, NAMED_BY_REPR):
            return repr(part)
        part = _opened(part)
        if _is_torch(part):
            return note(_from_torch(part))
        if hasattr(part, "__dlpack__") and not isinstance(part, np.ndarray):
            return note(part)
        if (array := _as_array(part)) is not None:
            if (tensor := _from_numpy(array)) is not None:
                return note(tensor)
            listed = array.tolist()
            return outline(listed) if array.dtype.kind in "OV" and listed is not part else repr(listed)
        if isinstance(part, Iterator):
            raise _core.BadInput(f"cannot compare a {type(part).__name__}, which can be read once; expected a list")
        if (held := parts_of(part)) is not None:
            return outline_parts(part, held)
        if not _is_told_by_repr(part):
            raise _core.BadInput(
                f"cannot see what a {type(part).__name__} holds; expected an array, or a plain object that holds arrays"
            )
        return re.sub(r" at 0x[0-9a-f]+", "", repr(part))

    def outline_parts(whole: Any, held: Mapping[Any, Any] | list[Any]) -> str:
        if id(whole) in entered:
            return "itself"
        entered.add(id(whole))
        if isinstance(held, list):
            text = "[" + ", ".join(map(outline, held)) + "]"
        else:
            text = "{" + ", ".join(f"{key!r}: {outline(held[key])}" for key in sorted(held, key=repr)) + "}"
        entered.remove(id(whole))
        return text

    return tensors, outline(value)
