import hashlib
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH

#: Where Django's session keeps a visitor's token.
TOKEN_KEY = "_thena_chat"


def token_digest_in(session: Any) -> str:
    token = session.get(TOKEN_KEY)
    return hashlib.sha256(token.encode()).hexdigest() if token else ""


class ChatVisitor(models.Model):
    """Who may reach one conversation of a web chat. See `chat.visitors`."""

    conversation = models.OneToOneField("Conversation", models.CASCADE, related_name="chat_visitor")
    chat = models.CharField(max_length=100)
    #: The SHA-256 of the token in an anonymous visitor's session. Empty once that has ended.
    token_digest = models.CharField(max_length=64, blank=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="+"
    )
    #: `Identity.id`.
    person_id = models.CharField(max_length=MAX_LENGTH, blank=True)
    #: The phone that the site gave an anonymous visitor. With another, they are someone else.
    anonymous_phone = models.CharField(max_length=MAX_LENGTH, blank=True)
    #: Its anonymous visitor signed in as `user`, who has not come to the chat in this tenant since.
    is_unclaimed = models.BooleanField(default=False)
    #: Goes up when its visitor signs in or out, which closes the sockets that watch it.
    epoch = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name = _("chat visitor")
        verbose_name_plural = _("chat visitors")
        default_permissions = ()
        indexes = [
            models.Index(fields=["token_digest"], name="thena_visitor_token"),
            models.Index(fields=["person_id"], name="thena_visitor_person"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(token_digest="") | Q(user=None, person_id=""),
                name="thena_visitor_one_owner",
            )
        ]

    def __str__(self) -> str:
        return f"{self.chat} {self.pk}"
