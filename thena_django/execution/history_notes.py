"""What the history says of a run that someone aborted."""

from django.db.models import Max

from ..engine.state.transcript import CLOSING_NOTE
from ..models import Message, Run

ABORTED = (
    "The request above was aborted on purpose, and is closed. Do not carry it out or finish it "
    "unless the user asks again. What tools had already done stays done."
)


def mark_aborted(run: Run) -> None:
    """Keep later runs from taking up the request of a run that has just ended as aborted.

    A newer message or a takeover leaves it standing, for the next run or for staff to answer.
    """
    # From the rows: a worker's copy of a run is older than the request to abort it.
    said = Message.objects.filter(run_id=run.pk, run__end_cause="", conversation__isnull=False)
    if run.conversation_id and (exchange := said.aggregate(last=Max("exchange"))["last"]):
        Message.objects.create(
            run_id=run.pk,
            conversation_id=run.conversation_id,
            exchange=exchange,
            sequence=CLOSING_NOTE,
            role=Message.Role.SYSTEM,
            content=ABORTED,
            is_injected=True,
        )


def drop_closing_notes(run: Run) -> None:
    """A run that is retried has not ended after all."""
    run.messages.filter(sequence__startswith=CLOSING_NOTE).delete()
