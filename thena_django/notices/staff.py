"""What a site's tool, step or view calls to tell staff something."""

import hashlib
import json
import re

from ..db.transactions import writes
from ..engine.ambient import current_phone, current_session, current_tenant
from ..engine.errors import InvalidInput
from ..engine.state.scope import current_scope
from ..models import Conversation, Run
from ..runtime.bridge import database_call
from .kinds import kind_named
from .store import MAX_TEXT_LENGTH, Event, raise_notices, raise_once


@writes
def notify_staff(
    text: str,
    *,
    topic: str = "notice",
    key: str | None = None,
    about: Run | Conversation | None = None,
) -> bool:
    """Leave staff a notice, which raises a badge until one of them dismisses it.

    It is `about` the current run or conversation unless one is given. Destinations know it as
    "site.TOPIC". A `key` raises one notice in its tenant and topic, however often it is used.
    False means that the key was used, or that this is a playground chat.
    """
    _check(text, topic, key, about)
    about = about or _current_subject()
    tenant = about.tenant if about else current_tenant()
    event = Event(kind_named(f"site.{topic}"), about, text=text.strip, tenant=tenant)
    if key is not None:  # As a digest, since it may be made from a phone.
        digest = hashlib.sha256(json.dumps([tenant, key]).encode()).hexdigest()
        return raise_once(f"{event.kind.name}:{digest}", event)
    raise_notices(event)
    return not (about and about.is_playground)


async def anotify_staff(
    text: str,
    *,
    topic: str = "notice",
    key: str | None = None,
    about: Run | Conversation | None = None,
) -> bool:
    """The async twin of `notify_staff`."""
    return await database_call(notify_staff, text, topic=topic, key=key, about=about)


def _check(text: object, topic: object, key: object, about: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("A notice needs a text.")
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidInput(
            f"The notice has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}."
        )
    if not isinstance(topic, str) or not re.fullmatch(r"[A-Za-z0-9_]{1,50}", topic):
        raise InvalidInput(
            f"{topic!r:.100} cannot be a topic. Use up to 50 ASCII letters, digits and '_'."
        )
    if not isinstance(key, str | None):
        raise InvalidInput(f"key is a {type(key).__name__}, not a string.")
    if not isinstance(about, Run | Conversation | None):
        raise InvalidInput(f"about is a {type(about).__name__}, not a Run or a Conversation.")


def _current_subject() -> Run | Conversation | None:
    contact = {
        "tenant": current_tenant(),
        "session_id": current_session(),
        "phone_number": current_phone(),
    }
    if scope := current_scope.get():
        rows = Run.objects.only("conversation", "is_playground", *contact)
        if (run := rows.filter(pk=scope.run.run_id).first()) is None:
            # Or the notice would be about nobody, and outlive the erasure.
            raise InvalidInput("The run was erased.")
        # A tool may act for someone else, or set off a receiver for another's run.
        if all(getattr(run, name) == value for name, value in contact.items()):
            return run
    if session_id := current_session():
        return Conversation.objects.filter(session_id=session_id, tenant=current_tenant()).first()
    return None
