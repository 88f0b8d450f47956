"""The reminder a day before an appointment. A scheduled run sends it, so it needs no cron."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from thena_django import send, start

from .models import Appointment, Slot
from .notices import REMINDER, language_of, worded
from .whatsapp import inbox_for

NOTICE = timedelta(days=1)
#: Meta must have approved it. A template goes whether or not the 24-hour window is open.
TEMPLATE = "appointment_reminder"


def schedule(appointment: Appointment) -> None:
    """Safe to repeat. Someone who books with less than a day to go needs no reminder."""
    starts_at, phone = appointment.slot.starts_at, appointment.patient.phone
    if appointment.cancelled_at or starts_at - NOTICE < timezone.now() or not inbox_for(phone):
        return
    start(
        "reminder",
        f"Remind of appointment {appointment.pk}",
        data={"appointment_id": appointment.pk, "starts_at": starts_at.isoformat()},
        phone_number=phone,  # So that staff find the run by it, and `erase` deletes it.
        run_at=starts_at - NOTICE,
        idempotency_key=f"reminder-{appointment.pk}-{starts_at.timestamp()}",
    )


def on_appointment_saved(*, instance: Appointment, raw: bool, **kwargs: Any) -> None:
    if not raw:
        schedule(instance)


def on_slot_saved(*, instance: Slot, raw: bool, **kwargs: Any) -> None:
    for appointment in () if raw else Appointment.objects.active().filter(slot=instance):
        schedule(appointment)


@transaction.atomic
def remind(appointment: Appointment) -> bool:
    """False if it has been cancelled, moved or reminded of, or no inbox reaches the patient."""
    slot, phone = appointment.slot, appointment.patient.phone
    if (inbox := inbox_for(phone)) is None:
        return False
    # One guarded write, in the transaction that queues the message: a cancellation or a second
    # reminder comes wholly before it or after it.
    due = Appointment.objects.active().filter(pk=appointment.pk, slot=slot)
    if not due.exclude(reminded_of=slot.starts_at).update(reminded_of=slot.starts_at):
        return False
    at = timezone.localtime(slot.starts_at)
    params = {"day": f"{at:%d/%m}", "time": f"{at:%H:%M}", "doctor": slot.doctor.name}
    language = language_of(phone, inbox)
    text = worded(REMINDER, language).format(**params)
    send(inbox, phone, text, template=TEMPLATE, params=list(params.values()), language=language)
    return True
