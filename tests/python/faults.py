"""Backends with planted faults. They need no code generation, so the tests that use them are quick."""

import ctypes
import linecache
import subprocess
import sys

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten


def planting(target, replacement):
    def spoil(module, _):
        for node in module.graph.find_nodes(op="call_function", target=target):
            node.target = replacement
        module.recompile()
        return make_boxed_func(module)

    return aot_autograd(fw_compiler=spoil)


def wrong_tanh(module, examples):
    return planting(aten.tanh.default, aten.sin.default)(module, examples)


def crash(_):
    ctypes.string_at(0)


def changing_results(change):
    return lambda module, _: lambda *args: [change(each) for each in module(*args)]


def lines_of(report):
    frames = [node.source[-1].rpartition(":") for found in report.culprits for node in found.nodes]
    return [linecache.getline(file, int(line)).strip() for file, _, line in frames]


def status_of(*words, **options):
    return subprocess.run([sys.executable, *words], **options).returncode
