"""What a run did, laid out as one side of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from ...evals.replay.recording import Behaviour, Call, Difference
from ...models import Status
from ..generic.diff import Piece, compare_words
from ..generic.display import badge, compact, duration, money, pretty


@dataclass(frozen=True)
class CallRow:
    call: Call
    #: The name of each, its value, and whether that differs on the other side.
    arguments: list[tuple[str, str, bool]]
    #: The other side has no such call.
    is_alone: bool


@dataclass(frozen=True)
class Side:
    behaviour: Behaviour
    calls: list[CallRow]
    answer: str

    @property
    def badge(self) -> str:
        """How it ended, unless it completed."""
        status = self.behaviour.status
        is_notable = status in Status.values and status != Status.COMPLETED
        return badge(status, Status(status).label) if is_notable else ""

    @property
    def figures(self) -> str:
        cost, seconds = self.behaviour.cost_usd, self.behaviour.seconds
        known = ["" if cost is None else money(cost), "" if seconds is None else duration(seconds)]
        return " · ".join(filter(None, known))


def read_side(behaviour: Behaviour) -> Side:
    return Side(behaviour, _rows(behaviour, behaviour, (), ""), _answer(behaviour))


def read_sides(
    old: Behaviour, new: Behaviour, differences: Sequence[Difference]
) -> tuple[Side, Side]:
    before, after = _answer(old), _answer(new)
    if before and after and before != after:
        removed, added = compare_words(before, after)
        before, after = _marked(removed, "del"), _marked(added, "ins")
    return (
        Side(old, _rows(old, new, differences, "call_missing"), before),
        Side(new, _rows(new, old, differences, "call_added"), after),
    )


def _marked(pieces: Sequence[Piece], tag: str) -> SafeString:
    parts = (
        (format_html("<{0}>{1}</{0}>", tag, text) if is_changed else text,)
        for text, is_changed in pieces
        if text
    )
    return format_html_join("", "{}", parts)


def _answer(behaviour: Behaviour) -> str:
    output = "" if behaviour.output is None else pretty(behaviour.output)
    return "\n\n".join(filter(None, [*behaviour.interim, behaviour.reply or output]))


def _rows(
    own: Behaviour, other: Behaviour, differences: Sequence[Difference], alone_kind: str
) -> list[CallRow]:
    unpaired = [(call.name, call.arguments) for call in other.calls]
    rows = []
    for call in own.calls:
        about = [each for each in differences if each.tool == call.name]
        if (call.name, call.arguments) in unpaired:
            unpaired.remove((call.name, call.arguments))
            about = []
        paths = [each.argument for each in about if each.kind == "arguments"]
        arguments = [
            (name, compact(value), any(_is_within(path, name) for path in paths))
            for name, value in call.arguments.items()
        ]
        is_alone = not paths and any(each.kind == alone_kind for each in about)
        rows.append(CallRow(call, arguments, is_alone))
    return rows


def _is_within(path: str, name: str) -> bool:
    return path == name or path.startswith((f"{name}.", f"{name}["))
