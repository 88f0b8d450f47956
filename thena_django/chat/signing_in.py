"""What signing in and out does to a visitor's conversations."""

from typing import Any

from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.db.models import F
from django.dispatch import receiver

from ..conf import get_settings
from ..models import ChatVisitor
from ..models.messaging.chat_visitor import TOKEN_KEY, token_digest_in


@receiver(user_logged_in, dispatch_uid="thena_django.chat.hand_over")
def hand_over(*, request: Any, user: Any, **kwargs: object) -> None:
    """Leave the anonymous conversations for the user to claim, each in its own tenant.

    The tenant is not asked for here: the site's function may not know the sign-in page.
    """
    _end_token(request, user=user, is_unclaimed=True)


@receiver(user_logged_out, dispatch_uid="thena_django.chat.close_sockets")
def close_sockets(*, request: Any, user: Any, **kwargs: object) -> None:
    _end_token(request)
    if user is not None and get_settings().CHATS:
        ChatVisitor.objects.filter(user=user.pk).update(epoch=F("epoch") + 1)


def _end_token(request: Any, **columns: Any) -> None:
    """End it in the rows too, since a session that lives in its cookie cannot be revoked."""
    session = getattr(request, "session", None)
    if session is not None and (digest := token_digest_in(session)):
        rows = ChatVisitor.objects.filter(token_digest=digest)
        rows.update(token_digest="", epoch=F("epoch") + 1, **columns)
        del session[TOKEN_KEY]
