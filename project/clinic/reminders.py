"""The reminder a day before an appointment, and the patient's answer. A run waits for both."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from thena_django import send, send_event, start
from thena_django.models import Run

from .models import Appointment, Slot
from .notices import CANCELLED_BY_STAFF, REMINDER, language_of, worded
from .whatsapp import inbox_for

NOTICE = timedelta(days=1)
#: Meta must have approved these. A template goes whether or not the 24-hour window is open.
TEMPLATE = "appointment_reminder"
CANCELLED_TEMPLATE = "appointment_cancelled"
#: The event that the reminder's run waits for.
CONFIRMED = "confirmed"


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
        from_site=True,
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
    _write(inbox, appointment, TEMPLATE, REMINDER)
    return True


def runs_of(appointment: Appointment) -> list[UUID]:
    """The id of the unfinished reminder of the appointment at its present time, if there is one."""
    runs = Run.objects.filter(finished_at=None, workflow="reminder")
    return [
        run.pk
        for run in runs.filter(data__appointment_id=appointment.pk).only("data")
        if datetime.fromisoformat(run.data["starts_at"]) == appointment.slot.starts_at
    ]


@transaction.atomic
def confirm(appointment: Appointment) -> None:
    """Tell the reminder's run, which records it. Too early or too late for that, record it here."""
    run_ids = runs_of(appointment)
    sent = [send_event(CONFIRMED, {}, run_id=pk, idempotency_key=CONFIRMED) for pk in run_ids]
    if not any(each.run_id for each in sent):
        same = Appointment.objects.filter(pk=appointment.pk)
        same.update(confirmed_for=appointment.slot.starts_at)


def tell_of_cancellation(appointment: Appointment) -> bool:
    """For one that staff cancelled. False means that no inbox reaches the patient."""
    if inbox := inbox_for(appointment.patient.phone):
        _write(inbox, appointment, CANCELLED_TEMPLATE, CANCELLED_BY_STAFF)
    return bool(inbox)


def _write(inbox: str, appointment: Appointment, template: str, notice: dict[str, str]) -> None:
    slot, phone = appointment.slot, appointment.patient.phone
    at = timezone.localtime(slot.starts_at)
    params = {"day": f"{at:%d/%m}", "time": f"{at:%H:%M}", "doctor": slot.doctor.name}
    language = language_of(phone, inbox)
    text = worded(notice, language).format(**params)
    send(inbox, phone, text, template=template, params=list(params.values()), language=language)
