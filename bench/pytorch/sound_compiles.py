"""Sound pretrained models under torch.compile, each of which must be clean. usage: sound_compiles.py [MODEL:WAY]..."""

import sys
import time
from typing import Any

import culprit.torch
import pretrained
import torch

MODELS, WAYS = ("resnet18", "generate", "whisper"), ("float32", "bfloat16", "autocast")
CASES = [*(f"{model}:{way}" for model in MODELS for way in WAYS), "resnet18:gradients", "distilgpt2:gradients"]


def report_on(name: str, way: str) -> Any:
    model, args = getattr(pretrained, "distilgpt2" if name == "generate" else name)()
    if way == "bfloat16":
        model, args = model.bfloat16(), tuple(arg.bfloat16() if arg.is_floating_point() else arg for arg in args)
    keywords = {}
    if name == "generate":
        model.inner.forward = torch.compile(model.inner.forward, dynamic=True)
        model, args, keywords = (
            model.inner.generate,
            args[:1],
            {"attention_mask": args[1], "max_new_tokens": 12, "do_sample": False, "pad_token_id": 0},
        )
    with torch.autocast("cpu", torch.bfloat16, enabled=way == "autocast"):
        return culprit.torch.find(model, args, kwargs=keywords, gradients=way == "gradients")


if __name__ == "__main__":
    reports = []
    for case in sys.argv[1:] or CASES:
        start = time.monotonic()
        reports.append(report_on(*case.split(":")))
        print(f"{case}, {time.monotonic() - start:.0f} s: {reports[-1]}", flush=True)
    sys.exit(not all(reports))
