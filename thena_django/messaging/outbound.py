"""`send`: write to a contact first."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from django.db import IntegrityError
from django.utils.functional import Promise

from ..db.transactions import writes
from ..engine.errors import InvalidInput, did_you_mean
from ..engine.support.values import to_text
from ..execution.intake.request import read_message
from ..models import Conversation, Message
from ..outbox import enqueue
from ..runtime.bridge import database_call
from ..transports.base import Template
from ..transports.inboxes import Inbox, get_inbox
from .contacts.lookup import open_conversation
from .contacts.takeover import lock_conversation

Params = Sequence[Any] | Mapping[str, Any]

# A history that began with the assistant would be cut to the user's first message.
_NOTE = "The business sent the next message of its own accord."


class SendOptions(TypedDict, total=False):
    #: The template's; by default the transport's.
    language: str
    #: The number to write from, if the inbox has several.
    business_id: str
    #: A second call with the same key, to the same contact, sends nothing.
    idempotency_key: str


def send(
    inbox: str,
    to: str,
    text: str | None = None,
    template: str | None = None,
    params: Params = (),
    **options: Unpack[SendOptions],
) -> Message:
    """Queue a message for a phone number, a user id or a session id, and add it to the history.

    With both, the template goes where the service has templates, and `text` elsewhere; the
    history gets `text`. It joins the caller's transaction, if there is one.
    """
    for name in options.keys() - SendOptions.__optional_keys__:
        hint = did_you_mean(name, SendOptions.__optional_keys__)
        raise TypeError(f"There is no argument {name!r}. {hint}")
    source = get_inbox(inbox)
    chosen = _template(template, params, options.get("language", ""))
    if text is None and not (chosen and source.transport.has_templates):
        cause = f"The inbox {inbox!r} has no templates" if chosen else "There is nothing to send"
        raise InvalidInput(f"{cause}. Pass text=.")
    said = _describe(chosen) if text is None else text
    said = read_message(str(said) if isinstance(said, Promise) else said)
    chosen = chosen if source.transport.has_templates else None
    try:
        return _send(source, to, said, chosen, options)
    except IntegrityError:  # The contact's first message came at the same moment.
        return _send(source, to, said, chosen, options)


async def asend(
    inbox: str,
    to: str,
    text: str | None = None,
    template: str | None = None,
    params: Params = (),
    **options: Unpack[SendOptions],
) -> Message:
    """The async twin of `send`."""
    return await database_call(send, inbox, to, text, template, params, **options)


@writes
def _send(
    inbox: Inbox, to: str, text: str, template: Template | None, options: SendOptions
) -> Message:
    conversation = lock_conversation(open_conversation(inbox, to, options.get("business_id")))
    keys = _keys(conversation, options.get("idempotency_key"))
    if repeat := Message.objects.filter(idempotency_key__in=keys).first():
        return repeat
    key = keys[0] if keys else None
    conversation.add_note(_NOTE)
    message = conversation.add_message(Message.Role.ASSISTANT, text, idempotency_key=key)
    origin = enqueue.Origin.SITE
    enqueue.enqueue(enqueue.parts_of(conversation, origin, text, template, message=message))
    return message


def _keys(conversation: Conversation, key: object) -> list[str]:
    """Return the key as this conversation stores it, and as those that were left for it did."""
    if not key:
        return []
    left = Conversation.objects.filter(continued_in=conversation).values_list("pk", flat=True)
    identities = (json.dumps(["send", pk, str(key)]) for pk in (conversation.pk, *left))
    return [hashlib.sha256(identity.encode()).hexdigest() for identity in identities]


def _template(name: object, params: object, language: str) -> Template | None:
    if name is None:
        if params:
            raise InvalidInput("params are for a template. Pass template= as well.")
        return None
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InvalidInput("template must be the name of an approved template.")
    if isinstance(params, Mapping):
        named = {to_text(key): to_text(value) for key, value in params.items()}
        return Template(name=name, language=to_text(language), params=named)
    if not isinstance(params, list | tuple):
        raise InvalidInput(f"params must be a list or a dict, not {type(params).__name__}.")
    return Template(name=name, language=to_text(language), params=list(map(to_text, params)))


def _describe(template: Template | None) -> str:
    assert template is not None
    return (
        f"[Template {template.name}] {to_text(template.params) if template.params else ''}".strip()
    )
