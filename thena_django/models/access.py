"""`THENA["ACCESS_POLICY"]`: which rows a member of staff may reach."""

from typing import Any, TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet

from ..conf import get_settings, load
from .conversation import Conversation
from .memory_entry import MemoryEntry
from .message import Message
from .run import Run

RowsT = TypeVar("RowsT", bound=QuerySet[Any])


def visible_to(user: Any, rows: RowsT) -> RowsT:
    """The `rows` that the policy lets through. Permissions are for the caller to check.

    The policy is `function(user, queryset) -> queryset`. It is asked about runs, conversations
    and memory entries, which all have a `tenant`; other rows follow their run or conversation.
    """
    if (configured := get_settings().ACCESS_POLICY) is None:
        return rows
    if rows.model in (Run, Conversation, MemoryEntry):
        allowed: RowsT = load(configured, "THENA['ACCESS_POLICY']")(user, rows)
        return allowed
    by_run = Exists(visible_to(user, Run.objects.filter(pk=OuterRef("run_id"))))
    if rows.model is not Message:
        return rows.filter(by_run)
    conversation = Conversation.objects.filter(pk=OuterRef("conversation_id"))
    return rows.filter(by_run | Q(Exists(visible_to(user, conversation)), run=None))
