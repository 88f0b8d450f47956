from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ..engine.citations import StoredCitation
from ..engine.messages import STAFF as STAFF
from ..engine.messages import ChatMessage, Reasoning, ToolCall
from ..engine.state.transcript import Entry
from ..engine.support.values import clean_text, to_json, to_text

REFUSED_RESULT = "This call was made, but a content filter refused its result, which is left out."


class MessageQuerySet(models.QuerySet["Message"]):
    def in_history(self, *, with_hidden: bool = False) -> "MessageQuerySet":
        """Return what later runs of a conversation see."""
        return (self if with_hidden else self.filter(is_hidden=False)).filter(
            # A result keeps its place, or the model would not know that its call was made.
            models.Q(is_refused=False) | models.Q(role="tool"),
            exchange__isnull=False,
            lane="",
            is_internal=False,
            is_partial=False,
        )

    def for_contact(self) -> "MessageQuerySet":
        """Return what the contact said and was told: no tool calls or working notes."""
        said = self.filter(role__in=["user", "assistant"], lane="", is_unsaid=False)
        return said.filter(is_internal=False, is_injected=False).exclude(
            content="", has_files=False, rich__isnull=True
        )

    def mark_unsaid_since(self, moment: datetime | None) -> None:
        """Keep from the contact what agents have written since then, but for confirmations."""
        written = self.filter(role="assistant", created_at__gte=moment, is_confirmation=False)
        written.filter(is_internal=False).exclude(name__in=("", STAFF)).update(is_unsaid=True)

    def in_order(self) -> "MessageQuerySet":
        """Order as the conversation went. Messages whose run has not started come last."""
        exchange, run = (models.F(name).asc(nulls_last=True) for name in ("exchange", "run_id"))
        return self.order_by(exchange, run, "sequence")


class Message(models.Model):
    """One message, stored once. It may be hidden from the model later, but keeps its text."""

    class Role(models.TextChoices):
        SYSTEM = "system", _("System")
        USER = "user", _("User")
        ASSISTANT = "assistant", _("Assistant")
        TOOL = "tool", _("Tool")

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="messages",
        db_index=False,
        verbose_name=_("conversation"),
    )
    run = models.ForeignKey(
        "Run",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="messages",
        db_index=False,
        verbose_name=_("run"),
    )
    #: With `sequence`, its place in the history. A queued message has none yet.
    exchange = models.PositiveIntegerField(null=True, blank=True)
    sequence = models.TextField()
    #: The place of the sub-workflow whose private history holds it; "" for the conversation.
    lane = models.TextField(blank=True)

    role = models.CharField(_("role"), max_length=16, choices=Role)
    #: The agent or tool that wrote it, or `STAFF`.
    name = models.TextField(_("name"), blank=True)
    content = models.TextField(_("content"), blank=True)
    tool_calls = models.JSONField(_("tool calls"), default=list, blank=True)
    tool_call_id = models.TextField(blank=True)
    #: The fields of a `Reasoning`.
    reasoning = models.JSONField(_("reasoning"), null=True, blank=True)
    #: It or its inbound items have attachments. Without, no query looks for any.
    has_files = models.BooleanField(default=False, db_default=False)
    #: What the business sent with the text, whichever chat shows it: `choices`, with their `kind`,
    #: `label` and `options`; `files`, the names of its attachments; and `citations`. A tool's
    #: result has the sources that it made `citable`.
    rich = models.JSONField(null=True, blank=True, editable=False)
    #: The member of staff who wrote it, or whose action it records.
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        verbose_name=_("author"),
    )

    is_error = models.BooleanField(_("error"), default=False)
    #: A working note, which neither the contact nor a later run sees.
    is_internal = models.BooleanField(_("internal"), default=False)
    #: Its text is not for the contact, but later runs need the tool calls that are beside it.
    is_unsaid = models.BooleanField(_("not sent"), default=False, db_default=False)
    #: Put there by the workflow's code, not said by anyone.
    is_injected = models.BooleanField(_("added by code"), default=False)
    is_partial = models.BooleanField(_("partial"), default=False)
    is_hidden = models.BooleanField(_("hidden from the model"), default=False)
    #: The site's own token limit ended it. Unlike a partial one, it stays in the history.
    is_cut = models.BooleanField(_("cut short"), default=False, db_default=False)
    #: A server's content filter refused it, so later runs leave it out.
    is_refused = models.BooleanField(
        _("refused by the content filter"), default=False, db_default=False
    )

    #: A tool left it for the contact. It is internal until it is delivered.
    is_confirmation = models.BooleanField(_("confirmation"), default=False, db_default=False)

    #: A digest of the caller's key and of who the caller is.
    idempotency_key = models.CharField(max_length=64, null=True, blank=True)  # noqa: DJ001
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    objects = MessageQuerySet.as_manager()

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        default_permissions = ("view", "delete")
        constraints = [
            models.UniqueConstraint(fields=["run", "sequence"], name="thena_message_place"),
            models.UniqueConstraint(
                fields=["idempotency_key"],
                condition=Q(idempotency_key__isnull=False),
                name="thena_message_once",
            ),
        ]
        indexes = [
            models.Index(
                fields=["conversation", "exchange", "sequence"], name="thena_message_history"
            ),
            models.Index(
                fields=["author"], condition=Q(author__isnull=False), name="thena_message_author"
            ),
        ]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"

    @property
    def reasoning_text(self) -> str:
        """The part of its reasoning that staff may read."""
        return str((self.reasoning or {}).get("text") or "").strip()

    @property
    def choices(self) -> dict[str, Any] | None:
        """The buttons or the menu that it offers."""
        return (self.rich or {}).get("choices")

    @property
    def citations(self) -> list[StoredCitation]:
        """The `title`, `page` and `url` of each source that it cites."""
        return list((self.rich or {}).get("citations", ()))

    @property
    def is_from_staff(self) -> bool:
        return self.name == STAFF and self.run_id is None  # An agent or tool may have that name.


#: What `entry_from` reads.
ENTRY_COLUMNS = (
    "exchange",
    "sequence",
    "lane",
    "role",
    "name",
    "content",
    "tool_calls",
    "tool_call_id",
    "is_error",
    "is_internal",
    "is_unsaid",
    "is_injected",
    "is_partial",
    "is_hidden",
    "is_cut",
    "is_refused",
    "is_confirmation",
    "reasoning",
    "has_files",
    "rich",
)


def entry_from(row: Any, *, is_past: bool) -> Entry:
    calls = tuple(ToolCall(**call) for call in row["tool_calls"])
    if is_past and row["is_refused"]:
        row = row | {"content": REFUSED_RESULT, "has_files": False}
    elif (
        row["rich"] and row["role"] != "tool"
    ):  # A model is not given back the files that were sent.
        row = row | {"content": _with_rich_content(row), "has_files": False}
    return Entry(
        ChatMessage(
            *(row["role"], row["content"], calls, row["tool_call_id"], row["name"]),
            is_error=row["is_error"],
            reasoning=Reasoning(**row["reasoning"]) if row["reasoning"] else None,
        ),
        row["sequence"],
        exchange=row["exchange"] if is_past else None,
        lane=row["lane"],
        internal=row["is_internal"],
        unsaid=row["is_unsaid"],
        injected=row["is_injected"],
        partial=row["is_partial"],
        hidden=row["is_hidden"],
        cut=row["is_cut"],
        refused=row["is_refused"],
        confirmation=row["is_confirmation"],
        has_stored_files=row["has_files"],
        rich=row["rich"],
    )


def _with_rich_content(row: Any) -> str:
    """Return the text, with a line about what went with it.

    An agent's own answer gets none: its tool said as much, and a model would copy the line.
    """
    if row["name"] not in ("", STAFF):
        return str(row["content"])
    options = (row["rich"].get("choices") or {}).get("options", ())
    sent = {"files": row["rich"].get("files"), "options": [each["title"] for each in options]}
    notes = (f"[Sent with the {what}: {to_text(names)}]" for what, names in sent.items() if names)
    return "\n".join([row["content"], *notes]).strip()


def columns_of(entry: Entry) -> dict[str, Any]:
    message = entry.message
    return {
        "sequence": entry.sequence,
        "lane": entry.lane,
        "role": message.role,
        "name": clean_text(message.name),
        "content": message.content,
        "tool_calls": [to_json(vars(call)) for call in message.tool_calls],
        "tool_call_id": clean_text(message.tool_call_id),
        "is_error": message.is_error,
        "is_internal": entry.internal,
        "is_unsaid": entry.unsaid,
        "is_injected": entry.injected,
        "is_partial": entry.partial,
        "is_hidden": entry.hidden,
        "is_cut": entry.cut,
        "is_refused": entry.refused,
        "is_confirmation": entry.confirmation,
        "reasoning": to_json(vars(message.reasoning)) if message.reasoning else None,
        "has_files": bool(message.images or message.files),
        "rich": entry.rich,
    }
