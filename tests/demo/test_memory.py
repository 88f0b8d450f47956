"""Preferences and the knowledge base, with the stand-in as the model."""

import io
import re

import pytest
from django.core.management import call_command

from project.clinic.models import Doctor, Slot
from thena_django import remember
from thena_django.memory import MemoryScope, delete_entry, edit_entry
from thena_django.models import Conversation, Message, Run
from thena_django.testing import run_queued

from .helpers import ANA, BRUNO, booked, say, slot_at

pytestmark = pytest.mark.usefixtures("clinic", "stand_in")

MORNING, AFTERNOON = ["09:30", "10:30"], ["14:30", "16:00"]


def times(reply):
    return re.findall(r"\d\d:\d\d", reply)


def cited():
    return [each["title"] for each in Run.objects.latest("pk").citations]


def offered(phone=ANA):
    return times(say("Any times with the cardiologist tomorrow?", phone))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["I prefer mornings"], MORNING),
        (["Boa tarde! Prefiro de manhã"], MORNING),
        (["I prefer afternoons to mornings"], AFTERNOON),
        (["I prefer mornings", "Prefiro à tarde"], AFTERNOON),
        (["I prefer tomorrow morning"], MORNING + AFTERNOON),
        (["I never prefer mornings"], MORNING + AFTERNOON),
        (["I prefer mornings with Tanaka", "Forget my preferences"], MORNING + AFTERNOON),
    ],
)
def test_a_lasting_preference_shapes_later_offers(messages, expected):
    for message in messages:
        say(message)
    Message.objects.all().delete()  # So that only memory can know.
    assert offered() == expected


def test_a_preference_is_one_patients_and_yields_to_what_they_ask_for():
    assert say("I prefer afternoons with Dr. Lima").endswith("afternoons and Dr. Rafael Lima.")
    assert offered(BRUNO) == MORNING + AFTERNOON
    assert times(say("Anything tomorrow morning?")) == MORNING
    assert times(say("Anything tomorrow?")) == AFTERNOON
    say("1")
    assert booked() == [slot_at(1, "14:30", "Lima")]
    assert "Prefers" not in say("Which doctors do you have?")


def test_other_times_are_offered_when_no_preferred_one_is_free():
    say("I prefer afternoons")
    Slot.objects.filter(starts_at__time__gte="12:00").delete()
    assert offered() == MORNING


@pytest.mark.parametrize(
    ("question", "answer", "source"),
    [
        ("What are your prices?", "R$ 180", "Prices"),
        ("How much is an appointment with the cardiologist?", "R$ 320", "Prices"),
        ("How much is a blood test?", "R$ 70", "Prices"),
        ("Do you take my insurance?", "Vida Plena", "Prices"),
        ("Is there a fee to cancel?", "48 hours", "Policies"),
        ("What is your address?", "Aurora Boreal", "Policies"),
        ("Do I need to fast?", "8 hours", "Preparation"),
        ("How do I prepare for a skin check?", "make-up", "Preparation"),
        ("Quanto custa a consulta?", "R$ 180", "Preços"),
        ("Posso pagar com pix?", "três vezes", "Preços"),
        ("Qual a política de cancelamento?", "48 horas", "Regras"),
        ("Preciso de jejum?", "8 horas", "Preparo"),
        ("O que devo levar?", "documento", "Preparo"),
    ],
)
def test_a_question_is_answered_from_the_knowledge_base_with_its_source(question, answer, source):
    reply = say(question)
    assert answer in reply and cited() == [source]


def test_it_knows_what_staff_add_and_admits_what_it_does_not_know():
    assert say("Do you give vaccines?").startswith("I do not know")
    remember("We give flu vaccines on Fridays.", dataset="clinic", source="Front desk")
    assert say("Do you give vaccines?") == "We give flu vaccines on Fridays."
    assert cited() == ["Front desk"]


def test_it_knows_what_staff_write_about_a_doctor():
    assert "Dr. Yumi Tanaka: Treats" in say("Do you treat eczema?")
    doctor = Doctor.objects.get(name="Dr. Rafael Lima")
    doctor.about = "Fits pacemakers."
    doctor.save()
    run_queued()
    assert say("Do you fit pacemakers?").startswith("Dr. Rafael Lima: Fits pacemakers.")


def test_not_wanting_a_person_is_no_request_for_one():
    say("I don't want to talk to a person")
    assert not Conversation.objects.held().exists()


def test_seeding_again_keeps_what_staff_corrected():
    clinic = MemoryScope(dataset="clinic")
    edited, deleted = clinic.entries().order_by("pk")[:2]
    edit_entry(clinic, edited.pk, text="Corrected.")
    delete_entry(clinic, deleted.pk)
    before = set(clinic.entries().values_list("text", flat=True))
    call_command("seed_clinic", stdout=io.StringIO())
    assert set(clinic.entries().values_list("text", flat=True)) == before
