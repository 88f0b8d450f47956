"""The widget's transcript, with the ids that front ends know its messages by."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.urls import reverse

from ...models import Attachment, Message
from ..transcript import Item, read_transcript
from ..visitors import Visitor

MAX_MESSAGES = 100


@dataclass(frozen=True)
class SentFile:
    url: str
    content_type: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Said:
    """A stored message, or a notice of how a run ended."""

    id: str
    by: str
    text: str
    #: "" for a message of no run, such as a reply of staff's.
    run_id: str
    files: list[SentFile] = field(default_factory=list)
    choices: dict[str, Any] | None = None
    citations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def role(self) -> str:
        return "user" if self.by == "visitor" else "assistant"

    @property
    def response_to(self) -> str:
        """The id of the run whose answer or notice this is, or ""."""
        return "" if self.by == "visitor" else self.run_id

    @property
    def metadata(self) -> dict[str, Any]:
        return {"by": self.by} | ({"runId": self.run_id} if self.run_id else {})


@dataclass(frozen=True)
class History:
    messages: list[Said]
    #: The run whose answer the visitor is waiting for, or "".
    awaited: str
    is_held: bool

    def of_run(self, run_id: str, by: str) -> list[Said]:
        return [each for each in self.messages if each.run_id == run_id and each.by == by]

    def run_of_question(self, message_id: str, text: str) -> str:
        """Return the run of a message that the client has from here and has not edited, or ""."""
        asked = (message_id, "visitor", text)
        return next((m.run_id for m in self.messages if (m.id, m.by, m.text) == asked), "")


def answer_id(run_id: str, number: int) -> str:
    """Name a run's nth answer. It streams before it has a row, and must keep its id after."""
    return f"{run_id}-{number}"


def notice_of(run_id: str, text: str) -> Said:
    return Said(id=f"{run_id}-notice", by="notice", text=text, run_id=run_id)


def files_url(visitor: Visitor) -> str:
    """Return what a file's address begins with. Only a view knows the site's script prefix."""
    return reverse("thena_django:chat:file", args=[visitor.chat, 0]).removesuffix("0")


def read_history(visitor: Visitor, files_at: str = "") -> History:
    transcript = read_transcript(visitor.settings, visitor.conversation_ids(), MAX_MESSAGES)
    items = transcript.stored
    rows = Message.objects.filter(pk__in=[item.id for item in items if item.id])
    runs = dict(rows.values_list("pk", "run"))
    files = _read_files(items, files_at or files_url(visitor))
    messages: list[Said] = []
    answers: Counter[str] = Counter()
    for item in items:
        if item.id is None:  # A notice follows the last message of its run.
            messages.append(notice_of(messages[-1].run_id, item.text))
            continue
        name, run_id = item.key, str(runs.get(item.id) or "")
        if run_id and item.by == "bot":
            answers[run_id] += 1
            name = answer_id(run_id, answers[run_id])
        sent = [files[each["id"]] for each in item.files if each["id"] in files]
        messages.append(
            Said(
                id=name,
                by=item.by,
                text=item.text,
                run_id=run_id,
                files=sent,
                choices=item.choices,
                citations=item.citations,
            )
        )
    return History(messages, str(transcript.awaited or ""), transcript.is_held)


def _read_files(items: list[Item], files_at: str) -> dict[int, SentFile]:
    rows = Attachment.objects.filter(pk__in=[each["id"] for item in items for each in item.files])
    return {row.pk: SentFile(f"{files_at}{row.pk}", row.content_type, str(row)) for row in rows}
