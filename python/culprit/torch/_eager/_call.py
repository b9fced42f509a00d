"""One call of an ATen op, and a sample of one that can go to another process."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _private
from .._memory import Packed, import_all, makers_of
from .._ops import by_name, tensors_among, written_by
from .._settings import Settings, code_for, kernel_settings


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_mapped(part, change) for part in value])
    return {key: _mapped(part, change) for key, part in value.items()} if type(value) is dict else change(value)


@cache
def family_of(op: Any) -> str:
    """What aten.add.Tensor, aten.add_.Scalar and aten._foreach_add.List have in common."""
    return str(op).split(".")[1].removeprefix("_foreach_").rstrip("_")


class OpCall(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def family(self) -> str:
        return family_of(self.op)

    @property
    def is_backward(self) -> bool:
        return "backward" in self.family

    def operands(self) -> list[Tensor]:
        return tensors_among(self.args, self.kwargs)

    def written(self) -> list[Tensor]:
        return written_by(*self)

    def by_name(self) -> dict[str, Any]:
        return by_name(*self)

    def operand_names(self) -> list[str]:
        """In the order of `operands`."""
        names = [argument.name for argument in _private.arguments_of(self.op)]
        given = dict(zip(names, self.args, strict=False)) | self.kwargs
        return [
            name if isinstance(value, Tensor) else f"{name}[{i}]"
            for name, value in given.items()
            for i, _ in enumerate(tensors_among(value))
        ]

    def device(self) -> torch.device | None:
        """The one that is not the CPU, if any."""
        places = [*(operand.device for operand in self.operands()), self.kwargs.get("device")]
        return next((place for place in places if place is not None and place.type != "cpu"), None)

    def on(self, operands: Iterable[Any], setting: Callable[[Any], Any] = lambda value: value) -> "OpCall":
        """With other tensors, and with what `setting` makes of each other argument."""
        rest = iter(operands)
        return OpCall(
            self.op, *_mapped((self.args, self.kwargs), lambda v: next(rest) if isinstance(v, Tensor) else setting(v))
        )

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)


@dataclass(frozen=True)
class _Slot:
    number: int


@dataclass(frozen=True)
class DeviceName:
    """Not every process knows the device."""

    text: str


def _portable(value: Any) -> Any:
    return (
        DeviceName(str(value))
        if isinstance(value, torch.device)
        else None
        if isinstance(value, torch.Generator)
        else value
    )


@dataclass
class Sample:
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: Packed
    operand_names: list[str]
    settings: Settings
    imports: list[str]  # what may have registered the op or the device

    @staticmethod
    def of(call: OpCall, on_host: Sequence[Tensor]) -> "Sample":
        """`on_host` has copies of the operands from before the call."""
        is_built_in = call.op.namespace in ("aten", "prims")
        imports = [*makers_of(call.device() or "cpu"), *([] if is_built_in else [call.op.namespace])]
        blank = call.on(map(_Slot, range(len(on_host))), _portable)
        packed = Packed.of(on_host, [operand.device for operand in call.operands()])
        return Sample(str(call.op), blank.args, blank.kwargs, packed, call.operand_names(), kernel_settings(), imports)

    def call(self) -> OpCall:
        import_all(self.imports)
        operands = self.operands.placed()

        def filled(value: Any) -> Any:
            return (
                operands[value.number]
                if isinstance(value, _Slot)
                else torch.device(value.text)
                if isinstance(value, DeviceName)
                else value
            )

        return OpCall(pkgutil.resolve_name(f"torch.ops.{self.op}"), *_mapped((self.args, self.kwargs), filled))

    @property
    def devices(self) -> set[str]:
        return self.operands.devices | ({getattr(self.kwargs.get("device"), "text", "cpu")} - {"cpu"})

    def code(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(text, value))}]"
            if isinstance(value, DeviceName):
                return f"torch.device({value.text!r})"
            return f"operands[{value.number}]" if isinstance(value, _Slot) else str(code_for(value))

        words = [*map(text, self.args), *(f"{key}={text(value)}" for key, value in self.kwargs.items())]
        return f"torch.ops.{self.op}({', '.join(words)})"
