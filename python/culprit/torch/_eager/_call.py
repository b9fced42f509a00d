"""One call of an ATen op, and a sample of one that can go to another process."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _private
from .._memory import Packed
from .._ops import by_name, tensors_among, written_by
from .._settings import Settings, code_for, kernel_settings


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_mapped(part, change) for part in value])
    return {key: _mapped(part, change) for key, part in value.items()} if type(value) is dict else change(value)


def family_of(op: str) -> str:
    """What aten.add.Tensor, aten.add_.Scalar and aten._foreach_add.List have in common."""
    return op.split(".")[1].removeprefix("_foreach_").rstrip("_")


class OpCall(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def family(self) -> str:
        return family_of(str(self.op))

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


@dataclass
class Sample:
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: Packed
    settings: Settings
    imports: list[str]  # what may have registered the op or the device

    @staticmethod
    def of(call: OpCall, on_host: Sequence[Tensor]) -> "Sample":
        """`on_host` has copies of the operands from before the call."""
        device = call.device()
        makers = [call.op.namespace, getattr(getattr(torch, device.type, None), "__name__", "") if device else ""]
        imports = [
            name for name in (maker.partition(".")[0] for maker in makers) if name not in ("", "aten", "prims", "torch")
        ]
        blank = call.on(
            map(_Slot, range(len(on_host))), lambda value: None if isinstance(value, torch.Generator) else value
        )
        packed = Packed.of(on_host, [operand.device for operand in call.operands()])
        return Sample(str(call.op), blank.args, blank.kwargs, packed, kernel_settings(), imports)

    def _filled(self, operands: Sequence[Any]) -> Any:
        return _mapped((self.args, self.kwargs), lambda v: operands[v.number] if isinstance(v, _Slot) else v)

    def call(self, device: str | None = None) -> OpCall:
        for name in self.imports:
            with suppress(ImportError):
                importlib.import_module(name)
        return OpCall(pkgutil.resolve_name(f"torch.ops.{self.op}"), *self._filled(self.operands.placed(device)))

    @property
    def devices(self) -> set[str]:
        return self.operands.devices | ({str(self.kwargs.get("device") or "cpu")} - {"cpu"})

    def code(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(text, value))}]"
            return f"operands[{value.number}]" if isinstance(value, _Slot) else str(code_for(value))

        words = [*map(text, self.args), *(f"{key}={text(value)}" for key, value in self.kwargs.items())]
        return f"torch.ops.{self.op}({', '.join(words)})"
