"""The checks of a decision that run the site's code, and so come before any lock."""

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied

from ...engine.support.values import clean_text
from ...models import Approval
from .edits import edited_arguments


def check_decision(
    run_id: UUID, call_id: str, by: Any, changes: object = None
) -> dict[str, Any] | None:
    """Raise if `by` may not decide, or not with these changes. Return the edited arguments."""
    if by is None and changes is None:
        return None
    same = Approval.objects.filter(run_id=run_id, call_id=clean_text(str(call_id)))
    if (approval := same.select_related("run__user").first()) is None:
        return None  # The decision itself will say what is missing.
    if by is not None and not approval.may_be_decided_by(by):
        raise PermissionDenied(f"Deciding this call takes the permission {approval.permission}.")
    if changes is None or approval.status != Approval.Status.PENDING:
        return None
    return edited_arguments(approval, changes)
