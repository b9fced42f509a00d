"""Telling a fault from a choice between the graphs, such as of the next token, that rounding has tipped."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, fx

from .. import _private
from .._cutting import copy_of
from .._memory import is_plain, overwrite
from .._observe import RESULT, Call, Trial
from ._compiler import Compiler
from ._job import Job


def only_rounding_differs(job: Job, trial: Trial) -> bool:
    """Whether each run of a graph is as near to float64 as eager's on the same operands, and the model passes once
    their results hold eager's numbers. Those stay the compiler's tensors, so a fault in keeping them still shows."""

    def backend(compiler: Compiler) -> Callable[..., Any]:
        def compile_graph(module: fx.GraphModule, examples: Any) -> Callable[..., Any]:
            eager = copy_of(module)
            compiled = compiler(module, examples)

            def run(*args: Any) -> Any:
                local = Trial(eager, None, Call(args), job.options.rule, is_strict=True)
                if not (ending := local.run_for_good(compiled)).passed:
                    failures.append(ending)
                    raise RuntimeError(ending.message)
                with _private.unwatched():
                    for name, value in (local.state.leaves(ending.result, RESULT) | local.state.changes()).items():
                        if is_plain(value) and isinstance(right := local.expected.values().get(name), Tensor):
                            overwrite(value, right)
                return ending.result

            return run

        return compile_graph

    failures: list[Any] = []
    return job.run(trial, backend).passed and not failures
