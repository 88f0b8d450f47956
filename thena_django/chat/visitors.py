"""Who a request to a chat is from, and which conversations are theirs.

Nothing that the browser sends names a conversation. An anonymous visitor is a random token in
Django's session, so they end with it; one who has signed in is their user, their `Identity.id`,
or both. Either reaches only the rows of one chat and one tenant.
"""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from django.contrib import auth
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from ..api.errors import Refusal, not_found
from ..conf import get_settings
from ..conf.chats import SESSION_PREFIX, ChatSettings
from ..db.transactions import take_advisory_lock, writes
from ..identity import Identity, ask_site
from ..messaging.contacts.identity import unite
from ..models import ChatVisitor, Conversation
from ..models.contact_columns import canonical_phone
from ..models.messaging.chat_visitor import TOKEN_KEY, token_digest_in
from ..websockets import reload_session


@dataclass(frozen=True, kw_only=True)
class Visitor:
    chat: str
    identity: Identity
    user: Any = None
    #: Of the token in their session. Empty if they have none yet.
    token_digest: str = ""
    session_key: str | None = field(default=None, repr=False)
    #: False for a user whom the site's own middleware signed in, by other means.
    is_user_in_session: bool = False

    @property
    def settings(self) -> ChatSettings:
        return get_chat(self.chat)

    @property
    def is_anonymous(self) -> bool:
        return self.user is None and not self.identity.id

    @property
    def phone(self) -> str:
        return canonical_phone(self.identity.phone_number)

    @property
    def key(self) -> str:
        """Tells this visitor from every other, and says nothing of them. "" without a token."""
        if self.is_anonymous and not self.token_digest:
            return ""
        user_id = str(self.user.pk) if self.user else None
        who = self.token_digest if self.is_anonymous else [user_id, self.identity.id]
        return keyed_digest("visitor", self.chat, self.identity.tenant, who)[:32]

    @property
    def session_mark(self) -> str:
        """A digest of whom their session holds, which changes when they sign in or out."""
        return _mark_of(self.token_digest, self.user.pk if self.is_user_in_session else None)

    def rows(self) -> QuerySet[ChatVisitor]:
        if not self.is_anonymous:
            owner = {"user": self.user, "person_id": self.identity.id}
            return _in_chat(self).filter(**owner, is_unclaimed=False)
        if not self.token_digest:
            return ChatVisitor.objects.none()
        own = _in_chat(self).filter(token_digest=self.token_digest)
        return own.filter(anonymous_phone__in=["", self.phone])

    def conversations(self) -> QuerySet[Conversation]:
        """Return all that they may read. There are several if they wrote before signing in."""
        return Conversation.objects.filter(pk__in=self.rows().values("conversation"))

    def conversation_ids(self) -> list[int]:
        return list(self.rows().values_list("conversation", flat=True))

    def current_conversation(self) -> Conversation | None:
        """Return the one that their next message joins."""
        return self.conversations().filter(continued_in=None).order_by("pk").first()


def get_chat(name: str) -> ChatSettings:
    if (chat := get_settings().CHATS.get(name)) is None:
        raise not_found("chat")
    return chat


def keyed_digest(*parts: object) -> str:
    return salted_hmac("thena_django.chat", json.dumps(parts), algorithm="sha256").hexdigest()


def identify(request: HttpRequest, chat: str, *, gives_token: bool = False) -> Visitor:
    """Return the request's visitor. Raises PermissionDenied if the site refuses them.

    With `gives_token`, one who has no token gets one, and so a session and its cookie.
    """
    settings = get_chat(chat)
    if (session := getattr(request, "session", None)) is None:
        raise ImproperlyConfigured("A chat needs Django's SessionMiddleware.")
    identity = ask_site(settings.IDENTIFY, f"THENA['CHATS'][{chat!r}]['IDENTIFY']", request)
    user = getattr(request, "user", None)
    user = user if user is not None and user.is_authenticated and user.is_active else None
    if gives_token and TOKEN_KEY not in session:
        session[TOKEN_KEY] = secrets.token_urlsafe(32)
        session.save()
    visitor = Visitor(
        chat=chat,
        identity=identity,
        user=user,
        token_digest=token_digest_in(session),
        session_key=session.session_key,
        is_user_in_session=user is not None and auth.SESSION_KEY in session,
    )
    if not visitor.is_anonymous and _claimable(visitor).exists():
        _claim(visitor)
    return visitor


def check_again(visitor: Visitor) -> None:
    """Raise a 401 if the visitor has signed in or out. A stream or a socket can outlive that."""
    if visitor.session_mark:  # Otherwise the site knows them by other means, on each request.
        check_session(visitor.session_key, visitor.session_mark)


def check_session(session_key: str | None, mark: str) -> None:
    now = reload_session(session_key)
    if _mark_of(token_digest_in(now.session), now.user.pk) != mark:
        raise visitor_changed(401)


def _mark_of(token_digest: str, user_id: Any) -> str:
    if not token_digest and user_id is None:
        return ""
    return keyed_digest("session", token_digest, None if user_id is None else str(user_id))


def visitor_changed(status: int) -> Refusal:
    return Refusal(status, "visitor_changed", _("You have signed in or out. Please try again."))


def lock_visitor(visitor: Visitor) -> None:
    """Keep the visitor's other requests waiting until commit. It comes before any other lock."""
    take_advisory_lock(int(visitor.key[:15], 16), wait=True)


def enter_conversation(visitor: Visitor) -> Conversation:
    """Find or make the conversation of the visitor's next message. The caller has their lock."""
    if conversation := visitor.current_conversation():
        if visitor.is_anonymous and visitor.phone:
            visitor.rows().filter(anonymous_phone="").update(anonymous_phone=visitor.phone)
        return conversation
    conversation = Conversation.objects.create(
        tenant=visitor.identity.tenant,
        session_id=f"{SESSION_PREFIX}{visitor.chat}:{secrets.token_hex(10)}",
    )
    owner: dict[str, Any] = {"user": visitor.user, "person_id": visitor.identity.id}
    if visitor.is_anonymous:
        owner = {"token_digest": visitor.token_digest, "anonymous_phone": visitor.phone}
    ChatVisitor.objects.create(conversation=conversation, chat=visitor.chat, **owner)
    return conversation


def _in_chat(visitor: Visitor) -> QuerySet[ChatVisitor]:
    rows = ChatVisitor.objects.filter(chat=visitor.chat)
    return rows.filter(conversation__tenant=visitor.identity.tenant)


def _claimable(visitor: Visitor) -> QuerySet[ChatVisitor]:
    """Return the rows of what a visitor who has signed in wrote before that."""
    theirs = Q(pk__in=[])
    if visitor.user:
        theirs |= Q(user=visitor.user, is_unclaimed=True)
    if visitor.token_digest:  # They signed in by some means that sends no signal.
        theirs |= Q(token_digest=visitor.token_digest)
    rows = _in_chat(visitor).filter(theirs)
    return rows.filter(anonymous_phone__in=["", visitor.phone]) if visitor.phone else rows


@writes
def _claim(visitor: Visitor) -> None:
    lock_visitor(visitor)
    kept = visitor.current_conversation()
    rows = _claimable(visitor).select_for_update(no_key=True, of=["self"])
    for row in rows.select_related("conversation").order_by("pk"):
        ChatVisitor.objects.filter(pk=row.pk).update(
            user=visitor.user,
            person_id=visitor.identity.id,
            token_digest="",
            anonymous_phone="",
            is_unclaimed=False,
        )
        if visitor.user:
            row.conversation.change(user_id=visitor.user.pk)
        kept = unite(kept, row.conversation) if kept else row.conversation
    visitor.rows().update(epoch=F("epoch") + 1)
