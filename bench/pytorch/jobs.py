"""The jobs that cost.py measures. usage: jobs.py JOB ARGS"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import culprit.torch
import pretrained
import torch


def load(name: str) -> None:
    getattr(pretrained, name)()


def plain_compile(_: str) -> None:
    model, args = pretrained.distilgpt2()
    torch.compile(model, dynamic=False)(*args)


def clean_check(_: str) -> None:
    assert culprit.torch.find(*pretrained.distilgpt2())


def wrong_lowering(_: str) -> None:
    lowerings = import_module("torch._inductor.lowering").lowerings
    lowerings[torch.ops.aten.tanh.default] = lowerings[torch.ops.aten.sigmoid.default]
    report = culprit.torch.find(*pretrained.distilgpt2())
    assert {node.op for found in report.culprits for node in found.nodes} == {"aten.tanh.default"}, report


def generate(device: str, steps: str, watching: Callable[[], AbstractContextManager[Any]] = nullcontext) -> None:
    model, (ids, mask) = pretrained.distilgpt2()
    model = model.inner.to(device)
    if count := int(steps):
        with watching():
            model.generate(ids.to(device), attention_mask=mask.to(device), min_new_tokens=count, max_new_tokens=count)


@contextmanager
def hashing() -> Iterator[None]:
    debug_mode = import_module("torch.utils._debug_mode").DebugMode
    # Its own hashes take float64, which not every device has.
    with (
        debug_mode(),
        debug_mode.log_tensor_hashes(
            lambda tensor: float(tensor.cpu().abs().sum() if tensor.dtype != torch.bool else 0)
        ),
    ):
        yield


def generate_with_hashes(device: str, steps: str) -> None:
    generate(device, steps, hashing)


def write_wrong_file(folder: str) -> None:
    exports = import_module("sound_exports")
    exports.export(*pretrained.minilm(), Path(folder, "wrong.onnx"), dynamo=True)
    exports.spoil(Path(folder, "wrong.onnx"))


def export_and_verify(_: str) -> None:
    model, args = pretrained.minilm()
    program = torch.onnx.export(model, args, dynamo=True, verbose=False)
    import_module("torch.onnx.verification").verify_onnx_program(program, compare_intermediates=True)


def export_hunt(folder: str) -> None:
    assert culprit.torch.find(*pretrained.minilm(), against=Path(folder, "wrong.onnx")).verdict == "found"


if __name__ == "__main__":
    with torch.no_grad():
        globals()[sys.argv[1]](*sys.argv[2:])
