"""torch.onnx.export, run by ONNX Runtime."""

from typing import Any

import torch


def convert(program: Any) -> Any:
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        feeds = {given.name: t.detach().cpu().numpy() for given, t in zip(session.get_inputs(), tensors, strict=True)}
        return [torch.tensor(result) for result in session.run(None, feeds)]

    return run
