from datetime import timedelta

from django.utils import timezone

from project.clinic.models import Appointment, Slot
from thena_django import ambient, run

ANA, BRUNO = "+5511900000001", "+5511900000002"


def day(days_ahead):
    return timezone.localdate() + timedelta(days_ahead)


def slot_at(days_ahead, clock="09:00", doctor="Costa"):
    return Slot.objects.get(
        doctor__name__endswith=doctor, starts_at__date=day(days_ahead), starts_at__time=clock
    )


def as_patient(phone):
    return ambient(phone_number=phone)


def say(message, phone=ANA):
    return run("clinic", message, session_id=phone, phone_number=phone).reply


def booked(phone=ANA):
    return [each.slot for each in Appointment.objects.active().filter(patient__phone=phone)]
