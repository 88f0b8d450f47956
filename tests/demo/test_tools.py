import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import time, timedelta

import pytest
from django.db import IntegrityError, connection
from django.db.models.signals import pre_save
from django.utils import timezone

from project.clinic.agents.tools import (
    book_slot,
    cancel_appointment,
    list_free_slots,
    list_my_appointments,
)
from project.clinic.models import Appointment, Patient, Slot
from tests.support.model_server import call as wire_call
from tests.support.model_server import calls
from tests.support.needs import need_postgresql
from thena_django import ToolError, run, start
from thena_django.models import Approval, Message
from thena_django.testing import call, run_queued, scripted

from .helpers import ANA, BRUNO, as_patient, booked, day, slot_at

pytestmark = pytest.mark.usefixtures("clinic")


def book(slot, phone=ANA):
    with as_patient(phone):
        return book_slot(slot.pk)["appointment_id"]


def test_free_slots_are_narrowed_by_doctor_day_and_time():
    found = list_free_slots("dr. LIMA", day(3), time(10), time(15))
    assert [each["starts_at"] for each in found] == [f"{day(3)} 10:30", f"{day(3)} 14:30"]
    assert {each["doctor"] for each in list_free_slots("dermatology")} == {"Dr. Yumi Tanaka"}
    assert list_free_slots("Nobody") == []


def test_a_slot_is_free_until_booked_and_again_once_cancelled():
    slot = slot_at(1)
    appointment = book(slot)
    assert list_free_slots()[0]["slot_id"] != slot.pk
    with as_patient(ANA):
        assert cancel_appointment(appointment)["status"] == "cancelled"
        assert list_my_appointments() == []
    assert list_free_slots()[0]["slot_id"] == slot.pk
    book(slot, BRUNO)
    assert (booked(ANA), booked(BRUNO)) == ([], [slot])


def test_booking_or_cancelling_twice_does_it_once():
    appointment = book(slot_at(5))
    assert book(slot_at(5)) == appointment
    with as_patient(ANA):
        assert cancel_appointment(appointment) == cancel_appointment(appointment)
    assert Appointment.objects.count() == 1


def test_a_slot_that_has_passed_or_never_was_cannot_be_booked():
    past = Slot.objects.create(doctor=slot_at(1).doctor, starts_at=timezone.now() - timedelta(1))
    assert past.pk not in [each["slot_id"] for each in list_free_slots()]
    for slot_id in (past.pk, -1, 10**30):
        with as_patient(ANA), pytest.raises(ToolError, match="There is no slot"):
            book_slot(slot_id)


def test_a_patient_cannot_see_two_doctors_at_once():
    book(slot_at(1, "10:00", "Costa"))
    with pytest.raises(ToolError, match="already has an appointment at that time"):
        book(slot_at(1, "10:00", "Tanaka"))


def test_the_database_refuses_a_double_booking():
    book(slot_at(1))
    with pytest.raises(IntegrityError):
        Appointment.objects.create(slot=slot_at(1), patient=Patient.objects.create(phone=BRUNO))


def test_a_patient_can_neither_see_nor_cancel_another_patients_appointment():
    appointment = book(slot_at(1), BRUNO)
    with as_patient(ANA):
        assert list_my_appointments() == []
        with pytest.raises(ToolError, match=f"has no coming appointment {appointment}"):
            cancel_appointment(appointment)
    assert booked(BRUNO) == [slot_at(1)]


@pytest.mark.parametrize(
    "use", [lambda: book_slot(1), list_my_appointments, lambda: cancel_appointment(1)]
)
def test_a_run_with_no_phone_is_no_patient(use):
    with as_patient(""), pytest.raises(ToolError, match="phone number is hidden"):
        use()


def test_the_model_is_never_told_who_the_patient_is(model_server):
    model_server.script(
        calls(wire_call("book_slot", slot_id=slot_at(1).pk)),
        calls(wire_call("list_my_appointments")),
        "Booked.",
    )
    run("clinic", "Book it", phone_number=ANA, contact_name="Ana Souza")
    sent = json.dumps([request.body for request in model_server.requests])
    assert booked() == [slot_at(1)]
    assert Patient.objects.get().name == "Ana Souza"
    assert "Dr. Helena Costa" in sent
    assert "900000001" not in sent and "Souza" not in sent


@pytest.mark.parametrize(
    ("days_ahead", "owner", "written", "waits"),
    [
        (1, ANA, int, True),
        (1, ANA, "{}.0".format, True),
        (5, ANA, int, False),
        (1, BRUNO, int, False),
    ],
)
def test_only_a_late_cancellation_of_ones_own_waits_for_staff(days_ahead, owner, written, waits):
    appointment = book(slot_at(days_ahead), owner)
    with scripted(call(cancel_appointment, appointment_id=written(appointment)), "Done."):
        start("clinic", "Cancel it", phone_number=ANA)
        run_queued()
    assert Approval.objects.exists() == waits
    assert bool(booked(owner)) == (waits or owner == BRUNO)


@pytest.mark.django_db(transaction=True)
def test_of_two_patients_who_race_for_a_slot_one_is_told_that_it_is_taken(worker):
    slot, at_the_insert = slot_at(1), threading.Barrier(2)

    def meet(**kwargs):
        at_the_insert.wait(20)

    def answer(request):
        return "Done." if request.messages[-1].role == "tool" else call(book_slot, slot_id=slot.pk)

    if connection.vendor == "postgresql":  # SQLite lets only one writer come this far at a time.
        pre_save.connect(meet, Appointment)
    try:
        with scripted(default=answer):
            handles = [start("clinic", "Book", phone_number=phone) for phone in (ANA, BRUNO)]
            assert [handle.result(30).status for handle in handles] == ["completed"] * 2
    finally:
        pre_save.disconnect(meet, Appointment)
    winner, loser = Message.objects.filter(role="tool").order_by("is_error")
    assert loser.content == "That slot is taken. Offer another."
    assert Appointment.objects.get().patient.phone == winner.run.phone_number


@pytest.mark.django_db(transaction=True)
def test_two_calls_at_once_do_not_book_one_patient_with_two_doctors():
    need_postgresql()
    Patient.objects.create(phone=ANA)
    slots, together = (
        [slot_at(1, "10:00", name) for name in ("Costa", "Tanaka")],
        threading.Barrier(2),
    )

    def meet_at_the_lock(execute, sql, *rest):
        if "FOR UPDATE" in sql:
            together.wait(20)
        return execute(sql, *rest)

    def attempt(slot):
        try:
            with connection.execute_wrapper(meet_at_the_lock):
                return book(slot)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(attempt, each) for each in slots]]
    assert {type(error) for error in errors} == {type(None), ToolError}
    assert len(booked()) == 1
