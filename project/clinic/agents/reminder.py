from dataclasses import dataclass
from datetime import datetime

from thena_django import Context, Workflow, context, register, step

from .. import reminders
from ..models import Appointment


@dataclass
class Visit:
    appointment_id: int
    #: When it was to start. If staff move it, another run is scheduled for the new time.
    starts_at: datetime


@step(idempotent=True)
def remind(ctx: Context) -> str:
    visit = context(Visit).data
    same = Appointment.objects.filter(pk=visit.appointment_id, slot__starts_at=visit.starts_at)
    if (appointment := same.upcoming().first()) and reminders.remind(appointment):
        return "Sent."
    return "Not sent: the appointment is cancelled, moved or past, or was reminded of already."


@register("reminder")
class Reminder(Workflow):
    """Reminds a patient of an appointment by WhatsApp. It calls no model."""

    data_class = Visit
    steps = [remind]
