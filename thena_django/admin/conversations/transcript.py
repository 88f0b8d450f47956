"""Messages as a chat, for `admin/thena_django/parts/transcript.html`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ...conf.functions import get_mask
from ...engine.interpreter.unbegun import NOT_MADE
from ...engine.state.transcript import PLACEHOLDER_END
from ...engine.support.secrets import mask_named_secrets
from ...models import Message, OutboundMessage, Run, Status, Step
from ...models.draft_piece import drafts_of
from ...transports.citations import label_of
from ...transports.markdown import render_markdown
from ..generic.display import inline_arguments, pretty
from ..generic.outcomes import Explanation, explain_calls, never_began
from ..live.changes import draft_key
from .files import ShownFile, files_by_message

MAX_MESSAGES = 300
_LONG_TEXT = 2_000
#: A live page is rendered again and again, so only so many of the latest characters are parsed.
_MAX_MARKDOWN = 60_000


@dataclass
class Call:
    key: str
    id: str
    name: str
    summary: str
    arguments: str
    #: None while there is no result.
    result: str | None = None
    is_error: bool = False
    is_refused: bool = False
    explanation: Explanation | None = None
    files: list[ShownFile] = field(default_factory=list)


@dataclass(frozen=True)
class Delivery:
    row: OutboundMessage
    failure: str
    buttons: list[str]


@dataclass
class Row:
    message: Message
    speaker: str
    text: str
    flags: list[str]
    reasoning: str
    files: list[ShownFile]
    calls: list[Call] = field(default_factory=list)
    # In an inbox, `add_delivery_details` fills these.
    deliveries: list[Delivery] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    #: `text` as HTML, if it is Markdown.
    markup: SafeString | None = None
    #: On a conversation's page, what staff noted just before it.
    private_notes: list[Any] = field(default_factory=list)

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.files or self.message.choices)

    @property
    def citations(self) -> list[tuple[str, str]]:
        """The label and the URL of each source that it cites."""
        return [(label_of(each), each["url"]) for each in self.message.citations]

    @property
    def is_aside(self) -> bool:
        """Whether it is a working note, and not part of what the contact saw."""
        message = self.message
        is_unseen = message.is_internal or message.is_injected or message.lane
        return bool(is_unseen or message.role not in ("user", "assistant"))

    @property
    def is_note_to_model(self) -> bool:
        """Whether it is an instruction to the model, which is in English and is no chat."""
        message = self.message
        return message.is_injected and (message.is_internal or message.role == Message.Role.SYSTEM)

    @property
    def is_long(self) -> bool:
        return len(self.text) > _LONG_TEXT or self.text.count("\n") > 40


@dataclass(frozen=True)
class Draft:
    key: str
    text: str
    #: Its worker has gone silent, so nobody is writing it.
    is_stalled: bool


@dataclass(frozen=True)
class Transcript:
    rows: list[Row]
    #: One for each model call under way.
    drafts: list[Draft]
    #: Whether earlier messages were left out.
    is_cut: bool

    def hide_calls_and_reasoning(self) -> None:
        for row in self.rows:
            row.calls, row.reasoning = [], ""


def read_transcript(
    request: HttpRequest,
    messages: QuerySet[Message, Any],
    contact: str,
    *,
    runs: QuerySet[Run] | None = None,
    limit: int = MAX_MESSAGES,
) -> Transcript:
    """Return the last `limit` of `messages`, which are in order, and the drafts of `runs`."""
    latest = list(messages.select_related("author").reverse()[: limit + 1])
    shown = _as_it_happened(latest[:limit][::-1])
    files = files_by_message(request, [message.pk for message in shown])
    rows = list(_rows(shown, contact or _("Contact"), files))
    _explain_calls(rows)
    _add_markup(rows)
    return Transcript(rows, [] if runs is None else _drafts(runs), len(latest) > limit)


def _as_it_happened(history: list[Message]) -> list[Message]:
    """Order messages as they were stored, and each run's as the run has them.

    The history keeps a run together, but the contact may have written while it was at work.
    """
    earliest: dict[object, int] = {}
    place = {}
    for message in reversed(history):
        whose = message.run_id or message.pk
        place[message.pk] = earliest[whose] = min(message.pk, earliest.get(whose, message.pk))
    return sorted(history, key=lambda message: place[message.pk])


def _add_markup(rows: list[Row]) -> None:
    """Render the bot's Markdown. What people type is sent as typed, and so it is shown."""
    room = _MAX_MARKDOWN
    for row in reversed(rows):
        is_the_bots = row.message.role == Message.Role.ASSISTANT and not row.message.is_from_staff
        if is_the_bots and len(row.text) <= room:
            row.markup = render_markdown(row.text)
            room -= len(row.text)


def _explain_calls(rows: list[Row]) -> None:
    unanswered = {
        (row.message.run_id, call.id): call
        for row in rows
        for call in row.calls
        if call.is_error or call.result is None
    }
    for key, explanation in explain_calls(unanswered).items():
        # A call that its run's end forestalled has no step, only this stock result.
        is_unbegun = unanswered[key].result == NOT_MADE
        unanswered[key].explanation = explanation or (never_began() if is_unbegun else None)


def _drafts(runs: QuerySet[Run]) -> list[Draft]:
    running = runs.filter(finished_at=None, status=Status.RUNNING).values("pk")
    calls = Step.objects.filter(run__in=running, kind=Step.Kind.MODEL, ended_at=None)
    stalled = set(running.filter(lease_expires_at__lt=timezone.now()).values_list("pk", flat=True))
    return [
        Draft(draft_key(run_id, number), text, run_id in stalled)
        for run_id, number, text in drafts_of(calls.order_by("pk"))
    ]


def _rows(
    messages: Sequence[Message], contact: str, files: dict[int, list[ShownFile]]
) -> Iterator[Row]:
    """Yield a row for each message. A tool's result joins the call that asked for it."""
    mask = get_mask()
    calls: dict[tuple[object, str], Call] = {}
    for message in messages:
        is_result = message.role == Message.Role.TOOL
        text = mask(message.content) if is_result else message.content
        if message.sequence.endswith(PLACEHOLDER_END):  # Its call has no result yet.
            continue
        if is_result and (call := calls.get((message.run_id, message.tool_call_id))):
            call.result, call.is_error = text, message.is_error
            call.is_refused, call.files = message.is_refused, files[message.pk]
            continue
        speaker, reasoning = _speaker(message, contact), mask(message.reasoning_text)
        row = Row(message, speaker, text, flags_of(message), reasoning, files[message.pk])
        for index, asked in enumerate(message.tool_calls):
            row.calls.append(_call(f"{message.pk}-{index}", asked))
            calls[message.run_id, asked["id"]] = row.calls[-1]
        yield row


def _call(key: str, asked: dict[str, Any]) -> Call:
    arguments: Any = mask_named_secrets(asked["arguments"])
    whole = asked.get("malformed_arguments") or (pretty(arguments) if arguments else "")
    mask = get_mask()
    return Call(key, asked["id"], asked["name"], mask(inline_arguments(arguments)), mask(whole))


def _speaker(message: Message, contact: str) -> str:
    if message.role == Message.Role.USER:
        return _("Workflow") if message.is_injected or message.lane else contact
    if message.is_from_staff:
        return str(message.author or _("Staff"))
    return message.name or str(message.get_role_display())


def flags_of(message: Message) -> list[str]:
    flags = {
        _("error"): message.is_error,
        _("cut short"): message.is_partial or message.is_cut,
        _("confirmation"): message.is_confirmation,
        _("internal"): message.is_internal,
        _("not sent"): message.is_unsaid and message.content,
        _("added by code"): message.is_injected,
        _("sub-workflow"): message.lane,
        _("hidden from the model"): message.is_hidden and not message.is_confirmation,
        _("refused by the content filter"): message.is_refused,
    }
    return [label for label, is_set in flags.items() if is_set]
