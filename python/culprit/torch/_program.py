"""An FX graph as text, which is what a probe runs and a reproducer holds."""

import linecache
import operator
import re
import types
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import fx

from ._settings import code_for


@dataclass(frozen=True)
class Program:
    text: str  # it defines forward(modules, *values), and `modules`
    names: dict[str, Any]  # what else the text refers to
    static_axes: list[list[int]] | None  # by input, if some sizes are symbolic
    constant_count: int = 0  # of the last values, which a converter may take for weights

    @staticmethod
    def of(graph: fx.Graph, owner: Any, static_axes: list[list[int]] | None, constant_count: int = 0) -> "Program":
        names: dict[str, Any] = {}
        text, modules = _code_of(graph, owner, "forward", names)
        return Program(f"{text}\n\n\nmodules = {modules}", names, static_axes, constant_count)

    def definitions(self) -> tuple[Callable[..., Any], Any]:
        """Each call makes new code, of which Dynamo knows nothing."""
        scope: dict[str, Any] = {"types": types, **self.names}
        # Dynamo enters code without a source through a frame that all share, with one limit of recompiles.
        file = f"generated {uuid.uuid4().hex}"
        linecache.cache[file] = len(self.text), None, self.text.splitlines(True), file
        exec(compile(self.text, file, "exec"), scope)
        weakref.finalize(scope["forward"], linecache.cache.pop, file, None)
        return scope["forward"], scope["modules"]

    def function(self) -> Callable[..., Any]:
        forward, modules = self.definitions()
        return partial(forward, modules)

    def standalone(self) -> str:
        lines = [f"{name} = {code_for(value)}" for name, value in self.names.items() if name not in ("torch", "inf")]
        return "\n".join([*lines, "\n" * bool(lines) + self.text])


def _code_of(graph: fx.Graph, owner: Any, name: str, names: dict[str, Any]) -> tuple[str, str]:
    """Its function after those of its bodies, and an expression for its `self`."""
    texts, members = [], []
    for key in dict.fromkeys(
        node.target.split(".")[0] for node in graph.nodes if node.op in ("get_attr", "call_module")
    ):
        member, own_name = operator.attrgetter(key)(owner), re.sub(r"\W", "_", f"{name}_{key}")
        if isinstance(member, fx.GraphModule):
            text, inner = _code_of(member.graph, member, own_name, names)
            texts += [text, f"{own_name}_modules = {inner}"]
            members.append(f"{key!r}: lambda *args: {own_name}({own_name}_modules, *args)")
        else:
            names[own_name] = member
            members.append(f"{key!r}: {own_name}")
    python = graph.python_code("self")
    code = python.src[python.src.index("def forward(") :].strip().replace("def forward(", f"def {name}(", 1)
    names |= {key: value for key, value in python.globals.items() if re.search(rf"\b{key}\b", code)}
    return "\n\n\n".join([*texts, code]), f"types.SimpleNamespace(**{{{', '.join(members)}}})"
