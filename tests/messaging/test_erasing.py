"""`erase`, pruning and the access policy cover what an inbox stores."""

from datetime import timedelta

import pytest
from django.utils import timezone

from thena_django import erase, send
from thena_django.execution import pruning
from thena_django.execution.deleting import delete_conversations, delete_runs
from thena_django.messaging import reply
from thena_django.models import Attachment, Conversation, InboundMessage, Message, OutboundMessage
from thena_django.models.access import visible_to

from .helpers import everything_stored, exchange, post, transcript
from .payloads import ANA, ANA_ID, BIA, BIA_ID, item, meta, status, text
from .stand_ins import OTHER_NUMBER, meta_error


@pytest.mark.parametrize("by", ["phone", "phone without its nine", "session"])
def test_erase_leaves_nothing_of_the_person(cloud, model, by):
    cloud.files["f1"] = b"private scan"
    exchange(meta(item("image", {"id": "f1", "caption": "private caption"})))
    session_id = Conversation.objects.get().session_id
    exchange(meta(text("Bia's words", phone=BIA, user=BIA_ID)))
    exchange(meta(text("private, with no id", id=None)))
    exchange(meta(status("wamid.foreign", "failed", 131026), key="statuses"))
    send("clinic", ANA, "private and unsent")
    post(meta(text("private and unsorted", phone=None)))
    phone = {"phone": f"+{ANA}", "phone without its nine": "+55 21 8765-0001"}.get(by)
    erase(phone_number=phone) if phone else erase(session_id=session_id)
    stored = everything_stored()
    assert [each for each in ("private", ANA[-8:], ANA_ID, "'Ana'") if each in stored] == []
    assert (transcript(), Attachment.objects.count()) == (["Bia's words", "Olá!"], 0)


def test_erase_finds_a_contact_who_has_no_conversation_yet(cloud):
    post(meta(text("1"), text("2", phone=None), text("3", phone=BIA, user=BIA_ID)))
    assert erase(phone_number=ANA, tenant="other") == {}
    assert erase(phone_number=ANA) == {"thena_django.InboundMessage": 2}


def test_erase_follows_conversations_that_were_united(cloud, model):
    exchange(meta(text("by id", phone=None)))
    exchange(meta(text("by phone", user=None)))
    exchange(meta(text("by both")))
    erase(session_id=Conversation.objects.get(continued_in=None).session_id)
    assert not Conversation.objects.exists()


def prune(before):
    delete_runs(pruning.old_runs(before))
    for rows in pruning.old_loose_rows(before):
        pruning.delete_loose_rows(rows)
    delete_conversations(pruning.idle_conversations(before))


def test_pruning_takes_old_payloads_and_files_from_a_live_conversation(cloud, model):
    cloud.files["f1"] = b"scan"
    exchange(meta(item("image", {"id": "f1", "caption": "stale"})), b"stale and odd")
    reply(Conversation.objects.get(), "stale answer")
    exchange(meta(item("image", {"id": "f1", "caption": "stale, for staff"})))
    before = timezone.now()
    exchange(meta(text("fresh")))
    prune(before)
    assert "stale" not in everything_stored()
    assert (transcript(), Attachment.objects.count()) == (["fresh"], 0)


def test_pruning_spares_what_is_still_on_its_way(cloud, model):
    cloud.faults.append(meta_error(130429))
    exchange(meta(text("Oi")))
    send("clinic", ANA, "Reminder")
    post(meta(text("Oi", phone=BIA, user=BIA_ID)))
    prune(timezone.now() + timedelta(days=1))
    exchange()
    assert sorted(cloud.texts) == ["Olá!", "Olá!", "Reminder"]


def test_the_access_policy_covers_the_inboxs_rows(
    cloud, model, open_inbox, configure, nurse, admin_user
):
    open_inbox(cloud, NUMBERS={OTHER_NUMBER: {"TENANT": "north"}})
    exchange(meta(text("centre")), meta(text("north"), number=OTHER_NUMBER), b"odd")
    configure(ACCESS_POLICY=lambda user, rows: rows.filter(tenant="north"))
    assert [each.text for each in visible_to(nurse, InboundMessage.objects.all())] == ["north"]
    assert visible_to(admin_user, InboundMessage.objects.all()).count() == 2
    assert visible_to(nurse, OutboundMessage.objects.all()).get().conversation.tenant == "north"
    assert visible_to(nurse, Message.objects.all()).count() == 2
