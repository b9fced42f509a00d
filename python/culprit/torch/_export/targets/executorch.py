"""ExecuTorch, with XNNPACK for the ops that it takes."""

from typing import Any


def convert(program: Any) -> Any:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
    loaded = Runtime.get().load_program(lowered.buffer)
    method = loaded.load_method("forward")

    def run(*tensors: Any, kept_alive: Any = (lowered, loaded)) -> list[Any]:
        return [result.clone() for result in method.execute(list(tensors))]

    return run
