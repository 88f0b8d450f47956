"""The receptionist's tools. None takes a patient: the model cannot choose whom it acts for."""

from datetime import date, datetime, time

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from thena_django import (
    ApprovalPolicy,
    Context,
    ToolCall,
    ToolError,
    confirm,
    current_name,
    current_phone,
    current_session,
    hand_off_expired,
    tool,
)
from thena_django.messaging import Choice, Menu, attach, withdraw_choices

from .. import reminders
from ..models import Appointment, AppointmentQuerySet, Patient, Slot
from ..notices import BOOKED, CANCELLED, language_of, worded
from ..phones import as_dialled
from ..whatsapp import inbox_of, shows_choices

MAX_SLOTS_LISTED = 5
NO_PHONE = (
    "This contact's phone number is hidden, and the clinic finds its patients by number. "
    "Apologise, explain that, and offer to pass them to the front desk."
)


@tool(idempotent=True, read_only=True)
def list_free_slots(
    doctor: str = "",
    day: date | None = None,
    from_time: time | None = None,
    to_time: time | None = None,
) -> list[dict[str, object]]:
    """List the earliest free slots. Give only what the patient asked for.

    Args:
        doctor: A doctor's name or a specialty.
        day: Such as 2030-01-31.
        from_time: The earliest start, such as 13:00.
        to_time: The latest start.
    """
    slots = Slot.objects.free().select_related("doctor")
    for word in doctor.split():
        slots = slots.filter(Q(doctor__name__icontains=word) | Q(doctor__specialty__icontains=word))
    if day:
        slots = slots.filter(starts_at__date=day)
    # A model may add a "Z" to a time that it means as the clinic's.
    if from_time:
        slots = slots.filter(starts_at__time__gte=from_time.replace(tzinfo=None))
    if to_time:
        slots = slots.filter(starts_at__time__lte=to_time.replace(tzinfo=None))
    listed = list(slots[:MAX_SLOTS_LISTED])
    _offer(listed)
    return [{"slot_id": slot.pk} | _describe_slot(slot) for slot in listed]


def _offer(slots: list[Slot]) -> None:
    """Have the reply carry these slots as a list to tap, in place of any before."""
    if not shows_choices(current_session()):
        return
    if slots:
        attach(Menu(map(_as_choice, slots)))
    else:
        withdraw_choices()


def _as_choice(slot: Slot) -> Choice:
    title = f"{timezone.localtime(slot.starts_at):%d/%m · %H:%M}"
    return Choice(title, f"slot-{slot.pk}", f"{slot.doctor.name}, {slot.doctor.specialty}"[:72])


@tool(idempotent=True)
def book_slot(slot_id: int) -> dict[str, object]:
    """Book a free slot for the patient who is writing."""
    phone = _own_phone()
    slot = Slot.objects.upcoming().select_related("doctor").filter(pk=slot_id).first()
    if slot is None:
        raise ToolError(f"There is no slot {slot_id} to come. List the free slots.")
    try:
        appointment = _book(slot, phone)
    except IntegrityError:
        # The constraint settles a race, where a check beforehand could not.
        raise ToolError("That slot is taken. Offer another.") from None
    _offer([])  # The choice is made.
    _confirm(BOOKED, appointment)
    return _describe(appointment)


@transaction.atomic
def _book(slot: Slot, phone: str) -> Appointment:
    # Locked, because the calls of one turn run at once and could each miss the other's booking.
    patient, _is_new = Patient.objects.select_for_update().get_or_create(
        phone=phone, defaults={"name": current_name()}
    )
    held = Appointment.objects.active().filter(patient=patient, slot__starts_at=slot.starts_at)
    if (appointment := held.first()) is None:
        return Appointment.objects.create(slot=slot, patient=patient)
    if appointment.slot != slot:
        raise ToolError("The patient already has an appointment at that time.")
    return appointment  # The same call again, as after a crash.


@tool(idempotent=True, read_only=True)
def list_my_appointments() -> list[dict[str, object]]:
    """List the coming appointments of the patient who is writing."""
    return [_describe(appointment) for appointment in _own_appointments().active()]


def _is_late(ctx: Context, call: ToolCall) -> bool:
    if not current_phone():
        return False  # The tool will say why it cannot.
    return _to_cancel(call).active().at_short_notice().exists()


def _describe_request(ctx: Context, call: ToolCall) -> str:
    slot = _to_cancel(call).get().slot
    when = date_format(timezone.localtime(slot.starts_at), "l d/m H:i")
    return _("Cancel %(doctor)s, %(when)s") % {"doctor": slot.doctor.name, "when": when}


def _link_to_appointment(ctx: Context, call: ToolCall) -> str:
    return reverse("admin:clinic_appointment_change", args=[call.arguments["appointment_id"]])


def _until_it_starts(ctx: Context, call: ToolCall) -> datetime | None:
    return _to_cancel(call).values_list("slot__starts_at", flat=True).first()


def _to_cancel(call: ToolCall) -> AppointmentQuerySet:
    return _own_appointments().filter(pk=call.arguments["appointment_id"])


LATE_CANCELLATION = ApprovalPolicy(
    when=_is_late,
    describe=_describe_request,
    link=_link_to_appointment,
    deadline=_until_it_starts,
    editable=False,
    outlives_messages=True,
    on_expiry=hand_off_expired,
)


@tool(idempotent=True, needs_approval=LATE_CANCELLATION)
def cancel_appointment(appointment_id: int) -> dict[str, object]:
    """Cancel one of the patient's appointments."""
    chosen = _own_appointments().filter(pk=appointment_id)
    chosen.cancel()
    if (appointment := chosen.first()) is None:
        # The same words whether it is another patient's or nobody's.
        raise ToolError(f"The patient has no coming appointment {appointment_id}.")
    _confirm(CANCELLED, appointment)
    return _describe(appointment)


def _confirm(notice: dict[str, str], appointment: Appointment) -> None:
    """The patient gets this if the run then ends or pauses before the model has answered."""
    text = worded(notice, language_of(current_phone(), inbox_of(current_session())))
    confirm(
        text.format(
            at=timezone.localtime(appointment.slot.starts_at), doctor=appointment.slot.doctor.name
        )
    )


@tool(idempotent=True)
def confirm_appointment(appointment_id: int) -> dict[str, object]:
    """Record that the patient will come to one of their appointments."""
    if (appointment := _own_appointments().active().filter(pk=appointment_id).first()) is None:
        raise ToolError(f"The patient has no coming appointment {appointment_id} that stands.")
    reminders.confirm(appointment)
    return _describe(appointment) | {"status": "confirmed"}


def _own_phone() -> str:
    if not (phone := current_phone()):
        raise ToolError(NO_PHONE)
    return as_dialled(phone)


def _own_appointments() -> AppointmentQuerySet:
    own = Appointment.objects.upcoming().filter(patient__phone=_own_phone())
    return own.select_related("slot__doctor")


def _describe(appointment: Appointment) -> dict[str, object]:
    status = "cancelled" if appointment.cancelled_at else "booked"
    return {"appointment_id": appointment.pk, "status": status} | _describe_slot(appointment.slot)


def _describe_slot(slot: Slot) -> dict[str, object]:
    starts_at = timezone.localtime(slot.starts_at)
    return {
        "doctor": slot.doctor.name,
        "specialty": slot.doctor.specialty,
        "weekday": f"{starts_at:%A}",
        "starts_at": f"{starts_at:%Y-%m-%d %H:%M}",
    }
