from typing import Annotated

from pydantic import Field

from tests.execution.helpers import agent, said
from thena_django import ApprovalPolicy, confirm, start, tool, withdraw_request
from thena_django.models import Approval
from thena_django.testing import call, run_queued, scripted

REFUND = call("refund", order="A7", amount=91)


def shop(paid, registered_as="desk", hooks=None, **policy):
    @tool(needs_approval=ApprovalPolicy(**policy))
    def refund(order: str, amount: Annotated[int, Field(gt=0)], api_key: str = "") -> str:
        paid.append((order, amount, api_key) if api_key else (order, amount))
        confirm(f"We refunded {amount}.")
        return f"Refunded {amount}"

    return agent(registered_as, tools=[refund, withdraw_request], **hooks or {})


def ask(answer=REFUND, **options):
    """Return the handle of a run that waits, and its request."""
    with scripted(answer):
        handle = start("desk", "Refund me", **{"session_id": "s1"} | options)
        run_queued()
    return handle, Approval.objects.get(run=handle.run_id)


def go_on(*answers):
    """Let the runs go on, and return the last thing that the model read."""
    with scripted(*answers) as model:
        run_queued()
    return said(model.requests[-1])[-1][1]
