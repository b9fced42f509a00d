"""From what a watch saw to its report."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..._report import culprits_in
from .._places import users_frame, with_its_line
from .._report import Options, Report, counted
from .._reproducer import Reproducer
from ._call import family_of
from ._findings import Findings, Suspect
from ._heal import CPU_CURE, FLOAT32_CURE, FORMAT_VERSION, KEEP_CURE
from ._proof import Proof

LISTED_PLACES = 6
CURES = {CPU_CURE: "on the CPU", FLOAT32_CURE: "in float32", KEEP_CURE: "in float32, and leaves its result so"}


def _nodes_of(suspects: list[Suspect]) -> list[dict[str, Any]]:
    return [
        {
            "name": each.op.split(".")[1],
            "op": each.op,
            "outputs": [],
            "source": list(site.source),
            "module": site.module,
        }
        for each in suspects
        for site in each.sites
    ]


def _lines_of(title: str, entry: dict[str, Any]) -> list[str]:
    nodes = entry["nodes"]
    modules = list(dict.fromkeys(node["module"] for node in nodes if node["module"]))
    more = f" and {len(modules) - LISTED_PLACES} more" if modules[LISTED_PLACES:] else ""
    lines = [f"{title}: {', '.join(dict.fromkeys(node['op'] for node in nodes))}"]
    lines[0] += f" in {', '.join(modules[:LISTED_PLACES])}{more}" if modules else ""
    frames = list(dict.fromkeys(frame for node in nodes for frame in users_frame(node["source"])))
    return [*lines, *(f"  {with_its_line(frame)}" for frame in frames[:LISTED_PLACES]), f"  {entry['summary']}"]


@dataclass
class _Case:
    """The culprits and the doubts, as the JSON report has them."""

    culprits: list[dict[str, Any]] = field(default_factory=list)
    doubts: list[dict[str, Any]] = field(default_factory=list)
    reproducers: list[Reproducer] = field(default_factory=list)
    pages: list[str] = field(default_factory=list)
    probes: int = 0


def _doubt(suspect: Suspect, reason: str) -> dict[str, Any]:
    evidence = {"status": "mismatch", "score": 0, "message": suspect.message}
    return {"nodes": _nodes_of([suspect]), "reason": reason, "evidence": evidence, "summary": suspect.message}


def _proved(findings: Findings, options: Options) -> _Case:
    suspects = [each for each in findings.suspects.values() if each.kind != "nan"]
    if not suspects:
        return _Case()
    proof = Proof(suspects, findings.calls, options)
    outcome = proof.outcome()
    convicted = {found["nodes"][0]["name"]: found for found in outcome.document["culprits"]}
    reasons = {found["nodes"][0]["name"]: found["reason"] for found in outcome.document.get("doubts", [])}
    # A kernel has one fault wherever it is called.
    by_fault = defaultdict(list)
    for number, suspect in enumerate(suspects):
        by_fault[family_of(suspect.op), suspect.is_out_of_range].append(number)
    case, doubted = _Case(pages=[outcome.page], probes=outcome.document["probes"]), []
    for numbers in by_fault.values():
        first = next((number for number in numbers if proof.names[number] in convicted), None)
        if first is None:
            case.doubts.append(
                _doubt(
                    suspects[numbers[0]], reasons.get(proof.names[numbers[0]], "it does not fail in a fresh process")
                )
            )
            doubted.append(proof.reproducer(numbers[0]))
            continue
        suspect, alike = suspects[first], [suspects[number] for number in numbers]
        cure = KEEP_CURE if suspect.is_out_of_range else CPU_CURE if suspect.sample.devices else FLOAT32_CURE
        found = {
            key: value for key, value in convicted[proof.names[first]].items() if key not in ("attributes", "inputs")
        }
        case.culprits.append(
            found
            | {
                "nodes": _nodes_of(alike),
                "summary": suspect.message,
                "first_call": suspect.first_call,
                "failed_calls": sum(each.failures for each in alike),
                "calls": sum(findings.calls[op] for op in {each.op for each in alike}),
                "set_apart": ([] if cure == KEEP_CURE else proof.conditions(first)) or suspect.set_apart,
                "heal": cure,
                "devices": sorted({device.partition(":")[0] for device in suspect.sample.devices}),
            }
        )
        case.reproducers.append(proof.reproducer(first))
    case.reproducers += doubted
    return case


def _verdict_on(findings: Findings, case: _Case) -> tuple[str, str, str]:
    """The verdict, its reason, and a sentence."""
    compiled = [report.verdict for report in findings.compiled_reports]
    count = len(case.culprits) + sum(len(report.culprits) for report in findings.compiled_reports)
    if findings.is_device_lost:
        return "unexplained", "candidate_lost", "the device was lost, so the rest of the run was not checked"
    if "unexplained" in compiled:
        return "unexplained", "not_located", "a compiled call goes wrong"
    if case.doubts:
        return "unexplained", "unproved", "an op went wrong, and no proof could be made for it"
    if count or compiled:
        return (
            ("found", "", counted(count, "culprit")) if count else ("drift", "", "rounding adds up in a compiled call")
        )
    if any(each.kind == "nan" for each in findings.suspects.values()):
        return "unexplained", "nothing_compared", "the program computes NaN, in an op that agrees with its reference"
    if findings.own_failure:
        return "unexplained", "other_failure", "no op went wrong before the program failed"
    if findings.is_interrupted:
        return "unexplained", "budget", "no op went wrong before the run was interrupted"
    if findings.unchecked or findings.passed_over:
        return "unexplained", "unsupported", "no op went wrong, but some could not be checked"
    if not findings.calls.total() and not findings.compiled_calls:
        return "unexplained", "nothing_compared", "no op ran on a device, in half precision or compiled"
    return "clean", "", "each op agrees with its reference"


def _coverage_of(findings: Findings) -> str:
    kinds = sum(count > 0 for count in findings.calls.values())
    places = " and ".join(sorted(findings.places))
    parts = [f"{counted(findings.calls.total(), 'call')} of {counted(kinds, 'op')} on {places}"] if kinds else []
    compiled = findings.compiled_calls + len(findings.compiled_reports)
    parts += [counted(compiled, "compiled call")] if compiled else []
    return "; ".join(parts) or "nothing"


def report_on(findings: Findings, options: Options) -> Report:
    case = _proved(findings, options)
    verdict, reason, sentence = _verdict_on(findings, case)
    lines = [f"{verdict}: {sentence}"]
    for number, found in enumerate(case.culprits, 1):
        lines += _lines_of(f"culprit {number}", found)
        lines.append(
            f"  first at call {found['first_call']} of the op; "
            f"{found['failed_calls']} of {found['calls']} calls were seen to go wrong"
        )
        lines += [f"  what set that call apart: {text}" for text in found["set_apart"]]
        runs = [f"{run['role']}: {run['failures']} failed, {run['passes']} passed" for run in found["proof"]]
        lines += ["  runs: " + "; ".join(runs), f"  healing runs it {CURES[found['heal']]}"]
    for number, doubt in enumerate(case.doubts, 1):
        lines += [*_lines_of(f"doubt {number}", doubt), f"  unproved, since {doubt['reason']}"]
    nan = next((each for each in findings.suspects.values() if each.kind == "nan"), findings.harmless_nan)
    if any(found["heal"] == KEEP_CURE for found in case.culprits):  # it would only be their symptom
        nan = None
    first_nan = nan and {
        "nodes": _nodes_of([nan]),
        "summary": nan.message + (", and later ops drop it" if nan is findings.harmless_nan else ""),
    }
    lines += _lines_of("the first NaN", first_nan) if first_nan else []
    lines += [
        line
        for report in findings.compiled_reports
        for line in ("in torch.compile:", *("  " + each for each in report.text.splitlines()))
    ]
    warnings = [*findings.remarks, *sorted(findings.passed_over)]
    warnings += [f"there is no reference for {', '.join(sorted(findings.unchecked))}"] if findings.unchecked else []
    why = "" if findings.suspects else " for a reason of its own"
    warnings += [f"the program failed{why}: {findings.own_failure}"] if findings.own_failure else []
    warnings += ["the run was interrupted"] if findings.is_interrupted else []
    lines += [f"covered: {_coverage_of(findings)}", *(f"warning: {text}" for text in warnings)]

    compiled = [document for report in findings.compiled_reports for document in report.details]
    document: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "verdict": verdict,
        **({"reason": reason} if reason else {}),
        "covered": _coverage_of(findings),
        "search": "each op",
        "ops": findings.calls.total(),
        "probes": case.probes + sum(report.probes for report in findings.compiled_reports),
        "culprits": [*case.culprits, *(found for each in compiled for found in each["culprits"])],
        "doubts": [*case.doubts, *(found for each in compiled for found in each.get("doubts", []))],
        **({"first_nan": first_nan} if first_nan else {}),
        "compiled_failures": len(findings.compiled_reports),
        "warnings": warnings,
    }
    proved, doubted = case.reproducers[: len(case.culprits)], case.reproducers[len(case.culprits) :]
    for report in findings.compiled_reports:
        proved += report._reproducers[: len(report.culprits)]
        doubted += report._reproducers[len(report.culprits) :]
    pages = [*case.pages, *(page for report in findings.compiled_reports for page in report.pages)]
    return Report(
        verdict,
        document["probes"],
        culprits_in(document),
        [],
        "\n".join(lines),
        pages,
        [document],
        _reproducers=proved + doubted,
        _timeout=options.timeout,
    )
