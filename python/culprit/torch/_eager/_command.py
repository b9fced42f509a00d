"""The command line: python -m culprit.torch."""

import argparse
import copy
import json
import os
import re
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import nullcontext, suppress
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from ..._core import BadInput, version
from ..._process import Guarded, how_it_died
from .._places import shortened
from .._report import Options, Report, check_is_empty
from ._findings import Journal
from ._heal import document_of, heal
from ._restarts import until_it_survives
from ._script import Script, checking_compiles, print_failure
from ._verdict import report_on

STATUSES = {"clean": 0, "found": 1, "drift": 1, "unexplained": 3}
CANNOT_RUN = 2
START = (
    "import json, sys; from culprit.torch._eager._script import Script, watch_script; "
    "folder, script, *rest = json.loads(sys.argv[1]); watch_script(folder, Script(*script), *rest)"
)
PAGE_START = '<!doctype html>\n<meta charset="utf-8"><meta name="generator" content="culprit"><title>culprit</title>\n'
SECONDS_TO_NOTICE = 2


def _steps(text: str) -> tuple[int, int | None]:
    if (
        not (found := re.fullmatch(r"(?:([1-9]\d*):)?([1-9]\d*)?", text))
        or not text
        or int(found[1] or 1) > int(found[2] or found[1])
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is no range of steps; expected N, FIRST:LAST or FIRST:, from 1")
    return int(found[1] or 1), int(found[2]) if found[2] else None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no count; expected a number that is not negative")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m culprit.torch",
        usage="%(prog)s [FLAGS] (script.py | -m module) [ARGS]",
        description="Runs a script, and checks each op on a device against the CPU, each op in half precision against "
        "float32, and each call of torch.compile against eager.",
        epilog="Exits with 0 for clean, 1 for found or drift, 2 for bad input or a script that fails by itself, "
        "and 3 for unexplained.",
        allow_abbrev=False,
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the report as JSON, which --heal takes")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write the report as a page")
    parser.add_argument("--repro", metavar="DIR", type=Path, help="write DIR/N/repro.py for each culprit")
    parser.add_argument("--heal", metavar="REPORT", type=Path, help="run the script with that report's culprits healed")
    parser.add_argument(
        "--steps", metavar="RANGE", type=_steps, help="check only the first N calls of the model, or FIRST:LAST"
    )
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=float, default=Options.timeout, help="for one run in a proof"
    )
    parser.add_argument("--max-probes", metavar="N", type=_count, help="stop each proof after so many runs")
    parser.add_argument("--version", action="version", version=f"culprit {version}")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    return parser


def _script_in(flags: argparse.Namespace, words: list[str]) -> Script:
    # argparse drops a "--" that belongs to the script.
    given = [*(flags.module or []), *flags.script]
    if not given:
        raise BadInput("there is no script; expected script.py or -m module")
    start = words.index("-m") + 1 if flags.module and "-m" in words else len(words) - len(given)
    script = Script(given[0], bool(flags.module), words[words.index(given[0], max(0, start - 1)) + 1 :])
    if not (find_spec(script.target.partition(".")[0]) if script.is_module else os.path.exists(script.target)):
        raise BadInput(f"there is no {'module' if script.is_module else 'file'} {script.target!r}")
    return script


def _rank() -> str | None:
    """If this is one of several processes under torchrun."""
    return os.environ.get("RANK") if int(os.environ.get("WORLD_SIZE", "1")) > 1 else None


def _for_this_rank(path: Path | None) -> Any:
    return path.with_name(f"{path.stem}.rank{_rank()}{path.suffix}") if path and _rank() else path


def _check_may_write(file: Path | None, sign: bytes) -> None:
    if file and not file.parent.is_dir():
        raise BadInput(f"there is no folder {str(file.parent)!r} for {file.name!r}")
    if file and (file.is_dir() or (file.is_file() and file.stat().st_size and sign not in file.read_bytes())):
        raise BadInput(f"{str(file)!r} exists, and is no report of this command; expected a new file")


class _Input:
    """Standard input, such that a script that is started again reads the same."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.turn = threading.Lock()
        self.is_pipe = sys.stdin is not None and not sys.stdin.isatty() and not sys.stdin.seekable()
        self.start = (
            os.lseek(0, 0, os.SEEK_CUR) if sys.stdin and sys.stdin.seekable() and not sys.stdin.isatty() else None
        )

    def rewound(self) -> int | None:
        if self.start is not None:
            os.lseek(0, self.start, os.SEEK_SET)
        return subprocess.PIPE if self.is_pipe else None

    def feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError, ValueError), pipe:
            for number in range(sys.maxsize):
                if number == len(self.chunks):
                    with self.turn:
                        if number == len(self.chunks):
                            self.chunks.append(os.read(0, 1 << 16))
                if not self.chunks[number]:
                    return
                pipe.write(self.chunks[number])


def _watched(script: Script, flags: argparse.Namespace) -> Report:
    given, is_interrupted = _Input(), False

    def run(journal: Journal) -> str:
        nonlocal is_interrupted
        task = json.dumps([str(journal.folder), astuple(script), flags.steps, not flags.quiet])
        with Guarded(
            [sys.executable, "-c", START, task], shares_terminal=True, stdin=given.rewound(), bufsize=0
        ) as child:
            if child.stdin:
                threading.Thread(target=given.feed, args=[child.stdin], daemon=True).start()
            while child.poll() is None:
                try:
                    child.wait()
                except KeyboardInterrupt:
                    is_interrupted = True
                    # A terminal has told the script too.
                    try:
                        child.wait(SECONDS_TO_NOTICE)
                    except subprocess.TimeoutExpired:
                        child.send_signal(signal.SIGINT)
        return how_it_died(child.returncode) if child.returncode and not is_interrupted else ""

    # The other ranks would not start again with this one.
    findings = until_it_survives(run, lambda text: print(f"culprit: {text}", file=sys.stderr, flush=True), not _rank())
    findings.is_interrupted |= is_interrupted
    return report_on(findings, Options(timeout=flags.timeout, max_probes=flags.max_probes, progress=not flags.quiet))


def _for_sending(report: Report) -> dict[str, Any]:
    document = copy.deepcopy(report.details[0])
    for found in (*document["culprits"], *document["doubts"], *filter(None, [document.get("first_nan")])):
        found.get("evidence", {}).pop("log", None)
        for node in found["nodes"]:
            node["source"] = [shortened(frame) for frame in node["source"]]
    return document


def _find(script: Script, flags: argparse.Namespace) -> int:
    json_file, page, folder = map(_for_this_rank, (flags.json, flags.html, flags.repro))
    _check_may_write(json_file, b'"search": "each op"')
    _check_may_write(page, b'content="culprit"')
    if folder:
        check_is_empty(folder)
    report = _watched(script, flags)
    if json_file:
        json_file.write_text(json.dumps(_for_sending(report), indent=2) + "\n", encoding="utf-8")
    if page:
        text = re.sub(r"(?m)^( *)(\S.*?:\d+)(?=: )", lambda found: found[1] + shortened(found[2]), report.text)
        page.write_text(
            PAGE_START + Report(report.verdict, 0, [], [], text, report.pages, [])._repr_html_(),
            encoding="utf-8",
            errors="replace",
        )
    lines = [f"rank {_rank()}:"] if _rank() else []
    lines += [report.text, *(f"reproducer: {file}" for file in (report.save_reproducers(folder) if folder else []))]
    if report.culprits:
        lines.append(
            f"next: run the script with --heal {json_file}"
            if json_file
            else "next: add --json FILE, and give that to --heal"
        )
    print("\n".join(lines), file=sys.stderr)
    return CANNOT_RUN if report.reason == "other_failure" else STATUSES[report.verdict]


def _heal(script: Script, flags: argparse.Namespace) -> int:
    if flags.json or flags.html or flags.repro or flags.steps:
        raise BadInput("--heal writes no report, so it takes no --json, --html, --repro or --steps")
    file = flags.heal if flags.heal.exists() else _for_this_rank(flags.heal)
    # Each compiled call then finds and heals its fault again.
    with heal(file), checking_compiles() if document_of(file).get("compiled_failures") else nullcontext():
        try:
            return script.run()
        except Exception as problem:
            print_failure(problem)
            return 1


def main(words: list[str]) -> int:
    flags = _parser().parse_args(words)
    try:
        return (_heal if flags.heal else _find)(_script_in(flags, words), flags)
    except BadInput as problem:
        print(f"culprit: {problem}", file=sys.stderr)
    except Exception:  # Python's own status for that would read as "found"
        traceback.print_exc()
    return CANNOT_RUN
