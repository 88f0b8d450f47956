"""Refunds that the model asks for, and that a manager lowers as they approve them."""

import threading
import time
from functools import partial

from django.db import connection
from django.db.models import Q

from thena_django import RunHandle
from thena_django.models import Approval, Message

from .agents import APPROVED_AMOUNT
from .models import Effect
from .workload import patiently


def start_manager() -> None:
    threading.Thread(target=_approve_all, daemon=True).start()


def _approve_all() -> None:
    pending = Approval.objects.filter(status="pending").values_list("run_id", "call_id")
    while True:
        for run_id, call_id in patiently(lambda: list(pending.all())):
            edit = {"amount": APPROVED_AMOUNT}
            patiently(partial(RunHandle(run_id).approve, call_id, arguments=edit))
        connection.close()
        time.sleep(0.5)


def describe_approvals() -> dict[str, int]:
    return {
        "approvals that were edited": Approval.objects.filter(
            edited_arguments__isnull=False
        ).count()
    }


def find_wrong_refunds() -> dict[str, list[str]]:
    """A refund that ran twice is counted with the other tools."""
    refunds = Effect.objects.filter(tool__startswith="refund")
    paid = {each.message for each in refunds}
    results = Message.objects.filter(role="tool", name="refund", is_injected=False)
    # A kill may come between the commit that a tool has started and its effect.
    # The tool's own write may also meet the database's crash. Either way, the model is told.
    was_cut = Q(content__contains="is unknown") | Q(content__contains="with OperationalError")
    unknown = set(results.filter(was_cut).values_list("run_id", flat=True))
    return {
        "refunds paid with an amount that nobody approved": [
            str(each) for each in refunds.exclude(tool=f"refund of {APPROVED_AMOUNT}")
        ],
        "approved refunds that were dropped, or whose edit the model was not told": [
            *(
                str(each.arguments)
                for each in Approval.objects.filter(tool="refund")
                if each.arguments["message"] not in paid and each.run_id not in unknown
            ),
            *(each.content for each in results if f": {APPROVED_AMOUNT}}}" not in each.content),
        ],
    }
