"""Compiles each public header alone and every C++ snippet of the docs, and checks which way includes point.

usage: check.py BUILD_DIR [floor] [layers] [cycles] [snippets] [headers] [linking]
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "include/culprit"
LAYERS = [
    "config",
    "error",
    "system",
    "graph",
    "tensor",
    "compare",
    "store",
    "backend",
    "judge",
    "probe",
    "isolate",
    "resume",
    "search",
    "report",
    "hunt",
    "culprit",
    "find_slow",
    "implementation",
    "pair",
    "repro",
    "guard",
    "adapt",
]
FRAMEWORKS = {"libtorch": "torch", "ggml": "ggml", "onnx": "onnx|opencv"}
CACHE = (Path(sys.argv[1]) / "CMakeCache.txt").read_text()
HEADERS = sorted(path.relative_to(LIBRARY).as_posix() for path in LIBRARY.rglob("*.hpp"))
HEADERS = [header for header in HEADERS if "/cuda_" not in header]  # only nvcc can compile those
HEADERS = [header for header in HEADERS if not header.endswith("implementation.hpp")]  # the build compiles those
WITH_LIBTORCH = "CULPRIT_WITH_LIBTORCH:BOOL=ON" in CACHE


def framework_of(text):
    return next((name for name in FRAMEWORKS if f"adapt/{name}" in text), None)


def command(text):
    """Frameworks stay apart, since LibTorch brings a protobuf of its own."""
    wanted = "|".join(filter(None, ["Eigen", FRAMEWORKS.get(framework_of(text))]))
    folders = re.findall(rf"^CULPRIT_PATH_(?:{wanted})\w*:PATH=(.*)$", CACHE, re.M)
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", f"-I{ROOT}/include"]
    if "thrust" in text:
        folders += re.findall(r"^THRUST_INCLUDE_DIR:PATH=(.*)$", CACHE, re.M)
        folders += [str(Path(folder).parent) for folder in folders if folder.endswith("cccl")]
        flags.append("-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP")
    folders = [f"-isystem{folder}" for folder in folders if folder != "/usr/include"]
    return [os.environ.get("CXX", "g++"), *flags, *folders, "-DONNX_ML", "-DONNX_NAMESPACE=onnx"]


def compile_text(text, *flags):
    if framework_of(text) == "libtorch" and not WITH_LIBTORCH:
        return ""
    done = subprocess.run([*command(text), *flags, "-xc++", "-"], input=text, capture_output=True, text=True)
    return done.stderr[:4000] if done.returncode else ""


def includes(headers):
    return "".join(f"#include <culprit/{header}>\n" for header in headers)


def floor():
    """What is built on the library uses only its public names."""

    def check(path):
        return f"{path} uses the library's private parts" if re.search(r"\bdetail\b", path.read_text()) else ""

    sources = [path for folder in ("tools", "python", "examples") for path in (ROOT / folder).rglob("*.?pp")]
    return [lambda path=path: check(path) for path in sources]


def layers():
    def height(name):
        return LAYERS.index("probe" if name == "problem" else name)

    def check(path):
        own = height(path.relative_to(LIBRARY).parts[0].split(".")[0])
        wrong = [n for n in re.findall(r"#include <culprit/(\w+)", path.read_text()) if height(n) > own]
        return f"{path} includes {wrong}, which lie above it" if wrong else ""

    return [lambda path=path: check(path) for path in LIBRARY.rglob("*.?pp")]


def cycles():
    """A header that its own includes lead back to compiles only if another comes first."""
    edges = {
        path.relative_to(LIBRARY).as_posix(): re.findall(r"#include <culprit/(.*?)>", path.read_text())
        for path in LIBRARY.rglob("*.*")
    }

    def check(header):
        seen, pending = set(), [name for name in edges[header] if Path(name).name != Path(header).stem + ".ipp"]
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += edges[name]
        return f"{header} includes itself by way of others" if header in seen else ""

    return [lambda header=header: check(header) for header in HEADERS]


def snippets():
    """A snippet is a program, a declaration, or statements. Those for one framework share a file."""
    programs, shared = [], {}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.M | re.S):
            line = text.count("\n", 0, block.start()) + 2
            code = f'#line {line} "{page}"\n{block[1]}'
            if "int main(" in code:
                programs.append(code)
                continue
            parts = shared.setdefault(framework_of(code), [f'#include "{ROOT}/tests/docs/prelude.hpp"'])
            parts += re.findall(r"^#include.*$", code, re.M)
            code = re.sub(r"^#include.*$", "", code, flags=re.M)
            is_declaration = re.search(r'"\n\s*(template|struct|inline)\b', code)
            parts.append(code if is_declaration else f"void snippet_{len(parts)}() {{\n{code}}}")
    flags = ["-fsyntax-only", "-DCULPRIT_COMPILED", "-Wno-unused"]
    return [lambda text=text: compile_text(text, *flags) for text in programs + list(map("\n".join, shared.values()))]


def headers():
    # The .ipp files are left to linking() and cycles(), which saves a third of the time.
    # A header that another includes first of all is compiled alone there.
    public = [header for header in HEADERS if "detail/" not in header]
    firsts = {re.search(r"#include <(?:culprit/)?(.*?)>|$", (LIBRARY / name).read_text())[1] for name in public}
    return [
        lambda header=header: compile_text(includes([header]), "-fsyntax-only", "-DCULPRIT_COMPILED")
        for header in public
        if header not in firsts
    ]


def linking():
    def check(group):
        with tempfile.TemporaryDirectory() as folder:
            problem = compile_text(includes(group), "-c", "-o", f"{folder}/all.o")
            # The same object twice is two translation units.
            link = ["ld", "-r", f"{folder}/all.o", f"{folder}/all.o", "-o", f"{folder}/twice.o"]
            return problem or subprocess.run(link, capture_output=True, text=True).stderr

    groups = {}
    for header in HEADERS:
        groups.setdefault(framework_of(header), []).append(header)
    return [lambda group=group: check(group) for name, group in groups.items() if name != "libtorch" or WITH_LIBTORCH]


def main():
    names = sys.argv[2:] or ["floor", "layers", "cycles", "linking", "snippets", "headers"]
    jobs = [job for name in names for job in globals()[name]()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        problems = [problem for problem in pool.map(lambda job: job(), jobs) if problem]
    print(*problems, f"{len(jobs) - len(problems)} of {len(jobs)} checks passed", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
