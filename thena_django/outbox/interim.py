"""Chooses which of the texts that an agent wrote beside its tool calls are worth sending."""

import re
from collections.abc import Iterable, Sequence

from ..engine.state.reply.extras import InterimText
from ..models import OutboundMessage, Run


def worth_sending(run: Run, interim: Sequence[InterimText], reply: str) -> list[InterimText]:
    """Return the texts in order, without those that have gone or that are said again.

    With no reply to correct it, a text beside a call that failed is left out as well.
    """
    gone = places_in(OutboundMessage.objects.filter(run=run.pk)) if interim and run.retries else ()
    said = [_words(each.text) for each in interim if each.place in gone]
    chosen: list[InterimText] = []
    for each in reversed([each for each in interim if reply or not each.is_doubtful]):
        if not any(_words(each.text) in other for other in (_words(reply), *said)):
            chosen.insert(0, each)
            said.append(_words(each.text))
    return chosen


def note_places(row: OutboundMessage, interim: Sequence[InterimText]) -> None:
    """Record on a reply's unsaved row which interim texts the reply holds."""
    if interim:
        row.rich = (row.rich or {}) | {"interim": [each.place for each in interim]}


def places_in(rows: Iterable[OutboundMessage]) -> set[str]:
    """Return the `sequence` of each message whose interim text went with these rows of one run."""
    kept = (row for row in rows if row.status != OutboundMessage.Status.CANCELLED)
    return {place for row in kept for place in (row.rich or {}).get("interim", ())}


def _words(text: str) -> str:
    return " {} ".format(" ".join(re.findall(r"\w+", text.casefold())) or text.strip())
