"""The simulator's views and its stand-in for the service, over real sockets."""

from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone
from pytest_django.live_server_helper import LiveServer

from project.clinic.models import Appointment, Patient
from project.simulator.models import Bubble
from thena_django import send
from thena_django.messaging import reply
from thena_django.messaging.testing import process_messages
from thena_django.models import Attachment, Conversation, OutboundMessage, Run
from thena_django.testing import run_queued

from .helpers import ANA, day, slot_at

pytestmark = pytest.mark.usefixtures("transactional_db", "clinic", "stand_in")


class Visitor:
    def __init__(self, port, contact):
        self.client, self.port, self.url = Client(), port, f"/simulator/{contact}/"
        self.client.get(self.url)

    def do(self, action, **fields):
        # The webhook goes to this port. The client would put 80 over one given to its constructor.
        response = self.client.post(self.url + action, fields, SERVER_PORT=self.port)
        process_messages(deliver=True)
        return response.json().get("error")

    @property
    def bubbles(self):
        return self.client.get(self.url + "screen").json()["bubbles"]


@pytest.fixture(scope="module")
def site_port(django_db_setup):
    server = LiveServer("127.0.0.1")
    yield urlsplit(server.url).port
    server.stop()


@pytest.fixture
def visit(site_port, simulator):
    return lambda contact="ana": Visitor(site_port, contact)


def test_a_visitor_sees_only_the_chat_of_their_own_contact(visit):
    one, other = visit(), visit()
    one.do("write", text="Book the earliest")
    assert [each["status"] for each in one.bubbles] == ["read", "sent"]
    assert other.bubbles == []
    assert one.client.get("/simulator/bruno/screen").json()["bubbles"] == []
    assert Client().get("/simulator/ana/screen").status_code == 403
    patient = Patient.objects.get()
    assert one.client.get(f"/simulator/{patient.phone[1:]}/screen").status_code == 404
    assert len(patient.phone) == len(Conversation.objects.get().phone_number) + 1


def test_a_reminder_tried_early_is_not_sent_again_and_its_button_works(visit):
    bruno = visit("bruno")
    assert "Book an appointment first" in bruno.do("remind")
    bruno.do("write", text=f"Book {day(5)} at 9")
    assert bruno.do("remind") is None
    assert "never sent twice" in bruno.do("remind")
    assert run_queued(include_scheduled=True)
    process_messages(deliver=True)
    [template] = [each for each in bruno.bubbles if each["kind"] == "template"]
    assert "no such button" in visit().do("press", id=template["id"], text="Cancel my appointment")
    bruno.do("press", id=template["id"], text="Cancel my appointment")
    assert not Appointment.objects.active().exists()
    bruno.do("write", text=f"Book {day(6)} at 9")
    bruno.do("press", id=template["id"], text="Cancel my appointment")
    assert Appointment.objects.active().get().slot == slot_at(6)


@pytest.mark.parametrize(
    ("language", "button", "confirmed", "refused"),
    [
        ("en_US", "I will be there", "See you then", "no longer booked"),
        ("pt_BR", "Estarei lá", "Até lá", "não está mais marcada"),
    ],
)
def test_i_will_be_there_is_answered_with_the_truth(visit, language, button, confirmed, refused):
    bruno = visit("bruno")
    for days_ahead in (5, 6):
        bruno.do("write", text=f"Book {day(days_ahead)} at 9")
    Patient.objects.update(language=language)
    bruno.do("remind")
    [template] = [each for each in bruno.bubbles if each["kind"] == "template"]
    bruno.do("press", id=template["id"], text=button)
    assert confirmed in bruno.bubbles[-1]["text"]
    assert Run.objects.get(workflow="reminder", status="completed").output == "Confirmed."
    Appointment.objects.filter(slot=slot_at(5)).cancel()
    bruno.do("press", id=template["id"], text=button)
    assert refused in bruno.bubbles[-1]["text"]
    assert Appointment.objects.active().get().confirmed_for is None


def test_a_hidden_number_a_location_and_a_voice_note_are_answered(visit):
    clara = visit("clara")
    clara.do("location")
    clara.do("voice")
    clara.do("write", text="Book the earliest")
    location, voice, booking = (each["text"] for each in clara.bubbles[1::2])
    assert "the location" in location and "cannot listen" in voice and "is hidden" in booking
    assert bytes(Attachment.objects.get().content).startswith(b"RIFF")
    clara.do("read")
    assert set(OutboundMessage.objects.values_list("status", flat=True)) == {"read"}


def test_the_stand_in_refuses_what_meta_would_and_real_numbers(visit):
    visit().do("write", text="Hi")
    Bubble.objects.update(sent_at=timezone.now() - timedelta(hours=25))
    conversation = Conversation.objects.get()
    reply(conversation, "Too late for free text.")
    send("simulator", conversation.session_id, template="unheard_of")
    send("simulator", conversation.session_id, template="appointment_reminder", params=["One"])
    send("simulator", ANA, "Hello")
    process_messages(deliver=True)
    codes = OutboundMessage.objects.with_problem().order_by("pk").values_list("error_code")
    assert [code for (code,) in codes] == ["131047", "132001", "132000", "131030"]


def test_a_real_patients_reminder_never_goes_to_the_simulator(visit):
    Appointment.objects.create(slot=slot_at(5), patient=Patient.objects.create(phone=ANA))
    assert run_queued(include_scheduled=True) == []


def test_a_message_that_is_not_taken_says_why_and_leaves_no_bubble(visit, configure):
    ana = visit()
    assert "required" in ana.do("write", text=" ")
    assert "at most 4096" in ana.do("write", text="x" * 4097)
    configure(INBOXES={})
    assert "did not take it (404)" in ana.do("write", text="Hi")
    assert ana.bubbles == []
