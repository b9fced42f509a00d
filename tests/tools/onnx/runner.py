"""A runtime that misbehaves as the name of a node says. usage: runner.py LOG [MODEL INPUTS OUTPUTS]"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator


def fault_of(node):
    return node.name.partition(".")[0]


def nodes_in(*graphs):
    for node in (node for graph in graphs for node in graph.node):
        yield node
        yield from nodes_in(*(attribute.g for attribute in node.attribute))


def evaluator(model):
    if not any(node.op_type == "Scan" for node in model.graph.node):
        return ReferenceEvaluator(model)
    from onnxruntime import InferenceSession  # ONNX's own cannot scan backwards

    return InferenceSession(model.SerializeToString())


def run(source, inputs, outputs, served=0):
    model = onnx.load(source)
    faults = {fault_of(node) for node in model.graph.node}
    with log.open("a") as lines:
        print(*[node.output[0] for node in model.graph.node], "->", len(model.graph.output), file=lines)

    if "unsupported" in faults:
        sys.exit(77)
    if "segfault" in faults:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "error" in faults:
        sys.exit("cannot lower this")
    if "stopped" in faults and log.with_name("stop").exists():
        os.kill(os.getpid(), signal.SIGTERM)
    if "launched" in faults:
        sys.exit("workspace too small\nsrun: error: gpu07: task 0: Exited with exit code 1")
    if "tired" in faults and served > 0:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "silent" in faults:
        sys.exit(0)
    if "hang" in faults:
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", str(log)])
        time.sleep(600)
    if "hoard" in faults:
        _hoard = np.ones(1 << 27)
        time.sleep(600)

    for node in nodes_in(model.graph, *model.functions):
        if fault_of(node) in ("wrong", "stopped") or (fault_of(node) == "stale" and served > 0):
            node.op_type = "Cos"
    feeds = {given.name: np.load(inputs / f"{i}.npy") for i, given in enumerate(model.graph.input)}
    for i, result in enumerate(evaluator(model).run(None, feeds)):
        np.save(outputs / f"{i}.npy", result)


log = Path(sys.argv[1])
if sys.argv[2:]:
    run(*map(Path, sys.argv[2:]))
else:
    with log.with_name("starts").open("a") as starts:
        print("started", file=starts)
    for served, line in enumerate(sys.stdin):
        print("chatter\nwith an open line", end="")
        run(*map(Path, line.rstrip("\n").split("\t")), served)
        print("culprit: 0", flush=True)
