"""A converter in the place of a compiler: it exports a region, converts that and runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._program import Program
from .._settings import code_for
from .targets import Convert

SUMMARY = "Exits with 1 if exporting and converting `forward` changes its results, and with 0 if not."
BODY = """
{code}


def passes(flags):
    expected = forward(modules, *load())
    module, inputs = as_module(lambda *values: forward(modules, *values), load(), {constant_count})
    actual = {convert}(torch.export.export(module, inputs))(*inputs)
    return agree(expected, [actual] if isinstance(actual, torch.Tensor) else actual)
"""


PLACEHOLDER = """

def your_converter(program):
    parser.error("put your converter in the function your_converter")
"""


def as_module(function: Any, values: list[Any], constant_count: int) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    """And its inputs. The last values become its weights, and those that are no tensors stay as they are."""
    own = [
        v.detach().clone(memory_format=torch.contiguous_format) if isinstance(v, torch.Tensor) else v for v in values
    ]
    places = [i for i, value in enumerate(own) if isinstance(value, torch.Tensor)]
    inputs = [i for i in places if i < len(own) - constant_count]

    class Region(torch.nn.Module):
        def forward(self, *tensors: torch.Tensor) -> Any:
            given = dict(zip(inputs, tensors, strict=True))
            return function(*(given.get(i, getattr(self, f"weight{i}", value)) for i, value in enumerate(own)))

    module = Region().eval()
    for i in set(places) - set(inputs):
        module.register_parameter(f"weight{i}", torch.nn.Parameter(own[i], requires_grad=False))
    return module, tuple(own[i] for i in inputs)


def with_statement(statement: str, program: Any) -> Any:
    """A cure is tested as the very line that the report shows."""
    scope = {"torch": torch, "program": program}
    exec(statement, scope)
    return scope["program"]


def as_tensors(results: Any) -> list[Any]:
    listed = (
        results.values() if isinstance(results, dict) else results if isinstance(results, list | tuple) else [results]
    )
    return [each if isinstance(each, Tensor) else torch.as_tensor(each) for each in listed]


def _eagerly(program: Any) -> Any:
    return program.module()


@dataclass(frozen=True)
class Converter:
    convert: Convert
    cure: str = ""

    def switches(self) -> list[str]:
        return []

    def without(self, switches: list[str]) -> "Converter":
        return self

    def tracing_only(self) -> "Converter":
        return Converter(_eagerly)

    def converted(self, program: Any) -> Callable[..., list[Any]]:
        run = self.convert(with_statement(self.cure, program))
        return lambda *tensors: as_tensors(run(*tensors))

    def compiled(self, program: Program) -> Callable[..., Any]:
        made: dict[Any, Callable[..., Any]] = {}

        def run(*values: Any) -> Any:
            count = len(values) - program.constant_count
            key = repr([v.shape if isinstance(v, Tensor) else v for v in values[:count]])
            if key not in made:
                made[key] = self.converted(
                    torch.export.export(*as_module(program.function(), list(values), program.constant_count))
                )
            return made[key](*(v.detach().contiguous() for v in values[:count] if isinstance(v, Tensor)))

        return run

    def reproducer_parts(self, program: Program, *_: bool) -> tuple[str, str, list[Callable[..., Any]]]:
        is_own = self.convert.__module__.startswith(str(__package__))
        name = "convert" if is_own else code_for(self.convert) or "your_converter"
        body = BODY.format(code=program.standalone(), constant_count=program.constant_count, convert=name)
        if name == "your_converter":
            body += PLACEHOLDER
        return SUMMARY, body, [as_module, self.convert] if is_own else [as_module]
