"""`THENA["ACCESS_POLICY"]`: which rows a member of staff may reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from ..conf import get_settings, load
from .contact_columns import NAMES_NOBODY
from .conversation import Conversation
from .conversation_state import ConversationState
from .desk.notice import Notice
from .desk.notice_delivery import NoticeDelivery
from .desk.presence import Presence
from .desk.private_note import PrivateNote
from .desk.saved_reply import SavedReply
from .evals.case import EvalCase
from .evals.prompt_version import PromptVersion
from .evals.replay import Replay
from .evals.replay_result import ReplayResult
from .event import Event
from .knowledge.document import Document
from .knowledge.indexed_row import IndexedRow
from .memory_entry import MemoryEntry
from .message import Message
from .messaging.attachment import Attachment
from .messaging.chat_visitor import ChatVisitor
from .messaging.contact_id import ContactId
from .messaging.inbound_message import InboundMessage
from .messaging.outbound_message import OutboundMessage
from .operations.ledger_entry import LedgerEntry
from .run import Run

RowsT = TypeVar("RowsT", bound=QuerySet[Any])

_tenants_by_user: ContextVar[dict[Any, set[str]] | None] = ContextVar("tenants", default=None)


def is_restricted(user: Any) -> bool:
    """Return whether the user is kept from what no policy can judge, such as stray items."""
    has_policy = get_settings().ACCESS_POLICY is not None
    return has_policy and user is not None and not getattr(user, "is_superuser", False)


def visible_tenants(user: Any) -> set[str]:
    """Return the tenants of which the policy shows the user a run or a conversation."""
    if (known := _tenants_by_user.get()) is None:
        return _read_tenants(user)
    if user not in known:
        known[user] = _read_tenants(user)
    return set(known[user])


@contextmanager
def reading_tenants_once() -> Iterator[None]:
    """Keep what `visible_tenants` finds until the block ends, as it takes a pass over the runs."""
    token = _tenants_by_user.set({})
    try:
        yield
    finally:
        _tenants_by_user.reset(token)


def _read_tenants(user: Any) -> set[str]:
    seen = visible_to(user, Run.objects.all()), visible_to(user, Conversation.objects.all())
    return {name for rows in seen for (name,) in rows.order_by().values_list("tenant").distinct()}


def versions_for(tenants: set[str]) -> Q:
    """Return the condition on the prompt versions that staff of these tenants may see."""
    return Q(tenant__in=tenants - {""}) | Q(tenant="", published_at__isnull=False)


def visible_to(user: Any, rows: RowsT) -> RowsT:
    """Return the `rows` that the policy lets through. Permissions are for the caller to check.

    The policy is `function(user, queryset) -> queryset`. It is asked about runs, conversations
    and memory entries, which all have a `tenant`; other rows follow their run or conversation.
    An inbound item that has no conversation could be anybody's, so only a superuser sees it.
    A saved reply is for those who see a conversation of its tenant.
    The ledger is for those who see a run or a conversation of its tenant.
    So is a prompt version. The site's is for everyone once published, and a superuser's before.
    A document is for those who see all its passages, and who see into its dataset or uploaded it.
    So is an indexed row, which nobody uploads. One whose tenant is unknown is a superuser's.
    A notice that is about no row is a superuser's too.
    So is a test case with no run, unless it names nobody: then it is its tenant's.
    A replay is for those who see all its results, since its cost and its end tell of them all.
    """
    if (configured := get_settings().ACCESS_POLICY) is None:
        return rows

    def through(model: Any, column: str) -> Q:
        return Q(Exists(visible_to(user, model.objects.filter(pk=OuterRef(column)))))

    def with_its_owner() -> Q:
        return through(Run, "run_id") | Q(run=None) & through(Conversation, "conversation_id")

    if rows.model is MemoryEntry:  # A hidden conversation takes its facts with it.
        rows = rows.filter(Q(conversation=None) | through(Conversation, "conversation_id"))
    if rows.model in (Run, Conversation, MemoryEntry):
        allowed: RowsT = load(configured, "THENA['ACCESS_POLICY']")(user, rows)
        return allowed
    if rows.model is Document:
        hidden = MemoryEntry.objects.of_outer_document().exclude(through(MemoryEntry, "pk"))
        dataset = MemoryEntry.objects.lasting().filter(
            tenant=OuterRef("tenant"), dataset=OuterRef("dataset")
        )
        if is_restricted(user):
            rows = rows.filter(Q(Exists(visible_to(user, dataset))) | Q(uploaded_by=user.pk))
        return rows.exclude(Exists(hidden))
    if rows.model is IndexedRow:
        entries = MemoryEntry.objects.lasting().filter(dataset=OuterRef("dataset"))
        name = Concat(
            OuterRef("declaration"), Value(":"), OuterRef("key"), output_field=TextField()
        )
        if is_restricted(user):
            rows = rows.filter(Exists(visible_to(user, entries.filter(tenant=OuterRef("tenant")))))
        return rows.exclude(Exists(entries.filter(row=name).exclude(through(MemoryEntry, "pk"))))
    if rows.model is Attachment:
        from_contact = through(Conversation, "inbound__conversation_id")
        return rows.filter(from_contact | through(Message, "message_id"))
    if rows.model is InboundMessage and getattr(user, "is_superuser", False):
        return rows.filter(through(Conversation, "conversation_id") | Q(conversation=None))
    if rows.model in (InboundMessage, OutboundMessage, ContactId, Presence, PrivateNote):
        return rows.filter(through(Conversation, "conversation_id"))
    if rows.model is Event and not getattr(user, "is_superuser", False):
        session = Conversation.objects.filter(
            tenant=OuterRef("tenant"), session_id=OuterRef("session_id")
        )
        return rows.filter(through(Run, "run_id") | Q(Exists(visible_to(user, session)), run=None))
    if rows.model is Event:
        return rows.filter(through(Run, "run_id") | Q(run=None))
    if rows.model is ChatVisitor:
        return rows.filter(through(Conversation, "conversation_id"))
    if rows.model is ConversationState:
        return rows.filter(through(Conversation, "conversation_id"))
    if rows.model is SavedReply:
        tenants = visible_to(user, Conversation.objects.all()).values("tenant")
        return rows.filter(tenant__in=tenants) if is_restricted(user) else rows
    if rows.model is LedgerEntry:
        return rows.filter(tenant__in=visible_tenants(user)) if is_restricted(user) else rows
    if rows.model is EvalCase:
        has_no_run = Q(run=None)
        if is_restricted(user):
            has_no_run &= NAMES_NOBODY & Q(tenant__in=visible_tenants(user))
        return rows.filter(through(Run, "run_id") | has_no_run)
    if rows.model is ReplayResult:
        return rows.filter(through(Run, "run_id") | through(EvalCase, "case_id"))
    if rows.model is Replay:
        results = ReplayResult.objects.filter(replay=OuterRef("pk"))
        if is_restricted(user):  # It holds the text of its version, even once that is deleted.
            may_read = through(PromptVersion, "version_id") | Q(change__prompts={})
            rows = rows.filter(Q(Exists(results)) & may_read | Q(created_by=user.pk))
        return rows.exclude(Exists(results.exclude(through(ReplayResult, "pk"))))
    if rows.model is PromptVersion:
        return rows.filter(versions_for(visible_tenants(user))) if is_restricted(user) else rows
    if rows.model is NoticeDelivery:
        return rows.filter(through(Notice, "notice_id"))
    if rows.model is Notice and not is_restricted(user):
        return rows.filter(with_its_owner() | Q(run=None, conversation=None))
    if rows.model in (Message, Notice):
        return rows.filter(with_its_owner())
    return rows.filter(through(Run, "run_id"))
