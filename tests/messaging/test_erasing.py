"""`erase`, pruning and the access policy cover what an inbox stores."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models.signals import pre_delete
from django.utils import timezone

from thena_django import erase, send, start
from thena_django.execution.retention.delete import delete_conversations
from thena_django.messaging import reply
from thena_django.messaging.inbound import route
from thena_django.models import (
    Attachment,
    Conversation,
    InboundMessage,
    Message,
    OutboundMessage,
    Run,
)
from thena_django.models.access import visible_to

from .helpers import WORKFLOW, everything_stored, exchange, post, transcript
from .payloads import ANA, ANA_ID, BIA, BIA_ID, item, meta, status, text
from .stand_ins import OTHER_NUMBER, meta_error

T = 1_790_000_000


@pytest.mark.parametrize("by", ["phone", "phone without its nine", "session"])
def test_erase_leaves_nothing_of_the_person(cloud, model, by):
    cloud.files["f1"] = b"private scan"
    exchange(meta(item("image", {"id": "f1", "caption": "private caption"})))
    session_id = Conversation.objects.get().session_id
    exchange(meta(text("Bia's words", phone=BIA, user=BIA_ID)))
    exchange(meta(text("private, with no id", id=None)))
    exchange(meta(status("wamid.foreign", "failed", 131026), key="statuses"))
    send("clinic", f"+{ANA}", "private and unsent")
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


@pytest.fixture
def recycled(cloud, model):
    """Ana has moved to another number, and her old one has a new owner."""
    exchange(meta(text("Ana's words", at=T)))
    exchange(meta(text("Ana has moved", phone=BIA, at=T + 10)))
    return lambda: meta(text("the stranger's words", user="BR.55", at=T + 20))


def test_erasing_a_recycled_number_spares_its_former_owner(recycled):
    exchange(recycled())
    erase(phone_number=ANA)
    assert transcript() == ["Ana's words", "Olá!", "Ana has moved", "Olá!"]
    assert "stranger" not in everything_stored()


@pytest.mark.parametrize("first", ["erased", "deleted"])
def test_erasing_a_number_whose_owner_is_gone_still_spares_the_former_owner(recycled, first):
    exchange(recycled())
    if first == "erased":
        erase(phone_number=ANA)
    else:
        delete_conversations(Conversation.objects.filter(phone_number=f"+{ANA}"))
    before = everything_stored()
    assert erase(phone_number=ANA) == {} and everything_stored() == before
    exchange(meta(text("Ana again", phone=BIA, at=T + 30)))
    assert transcript()[-2:] == ["Ana again", "Olá!"]
    erase(phone_number=BIA)
    assert not Conversation.objects.exists()


def test_erasing_twice_spares_a_contact_whose_run_was_given_the_number(cloud, model):
    exchange(meta(text("Bia's words", phone=BIA, user=BIA_ID)))
    start(WORKFLOW, "Oi", session_id=Conversation.objects.get().session_id, phone_number=f"+{ANA}")
    exchange(meta(text("Ana's words")))
    assert erase(phone_number=ANA)["thena_django.Conversation"] == 1
    assert erase(phone_number=ANA) == {}


def test_a_number_with_no_next_owner_still_finds_the_one_who_gave_it_up(recycled):
    erase(phone_number=ANA)
    assert not Conversation.objects.exists()


def test_erasing_the_former_owner_spares_the_next_ones_unsorted_message(recycled):
    post(recycled())
    erase(phone_number=BIA)
    exchange()
    assert transcript() == ["the stranger's words", "Olá!"]


def age_everything():
    long_ago = timezone.now() - timedelta(days=100)
    Run.objects.exclude(finished_at=None).update(finished_at=long_ago)
    Message.objects.update(created_at=long_ago)
    InboundMessage.objects.update(received_at=long_ago)
    Conversation.objects.update(last_active_at=long_ago)


def prune():
    call_command("thena_prune", days=90)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
def test_a_message_that_arrives_while_its_conversation_is_pruned_is_answered(
    transactional_db, cloud, model
):
    def arrive():
        post(meta(text("I am back")))
        route.route_next()
        connection.close()

    def meanwhile(**kwargs):
        with ThreadPoolExecutor() as pool:
            pool.submit(arrive).result()

    exchange(meta(text("Oi")))
    age_everything()
    pre_delete.connect(meanwhile, Conversation)
    try:
        prune()
    finally:
        pre_delete.disconnect(meanwhile, Conversation)
    exchange()
    assert transcript() == ["I am back", "Olá!"]


def test_pruning_takes_old_payloads_and_files_from_a_live_conversation(cloud, model):
    cloud.files["f1"] = b"scan"
    exchange(meta(item("image", {"id": "f1", "caption": "stale"})), b"stale and odd")
    reply(Conversation.objects.get(), "stale answer")
    exchange(meta(item("image", {"id": "f1", "caption": "stale, for staff"})))
    age_everything()
    exchange(meta(text("fresh")))
    prune()
    assert "stale" not in everything_stored()
    assert (transcript(), Attachment.objects.count()) == (["fresh"], 0)


def test_pruning_spares_what_is_still_on_its_way(cloud, model):
    cloud.faults.append(meta_error(130429))
    exchange(meta(text("Oi")))
    send("clinic", f"+{ANA}", "Reminder")
    post(meta(text("Oi", phone=BIA, user=BIA_ID)))
    age_everything()
    prune()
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
