"""All that the widget shows of a visitor's conversations, as it stands.

The widget gets this state and no events, so a reload or a lost connection can neither lose nor
double anything. Each field is named here: nothing of a row leaves by default.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from uuid import UUID

from django.db.models import Q

from ..api.output import dump_json
from ..conf.chats import ChatSettings
from ..db.clock import as_aware
from ..messaging.attachments import INLINE_TYPES
from ..models import Attachment, Conversation, Message, Rating, Run, Status, Step
from ..models.draft_piece import whole_draft
from ..models.message import MessageQuerySet
from ..transports.citations import label_of
from .markup import markup_of, with_bold_closed
from .runs import describe_activity, describe_state
from .turns import ref_in

PAGE, MAX_MESSAGES = 50, 1_000
_RUN_COLUMNS = (
    *("status", "conversation", "exchange", "left_exchange", "is_awaited", "parked_at"),
    *("end_cause", "is_cut", "reply", "finished_at"),
)
_MESSAGE_COLUMNS = (
    *("run", "exchange", "sequence", "role", "name", "content", "rich", "has_files"),
    *("is_partial", "is_cut", "idempotency_key", "created_at"),
)
#: What a tap adds for the agent. The visitor sees only the title that they tapped.
_CHOSEN = re.compile(r"\n\[Chosen from a menu\. .*\]\Z", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Item:
    key: str
    by: Literal["visitor", "bot", "staff", "notice"]
    text: str
    #: Of a stored message. Later ones have higher ids.
    id: int | None = None
    at: str = ""
    #: The end of the key that the widget sent it with.
    ref: str = ""
    files: list[dict[str, Any]] = field(default_factory=list)
    choices: dict[str, Any] | None = None
    #: Each has `title`, `page` and `url`, and the `label` that is shown.
    citations: list[dict[str, Any]] = field(default_factory=list)
    is_draft: bool = False
    is_partial: bool = False
    #: On the last answer of a run that can be rated: `run`, `value` and `comment`.
    rating: dict[str, Any] | None = None

    def as_json(self) -> dict[str, Any]:
        text = with_bold_closed(self.text) if self.is_draft else self.text
        markup = markup_of(text) if self.by == "bot" else None
        fields = vars(self) | {"text": text, "markup": markup}
        return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class Progress:
    """What the runs that are executing are at."""

    #: The open steps, and whether each has text. While it stays the same, only drafts have grown.
    shape: tuple[tuple[UUID, int, bool], ...] = ()
    drafts: tuple[Item, ...] = ()
    activity: str = ""


@dataclass(frozen=True, kw_only=True)
class Transcript:
    stored: list[Item] = field(default_factory=list)
    progress: Progress = Progress()
    #: The runs whose progress the visitor may see.
    running: list[UUID] = field(default_factory=list)
    #: The runs that may change at any moment.
    watched: list[UUID] = field(default_factory=list)
    #: The run for whose answer the visitor is waiting, and which their Stop cuts.
    awaited: UUID | None = None
    is_parked: bool = False
    is_held: bool = False
    has_earlier: bool = False

    @property
    def items(self) -> list[Item]:
        return [*self.stored, *self.progress.drafts]

    @property
    def outline(self) -> dict[str, Any]:
        """All but the items themselves."""
        return {
            "order": [item.key for item in self.items],
            "activity": self.progress.activity,
            "awaited": self.awaited,
            "is_parked": self.is_parked,
            "is_held": self.is_held,
            "has_earlier": self.has_earlier,
        }

    @property
    def version(self) -> str:
        whole = dump_json([self.outline, [vars(item) for item in self.items]])
        return hashlib.sha256(whole.encode()).hexdigest()[:32]


def shown_messages(conversations: Iterable[int]) -> MessageQuerySet:
    """Return the messages that the visitor of these conversations may see, and open files of."""
    messages = Message.objects.for_contact().filter(conversation__in=conversations)
    return messages.exclude(exchange=None, run__run_at__isnull=False)  # Scheduled for later.


def read_transcript(
    settings: ChatSettings, conversation_ids: Collection[int], limit: int = PAGE
) -> Transcript:
    """Read the latest `limit` messages, and what is being written."""
    if not conversation_ids:
        return Transcript()
    for _ in range(3):
        transcript = _read(settings, conversation_ids, min(limit, MAX_MESSAGES))
        # An answer that ended meanwhile would show twice: as a draft, and as a message.
        if not (before := transcript.progress).drafts:
            return transcript
        if (now := read_progress(settings, transcript.running)).shape == before.shape:
            return replace(transcript, progress=now)
    return replace(transcript, progress=Progress())


def read_progress(settings: ChatSettings, run_ids: Sequence[UUID]) -> Progress:
    is_open = Step.objects.filter(run__in=run_ids, end_number=None, status=Step.Status.RUNNING)
    light = is_open.only("run", "number", "kind", "name", "draft", "draft_version")
    steps = list(light.order_by("run_id", "number"))
    drafts = tuple(
        Item(key=f"draft-{step.run_id}-{step.number}", by="bot", text=text, is_draft=True)
        for step in steps
        if step.kind == Step.Kind.MODEL and (text := whole_draft(step))
    )
    named = [step for step in steps if step.name in settings.ACTIVITIES]
    active = named or [step for step in steps if step.kind == Step.Kind.TOOL]
    activity = describe_activity(settings, active[-1].name) if active else ""
    return Progress(tuple((s.run_id, s.number, bool(s.draft)) for s in steps), drafts, activity)


def _read(settings: ChatSettings, ids: Collection[int], limit: int) -> Transcript:
    # In this order: whatever has ended by one reading has its messages in the next.
    own_runs = Run.objects.filter(conversation__in=ids).only(*_RUN_COLUMNS)
    unfinished = list(own_runs.filter(finished_at=None).order_by("due_at", "number"))
    conversations = Conversation.objects.only("held_at", "hold_number", "continued_in").in_bulk(ids)
    muted = {run.pk: run.exchange for run in unfinished if _is_muted(run, conversations)}
    running = [r.pk for r in unfinished if r.status == Status.RUNNING and r.pk not in muted]
    progress = read_progress(settings, running)

    shown = shown_messages(ids).only(*_MESSAGE_COLUMNS)
    for run_id, exchange in muted.items():
        shown = shown.exclude(Q(run=run_id, exchange=exchange, role=Message.Role.ASSISTANT))
    latest = list(shown.order_by("-pk")[: limit + 1])
    messages = _as_they_happened(latest[:limit])

    runs = {run.pk: run for run in unfinished}
    if others := {message.run_id for message in messages if message.run_id} - runs.keys():
        runs |= own_runs.in_bulk(others)
    asked = {message.run_id for message in messages if message.role == Message.Role.USER}
    in_line = [run for run in runs.values() if run.status in (Status.QUEUED, Status.RUNNING)]
    awaited = next((run for run in in_line if run.pk in asked and run.is_awaited), None)
    last_run = runs.get(messages[-1].run_id) if messages and messages[-1].run_id else None
    # A tool that outlives its aborted run may yet leave a confirmation.
    cut = [last_run.pk] if last_run and last_run.status == Status.ABORTED else []
    return Transcript(
        stored=_items(settings, messages, runs, conversations),
        progress=progress,
        running=running,
        watched=[*dict.fromkeys([*running, *([awaited.pk] if awaited else []), *cut])],
        awaited=awaited.pk if awaited else None,
        is_parked=bool(awaited and awaited.is_parked),
        is_held=any(each.is_held for each in conversations.values()),
        has_earlier=limit < MAX_MESSAGES and len(latest) > limit,
    )


def _is_muted(run: Run, conversations: dict[int, Conversation]) -> bool:
    """Whether staff have the conversation, so that what the run says now will be withheld."""
    own = conversations.get(run.conversation_id or 0)
    if own is None or run.exchange is None:
        return False
    going_on = conversations.get(own.continued_in_id or 0, own)
    return going_on.is_held and (going_on is not own or run.exchange > own.hold_number)


def _as_they_happened(messages: list[Message]) -> list[Message]:
    """Order them as they were stored, but those of one exchange as its run has them."""
    by_exchange: dict[object, list[Message]] = {}
    for message in sorted(messages, key=lambda message: message.sequence):
        whose = (message.run_id, message.exchange) if message.run_id else message.pk
        by_exchange.setdefault(whose, []).append(message)
    placed = [
        pair
        for group in by_exchange.values()
        for pair in zip(sorted(message.pk for message in group), group, strict=True)
    ]
    return [message for _, message in sorted(placed, key=lambda pair: pair[0])]


def _items(
    settings: ChatSettings,
    messages: list[Message],
    runs: dict[UUID, Run],
    conversations: dict[int, Conversation],
) -> list[Item]:
    files = _files_of(messages)
    last_of = {message.run_id: message for message in messages}
    asked = {message.run_id for message in messages if message.role == Message.Role.USER}
    ratings = Rating.objects.in_bulk(list(runs)) if settings.RATINGS else {}
    items = []
    for message in messages:
        item = _as_item(message, files.get(message.pk, []))
        run = runs.get(message.run_id) if message.run_id else None
        if run is None or last_of[run.pk] is not message:
            items.append(item)
            continue
        has_answered = item.by == "bot"
        if settings.RATINGS and has_answered and run.is_finished and not item.is_partial:
            given = ratings.get(run.pk) or Rating()
            rating = {"run": run.pk, "value": given.value, "comment": given.comment}
            item = replace(item, rating=rating)
        items.append(item)
        # How the site's own run ended is no news to a visitor who has seen nothing amiss.
        is_of_concern = run.pk in asked or item.is_partial or not run.is_finished
        is_for_staff = run.end_cause or _handed_off(run, conversations)
        if is_of_concern and not is_for_staff and (text := describe_state(run, has_answered)):
            items.append(Item(key=f"notice-{run.pk}", by="notice", text=text))
    return items


def _handed_off(run: Run, conversations: dict[int, Conversation]) -> bool:
    """Whether it ended by leaving the answer to staff."""
    own = conversations.get(run.conversation_id or 0)
    return bool(own and run.status == Status.COMPLETED and run.exchange == own.hold_number)


def _as_item(message: Message, files: list[dict[str, Any]]) -> Item:
    common: dict[str, Any] = {
        "key": f"message-{message.pk}",
        "id": message.pk,
        "at": as_aware(message.created_at).isoformat(timespec="seconds"),
        "files": files,
    }
    if message.role == Message.Role.USER:
        text = _CHOSEN.sub("", message.content)
        return Item(by="visitor", text=text, ref=ref_in(message.idempotency_key), **common)
    return Item(
        by="staff" if message.is_from_staff else "bot",
        text=message.content,
        choices=_choices_of(message),
        citations=[each | {"label": label_of(each)} for each in message.citations],
        is_partial=message.is_partial or message.is_cut,
        **common,
    )


def _choices_of(message: Message) -> dict[str, Any] | None:
    """Without the options' ids, which are for the agent. A tap names an option by its place."""
    if not (choices := message.choices):
        return None
    options = [
        {name: each[name] for name in ("title", "description")} for each in choices["options"]
    ]
    return {"kind": choices["kind"], "label": choices["label"], "options": options}


def _files_of(messages: list[Message]) -> dict[int, list[dict[str, Any]]]:
    rows = Attachment.objects.filter(message__in=[each.pk for each in messages if each.has_files])
    found: dict[int, list[dict[str, Any]]] = {}
    for row in rows.order_by("number"):
        is_image = row.content_type in INLINE_TYPES and row.content_type.startswith("image/")
        shown = {"id": row.pk, "name": str(row), "is_image": is_image}
        found.setdefault(row.message_id or 0, []).append(shown)
    return found
