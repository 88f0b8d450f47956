"""The clinic on its live inbox, with a loopback server in place of Meta's."""

from datetime import timedelta

import pytest

from project.clinic.models import Appointment, Patient
from thena_django import RunHandle, context, erase, start
from thena_django.messaging import hand_back, reply
from thena_django.messaging.testing import process_messages, receive_text
from thena_django.models import Approval, Conversation, Notice, OutboundMessage, Run, Wait
from thena_django.testing import call, run_queued, scripted

from .helpers import booked, day, slot_at

pytestmark = pytest.mark.usefixtures("clinic", "stand_in", "cloud")

DIALLED, AS_REPORTED = "+5511987654321", "+551187654321"


def write(*texts, phone=AS_REPORTED, **contact):
    for text in texts:
        receive_text("clinic", text, phone_number=phone, **contact)
    return "\n".join(each.text for each in process_messages())


def book(days_ahead=5, phone=DIALLED):
    patient = Patient.objects.create(phone=phone)
    return Appointment.objects.create(slot=slot_at(days_ahead), patient=patient)


def reminders_when_due():
    run_queued()
    run_queued(include_scheduled=True)
    assert not Run.objects.exclude(status__in=["completed", "waiting"]).exists()
    return [each.template["params"] for each in OutboundMessage.objects.all() if each.template]


def test_an_unknown_number_becomes_a_patient_by_booking():
    assert "You are booked for *" in write("Book the earliest", contact_name="Ana")
    assert list(Patient.objects.values_list("phone", "name")) == [(DIALLED, "Ana")]


def test_a_number_without_its_ninth_digit_is_the_patient_on_file():
    appointment = book()
    write("Book the earliest")
    assert write("Cancel the one on " + str(day(5))).startswith("I have cancelled")
    assert booked(DIALLED) == [slot_at(1)]
    assert Patient.objects.get() == appointment.patient


@pytest.mark.parametrize(
    ("text", "why"),
    [("Book the earliest", "number is hidden"), ("Quero cancelar", "número está oculto")],
)
def test_a_contact_with_no_number_is_told_why_that_stops_them(text, why):
    assert why in write(text, phone="", user_id="BR.1")
    assert not Patient.objects.exists()


def test_a_burst_is_read_as_a_whole():
    assert write("Hi", "I need the cardiologist", "tomorrow afternoon").count("Rafael Lima") == 2
    assert write("Oi!", "2").startswith("Sua consulta está marcada")
    assert booked(DIALLED) == [slot_at(1, "16:00", "Lima")]


def test_an_order_among_several_messages_is_confirmed_first():
    assert "Which one shall I book?" in write("Book the earliest", "Hmm, wait")
    assert not Appointment.objects.exists()


@pytest.mark.parametrize(
    ("text", "goodbye"),
    [("Can I speak to a person?", "front desk"), ("Quero falar com um atendente", "recepção")],
)
def test_a_patient_who_asks_for_a_person_gets_one_until_staff_hand_back(text, goodbye):
    assert goodbye in write(text)
    conversation = Conversation.objects.waiting().get()
    assert text in conversation.hold_reason
    reply(conversation, "Rita here.")
    assert write("Book the earliest") == "Rita here."
    hand_back(conversation)
    assert write("Thanks").startswith("You are welcome")
    assert not Appointment.objects.exists()


def test_a_late_cancellation_says_that_it_waits_for_staff():
    book(1)
    assert "the front desk has to approve" in write("Cancel my appointment")
    assert write("Ok thanks!").startswith("You are welcome")
    assert "already with the front desk" in write("Cancel my appointment")
    approval = Approval.objects.get()
    assert approval.description == f"Cancel Dr. Helena Costa, {day(1):%A %d/%m} 09:00"
    assert approval.link == f"/admin/clinic/appointment/{Appointment.objects.get().pk}/change/"
    assert approval.expires_at == slot_at(1).starts_at
    RunHandle(approval.run_id).approve(approval.call_id)
    assert write().startswith("I have cancelled")


def test_a_patient_can_take_a_late_cancellation_back():
    book(1)
    write("Cancel my appointment")
    assert write("Never mind") == "I have withdrawn the request."
    assert Approval.objects.get().is_withdrawn and booked(DIALLED)


def test_a_patient_learns_of_a_booking_and_a_cancellation_though_the_model_fails():
    when = f"{day(5):%d/%m} at 09:00 with Dr. Helena Costa"
    with scripted(call("book_slot", slot_id=slot_at(5).pk), RuntimeError()):
        assert write("Book it") == f"You are booked for {when}."
    cancel = call("cancel_appointment", appointment_id=Appointment.objects.get().pk)
    with scripted(cancel, RuntimeError()):
        assert write("Cancel it") == f"Your appointment on {when} is cancelled."


def test_an_aborted_request_for_a_person_is_not_carried_out_later():
    with scripted(lambda request: context().abort() and ""):
        write("I want to talk to a person")
    assert "R$" in write("What are your prices?")
    assert not Conversation.objects.get().is_held


def test_the_reminder_is_a_template_a_day_before_and_goes_once(cloud):
    appointment = book()
    appointment.save()
    assert process_messages(deliver=True) == []
    assert Wait.objects.get().due_at == slot_at(5).starts_at - timedelta(days=1)
    assert reminders_when_due() == [[f"{day(5):%d/%m}", "09:00", "Dr. Helena Costa"]]
    process_messages(deliver=True)
    [sent] = cloud.sent
    assert (sent.body["to"], sent.body["template"]["name"]) == (DIALLED, "appointment_reminder")


def test_a_reminder_that_the_first_release_scheduled_still_goes():
    starts_at = (appointment := book()).slot.starts_at
    Run.objects.all().delete()
    start(
        "reminder",
        f"Remind of appointment {appointment.pk}",
        data={"appointment_id": appointment.pk, "starts_at": starts_at.isoformat()},
        phone_number=DIALLED,
        run_at=starts_at - timedelta(days=1),
        idempotency_key=f"reminder-{appointment.pk}-{starts_at.timestamp()}",
    )
    appointment.save()
    run_queued(include_scheduled=True)
    assert (len(reminders_when_due()), Run.objects.count()) == (1, 1)


@pytest.mark.parametrize("answers", ["early", "in time", "late", "never"])
def test_the_answer_is_recorded_and_staff_are_told_if_none_came_in_time(answers):
    appointment = book()
    for moment in ("early", "in time", "late"):
        process_messages()
        if moment == answers:
            assert write("I will be there").startswith("Thank you. See you then")
        run_queued(include_scheduled=True)
    appointment.refresh_from_db()
    assert (appointment.confirmed_for is None) == (answers == "never")
    told = Notice.objects.filter(kind="site.unconfirmed")
    assert told.count() == (answers in ("late", "never"))
    assert not Run.objects.exclude(status="completed").exists()


def test_staff_who_cancel_in_the_admin_tell_the_patient_once(admin_client, cloud):
    first = book()
    second = Appointment.objects.create(slot=slot_at(6), patient=first.patient)
    for _ in range(2):
        chosen = {"action": "cancel", "_selected_action": first.pk}
        admin_client.post("/admin/clinic/appointment/", chosen)
        form = {"slot": second.slot_id, "patient": second.patient_id}
        form |= {"cancelled_at_0": day(0), "cancelled_at_1": "08:00"}
        admin_client.post(f"/admin/clinic/appointment/{second.pk}/change/", form)
    process_messages(deliver=True)
    assert [each.body["template"]["name"] for each in cloud.sent] == ["appointment_cancelled"] * 2
    assert f"appointment on {day(5):%d/%m} at 09:00" in OutboundMessage.objects.earliest("pk").text


def test_so_do_staff_who_delete_an_appointment_that_stands(admin_client, cloud):
    first = book()
    second, cancelled = (
        Appointment.objects.create(slot=slot_at(days), patient=first.patient) for days in (6, 7)
    )
    Appointment.objects.filter(pk=cancelled.pk).cancel()
    admin_client.post(f"/admin/clinic/appointment/{first.pk}/delete/", {"post": "yes"})
    chosen = {"action": "delete_selected", "_selected_action": [second.pk, cancelled.pk]}
    admin_client.post("/admin/clinic/appointment/", chosen | {"post": "yes"})
    process_messages(deliver=True)
    assert not Appointment.objects.exists()
    assert [each.body["template"]["name"] for each in cloud.sent] == ["appointment_cancelled"] * 2


def test_the_reminder_is_in_the_patients_language(cloud):
    patient = book().patient
    patient.language = "pt_BR"
    patient.save()
    reminders_when_due()
    process_messages(deliver=True)
    assert cloud.sent[0].body["template"]["language"] == {"code": "pt_BR"}
    assert Conversation.objects.get().messages.filter(content__startswith="Lembrete").exists()


def test_a_booking_in_the_chat_is_reminded_of_in_that_chat():
    write(f"Book {day(5)} at 9")
    assert len(reminders_when_due()) == 1
    assert Conversation.objects.count() == 1


def test_a_yes_after_a_reminder_does_not_take_up_an_old_offer():
    book()
    write("Is tomorrow at 9am free?")
    reminders_when_due()
    write("ok")
    assert booked(DIALLED) == [slot_at(5)]


def move_the_slot(appointment):
    appointment.slot.starts_at += timedelta(minutes=5)
    appointment.slot.save()


def move_the_appointment(appointment):
    appointment.slot = slot_at(6, "10:00")
    appointment.save()


@pytest.mark.parametrize(
    ("change", "times"),
    [
        (lambda _: Appointment.objects.cancel(), []),
        (Appointment.delete, []),
        (lambda _: erase(phone_number=DIALLED), []),
        (move_the_slot, ["09:05"]),
        (move_the_appointment, ["10:00"]),
    ],
)
def test_the_reminder_follows_what_became_of_the_appointment(change, times):
    change(book())
    assert [params[1] for params in reminders_when_due()] == times


def test_a_made_up_number_is_never_given_to_meta():
    book(phone="+550012345678901")
    assert reminders_when_due() == []
