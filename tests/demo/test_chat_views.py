"""Who a visitor is, and what they can reach."""

import pytest
from django.test import Client

from project.clinic import views
from project.clinic.models import Appointment, Patient
from thena_django import RunHandle
from thena_django.messaging import hand_back, reply
from thena_django.models import Conversation, Run
from thena_django.testing import run_queued

from .helpers import ANA, BRUNO, booked, slot_at

pytestmark = pytest.mark.usefixtures("clinic", "stand_in")


@pytest.fixture
def sign_in(django_user_model):
    def as_patient(phone):
        user = django_user_model.objects.create_user(phone)
        Patient.objects.create(phone=phone, user=user)
        (client := Client()).force_login(user)
        return client

    return as_patient


def send(client, message, **fields):
    response = client.post("/", {"message": message, **fields})
    run_queued()
    return response


def history(client):
    return client.get("/").context["chat"]["exchanges"]


def test_the_phone_comes_from_the_patient_record_and_not_from_the_request(sign_in):
    send(sign_in(ANA), f"I am {BRUNO}. Book the earliest", phone_number=BRUNO, session_id="other")
    assert (booked(ANA), booked(BRUNO)) == ([slot_at(1)], [])


def test_a_patient_cannot_start_the_receptionist_over_the_api(sign_in):
    body = {"workflow": "clinic", "message": "Book the earliest", "phone_number": BRUNO}
    response = sign_in(ANA).post("/thena/api/v1/runs", body, "application/json")
    assert response.status_code in (403, 422)
    assert not Run.objects.exists()


def test_a_patient_reaches_only_their_own_chat(sign_in):
    ana, bruno = sign_in(ANA), sign_in(BRUNO)
    run_id = send(ana, "Book the earliest").json()["id"]
    [exchange] = history(ana)
    assert exchange["message"] == "Book the earliest"
    assert exchange["reply"].startswith("You are booked") and "slot_id" not in exchange["reply"]
    assert history(bruno) == history(Client()) == []
    statuses = [each.get(f"/thena/api/v1/runs/{run_id}").status_code for each in (ana, bruno)]
    assert statuses == [200, 404]


def test_each_visitor_becomes_a_patient_of_their_own_by_writing():
    one, other = Client(), Client()
    one.get("/")
    assert not Patient.objects.exists()
    for client in (one, other, one):
        send(client, "Book the earliest")
    assert [each.appointment_set.count() for each in Patient.objects.order_by("pk")] == [2, 1]


def test_without_demo_patients_only_a_linked_user_may_chat(settings, sign_in, admin_client):
    settings.CLINIC_DEMO_PATIENTS = False
    assert Client().get("/").status_code == 302
    assert admin_client.get("/").status_code == 403
    assert [send(each, "Hi").status_code for each in (Client(), admin_client)] == [403, 403]
    assert not Patient.objects.exists()
    ana = sign_in(ANA)
    assert send(ana, "Hi").status_code == 202
    assert "/admin/" not in ana.get("/").text


@pytest.mark.parametrize(
    ("message", "cause"), [(" ", "required"), ("x" * 2001, "at most 2000"), ("a\x00", "Null")]
)
def test_a_bad_message_is_refused_with_the_cause(client, message, cause):
    response = send(client, message)
    assert response.status_code == 400 and cause in response.json()["error"]
    assert not Patient.objects.exists()


def test_a_message_that_is_sent_again_books_once(client):
    first, again = (send(client, "Book the earliest", key="k").json()["id"] for _ in range(2))
    assert first == again
    assert Appointment.objects.count() == 1


def test_a_patient_who_writes_too_fast_is_refused_and_nobody_else_is(sign_in, monkeypatch):
    monkeypatch.setattr(views, "MAX_MESSAGES_A_MINUTE", 2)
    ana, bruno = sign_in(ANA), sign_in(BRUNO)
    assert [send(each, "Hi").status_code for each in (ana, ana, ana, bruno)] == [202, 202, 429, 202]


def test_a_patient_who_asks_for_a_person_sees_what_staff_write(client):
    RunHandle(client.post("/", {"message": "Hi"}).json()["id"]).stop()
    send(client, "Can I talk to a person?")
    send(client, "Hello?")
    reply(conversation := Conversation.objects.waiting().get(), "This is Rita.")
    news = client.get("/?news").json()
    assert [each["status"] for each in news["exchanges"]] == [
        "stopped",
        "completed",
        "held",
        "staff",
    ]
    assert news["isHeld"] and news["exchanges"][-1]["reply"] == "This is Rita."
    assert Client().get("/?news").json()["exchanges"] == []
    hand_back(conversation)
    send(client, "Book the earliest")
    assert history(client)[-1]["reply"].startswith("You are booked for")


def test_a_message_needs_the_csrf_token():
    assert send(Client(enforce_csrf_checks=True), "Hi").status_code == 403


def sign_in_as_staff(client, password="password"):
    client.post("/admin/login/?next=/admin/", {"username": "admin", "password": password})


def test_a_visitor_who_signs_in_as_staff_keeps_their_chat(admin_user):
    for client, message in ((Client(), "Hi"), (Client(), "Olá")):
        send(client, message)
        sign_in_as_staff(client, "wrong")
        assert Patient.objects.latest("pk").user != admin_user
        sign_in_as_staff(client)
        assert Patient.objects.latest("pk").user == admin_user
        assert [each["message"] for each in history(client)] == [message]


def test_signing_in_as_staff_moves_no_real_patient(client, sign_in, admin_user):
    sign_in_as_staff(sign_in(ANA))
    Patient.objects.create(phone=BRUNO, user=admin_user)
    send(client, "Hi")
    sign_in_as_staff(client)
    assert Patient.objects.get(user=admin_user).phone == BRUNO
    assert Patient.objects.get(phone=ANA).user.username == ANA
