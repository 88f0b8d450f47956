"""Staff's actions, each with its log entry. The admin and the API call them.

The caller checks permissions. `by` is who acts. A result of False means that nothing changed, and
then nothing is logged.
"""

from collections.abc import Callable
from typing import Any, Unpack

from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _

from .. import memory
from ..db.transactions import writes
from ..execution.client import event
from ..execution.client.handle import RunHandle
from ..execution.control import describe_reason
from ..execution.retention import erase as erasing
from ..execution.retention.delete import (
    Deleted,
    delete_cases,
    delete_conversations,
    delete_replays,
    delete_runs,
)
from ..execution.retention.export import export_holdings
from ..execution.retention.person import Person, find_holdings
from ..memory.case_facts import drop_from_cases
from ..memory.entries import Changes, Expiry, edit_unchanged
from ..messaging import staff
from ..messaging.contacts.takeover import lock_conversation
from ..models import (
    ApiKey,
    Approval,
    Conversation,
    Document,
    EvalCase,
    MemoryEntry,
    Message,
    Notice,
    NoticeDelivery,
    OutboundMessage,
    Replay,
    Run,
    SavedReply,
)
from . import log


def _delete_documents(documents: QuerySet[Document]) -> int:
    rows = documents.defer("upload")
    return sum(memory.delete_document(memory.MemoryScope.of(row), row.name) for row in rows)


def _delete_entries(entries: QuerySet[MemoryEntry]) -> int:
    drop_from_cases(MemoryEntry.objects.filter(pk__in=entries.values("pk")))
    # Deleting a document's passage is a correction, which `delete_entry` records.
    passages = entries.exclude(file="").exclude(dataset="")
    deleted = sum(memory.delete_entry(memory.MemoryScope.of(row), row.pk) for row in passages)
    return deleted + entries.delete()[0]


_DELETE: dict[type, Callable[[QuerySet[Any]], object]] = {
    Conversation: delete_conversations,
    Document: _delete_documents,
    EvalCase: delete_cases,
    MemoryEntry: _delete_entries,
    Replay: delete_replays,
    Run: delete_runs,
    SavedReply: lambda replies: replies.delete()[0],
}


@writes
def abort(by: Any, run: Run, reason: str = "") -> bool:
    return _logged(RunHandle(run.pk).abort(reason, by=by), by, run, _("Abort"), reason)


@writes
def stop(by: Any, run: Run, reason: str = "") -> bool:
    return _logged(RunHandle(run.pk).stop(reason, by=by), by, run, _("Stop"), reason)


@writes
def retry(by: Any, run: Run) -> bool:
    return _logged(RunHandle(run.pk).retry(), by, run, _("Retry"))


@writes
def approve(by: Any, approval: Approval, changes: dict[str, Any] | None = None) -> bool:
    """Approve a call, and log it on the run, whose page shows its log."""
    is_in_time = RunHandle(approval.run_id).approve(approval.call_id, by=by, arguments=changes)
    if changes:
        approval.refresh_from_db(fields=["edited_arguments"])
    # Their names alone: the values are on the approval, and may be secret.
    edited = ", ".join(approval.differences(approval.edited_arguments or {}))
    verb = _("Edit and approve") if edited else _("Approve")
    return _logged(is_in_time, by, approval.run, f"{verb} {approval.tool}", edited)


@writes
def reject(by: Any, approval: Approval, reason: str = "") -> bool:
    is_in_time = RunHandle(approval.run_id).reject(approval.call_id, reason, by=by)
    return _logged(is_in_time, by, approval.run, f"{_('Reject')} {approval.tool}", reason)


@writes
def wake(by: Any, run: Run) -> bool:
    return _logged(RunHandle(run.pk).wake(), by, run, _("Wake"))


@writes
def send_event(by: Any, name: str, payload: Any, **target: Any) -> event.SentEvent:
    """Send an event, and log it on the run that takes it at once or that it is addressed to."""
    sent = event.send_event(name, payload, **target)
    if (run_id := sent.run_id or target.get("run_id")) and not sent.is_repeat:
        run = Run.objects.only("workflow").get(pk=run_id)
        _logged(True, by, run, _("Send an event"), name)
    return sent


@writes
def take_over(by: Any, conversation: Conversation, reason: str = "") -> bool:
    conversation = lock_conversation(conversation)
    is_news = staff.take_over(conversation, by=by, reason=reason)
    return _logged(is_news, by, conversation, _("Take over"), reason)


@writes
def hand_back(by: Any, conversation: Conversation) -> bool:
    conversation = lock_conversation(conversation)
    return _logged(staff.hand_back(conversation, by=by), by, conversation, _("Hand back"))


@writes
def mark_done(by: Any, conversation: Conversation, last_seen: int | None = None) -> bool:
    conversation = lock_conversation(conversation)
    is_done = staff.mark_done(conversation, last_seen=last_seen)
    return _logged(is_done, by, conversation, _("Mark done"))


@writes
def reply(
    by: Any,
    conversation: Conversation,
    text: str,
    key: str,
    last_seen: int | None = None,
    **content: Any,
) -> tuple[Message, bool]:
    """Reply, and return the message and whether it is new: the same `key` does not repeat it."""
    conversation = lock_conversation(conversation)
    message, is_new = staff.reply_once(conversation, text, by, key, last_seen, **content)
    return message, _logged(is_new, by, conversation, _("Reply"))


@writes
def resend(by: Any, outbound: OutboundMessage) -> bool:
    return _logged(staff.resend(outbound), by, outbound, _("Send again"))


@writes
def dismiss(by: Any, notice: Notice) -> bool:
    return _logged(bool(Notice.objects.filter(pk=notice.pk).dismiss(by)), by, notice, _("Dismiss"))


@writes
def resend_notice(by: Any, notice: Notice) -> bool:
    is_queued = bool(NoticeDelivery.objects.filter(notice=notice).resend())
    return _logged(is_queued, by, notice, _("Send again"))


@writes
def revoke(by: Any, key: ApiKey) -> bool:
    return _logged(bool(ApiKey.objects.filter(pk=key.pk).revoke()), by, key, _("Revoke"))


@writes
def delete(by: Any, row: Model) -> bool:
    """Delete a row, and return whether it was there.

    Raises ProtectedError or RestrictedError if a row of the site's own depends on it.
    """
    model: Any = type(row)
    if was_there := bool(_DELETE[model](model.objects.filter(pk=row.pk))):
        log.deletion(by, model, row.pk)
    return was_there


@writes
def erase(by: Any, **who: Any) -> Deleted:
    if deleted := erasing.erase(**who):
        log.deletion(by, Conversation, None, _("A person's data"))
    return deleted


@writes
def erase_as_shown(by: Any, person: Person, fingerprint: str) -> Deleted | None:
    """Erase what `by` can reach of a person. None means that it is not what they were shown."""
    holdings = erasing.lock_holdings(person, by)
    if holdings and holdings.fingerprint != fingerprint:
        return None
    if deleted := erasing.delete_holdings(person, holdings):
        log.deletion(by, Conversation, None, _("A person's data"))
    return deleted


def export(by: Any, person: Person) -> dict[str, Any]:
    """Export what `by` can reach of a person. Alone among reads, it is logged."""
    holdings = find_holdings(person, by)
    exported = export_holdings(holdings, by)
    for conversation in Conversation.objects.filter(pk__in=holdings.conversations):
        log.change(by, conversation, _("Export"))
    if holdings and not holdings.conversations:
        log.unnamed_change(by, Conversation, _("A person's data"), _("Export"))
    return exported


# These are no transaction, which would stay open while an embedder is asked.


def add_memory(
    by: Any,
    scope: memory.MemoryScope,
    text: str,
    key: str,
    *,
    source: str,
    expires: Expiry,
    replaces: bool = False,
) -> MemoryEntry:
    entry = memory.add_entry(scope, text, key, source=source, expires=expires)
    if replaces:
        log.edit(by, entry, ["text", "source", "expires"])
    else:
        log.addition(by, entry)
    return entry


def edit_memory(by: Any, entry: MemoryEntry, **changes: Unpack[Changes]) -> MemoryEntry:
    entry = memory.edit_entry(memory.MemoryScope.of(entry), entry.pk, **changes)
    if changes:
        log.edit(by, entry, list(changes))
    return entry


def edit_unchanged_memory(by: Any, entry: MemoryEntry, **changes: Unpack[Changes]) -> None:
    log.edit(by, edit_unchanged(entry, **changes), list(changes))


def _logged(has_changed: bool, by: Any, row: Any, what: str, reason: str = "") -> bool:
    if has_changed:
        log.change(by, row, what, describe_reason(reason).strip())
    return has_changed
