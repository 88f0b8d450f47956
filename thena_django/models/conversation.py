from typing import Any, NamedTuple

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..db.bulk import Row, Upsert, row_of
from ..db.clock import database_now
from ..db.compiled import compiled_query, instance_from
from ..engine.state.transcript import sequence_of
from .contact_columns import MAX_LENGTH, ContactColumns, phone_key
from .message import Message

_KEY = ("session_id", "tenant")
_HANDED_BACK = "Staff have handed the conversation back. You answer the user again."


@compiled_query
def _by_session(*, tenants: Any, session_ids: Any) -> Any:
    return Conversation.objects.filter(tenant__in=tenants, session_id__in=session_ids).values()


class Visitor(NamedTuple):
    """The contact who enters a conversation. An empty field leaves the stored value."""

    tenant: str
    session_id: str
    phone_number: str = ""
    contact_name: str = ""
    user_id: Any = None


class ConversationQuerySet(models.QuerySet["Conversation"]):
    def enter(self, *visitors: Visitor) -> list["Conversation"]:
        """Find or make each one's conversation, take its next number, and lock it until commit.

        No two may be for the same. Whoever waits for both locks takes a conversation's before
        its runs'.
        """
        by_known: dict[tuple[str, ...], list[Row]] = {}
        for visitor in visitors:
            columns = visitor._asdict() | {"phone_key": phone_key(visitor.phone_number)}
            known = tuple(name for name, value in columns.items() if value and name not in _KEY)
            by_known.setdefault(known, []).append(row_of(Conversation(last_number=1, **columns)))
        for known, rows in by_known.items():
            Upsert(Conversation, _KEY, ("last_active_at", *known), adding=("last_number",))(rows)
        stored = _by_session(
            tenants=list({visitor.tenant for visitor in visitors}),
            session_ids=[visitor.session_id for visitor in visitors],
        )
        found = {(row["tenant"], row["session_id"]): row for row in stored}
        return [instance_from(Conversation, found[v.tenant, v.session_id]) for v in visitors]

    def real(self) -> "ConversationQuerySet":
        """Leave out the playground's chats."""
        return self.filter(is_playground=False)

    def held(self) -> "ConversationQuerySet":
        return self.filter(held_at__isnull=False)

    def held_too_long(self) -> "ConversationQuerySet":
        return self.held().filter(hold_expires_at__lte=database_now())

    def waiting(self) -> "ConversationQuerySet":
        """Return those in which a real contact waits for a person."""
        return self.real().filter(waiting_since__isnull=False)

    def waiting_first(self) -> "ConversationQuerySet":
        """Order by the longest wait, then the others that staff have, then the latest."""
        return self.order_by(
            models.F("waiting_since").asc(nulls_last=True),
            models.F("held_at").desc(nulls_last=True),
            "-last_active_at",
        )


class Conversation(ContactColumns):
    """The runs of one tenant and session, which share a history and take turns."""

    #: Numbers both arrivals and exchanges, so that no order depends on a clock.
    last_number = models.PositiveIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    last_active_at = models.DateTimeField(_("last active"), default=timezone.now, editable=False)

    # Empty unless the contact is reached through an inbox.
    inbox = models.CharField(_("inbox"), max_length=100, blank=True, editable=False)
    business_id = models.CharField(
        _("business number"), max_length=MAX_LENGTH, blank=True, editable=False
    )
    #: The contact's address, as the service last gave it.
    reply_to = models.CharField(max_length=MAX_LENGTH, blank=True, editable=False)
    #: The transport's `reply_window` counts from then.
    contact_wrote_at = models.DateTimeField(
        _("contact last wrote"), null=True, blank=True, editable=False
    )
    #: Set when two conversations turn out to be with one person, on the one that is left.
    continued_in = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        editable=False,
        related_name="+",
        verbose_name=_("continued in"),
    )

    #: Since then the bot is silent.
    held_at = models.DateTimeField(_("held since"), null=True, blank=True, editable=False)
    hold_reason = models.TextField(_("reason"), blank=True, editable=False)
    #: The last exchange that may still answer, so that a run which hands off can say goodbye.
    hold_number = models.PositiveIntegerField(default=0, editable=False)
    hold_expires_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: None while a conversation that was handed off has not been picked up.
    taken_over_at = models.DateTimeField(_("taken over"), null=True, blank=True, editable=False)
    held_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        editable=False,
        related_name="+",
        verbose_name=_("held by"),
    )
    waiting_since = models.DateTimeField(_("waiting since"), null=True, blank=True, editable=False)
    #: When the latest wait began. It outlasts the wait, which begins again if its reply fails.
    asked_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: Only a reply in a later exchange ends the wait.
    asked_number = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    #: Staff handed back, and not the idle time, so the bot's next answer may end the wait.
    is_left_to_bot = models.BooleanField(default=False, db_default=False, editable=False)
    assigned_to = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        editable=False,
        related_name="+",
        db_index=False,
        verbose_name=_("assigned to"),
    )

    objects = ConversationQuerySet.as_manager()

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        permissions = [("take_over_conversation", "Can take over, answer and hand back")]
        constraints = [
            models.UniqueConstraint(
                fields=["session_id", "tenant"], name="thena_conversation_session"
            )
        ]
        indexes = [
            models.Index(fields=["phone_key"], name="thena_conversation_phone"),
            models.Index(fields=["last_active_at"], name="thena_conversation_active"),
            models.Index(
                fields=["hold_expires_at"],
                condition=Q(held_at__isnull=False),
                name="thena_conversation_held",
            ),
            models.Index(
                fields=["waiting_since"],
                condition=Q(waiting_since__isnull=False),
                name="thena_conversation_waiting",
            ),
            models.Index(
                fields=["assigned_to"],
                condition=Q(assigned_to__isnull=False),
                name="thena_conversation_assigned",
            ),
        ]

    def __str__(self) -> str:
        return self.contact_label

    @property
    def is_held(self) -> bool:
        return self.held_at is not None

    @property
    def waits_for_bot(self) -> bool:
        """Whether the contact waits, and staff have left it to the bot to answer."""
        return self.is_left_to_bot and self.waiting_since is not None and not self.is_held

    def silences(self, exchange: int | None) -> bool:
        """Whether staff have the contact, so that its run in `exchange` may say nothing more.

        The run that hands off may still say goodbye, until someone takes over.
        """
        if successor := self.continued_in:  # Exchanges are numbered within one conversation.
            return successor.is_held
        may_finish = exchange is not None and exchange <= self.hold_number
        return self.is_held and not (may_finish and self.taken_over_at is None)

    # For all that follows, the caller holds this conversation's lock.

    def take_number(self) -> int:
        self.last_number += 1
        self.save(update_fields=["last_number"])
        return self.last_number

    def change(self, **columns: Any) -> None:
        Conversation.objects.filter(pk=self.pk).update(**columns)
        for name, value in columns.items():
            setattr(self, name, value)

    def add_message(self, role: str, content: str, **columns: Any) -> Message:
        """Put a message that belongs to no run at the end of the history."""
        self.change(last_number=self.last_number + 1, last_active_at=timezone.now())
        return self.messages.create(
            exchange=self.last_number,
            sequence=sequence_of(1),
            role=role,
            content=content,
            **columns,
        )

    def add_note(self, text: str, author: Any = None) -> None:
        """Tell later runs of something that happened outside any run."""
        self.add_message(Message.Role.SYSTEM, text, is_injected=True, author=author)

    def release(self, by: Any = None) -> None:
        """Give it back to the bot. A contact whom nobody answered still waits."""
        self.change(held_at=None, hold_expires_at=None, taken_over_at=None, held_by=None)
        self.clear_if_settled()
        self.add_note(_HANDED_BACK, by)

    def clear_if_settled(self) -> None:
        """Drop the reason and the assignee once staff have nothing left to do.

        Otherwise the contact's next request, weeks later, would go to someone who is off duty.
        """
        if not self.is_held and self.waiting_since is None:
            self.change(hold_reason="", assigned_to=None)
