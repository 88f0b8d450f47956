from typing import Any

from django.db import IntegrityError, models, transaction
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .contact import Contact, phone_key


class ConversationQuerySet(models.QuerySet["Conversation"]):
    def enter(
        self,
        tenant: str,
        session_id: str,
        *,
        phone_number: str = "",
        contact_name: str = "",
        user: Any = None,
    ) -> "Conversation":
        """Find or make the conversation, take its next number, and lock it until commit.

        Whoever waits for both locks takes a conversation's before its runs'.
        """
        known = {
            "phone_number": phone_number,
            "phone_key": phone_key(phone_number),
            "contact_name": contact_name,
            "user": user,
        }
        changes = {name: value for name, value in known.items() if value}
        changes["last_active_at"] = timezone.now()
        same = self.filter(tenant=tenant, session_id=session_id)
        if not same.update(last_number=models.F("last_number") + 1, **changes):
            try:
                with transaction.atomic():
                    return self.create(
                        tenant=tenant, session_id=session_id, last_number=1, **changes
                    )
            except IntegrityError:  # Another first message won the race.
                same.update(last_number=models.F("last_number") + 1, **changes)
        return same.get()


class Conversation(Contact):
    """The runs of one tenant and session, which share a history and take turns."""

    #: Numbers both arrivals and exchanges, so that no order depends on a clock.
    last_number = models.PositiveIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    last_active_at = models.DateTimeField(_("last active"), default=timezone.now, editable=False)

    objects = ConversationQuerySet.as_manager()

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        constraints = [
            models.UniqueConstraint(
                fields=["session_id", "tenant"], name="thena_conversation_session"
            )
        ]
        indexes = [
            models.Index(fields=["phone_key"], name="thena_conversation_phone"),
            models.Index(fields=["last_active_at"], name="thena_conversation_active"),
        ]

    def __str__(self) -> str:
        return self.contact_label

    def take_number(self) -> int:
        """The next number. The caller holds this conversation's lock."""
        self.last_number += 1
        self.save(update_fields=["last_number"])
        return self.last_number
