#!/usr/bin/env python3
"""Times NumPy's and PyTorch's allclose beside the read-only loop of bench-compare."""

import argparse
import importlib
import statistics
import subprocess
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np


def gigabytes_per_second(work: Callable[[], object], size: int) -> float:
    return 2e-9 * size / statistics.median(timeit.repeat(work, number=1, repeat=5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="build/bin/bench-compare")
    parser.add_argument("--bytes", type=int, default=256 << 20)
    args = parser.parse_args()
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        torch = None
        print("PyTorch is not installed, so it is left out")

    for dtype in ("float64", "float32", "float16"):
        command = [args.program, "--dtype", dtype, "--bytes", str(args.bytes)]
        fields = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[1].split()
        read = float(fields[3])
        expected = np.random.default_rng(1).normal(0, 5, args.bytes // np.dtype(dtype).itemsize).astype(dtype)
        actual = expected.copy()
        peers: dict[str, Callable[[], object]] = {"NumPy": partial(np.allclose, actual, expected)}
        if torch is not None:
            peers["PyTorch"] = partial(torch.allclose, torch.from_numpy(actual), torch.from_numpy(expected))
        shares = [f"{name} {gigabytes_per_second(work, args.bytes) / read:.1%}" for name, work in peers.items()]
        print(f"{dtype}: reading {read} GB/s; culprit {fields[4]}, {', '.join(shares)}")


if __name__ == "__main__":
    main()
