"""What culprit.torch costs, against a peer in the same run. usage: cost.py compile | script DEVICE | export

Each job is a process of its own, with an empty cache. What it takes to import and to load the model is left out.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

JOBS = str(Path(__file__).with_name("jobs.py"))
STEPS = 100


class Cost(NamedTuple):
    cpu: float
    wall: float
    memory: float  # of all its processes together, at the peak


def cost_of(*words: object) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        before, start, peak = os.times(), time.monotonic(), 0
        with subprocess.Popen(
            [sys.executable, *map(str, words)], env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        ) as job:
            while job.poll() is None:
                with suppress(psutil.Error):
                    family = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                time.sleep(0.1)
        after = os.times()
    if job.returncode not in (0, 3):  # a watched run that only loads has nothing to check
        sys.exit(f"{words} failed")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(cpu, time.monotonic() - start, peak / 2**20)


def show(rows: dict[str, tuple[Cost, Cost]]) -> None:
    """Each row has a job and its run that only loads. The first is the peer."""
    net = {name: Cost(job.cpu - idle.cpu, job.wall - idle.wall, job.memory) for name, (job, idle) in rows.items()}
    peer = next(iter(net.values()))
    for name, own in net.items():
        parts = (
            f"{value:.1f} {unit} ({value / base:.2f})"
            for value, base, unit in zip(own, peer, ("CPU s", "s", "MB"), strict=True)
        )
        print(f"{name}: {', '.join(parts)}", flush=True)


def main(kind: str, device: str = "cpu") -> None:
    if kind == "script":
        watching = ("-m", "culprit.torch", "-q")
        idle, watched_idle = (cost_of(*way, JOBS, "generate", device, 0) for way in ((), watching))
        rows = {
            "the script": (cost_of(JOBS, "generate", device, STEPS), idle),
            "culprit": (cost_of(*watching, JOBS, "generate", device, STEPS), watched_idle),
            "culprit, a tenth of the steps": (cost_of(*watching, JOBS, "generate", device, STEPS // 10), watched_idle),
            "DebugMode with hashes": (cost_of(JOBS, "generate_with_hashes", device, STEPS), idle),
        }
    else:
        names = {
            "compile": ("plain_compile", "clean_check", "wrong_lowering"),
            "export": ("export_and_verify", "export_hunt"),
        }[kind]
        idle = cost_of(JOBS, "load", "distilgpt2" if kind == "compile" else "minilm")
        with tempfile.TemporaryDirectory() as folder:
            if kind == "export":
                cost_of(JOBS, "write_wrong_file", folder)
            rows = {name: (cost_of(JOBS, name, folder), idle) for name in names}
    show(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
