#!/usr/bin/env python3
"""A provider of ONNX Runtime as a backend: --candidate 'cmd:python3 run_onnxruntime.py --provider NAME'."""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

NOT_SUPPORTED = 77


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="CPUExecutionProvider", choices=onnxruntime.get_available_providers())
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="of the provider")
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()

    provider = (args.provider, dict(option.split("=", 1) for option in args.option))
    try:
        session = onnxruntime.InferenceSession(str(args.model), providers=[provider])
    except NoKernel as problem:
        print(problem, file=sys.stderr)
        return NOT_SUPPORTED
    # A provider that does not load is dropped with only a warning, and the CPU would pass for it.
    if args.provider not in session.get_providers():
        sys.exit(f"{args.provider} did not load")
    session.disable_fallback()
    feeds = {given.name: np.load(args.inputs / f"{i}.npy") for i, given in enumerate(session.get_inputs())}
    for i, result in enumerate(session.run(None, feeds)):
        np.save(args.outputs / f"{i}.npy", result)
    return 0


if __name__ == "__main__":
    sys.exit(main())
