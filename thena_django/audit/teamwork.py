"""Assignments, private notes and saved replies, each with its log entry, as in `actions`."""

from typing import Any

from django.utils.translation import gettext as _

from ..db.transactions import writes
from ..messaging import teamwork
from ..messaging.contacts.takeover import lock_conversation
from ..messaging.staff import digest_of_key
from ..models import Conversation, PrivateNote, SavedReply
from . import log


@writes
def assign(by: Any, conversation: Conversation, to: Any) -> bool:
    conversation = lock_conversation(conversation)
    if has_changed := teamwork.assign(conversation, to):
        log.change(by, conversation, _("Assign to %s") % to if to else _("Unassign"))
    return has_changed


@writes
def add_private_note(by: Any, conversation: Conversation, text: str, key: str) -> bool:
    """Add a note, unless this user has added one with the same `key`. The note is its own log."""
    conversation = lock_conversation(conversation)
    digest = digest_of_key("note", conversation, by, key) if key else ""
    if digest and conversation.private_notes.filter(idempotency_key=digest).exists():
        return False
    note = teamwork.add_private_note(conversation, text, by=by)
    return bool(PrivateNote.objects.filter(pk=note.pk).update(idempotency_key=digest))


@writes
def delete_private_note(by: Any, note: PrivateNote) -> bool:
    if was_there := bool(PrivateNote.objects.filter(pk=note.pk).delete()[0]):
        log.change(by, note.conversation, _("Delete a private note"))
    return was_there


@writes
def add_saved_reply(by: Any, **columns: Any) -> None:
    log.addition(by, SavedReply.objects.create(**columns))


@writes
def edit_saved_reply(by: Any, saved: SavedReply, **changes: Any) -> bool:
    """Edit a saved reply. False means that it has changed or gone since it was read."""
    same = SavedReply.objects.filter(pk=saved.pk, shortcut=saved.shortcut, text=saved.text)
    if is_done := bool(same.update(**changes)):
        log.edit(by, saved, list(changes))
    return is_done
