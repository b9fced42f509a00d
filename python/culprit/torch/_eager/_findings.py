"""What a watch has seen, in a form that outlasts its process."""

import mmap
import pickle
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import cloudpickle

from .._report import Report
from ._call import Sample
from ._sites import Site

Kind = Literal["mismatch", "error", "crash", "overflow", "underflow", "nan"]
LISTED_SITES = 64
NOTE_BYTES = 512


@dataclass
class Suspect:
    op: str
    kind: Kind
    message: str
    sample: Sample
    first_call: int  # among the calls of its op, from 1
    set_apart: list[str] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    failures: int = 0

    @property
    def is_out_of_range(self) -> bool:
        return self.kind in ("overflow", "underflow")

    def seen_at(self, site: Site) -> None:
        self.failures += 1
        if len(self.sites) < LISTED_SITES and not any(
            site.module == known.module and site.source[-1:] == known.source[-1:] for known in self.sites
        ):
            self.sites.append(site)


@dataclass
class Fatal:
    """An op that has killed the process or its device, and that runs on the CPU from then on."""

    call: int
    message: str


@dataclass
class Findings:
    suspects: dict[tuple[object, ...], Suspect] = field(default_factory=dict)
    fatal: dict[str, Fatal] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)  # that were checked, by op
    places: set[str] = field(default_factory=set)  # what they were checked on
    unchecked: set[str] = field(default_factory=set)  # ops for which there is no reference
    remarks: list[str] = field(default_factory=list)
    harmless_nan: Suspect | None = None  # the first
    compiled_calls: int = 0  # that passed
    compiled_reports: list[Report] = field(default_factory=list)
    passed_over: set[str] = field(default_factory=set)  # why compiled calls and captured graphs could not be checked
    is_device_lost: bool = False
    is_interrupted: bool = False
    own_failure: str = ""  # of the program, for a reason that is no op's

    def for_next_run(self) -> "Findings":
        return Findings(
            fatal=self.fatal,
            remarks=self.remarks,
            suspects={key: each for key, each in self.suspects.items() if each.op in self.fatal},
        )


class Journal:
    """A folder through which a watched process tells another what it saw, and which op it died in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with (folder / "in flight").open("a+b") as file:
            file.truncate(NOTE_BYTES)
            self._note = mmap.mmap(file.fileno(), NOTE_BYTES)

    def note(self, text: str = "") -> None:
        data = text.encode()[: NOTE_BYTES - 1] + b"\0"
        self._note[: len(data)] = data

    def in_flight(self) -> tuple[str, int] | None:
        op, _, call = self._note[:].partition(b"\0")[0].decode().partition(" ")
        return (op, int(call)) if op else None

    def save(self, findings: Findings) -> None:
        (self.folder / "next").write_bytes(cloudpickle.dumps(findings))
        (self.folder / "next").replace(self.folder / "findings")

    def load(self) -> Findings:
        findings: Findings = pickle.loads((self.folder / "findings").read_bytes())
        return findings

    def close(self) -> None:
        self._note.close()
