"""Putting the suspects of a watch to the library's proof, in the worker."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ... import _core
from ..._compare import rule_for
from ..._failures import Ending, attempt
from ..._request import Outline, OutlineNode, Request
from ..._values import split
from ..._worker import WORKER, CannotSend
from .._memory import Packed
from .._remote import in_worker
from .._report import Options, Outcome
from .._reproducer import Reproducer
from .._settings import changed
from ._call import DeviceName, OpCall, Sample
from ._check import Check, Difference
from ._findings import Kind, Suspect

# A fault that shows only sometimes gets this many runs, or some for each call that passed, to show again.
LEAST_REPEATS, REPEATS_PER_PASS, MOST_REPEATS, SECONDS_OF_REPEATS = 32, 12, 10_000, 20
CONTROL = "a copy to the device and back"
SUMMARY = "Exits with 1 while one op goes wrong, and with 0 once it is right. The last of inputs.pt is the right value."
BODY = """
REPEATS, INDEX = {repeats}, {index}  # INDEX counts the results, and then the operands


def passes(flags):
    for _ in range(REPEATS):
        *operands, expected = load()
        results = {call}
        results = list(results) if isinstance(results, (tuple, list)) else [results]
        values = [v.cpu() if isinstance(v, torch.Tensor) else v for v in [*results, *operands]]
        if INDEX is not None and not agree([expected], [values[INDEX]]):
            return False
    return True
"""


def _first_difference(sample: Sample, kind: Kind, repeats: int) -> Difference | None:
    deadline = time.monotonic() + SECONDS_OF_REPEATS
    with changed(sample.settings), torch.no_grad():
        for _ in range(repeats):
            check = Check(sample.call())
            check.run()
            if found := {"overflow": check.overflow, "underflow": check.underflow}.get(kind, check.difference)():
                return found
            if time.monotonic() > deadline:
                break
    return None


def _ever_passes(sample: Sample) -> bool:
    return any(_first_difference(sample, "mismatch", 1) is None for _ in range(LEAST_REPEATS))


def _control_for(samples: list[Sample]) -> Sample:
    numbers = torch.arange(8.0)
    sample = Sample.of(OpCall(torch.ops.aten._to_copy.default, (numbers,), {}), [numbers])
    device = min({device for each in samples for device in each.devices}, default="cpu")
    return replace(
        sample, kwargs={"device": DeviceName(device)}, imports=[name for each in samples for name in each.imports]
    )


class Proof:
    """Each suspect is one node of a graph in which none reads another."""

    def __init__(self, suspects: list[Suspect], calls: dict[str, int], options: Options) -> None:
        self.suspects, self.options = suspects, options
        self.samples = [*(each.sample for each in suspects), _control_for([each.sample for each in suspects])]
        self.names = [*(f"{each.op.split('.')[1]}#{number}" for number, each in enumerate(suspects, 1)), CONTROL]
        rarities = [calls.get(each.op, 0) // max(1, each.failures) for each in suspects]
        self.repeats = [*(min(MOST_REPEATS, max(LEAST_REPEATS, REPEATS_PER_PASS * each)) for each in rarities), 1]
        self.differences: dict[int, Difference] = {}

    def _try(self, number: int, sample: Sample) -> Ending:
        kind = self.suspects[number].kind if number < len(self.suspects) else "mismatch"
        try:
            return in_worker(
                partial(_first_difference, sample, kind, self.repeats[number]),
                self.options.timeout,
                sample.devices,
            )
        except CannotSend as problem:
            return Ending("invalid", str(problem))

    def _candidate(self, ops: list[int], _: list[int], outputs: list[int], *__: Any) -> Ending:
        """A node's value says whether it went wrong. The figures of how are kept beside it."""
        is_wrong: dict[int, bool] = {}
        for node in ops:
            number = node - 1
            if not (ending := self._try(number, self.samples[number])).passed:
                return ending
            if is_wrong.setdefault(node, ending.result is not None):
                self.differences[number] = ending.result
        return Ending("pass", result=[float(is_wrong[node]) for node in outputs])

    def _judged(self, name: str, expected: float, actual: float) -> _core.Figures:
        found = self.differences.get(self.names.index(name)) if actual != expected else None
        sides = (found.expected, found.actual) if found else (expected, actual)
        figures = [
            _core.compare(*map(split, pair), rule=rule_for(rule, None, None), as_search=True)
            for pair, rule in ((sides, "scaled"), (sides, "exact"), ((expected, actual), "exact"))
        ]
        return next((each for each in figures if not each.passed), figures[-1])

    def outcome(self) -> Outcome:
        ops = [
            OutlineNode(name, sample.op, "op", [0], [node])
            for node, (name, sample) in enumerate(zip(self.names, self.samples, strict=True), 1)
        ]
        answer = Request(
            graph=Outline(
                [OutlineNode("operands", "", "input", [], [0]), *ops], ["operands", *self.names], range(1, len(ops) + 1)
            ),
            inputs=[0.0],
            reference=lambda _, __, outputs, *rest: Ending("pass", result=[0.0] * len(outputs)),
            candidate=self._candidate,
            split=split,
            rule=self.options.rule,
            judge=self._judged,
            restart=WORKER.stop,
            search="sequential",
            find_all=True,
            max_probes=self.options.max_probes,
            progress=self.options.progress,
        ).answer()
        return Outcome(answer.document, answer.text, answer.page, [])

    def conditions(self, number: int) -> list[str]:
        """Tries the same call again, and then its numbers laid out more plainly."""
        sample = self.samples[number]
        if (
            number in self.differences
            and attempt(
                lambda: in_worker(partial(_ever_passes, sample), self.options.timeout, sample.devices).result
            ).result
        ):
            return ["nothing, since the same operands give the right result in some runs"]
        operands, names = (
            sample.operands.placed("cpu"),
            sample.operand_names,
        )
        devices = [layout.device if layout else "cpu" for layout in sample.operands.layouts]
        for i, (operand, name) in enumerate(zip(operands, names, strict=False)):
            if not (layout := sample.operands.layouts[i]) or (operand.is_contiguous() and not operand.storage_offset()):
                continue
            trials = {
                f"strides {operand.stride()}, and the call passes if it is contiguous": operand.clone(
                    memory_format=torch.contiguous_format
                )
            }
            if operand.storage_offset():
                at_start = layout._replace(offset=0)
                moved = Packed([sample.operands.values[i]], [at_start]).placed("cpu")[0]
                trials = {f"the storage offset {operand.storage_offset()}, and the call passes with 0": moved} | trials
            for text, plainer in trials.items():
                ending = self._try(
                    number, replace(sample, operands=Packed.of([*operands[:i], plainer, *operands[i + 1 :]], devices))
                )
                if ending.passed and ending.result is None:
                    return [f"{name} has {text}"]
        return []

    def reproducer(self, number: int) -> Reproducer:
        suspect, sample, found = self.suspects[number], self.samples[number], self.differences.get(number)
        right = Packed.of([found.expected if found else None])
        layouts = [layout and layout._replace(storage=-1) for layout in right.layouts]

        return Reproducer(
            SUMMARY,
            BODY.format(repeats=self.repeats[number], index=found and found.index, call=sample.code()),
            Packed(
                [*sample.operands.values, *right.values], [*sample.operands.layouts, *layouts], tuple(sample.imports)
            ),
            [[found.limit]] if found else [],
            [frame for site in suspect.sites for frame in site.source[-1:]],
            sample.settings,
        )
