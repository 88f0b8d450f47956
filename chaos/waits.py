"""Orders that sleep and wait for their payment, while their conversation goes on."""

import threading
import time

from django.db import connection

from thena_django.models import Event, Message, Run, Wait

from .agents import SLEEP_SECONDS
from .workload import Workload, patiently, pay


def start_payer() -> None:
    """Pay each order that is seen waiting. The workload pays the others before they get there."""
    threading.Thread(target=_pay_all, daemon=True).start()


def _pay_all() -> None:
    # Only once the second message is stored, so that the order is sure to see it.
    unpaid = Wait.objects.pending().filter(event_name="paid", run__conversation__runs__number__gt=1)
    while True:
        for session_id in patiently(lambda: list(unpaid.values_list("run__session_id", flat=True))):
            pay(session_id)
        connection.close()
        time.sleep(0.5)


def describe_waits(workload: Workload) -> dict[str, int]:
    return {"runs that slept and waited for an event": len(workload.orders)}


def find_wrong_waits(workload: Workload) -> dict[str, list[str]]:
    runs = {run.session_id: run for run in Run.objects.filter(pk__in=workload.orders.values())}
    done = {session: run.output for session, run in runs.items() if run.status == "completed"}
    events = Event.objects.values_list("session_id", "run__session_id")
    return {
        "waiting runs failed, lost or stuck": [
            f"{session}: {runs[session].status if session in runs else 'lost'}"
            for session in workload.orders.keys() - done.keys()
        ],
        "sleeps that ended early, or timeouts that were missed": [
            f"{session}: {output}"
            for session, output in done.items()
            if output["slept"] < SLEEP_SECONDS or not output["timed_out"]
        ],
        "events lost, doubled or given to another's run": [
            f"{session}: {output['paid']}"
            for session, output in done.items()
            if output["paid"] != session
            or list(events.filter(session_id=session)) != [(session,) * 2]
        ],
        "answers around a wait lost, doubled or out of order": [
            f"{session}: {said}" for session in done if (said := _said(session)) != _due(session)
        ],
    }


def _said(session_id: str) -> list[str]:
    whole = Message.objects.for_contact().filter(conversation__session_id=session_id)
    return list(whole.filter(is_partial=False).in_order().values_list("content", flat=True))


def _due(session_id: str) -> list[str]:
    """The model answers the last message that it sees, so the woken run shows that it saw m1."""
    first, second = f"{session_id}/m0", f"{session_id}/m1"
    return [first, f"Answer to {first}", second, *[f"Answer to {second}"] * 2]
