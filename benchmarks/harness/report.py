"""Results as text for the terminal, and as Markdown for the manual."""

import re
from collections.abc import Sequence
from pathlib import Path

from .chart import draw
from .results import Result

START, END = "<!-- results: start -->", "<!-- results: end -->"
CHART = "../images/performance.svg"
_CHARTED = ("throughput", "streaming")
_HEADINGS = ["Measure", "Figure", "Range", "Target", "Result"]


def as_text(result: Result) -> str:
    rows = [_HEADINGS, *(figure.cells() for figure in result.figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([f"  {result.title} ({result.seconds:.0f} s)", *lines])


def summary(results: Sequence[Result]) -> str:
    judged = [(each, figure) for each in results for figure in each.figures if figure.target]
    missed = [(each, figure) for each, figure in judged if figure.verdict == "missed"]
    lines = [f"Targets met: {len(judged) - len(missed)} of {len(judged)}."]
    for result, figure in missed:
        label, value, _, target, _ = figure.cells()
        lines.append(f"  Missed in {result.scenario}: {label} is {value}; the target is {target}.")
    return "\n".join(lines)


def write_docs(page: Path, results: Sequence[Result]) -> None:
    """Replace what stands between the page's markers, and the chart."""
    text = page.read_text()
    if not (old := re.search(f"{START}.*{END}", text, re.DOTALL)):
        raise SystemExit(f"{page} needs the lines {START} and {END}.")
    parts = [START]
    if charted := [each for each in results if each.scenario in _CHARTED]:
        (page.parent / CHART).parent.mkdir(exist_ok=True)
        (page.parent / CHART).write_text(draw(charted))
        parts.append(f"![Runs a second for each contender, as in the tables below]({CHART})")
    parts += [*_provenance(results), *map(_as_markdown, results), END]
    page.write_text(text[: old.start()] + "\n\n".join(parts) + text[old.end() :])


def _provenance(results: Sequence[Result]) -> list[str]:
    machines = dict.fromkeys(each.machine for each in results)
    notes = []
    for machine in machines:
        taken = [each for each in results if each.machine == machine]
        dates = " and ".join(sorted({each.date for each in taken}))
        which = f" ({', '.join(each.scenario for each in taken)})" if len(machines) > 1 else ""
        notes.append(f"Measured on {dates}{which}, on {machine}")
    return notes


def _as_markdown(result: Result) -> str:
    rows = [_HEADINGS, ["---", "---:", "---:", "---", "---"]]
    rows += [figure.cells() for figure in result.figures]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows).replace("| missed", "| **missed**")
    command = f"python -m benchmarks {result.scenario} --rounds {result.rounds}"
    return f"### {result.title}\n\n`{command}`\n\n{table}"
