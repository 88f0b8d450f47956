"""Answering and dismissing a missing answer, each with its log entry, as in `actions`."""

from typing import Any

from django.utils.translation import gettext as _

from ..db.transactions import writes
from ..memory import MemoryScope
from ..models import MissingAnswer
from ..models.access import visible_to
from . import actions, log

Status = MissingAnswer.Status


def answer(by: Any, missing: MissingAnswer, scope: MemoryScope, text: str, source: str) -> None:
    """Add an entry, and close the row and those of the same search."""
    # To store the same text again would reset its source and its expiry.
    if not scope.entries().unexpired().filter(text=text).exists():
        actions.add_memory(by, scope, text, "", source=source, expires=None)
    _close(by, missing, Status.ANSWERED, _("Add an answer"))
    if missing.dataset == scope.dataset:
        same = MissingAnswer.objects.filter(
            run__tenant=scope.tenant, dataset=scope.dataset, query__iexact=missing.query
        )
        writes(visible_to(by, same.filter(status=Status.OPEN)).update)(status=Status.ANSWERED)


def dismiss(by: Any, missing: MissingAnswer) -> bool:
    return missing.status == Status.OPEN and _close(by, missing, Status.DISMISSED, _("Dismiss"))


@writes
def _close(by: Any, missing: MissingAnswer, status: str, what: str) -> bool:
    same = MissingAnswer.objects.filter(pk=missing.pk, status=missing.status)
    if is_done := bool(same.update(status=status)):
        log.change(by, missing, what)
    return is_done
