"""What is old enough to delete."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from ..models import Conversation, Run


def old_runs(before: datetime) -> QuerySet[Run]:
    return Run.objects.filter(finished_at__lt=before)


def idle_conversations(before: datetime) -> QuerySet[Conversation]:
    """Those with no message since `before`, and no run that is newer, unfinished or scheduled."""
    kept = Run.objects.filter(Q(finished_at=None) | Q(finished_at__gte=before))
    return Conversation.objects.filter(
        ~Exists(kept.filter(conversation=OuterRef("pk"))), last_active_at__lt=before
    )
