from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from thena_django import (
    Context,
    Workflow,
    notify_staff,
    register,
    route,
    sleep,
    step,
    wait_for_event,
)

from .. import reminders
from ..models import Appointment, AppointmentQuerySet

#: Staff hear of a silent patient this long before the appointment, in time to call.
LAST_CALL = timedelta(hours=4)


@dataclass
class Visit:
    appointment_id: int
    #: When it was to start. If staff move it, another run is started for the new time.
    starts_at: datetime

    def standing(self) -> AppointmentQuerySet:
        """The appointment, unless it is cancelled, moved or past."""
        same = Appointment.objects.filter(pk=self.appointment_id, slot__starts_at=self.starts_at)
        return same.active().upcoming()


def the_day_before(ctx: Context[Visit]) -> datetime:
    return ctx.data.starts_at - reminders.NOTICE


def last_call(ctx: Context[Visit]) -> datetime:
    # A reminder that went out late still leaves the patient some time to answer.
    return max(ctx.data.starts_at - LAST_CALL, timezone.now() + timedelta(minutes=30))


@step(idempotent=True)
def remind(ctx: Context[Visit]) -> str:
    if (appointment := ctx.data.standing().first()) and reminders.remind(appointment):
        return "Sent."
    return "Not sent: the appointment is cancelled, moved or past, or was reminded of already."


def is_answer_due(ctx: Context[Visit]) -> bool:
    starts_at = ctx.data.starts_at
    reminded = ctx.data.standing().filter(reminded_of=starts_at)
    return reminded.exclude(confirmed_for=starts_at).exists()


@step(idempotent=True)
def record_answer(ctx: Context[Visit]) -> str:
    visit = ctx.data
    if ctx.output is not None and visit.standing().update(confirmed_for=visit.starts_at):
        return "Confirmed."
    if not is_answer_due(ctx):
        return "Nothing to chase: the appointment is confirmed, cancelled, moved or past."
    notify_staff(
        f"The patient has not confirmed appointment {visit.appointment_id}, "
        f"on {timezone.localtime(visit.starts_at):%d/%m at %H:%M}.",
        topic="unconfirmed",
        key=ctx.run_id,
    )
    return "Not confirmed. Staff were told."


@register("reminder")
class Reminder(Workflow):
    """Reminds a patient of an appointment by WhatsApp, and awaits the answer. It calls no model."""

    data_class = Visit
    steps = [
        sleep(the_day_before),
        remind,
        route(
            is_answer_due,
            {True: [wait_for_event(reminders.CONFIRMED, timeout=last_call), record_answer]},
            default=[],
        ),
    ]
