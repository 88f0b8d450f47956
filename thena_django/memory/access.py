"""Whether `THENA["ACCESS_POLICY"]` lets a member of staff add to a scope."""

from typing import Any

from django.db import transaction

from ..db.transactions import writes
from ..models import Conversation, MemoryEntry
from ..models.access import visible_to
from .scope import MemoryScope


@writes
def may_write(user: Any, scope: MemoryScope) -> bool:
    """Return whether the policy lets the user add to the scope.

    A policy can judge only a stored row, so it is shown one, which is then taken back.
    """
    conversations = Conversation.objects.filter(tenant=scope.tenant, session_id=scope.session_id)
    conversation = visible_to(user, conversations).first() if scope.session_id else None
    if scope.session_id and conversation is None:
        return False
    with transaction.atomic():
        trial = MemoryEntry.objects.create(
            tenant=scope.tenant, conversation=conversation, dataset=scope.dataset
        )
        is_visible = visible_to(user, MemoryEntry.objects.filter(pk=trial.pk)).exists()
        transaction.set_rollback(True)
    return is_visible
