"""Stores a run's requests for approval, in the commit that lets it wait."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ...conf import get_settings
from ...db.clock import as_stored
from ...engine.messages import ApprovalRequest
from ...models import Approval, Run


def store_requests(run: Run, requests: Sequence[ApprovalRequest], now: datetime) -> list[Approval]:
    return Approval.objects.bulk_create(
        Approval(
            run_id=run.pk,
            call_id=request.id,
            agent=request.agent,
            tool=request.name,
            arguments=request.arguments,
            tool_schema=request.tool_schema,
            description=request.description,
            link=request.link,
            permission=request.permission,
            outlives_messages=request.outlives_messages,
            expires_at=_expiry(request.deadline, now),
        )
        for request in requests
    )


def _expiry(deadline: timedelta | datetime | None, now: datetime) -> datetime:
    if isinstance(deadline, datetime):
        return as_stored(deadline.astimezone(UTC) if deadline.tzinfo else deadline)
    if deadline is None:
        return now + timedelta(seconds=get_settings().APPROVAL_SECONDS)
    return now + deadline
