"""OpenVINO's front end for PyTorch, run on the CPU in float32."""

from typing import Any

import torch


def convert(program: Any) -> Any:
    import sys

    # The converter reports usage over the network if it can import this.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    exact = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": "f32"}
    compiled = openvino.Core().compile_model(openvino.convert_model(program), "CPU", exact)

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results = compiled([t.detach().cpu().numpy() for t in tensors])
        return [torch.tensor(results[output]) for output in compiled.outputs]

    return run
