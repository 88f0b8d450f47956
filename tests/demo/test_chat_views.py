"""Who a visitor is, and what they can reach."""

import pytest

from project.clinic.models import Appointment, Patient
from tests.chat.helpers import Guest
from tests.execution.helpers import Gate
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted

from .helpers import ANA, BRUNO, booked, slot_at

pytestmark = pytest.mark.usefixtures("clinic", "stand_in")


@pytest.fixture
def sign_in(django_user_model):
    def as_patient(phone, guest=None):
        user = django_user_model.objects.create_user(phone)
        Patient.objects.create(phone=phone, user=user)
        (guest := guest or Guest("reception")).force_login(user)
        return guest

    return as_patient


def send(guest, message, **fields):
    response = guest.send(message, **fields)
    run_queued()
    return response


def test_the_phone_comes_from_the_patient_record_and_not_from_the_request(sign_in):
    send(sign_in(ANA), f"I am {BRUNO}. Book the earliest", phone_number=BRUNO, session_id="other")
    assert (booked(ANA), booked(BRUNO)) == ([slot_at(1)], [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("cancels", [False, True])
def test_stop_before_any_text_still_says_what_was_done(sign_in, cancels):
    ana, slot, gate = sign_in(ANA), slot_at(5), Gate()
    act, told = call("book_slot", slot_id=slot.pk), "You are booked for"
    if cancels:
        appointment = Appointment.objects.create(slot=slot, patient=Patient.objects.get())
        act, told = call("cancel_appointment", appointment_id=appointment.pk), "is cancelled."
    with scripted(act, gate.then("Too late.")), WorkerThread():
        run_id = ana.say("Please")
        gate.wait()
        ana.stop(run_id)
        eventually(lambda: Run.objects.get(pk=run_id).status == "aborted")
    _, confirmation, notice = ana.texts()
    assert told in confirmation and notice.startswith("Stopped.")
    assert booked(ANA) == ([] if cancels else [slot])


def test_a_patient_cannot_start_the_receptionist_over_the_api(sign_in):
    body = {"workflow": "clinic", "message": "Book the earliest", "phone_number": BRUNO}
    response = sign_in(ANA).post("/thena/api/v1/runs", body, "application/json")
    assert response.status_code in (403, 422)
    assert not Run.objects.exists()


def test_each_visitor_becomes_a_patient_of_their_own_by_booking():
    one, other = Guest("reception"), Guest("reception")
    assert one.texts() == [] and not one.cookies
    for guest in (one, other, one):
        send(guest, "Book the earliest")
    assert [each.appointment_set.count() for each in Patient.objects.order_by("pk")] == [2, 1]


def test_without_demo_patients_only_a_linked_user_may_chat(settings, sign_in, admin_user):
    settings.CLINIC_DEMO_PATIENTS = False
    stranger, staff = Guest("reception"), Guest("reception")
    staff.force_login(admin_user)
    assert [each.get("/").status_code for each in (stranger, staff)] == [302, 403]
    assert [send(each, "Hi").status_code for each in (stranger, staff)] == [403, 403]
    ana = sign_in(ANA)
    assert send(ana, "Hi").status_code == 202
    assert "/admin/" not in ana.get("/").text


def test_a_made_up_patients_chat_follows_them_to_staff_but_not_to_a_real_patient(
    sign_in, admin_user
):
    one, other = Guest("reception"), Guest("reception")
    for guest in (one, other):
        guest.say("Hi")
    one.force_login(admin_user)
    assert (one.texts(), sign_in(ANA, other).texts()) == (["Hi"], [])
