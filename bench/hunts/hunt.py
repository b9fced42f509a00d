"""Times whole hunts for one wrong node, beside Polygraphy's `debug reduce` on the same fault."""

import argparse
import ctypes
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import psutil
from planted import session_of
from subjects import RECIPES, Subject, subject

PLANTED = str(Path(__file__).with_name("planted.py"))
SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall: float
    cpu: float
    own: float  # of the process that was started
    first_child: float  # which for culprit is the reference's worker
    peak: float  # of all processes together, with shared pages counted once


def measure(words: list[str], folder: Path, settings: dict[str, str] | None = None) -> Cost:
    start = time.monotonic()
    process = psutil.Popen(
        words, cwd=folder, env=os.environ | (settings or {}), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak, first, first_seconds = 0, None, 0.0
    # It is left a zombie, whose times tell its own from its children's.
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        looked = time.monotonic()
        with suppress(psutil.Error):
            family = process.children(recursive=True)
            first = first or min(family, key=lambda p: p.pid, default=None)
            peak = max(peak, sum(p.memory_full_info().pss for p in [process, *family]))
            first_seconds = sum(first.cpu_times()[:2]) if first else 0.0
        time.sleep(max(0.02, 10 * (time.monotonic() - looked)))  # so that watching takes little of a core
    wall, times = time.monotonic() - start, process.cpu_times()
    process.wait()
    orphans = 0.0
    with suppress(ChildProcessError):
        while True:
            orphans += sum(os.wait3(0)[2][:2])
    return Cost(wall, sum(times[:4]) + orphans, sum(times[:2]), first_seconds, peak)


def with_culprit(program: str, s: Subject, protocol: str, folder: Path) -> tuple[Cost, str]:
    runner = f"{protocol}:{shlex.join([sys.executable, PLANTED, s.node, s.wrong_op])}"
    flags = ["--inputs", str(s.inputs), "--candidate", runner, "--json", "report.json"]
    cost = measure([program, "find", str(s.model), *flags], folder)
    report = json.loads((folder / "report.json").read_text())
    named = [node["name"] for culprit in report["culprits"] for node in culprit["nodes"]]
    assert (report["verdict"], named) == ("found", [s.node]), report
    shares = [cost.cpu - cost.own - cost.first_child, cost.first_child, cost.own]
    split = "candidate {:.0%}, reference {:.0%}, culprit {:.0%}".format(*(part / cost.cpu for part in shares))
    return cost, f"{report['probes']} probes; {split}"


def with_polygraphy(s: Subject, folder: Path) -> tuple[Cost, str]:
    """Its cuts get the model's real values, as culprit's do. Recording those is not counted."""
    model, feeds = onnx.load(s.model), dict(np.load(s.inputs))
    returned = {output.name for output in model.graph.output}
    inner = [name for node in model.graph.node for name in node.output if name not in returned]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    onnx.save(model, folder / "exposed.onnx")
    values = session_of(folder / "exposed.onnx").run(None, feeds)
    np.savez(folder / "values.npz", **feeds, **{o.name: v for o, v in zip(model.graph.output, values, strict=True)})

    shapes = [f"{name}:{list(value.shape)}".replace(" ", "") for name, value in feeds.items()]
    check = [sys.executable, PLANTED, s.node, s.wrong_op, "--check", "polygraphy_debug.onnx", "values.npz"]
    reduce = [str(Path(sys.executable).with_name("polygraphy")), "debug", "reduce", str(s.model), "-o", "reduced.onnx"]
    cost = measure([*reduce, "--model-input-shapes", *shapes, "--check", *check], folder)
    left = [node.name for node in onnx.load(folder / "reduced.onnx").graph.node]
    return cost, f"{len(left)} nodes left, {'with' if s.node in left else 'without'} the wrong one"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="culprit-onnx")
    parser.add_argument("models", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--no-peer", action="store_true", help="leave Polygraphy out")
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)  # so that the time of orphans counts too
    for name in args.models:
        s = subject(name)
        with tempfile.TemporaryDirectory() as scratch:
            program, folder = os.path.abspath(args.program), Path(scratch)
            rows = {protocol: with_culprit(program, s, protocol, folder) for protocol in ("serve", "cmd")}
            if not args.no_peer and not name[0].isdigit():
                rows["Polygraphy"] = with_polygraphy(s, folder)
        for label, (cost, detail) in rows.items():
            ratio = f", {cost.cpu / rows['Polygraphy'][0].cpu:.1%} of Polygraphy's" if "Polygraphy" in rows else ""
            figures = f"{cost.cpu:.2f} s of CPU{ratio}, {cost.wall:.2f} s, {cost.peak / 1e6:.0f} MB"
            print(f"{name}, {label}: {figures}; {detail}", flush=True)


if __name__ == "__main__":
    main()
