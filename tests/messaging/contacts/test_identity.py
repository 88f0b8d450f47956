"""One person, one conversation, whichever ids the service gives; and never somebody else's."""

import pytest

from tests.messaging.helpers import exchange, heard
from tests.messaging.payloads import ANA, ANA_ID, ANA_LID, BIA, BIA_ID, item, meta, text, upsert
from thena_django import send
from thena_django.models import Conversation, Run
from thena_django.models.contact_columns import is_same_phone
from thena_django.testing import call

T = 1_790_000_000


def sessions():
    return [run.session_id for run in Run.objects.order_by("pk")]


def phones():
    return [run.phone_number for run in Run.objects.order_by("pk")]


def changed(kind, phone=None, **system):
    return meta(item("system", {"type": kind, **system}, phone=phone, user=None, at=T + 10))


def test_tools_get_the_phone_and_the_name(cloud, model):
    model.answers.append(call("who"))
    exchange(meta(text("Oi")))
    assert model.requests[-1].messages[-1].content == f"Ana <+{ANA}>"
    assert sessions()[0].startswith("clinic:")
    assert ANA not in sessions()[0]


def test_a_phone_may_appear_and_vanish(cloud, model):
    for phone in (None, ANA, None):
        exchange(meta(text("Oi", phone=phone)))
    assert len(set(sessions())) == 1
    assert phones() == ["", f"+{ANA}", f"+{ANA}"]
    assert [each.to for each in cloud.sent] == [ANA_ID, f"+{ANA}", ANA_ID]


def test_a_user_id_may_appear(cloud, model):
    for phone, user in ((ANA, None), (ANA, ANA_ID), (None, ANA_ID)):
        exchange(meta(text("Oi", phone=phone, user=user)))
    assert len(set(sessions())) == 1


def test_evolution_ids_are_read_by_their_suffix(evolution, model):
    jid = f"{ANA}@s.whatsapp.net"
    for one, other in (
        (ANA_LID, None),
        (ANA_LID, jid),
        (jid, jid),
        (f"{ANA}:7@s.whatsapp.net", None),
    ):
        exchange(upsert("Oi", jid=one, alt=other))
    assert len(set(sessions())) == 1
    assert phones() == ["", *[f"+{ANA}"] * 3]
    assert [each.to for each in evolution.sent] == [ANA_LID, jid, jid, jid]


def test_a_changed_user_id_keeps_the_conversation_and_drops_the_old_phone(cloud, model):
    exchange(meta(text("before", at=T)))
    exchange(changed("user_changed_user_id", user_id="BR.9", previous_user_id=ANA_ID))
    exchange(meta(text("after", phone=None, user="BR.9", at=T + 20)))
    assert heard(model) == ["before", "after"]
    assert (phones(), cloud.sent[-1].to) == ([f"+{ANA}", ""], "BR.9")


def test_a_changed_number_keeps_the_conversation_from_the_old_numbers_next_owner(cloud, model):
    exchange(meta(text("my diagnosis", at=T)))
    exchange(changed("user_changed_number", phone=ANA, wa_id=BIA))
    exchange(meta(text("new phone", phone=BIA, user="BR.9", at=T + 20)))
    exchange(meta(text("delivered late", at=T + 5)))
    assert heard(model) == ["my diagnosis", "new phone", "delivered late"]
    assert [each.to for each in cloud.sent[1:]] == [f"+{BIA}"] * 2
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    assert heard(model) == ["a stranger"]


def test_the_notice_of_a_change_may_come_after_the_new_id_has_written(cloud, model):
    exchange(meta(text("before", at=T)))
    exchange(meta(text("early", phone=BIA, user="BR.9", at=T + 20)))
    exchange(changed("user_changed_user_id", user_id="BR.9", previous_user_id=ANA_ID))
    exchange(meta(text("after", phone=BIA, user="BR.9", at=T + 30)))
    before, carried, after = heard(model)
    assert (before, "user: early" in carried, after) == ("before", True, "after")
    assert (sessions()[-1], cloud.sent[-1].to) == (sessions()[0], f"+{BIA}")


def test_a_recycled_phone_does_not_inherit_the_conversation(cloud, model):
    exchange(meta(text("my diagnosis", at=T)))
    exchange(meta(text("a stranger", user=BIA_ID, at=T + 20)))
    assert heard(model) == ["a stranger"]
    exchange(meta(text("delivered late", at=T + 5)))
    assert heard(model) == ["my diagnosis", "delivered late"]
    assert (phones()[-1], cloud.sent[-1].to) == ("", ANA_ID)


def test_two_chats_with_one_person_are_united(evolution, model):
    exchange(upsert("Oi", jid=ANA_LID, alt=None))
    send("clinic", f"+{ANA}", "Your visit is tomorrow.")
    exchange(upsert("I will come"))
    assert len(set(sessions())) == 1
    assert "Your visit is tomorrow." in heard(model)[1]
    assert (
        Conversation.objects.get(continued_in__isnull=False).continued_in.session_id
        == sessions()[0]
    )


@pytest.mark.parametrize(
    ("dialled", "given"),
    [
        ("+55 (41) 98765-0001", "554187650001"),
        ("+52 55 1234 0001", "5215512340001"),
        ("+54 11 1234 0001", "5491112340001"),
    ],
)
def test_a_line_has_two_spellings_and_replies_go_to_the_services(cloud, model, dialled, given):
    send("clinic", dialled, "Reminder")
    exchange()
    exchange(meta(text("Oi", phone=given)))
    send("clinic", dialled, "Another")
    exchange()
    assert Conversation.objects.get().phone_number == f"+{given}"
    assert is_same_phone(dialled, given)
    assert [each.to for each in cloud.sent[1:]] == [f"+{given}"] * 2


def test_a_brazilian_landline_is_not_the_mobile_with_a_nine_more(cloud, model):
    exchange(
        *(meta(text("Oi", phone=each, user=None)) for each in ("554133650001", "5541933650001"))
    )
    assert Conversation.objects.count() == 2
