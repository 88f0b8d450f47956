"""Starts a visitor's turn. Every front end of a chat comes through here."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.debug import sensitive_variables

from ..api.errors import Refusal
from ..conf import get_settings, load
from ..db.transactions import writes
from ..engine.errors import InvalidInput, QueueFull
from ..engine.state.files import Part, content_type_of
from ..execution.files.input import read_file
from ..execution.intake.arrival import Accepted
from ..execution.intake.enqueue import accept
from ..execution.intake.request import RunOptions, RunRequest, read_request
from ..models import Message
from ..models.contact_columns import MAX_LENGTH
from . import limits
from .visitors import Visitor, enter_conversation, keyed_digest, lock_visitor

CAPTCHA_HEADER = "X-Thena-Captcha"
_WIDGET_KEY = re.compile(r"[0-9a-f]{32}")


@sensitive_variables()  # Django's error reports would quote `data`.
def start_turn(
    request: HttpRequest, visitor: Visitor, text: str, *, files: Sequence[Any] = (), key: str = ""
) -> Accepted:
    """Queue the visitor's message within the chat's limits, or raise a Refusal and store nothing.

    `visitor` comes from `identify(..., gives_token=True)`, and `files` are as for `start`.
    The same `key` again gives the first run, and counts towards no limit.
    """
    if not visitor.key:
        raise ValueError("An anonymous visitor needs a token: call identify(gives_token=True).")
    _check_text(visitor, text, key, has_files=bool(files))
    address = limits.address_of(request, visitor.settings)
    if _find_repeat(visitor, key) is None:
        _check_admission(request, visitor, address)
    identity = visitor.identity
    options: RunOptions = {
        "tenant": identity.tenant,
        "contact_name": identity.name,
        "phone_number": identity.phone_number,
        "data": identity.data,
        "user": visitor.user,
        "files": _read_files(visitor, files),
    }
    try:
        asked = read_request(visitor.settings.WORKFLOW, text, options)
    except InvalidInput as error:
        # The visitor's own part has been checked. This is the site's, and may quote its `data`.
        raise RuntimeError(f"The chat {visitor.chat!r} cannot start its workflow.") from error
    # As on WhatsApp, a model that cannot read a file gets a note, and the run does not fail.
    optional = tuple(replace(each, is_required=False) for each in asked.files)
    try:
        return _accept(visitor, replace(asked, files=optional), address, key)
    except QueueFull:  # Its own words name a setting.
        detail = _("You have sent too many messages. Please try again later.")
        raise Refusal(429, "queue_full", detail) from None


def files_too_large(size: int) -> Refusal:
    detail = _("The files of one message may have %(size)s in all.")
    return Refusal(413, "limit_exceeded", detail % {"size": filesizeformat(size)})


def _check_text(visitor: Visitor, text: str, key: str, *, has_files: bool) -> None:
    if len(text) > (limit := get_settings().message_limits(visitor.chat).length):
        detail = _("A message may have up to %(limit)s characters.") % {"limit": limit}
        raise Refusal(413, "limit_exceeded", detail)
    if not (has_files or text.replace("\0", "").strip()):
        raise Refusal(422, "invalid_input", _("Write a message first."))
    if len(key) > MAX_LENGTH:
        raise Refusal(413, "limit_exceeded", f"A key may have up to {MAX_LENGTH} characters.")


def _check_admission(request: HttpRequest, visitor: Visitor, address: str) -> None:
    """Refuse early, before a file is read or the CAPTCHA's service is asked."""
    conversation, settings = visitor.current_conversation(), visitor.settings
    is_held = bool(conversation and conversation.is_held)
    limits.check_room(limits.charges_for_message(visitor, address, 0, is_for_staff=is_held))
    if not is_held:
        limits.check_cost(visitor.chat, settings)
    if settings.CAPTCHA and visitor.is_anonymous and conversation is None:
        verify = load(settings.CAPTCHA, f"THENA['CHATS'][{visitor.chat!r}]['CAPTCHA']")
        limits.count_attempt(request, visitor.chat, "captcha")
        # Only True will do: a coroutine or a service's whole reply would pass for it.
        if verify(request, request.headers.get(CAPTCHA_HEADER, "")) is not True:
            raise Refusal(403, "captcha_required", _("Please show that you are not a robot."))


def _read_files(visitor: Visitor, files: Sequence[Any]) -> list[Part]:
    _length, count, size = get_settings().message_limits(visitor.chat)
    if len(files) > count:
        most = ngettext("Send up to %(count)s file.", "Send up to %(count)s files.", count)
        detail = most % {"count": count} if count else _("This chat takes no files.")
        raise Refusal(413, "limit_exceeded", detail)
    parts, room = [], size
    for number, given in enumerate(files, 1):
        parts.append(part := read_file(given, number, room + 1))
        if (room := room - len(part.content)) < 0:
            raise files_too_large(size)
        if not content_type_of(part.content):
            detail = _("Only photos (JPEG, PNG, WebP or GIF) and PDFs can be sent.")
            raise Refusal(422, "invalid_input", detail)
    return parts


def digest_of_key(conversation_id: int, key: str) -> str:
    """By conversation and not by user, so that a key still counts after signing in."""
    digest = keyed_digest("message", conversation_id, key)
    # The widget's own keys end in random hex, by which it knows a message that it has sent.
    return f"{digest[:47]}.{key[-16:]}" if _WIDGET_KEY.fullmatch(key) else digest


def ref_in(digest: str | None) -> str:
    """Return the end of the widget's key that a message's digest keeps, or ""."""
    return (digest or "").partition(".")[2]


def _find_repeat(visitor: Visitor, key: str) -> str | None:
    """Return the digest under which the visitor's key was used before."""
    ids = visitor.conversation_ids() if key else ()
    used = Message.objects.filter(idempotency_key__in=[digest_of_key(pk, key) for pk in ids])
    return used.values_list("idempotency_key", flat=True).first()


@writes
def _accept(visitor: Visitor, asked: RunRequest, address: str, key: str) -> Accepted:
    lock_visitor(visitor)
    conversation = enter_conversation(visitor)
    digest = _find_repeat(visitor, key) or (digest_of_key(conversation.pk, key) if key else None)
    accepted = accept(replace(asked, session_id=conversation.session_id, idempotency_key=digest))
    if not accepted.is_repeat:
        size, is_for_staff = sum(len(each.content) for each in asked.files), accepted.is_for_staff
        limits.take(limits.charges_for_message(visitor, address, size, is_for_staff=is_for_staff))
    return accepted
