#!/usr/bin/env python3
"""OpenVINO as a backend: --candidate 'serve:python3 run_openvino.py [--device GPU] [--precision bf16]', or cmd:."""

import argparse
import sys
from pathlib import Path

import numpy as np

# Importing openvino would otherwise load its model converter, which reports usage over the network.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

NOT_SUPPORTED = 77


def run(args: argparse.Namespace, core: openvino.Core, source: Path, inputs: Path, outputs: Path) -> int:
    try:
        model = core.read_model(source)
    except Exception as problem:
        if "No conversion rule found" not in str(problem):
            raise
        print(problem, file=sys.stderr)
        return NOT_SUPPORTED
    # The hint alone leaves activations quantized before quantized weights, and an attention's cache in u8.
    narrowing = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": args.precision}
    known = core.get_property(args.device.partition(":")[0], "SUPPORTED_PROPERTIES")
    settings = {key: value for key, value in narrowing.items() if key in known}
    compiled = core.compile_model(model, args.device, {"INFERENCE_PRECISION_HINT": args.precision, **settings})
    devices = compiled.get_property("EXECUTION_DEVICES")
    if "CPU" in str(devices) and "CPU" not in args.device:
        sys.exit(f"{args.device} fell back to the CPU")
    if ":" not in args.device and args.device != "AUTO":
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        print(f"{args.device} runs in {precision}")
        if precision != args.precision:
            sys.exit(f"{args.device} runs in {precision}, and not in {args.precision}")
    results = compiled([np.load(inputs / f"{i}.npy") for i in range(len(compiled.inputs))])
    for i, output in enumerate(compiled.outputs):
        np.save(outputs / f"{i}.npy", results[output])
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--precision", default="f32", help="OpenVINO's own default is bf16 or f16 on many machines")
    parser.add_argument("paths", nargs="*", type=Path, help="MODEL INPUT_DIR OUTPUT_DIR; without them it serves")
    args = parser.parse_args()

    core = openvino.Core()
    if args.paths:
        return run(args, core, *args.paths)
    for line in sys.stdin:
        print("culprit:", run(args, core, *map(Path, line.rstrip("\n").split("\t"))), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
