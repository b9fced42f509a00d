"""Running a program again, with the op healed that killed it or its device."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ._findings import Fatal, Findings, Journal

MOST_RESTARTS = 8


def until_it_survives(
    run: Callable[[Journal], str], on_restart: Callable[[str], None], may_restart: bool = True
) -> Findings:
    """`run` watches the program in another process, and says how that died if it did."""
    findings = Findings()
    with tempfile.TemporaryDirectory() as folder, closing(Journal(Path(folder))) as journal:
        for restarts in range(MOST_RESTARTS + 1):
            journal.save(findings)
            journal.note()
            death = run(journal)
            findings, flight = journal.load(), journal.in_flight()
            if death and flight and not findings.is_interrupted:
                findings.fatal[flight[0]] = Fatal(flight[1], death)
                findings.is_device_lost = True
            if not findings.is_device_lost:
                findings.own_failure = findings.own_failure or ("" if findings.is_interrupted else death)
                break
            op, fatal = list(findings.fatal.items())[-1]
            loss = f"{op} took the {'process' if death and flight else 'device'} down ({fatal.message.splitlines()[0]})"
            if not may_restart or restarts == MOST_RESTARTS:
                findings.remarks.append(loss)
                break
            findings.remarks.append(
                f"{loss}, so the program was started again with that op healed; its side effects happen twice"
            )
            on_restart(findings.remarks[-1])
            findings = findings.for_next_run()
    return findings
