"""The tool with which a contact takes back a request that outlives their messages."""

from ...db.transactions import writes
from ...engine.ambient import current_session, current_tenant
from ...engine.definition.tool import tool
from ...engine.errors import ToolError
from ...engine.support.values import clean_text
from ...engine.wording import Code
from ...models import Approval, Conversation
from .. import control
from ..waits.store import sessions_of


@tool(idempotent=True)
@writes
def withdraw_request(call_id: str) -> str:
    """Withdraw a request that still awaits a decision by staff, if the user no longer wants it.

    Args:
        call_id: The id under which the request is listed.
    """
    sessions = sessions_of(tenant := current_tenant(), current_session())
    conversations = Conversation.objects.filter(tenant=tenant, session_id__in=sessions)
    own = Approval.objects.filter(outlives_messages=True, run__conversation__in=conversations)
    # Some servers reuse ids, so an old request may have the same.
    if (approval := own.filter(call_id=clean_text(call_id)).order_by("pk").last()) is None:
        raise ToolError("This conversation has no request with that id.")
    withdrawn = (Approval.Status.REJECTED, Code.WITHDRAWN_UNDECIDED())
    control.decide(approval.run_id, approval.call_id, *withdrawn, None)
    approval.refresh_from_db()
    if not approval.is_withdrawn:
        raise ToolError(f"It is too late to withdraw it: the request was {approval.status}.")
    return "It is withdrawn, and will not be carried out."
