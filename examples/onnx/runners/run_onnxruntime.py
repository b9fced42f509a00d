#!/usr/bin/env python3
"""A provider of ONNX Runtime as a backend: --candidate 'serve:python3 run_onnxruntime.py --provider NAME', or cmd:."""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

NOT_SUPPORTED = 77


def run(args: argparse.Namespace, options: dict[str, str], model: Path, inputs: Path, outputs: Path) -> int:
    settings = onnxruntime.SessionOptions()
    if args.provider != "CPUExecutionProvider" and not args.allow_cpu:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        session = onnxruntime.InferenceSession(
            str(model), settings, providers=[(args.provider, options)], enable_fallback=False
        )
    except NoKernel as problem:
        print(problem, file=sys.stderr)
        return NOT_SUPPORTED
    except Fail as problem:
        if "fallback to CPU EP" not in str(problem):
            raise
        print(f"{args.provider} would leave some ops to the CPU; --allow-cpu lets it", file=sys.stderr)
        return NOT_SUPPORTED
    # A provider that does not load is dropped with only a warning, and the CPU would pass for it.
    if args.provider not in session.get_providers():
        sys.exit(f"{args.provider} did not load")
    feeds = {given.name: np.load(inputs / f"{i}.npy") for i, given in enumerate(session.get_inputs())}
    for i, result in enumerate(session.run(None, feeds)):
        np.save(outputs / f"{i}.npy", result)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="CPUExecutionProvider", choices=onnxruntime.get_available_providers())
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="of the provider")
    parser.add_argument("--allow-cpu", action="store_true", help="let the CPU run the ops that the provider does not")
    parser.add_argument("paths", nargs="*", type=Path, help="MODEL INPUT_DIR OUTPUT_DIR; without them it serves")
    args = parser.parse_args()

    options = dict(option.split("=", 1) for option in args.option)
    if args.provider == "CUDAExecutionProvider":
        options.setdefault("use_tf32", "0")  # it is on unless it is turned off
    narrower = [key for key, on in options.items() if key.endswith(("tf32", "16_enable", "8_enable")) and on != "0"]
    print(f"{args.provider} runs in", " and ".join(narrower) or "the model's own precision")

    if args.paths:
        return run(args, options, *args.paths)
    for line in sys.stdin:
        print("culprit:", run(args, options, *map(Path, line.rstrip("\n").split("\t"))), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
