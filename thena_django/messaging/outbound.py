"""`send`: write to a contact first."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from django.db import IntegrityError

from ..db.transactions import writes
from ..engine.errors import InvalidInput, did_you_mean
from ..engine.replaying import refuse_in_replay
from ..models import Conversation, Message
from ..outbox.enqueue import Origin
from ..runtime.bridge import call_on
from ..runtime.pools import caller_pool, upload_pool
from ..transports.content import Template, TemplateButton
from ..transports.inboxes import Inbox, get_inbox
from .compose import Attachable, Draft, compose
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
    #: Files, and one `Buttons` or `Menu`.
    attachments: Sequence[Attachable]
    #: The parameter of the template's header: a text, a dict that names one, or a file.
    header: object
    #: For each of the template's buttons in order, its parameter or None.
    buttons: Sequence[TemplateButton | None]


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
    refuse_in_replay("send()")
    for name in options.keys() - SendOptions.__optional_keys__:
        hint = did_you_mean(name, SendOptions.__optional_keys__)
        raise TypeError(f"There is no argument {name!r}. {hint}")
    source = get_inbox(inbox)
    chosen, attachments = _template(template, params, options), options.get("attachments") or ()
    if text is None and not (source.transport.has_templates if chosen else attachments):
        cause = f"The inbox {inbox!r} has no templates" if chosen else "There is nothing to send"
        raise InvalidInput(f"{cause}. Pass text=.")
    draft = compose(source.transport, "" if text is None else text, attachments, chosen)
    try:
        return _send(source, to, draft, options)
    except IntegrityError:  # The contact's first message came at the same moment.
        return _send(source, to, draft, options)


async def asend(
    inbox: str,
    to: str,
    text: str | None = None,
    template: str | None = None,
    params: Params = (),
    **options: Unpack[SendOptions],
) -> Message:
    """The async twin of `send`."""
    pool = upload_pool if options.get("attachments") or options.get("header") else caller_pool
    return await call_on(pool, send, inbox, to, text, template, params, **options)


@writes
def _send(inbox: Inbox, to: str, draft: Draft, options: SendOptions) -> Message:
    conversation = lock_conversation(open_conversation(inbox, to, options.get("business_id")))
    keys = _keys(conversation, options.get("idempotency_key"))
    if repeat := Message.objects.filter(idempotency_key__in=keys).first():
        return repeat
    key = keys[0] if keys else None
    conversation.add_note(_NOTE)
    return draft.post(conversation, Origin.SITE, idempotency_key=key)


def _keys(conversation: Conversation, key: object) -> list[str]:
    """Return the key as this conversation stores it, and as those that were left for it did."""
    if not key:
        return []
    left = Conversation.objects.filter(continued_in=conversation).values_list("pk", flat=True)
    identities = (json.dumps(["send", pk, str(key)]) for pk in (conversation.pk, *left))
    return [hashlib.sha256(identity.encode()).hexdigest() for identity in identities]


def _template(name: Any, params: Any, options: SendOptions) -> Template | None:
    header: Any = options.get("header")
    buttons, language = options.get("buttons") or (), options.get("language", "")
    if name is not None:
        return Template(name=name, language=language, params=params, header=header, buttons=buttons)
    if params or header or buttons:
        raise InvalidInput("params, header and buttons are for a template. Pass template= as well.")
    return None
