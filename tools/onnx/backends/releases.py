"""The published releases of a runtime, each in an environment that uv makes. The last line of the output is JSON.

usage: releases.py list PACKAGE
       releases.py install NAME VERSION PACKAGE...
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# An old release has no wheel for a new Python, and was built for NumPy 1.
PYTHONS, NUMPYS = (sys.executable, "3.12", "3.10"), ("numpy", "numpy<2")
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "culprit", "runtimes")


def output_of(*words: object) -> str:
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(" ".join(done.stderr.split())[-300:] or f"{words[0]} exited with {done.returncode}")
    return done.stdout


def uv(*words: object) -> str:
    program = [sys.executable, "-m", "uv"] if find_spec("uv") else [shutil.which("uv")]
    if program == [None]:
        raise ImportError("other versions need uv; expected it after: pip install uv")
    return output_of(*program, "--quiet", *words)


def releases(package: str) -> list[str]:
    """The oldest first."""
    found: set[str] = set()
    for python in {f"{sys.version_info.major}.{sys.version_info.minor}", *PYTHONS[1:]}:
        listing = ["index", "versions", "--json", "--only-binary=:all:", f"--python-version={python}", package]
        try:
            found.update(json.loads(uv("tool", "run", "--python", sys.executable, "pip", *listing))["versions"])
        except RuntimeError as problem:
            failure = problem
    if not found:
        raise failure
    return sorted(found, key=lambda version: [int(part) for part in re.findall(r"\d+", version)])


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(name: str, version: str, first: str, *others: str) -> str:
    """Gives the environment's Python."""
    kept = HOME / f"{first}-{version}"
    # Packages of one family are released together.
    wanted = [f"{each}=={version}" if each[:5] == first[:5] else each for each in (first, *others)]
    HOME.mkdir(parents=True, exist_ok=True)
    problems = []
    for python, numpy in [] if python_in(kept).exists() else [(p, n) for p in PYTHONS for n in NUMPYS]:
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            draft = Path(scratch, "environment")
            try:
                uv("venv", "--relocatable", "--no-project", "--python", python, draft)
                uv("pip", "install", "--python", python_in(draft), "--only-binary", ":all:", numpy, *wanted)
                said = output_of(python_in(draft), Path(__file__).with_name("runner.py"), name, "", "--describe")
                if problem := json.loads(said.splitlines()[-1]).get("problem"):
                    raise RuntimeError(problem)
            except RuntimeError as problem:
                problems.append(str(problem))
                continue
            if not python_in(kept).exists():
                shutil.rmtree(kept, ignore_errors=True)
                draft.rename(kept)
            break
    if not python_in(kept).exists():
        raise RuntimeError(f"cannot install {wanted[0]}: {problems[0]}")
    return str(python_in(kept))


def main(command: str, *words: str) -> dict[str, Any]:
    try:
        return {"releases": releases(*words)} if command == "list" else {"python": install(*words)}
    except (RuntimeError, ImportError, OSError) as problem:
        return {"problem": str(problem)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
