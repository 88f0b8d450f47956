"""The report of `thena_eval`: as text, as JSON and as JUnit's XML."""

import json
import re
from collections import Counter
from typing import Any
from xml.etree import ElementTree

from ..evals.cases.evaluation import Evaluation
from ..evals.cases.expectations import format_call
from ..evals.cases.suite import Result, Suite
from ..evals.replay.approximations import describe
from ..evals.replay.recording import Difference, as_json
from ..models import Run
from .terminal import describe_cost, one_line, printable

LINE_LENGTH = 400

_OUTCOMES = ("passed", "failed", "error", "skipped")
#: With the controls, which `printable` escapes, these are all that XML 1.0 forbids.
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def headline(result: Result) -> str:
    marks = [result.outcome.upper() if result.outcome in ("failed", "error") else result.outcome]
    if result.is_unsteady:
        passes = sum(map(result.passes, result.evaluations))
        marks.append(f"unsteady, {passes} of {len(result.evaluations)} passed")
    if _differs(result):
        marks.append("differs")
    return f"{', '.join(marks)}: {one_line(result.name, 100)}"


def as_text(suite: Suite) -> str:
    lines = []
    for result in suite.results:
        was_not_reached = not result.evaluations and result.problem == suite.stop_reason
        if not was_not_reached and (details := _details(result)):
            lines += [headline(result), *(f"  {one_line(each, LINE_LENGTH)}" for each in details)]
    return "\n".join([*lines, *[""] * bool(lines), _summary_line(suite)])


def as_json_text(workflow: str, suite: Suite) -> str:
    report = {
        "workflow": workflow,
        "passed": has_passed(suite),
        "stop_reason": suite.stop_reason,
        "counts": _counts(suite),
        "cost_usd": f"{suite.known_cost_usd:f}",
        "unpriced_calls": suite.unpriced_calls,
        "results": [_result_as_json(result) for result in suite.results],
    }
    return json.dumps(report, indent=2)


def as_junit(workflow: str, suite: Suite) -> bytes:
    counts, root = _counts(suite), ElementTree.Element("testsuites")
    totals = {"tests": "total", "failures": "failed", "errors": "error", "skipped": "skipped"}
    attributes = {name: str(counts[key]) for name, key in totals.items()}
    seconds = f"{sum(map(_seconds, suite.results)):.3f}"
    parent = ElementTree.SubElement(root, "testsuite", attributes, name=workflow, time=seconds)
    seen = Counter[str]()
    for result in suite.results:
        # CI services show only one of the tests that share a name.
        seen[name := _xml_text(one_line(result.name, 300))] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        seconds = f"{_seconds(result):.3f}"
        case = ElementTree.SubElement(
            parent, "testcase", classname=workflow, name=name, time=seconds
        )
        details = [_xml_text(each) for each in _details(result)]
        if result.outcome != "passed":
            tag = "failure" if result.outcome == "failed" else result.outcome
            message = one_line(details[0], LINE_LENGTH)
            ElementTree.SubElement(case, tag, message=message).text = "\n".join(details)
        elif details:
            ElementTree.SubElement(case, "system-out").text = "\n".join(details)
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return content


def has_passed(suite: Suite) -> bool:
    counts = _counts(suite)
    return bool(counts["passed"]) and not (counts["failed"] or counts["error"] or suite.stop_reason)


def _counts(suite: Suite) -> dict[str, int]:
    outcomes = Counter[str](result.outcome for result in suite.results)
    return {
        "total": len(suite.results),
        **{name: outcomes[name] for name in _OUTCOMES},
        "different": sum(map(_differs, suite.results)),
        "unsteady": sum(result.is_unsteady for result in suite.results),
    }


def _summary_line(suite: Suite) -> str:
    counts = _counts(suite)
    parts = [f"{counts['passed']:,} of {counts['total']:,} passed"]
    words = {"failed": "failed", "error": "could not run", "skipped": "skipped"}
    words |= {"different": "with differences", "unsteady": "unsteady"}
    parts += [f"{counts[key]:,} {word}" for key, word in words.items() if counts[key]]
    cost = describe_cost(suite.known_cost_usd, suite.unpriced_calls, suite.estimated_calls)
    return f"{', '.join(parts)}. Cost: {cost}."


def _details(result: Result) -> list[str]:
    """List what failed and then what differs, each with the repeats that it was in."""
    failures = Counter(line for each in result.evaluations for line in dict.fromkeys(each.failures))
    differing = Counter(
        line
        for each in result.evaluations
        for line in dict.fromkeys(map(_describe_difference, each.differences))
    )
    repeats = len(result.evaluations)
    lines = [
        f"[{times} of {repeats}] {line}" if times < repeats else line
        for line, times in [*failures.items(), *differing.items()]
    ]
    if lines:
        codes = result.evaluations[0].recording.approximations
        lines += [f"Approximate: {describe(code)}" for code in codes]
    if result.is_unsteady and not lines:
        lines.append("Its repeats made different calls, or ended differently.")
    return [*lines, result.problem] if result.problem else lines


def _describe_difference(difference: Difference) -> str:
    old, new = (json.dumps(each, ensure_ascii=False) for each in (difference.old, difference.new))
    match difference.kind:
        case "call_added":
            return f"New call: {format_call(difference.tool, difference.new)}"
        case "call_missing":
            return f"No longer calls: {format_call(difference.tool, difference.old)}"
        case "arguments":
            return f"Argument {difference.argument} of {difference.tool}: was {old}, is {new}"
        case "hand_off":
            return "Now hands off" if difference.new else "No longer hands off"
    old = one_line(old, LINE_LENGTH // 2 - 20)
    return f"{difference.kind.capitalize()}: was {old}, is {new}"


def _result_as_json(result: Result) -> dict[str, Any]:
    source = result.source
    is_run = isinstance(source, Run)
    return {
        "name": result.name,
        "case_id": None if is_run else source.pk,
        "run_id": str(source.pk) if is_run else None,
        "outcome": result.outcome,
        "is_unsteady": result.is_unsteady,
        "problem": result.problem,
        "repeats": [_repeat_as_json(result, each) for each in result.evaluations],
    }


def _repeat_as_json(result: Result, evaluation: Evaluation) -> dict[str, Any]:
    new, cost = as_json(evaluation.behaviour), evaluation.cost_usd
    shown = ("status", "error", "reply", "interim", "output", "hands_off", "tokens", "seconds")
    of_call = ("name", "arguments", "result", "is_error", "source")
    of_score = ("name", "passed", "reason", "is_model_judged")
    return {
        "passed": result.passes(evaluation),
        **{key: new[key] for key in shown},
        "calls": [{key: call[key] for key in of_call} for call in new["calls"]],
        "scores": [{key: getattr(each, key) for key in of_score} for each in evaluation.scores],
        "differences": [as_json(each) for each in evaluation.differences],
        "approximations": evaluation.recording.approximations,
        "cost_usd": None if cost is None else f"{cost:f}",
    }


def _differs(result: Result) -> bool:
    return any(each.differences for each in result.evaluations)


def _seconds(result: Result) -> float:
    return sum(each.behaviour.seconds or 0 for each in result.evaluations)


def _xml_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
