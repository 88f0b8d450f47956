"""A number passes from one person to another, and nothing of the first goes with it."""

import pytest

from tests.messaging.helpers import everything_stored, exchange, heard, post
from tests.messaging.payloads import ANA, ANA_ID, BIA, item, meta, text, upsert
from thena_django import erase, send
from thena_django.models import Conversation

T = 1_790_000_000


def moves_to_bias_number(at=T + 10, **ids):
    content = {"type": "user_changed_number", "wa_id": BIA} | ids
    return meta(item("system", content, user=None, at=at))


def test_a_move_with_no_notice_gives_up_the_old_number(evolution, model):
    exchange(upsert("my diagnosis", messageTimestamp=T))
    exchange(upsert("new phone", jid=f"{BIA}@s.whatsapp.net", messageTimestamp=T))
    assert heard(model) == ["my diagnosis", "new phone"]
    exchange(upsert("a stranger", alt=None, messageTimestamp=T))
    assert heard(model) == ["a stranger"]


def test_an_old_number_that_is_first_seen_late_is_given_up_too(cloud, model):
    exchange(meta(text("new phone", phone=BIA, at=T + 10)))
    exchange(meta(text("delivered late", at=T)))
    assert cloud.sent[-1].to != f"+{ANA}"
    exchange(meta(text("a stranger", user=None, at=T + 20)))
    assert heard(model) == ["a stranger"]
    exchange(meta(text("me again", phone=BIA, user=None, at=T + 30)))
    assert heard(model) == ["new phone", "delivered late", "me again"]


def test_a_contact_may_go_back_to_her_old_number(cloud, model):
    for seconds, phone in enumerate((ANA, BIA, ANA)):
        exchange(meta(text("Oi", phone=phone, at=T + seconds)))
    assert cloud.sent[-1].to == f"+{ANA}"
    exchange(meta(text("a stranger", phone=BIA, user=None, at=T + 20)))
    assert heard(model) == ["a stranger"]


@pytest.mark.parametrize("ids", [{}, {"user_id": "BR.9"}])
@pytest.mark.parametrize("bia_wrote", [True, False])
def test_a_move_does_not_bring_in_the_numbers_former_owner(cloud, model, ids, bia_wrote):
    if bia_wrote:
        exchange(meta(text("Bia's results", phone=BIA, user=None, at=T - 1000)))
    else:
        send("clinic", f"+{BIA}", "Bia's results")
    exchange(meta(text("before", at=T)))
    exchange(moves_to_bias_number(**ids))
    exchange(meta(text("after", phone=BIA, user="BR.9", at=T + 20)))
    assert heard(model) == ["before", "after"]
    assert Conversation.objects.order_by("pk").first().reply_to == ""


@pytest.mark.parametrize("site_wrote_first", [True, False])
def test_a_late_message_does_not_unite_two_owners(cloud, model, site_wrote_first):
    exchange(meta(text("my diagnosis", at=T)))
    exchange(moves_to_bias_number())
    if site_wrote_first:
        send("clinic", f"+{ANA}", "Welcome")
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    exchange(meta(text("delivered late", at=T + 5)))
    assert (heard(model), cloud.sent[-1].to) == (["my diagnosis", "delivered late"], f"+{BIA}")
    exchange(meta(text("again", user=None, at=T + 40)))
    assert heard(model)[-2:] == ["a stranger", "again"]
    assert "my diagnosis" not in repr(model.requests[-1].messages)


def test_a_late_first_message_is_not_answered_to_the_next_owner(cloud, model):
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    exchange(meta(text("my diagnosis", at=T)))
    assert (heard(model), cloud.sent[-1].to) == (["my diagnosis"], ANA_ID)


def test_a_late_notice_does_not_move_the_next_owner(cloud, model):
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    exchange(moves_to_bias_number())
    exchange(meta(text("new phone", phone=BIA, at=T + 40)))
    assert heard(model) == ["new phone"]


def test_after_a_late_notice_nothing_goes_to_the_old_number(cloud, model):
    exchange(meta(text("before", at=T)))
    session_id = Conversation.objects.get().session_id
    exchange(meta(text("early", phone=BIA, user=None, at=T + 20)))
    exchange(moves_to_bias_number())
    send("clinic", session_id, "Your results")
    exchange()
    assert (cloud.sent[-1].to, cloud.texts[-1]) == (f"+{BIA}", "Your results")


@pytest.mark.parametrize("bia_wrote", [True, False])
def test_a_move_with_no_notice_does_not_bring_in_the_former_owner(evolution, model, bia_wrote):
    jid = f"{BIA}@s.whatsapp.net"
    if bia_wrote:
        exchange(upsert("Bia's results", jid=jid, alt=None, messageTimestamp=T - 1000))
    else:
        send("clinic", f"+{BIA}", "Bia's results")
    exchange(upsert("before", messageTimestamp=T))
    exchange(upsert("after", jid=jid, messageTimestamp=T + 20))
    assert heard(model) == ["before", "after"]
    assert Conversation.objects.order_by("pk").first().reply_to == ""


def test_the_notice_of_someone_unknown_still_takes_the_number_from_its_former_owner(cloud, model):
    exchange(meta(text("Bia's results", phone=BIA, user=None, at=T - 1000)))
    exchange(moves_to_bias_number())
    exchange(meta(text("after", phone=BIA, user="BR.9", at=T + 20)))
    assert heard(model) == ["after"]


def test_a_first_message_that_comes_after_its_writers_move_is_answered_there(cloud, model):
    exchange(moves_to_bias_number())
    exchange(meta(text("my diagnosis", user=None, at=T)))
    assert [each.to for each in cloud.sent] == [f"+{BIA}"]


def test_a_late_message_with_only_a_phone_goes_to_whoever_had_it_then(cloud, model):
    exchange(meta(text("before", user=None, at=T)))
    exchange(moves_to_bias_number())
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    exchange(meta(text("my diagnosis", user=None, at=T + 5)))
    assert (heard(model), cloud.sent[-1].to) == (["before", "my diagnosis"], f"+{BIA}")


def test_a_late_message_does_not_take_a_number_that_the_site_wrote_to_first(cloud, model):
    send("clinic", f"+{ANA}", "Welcome")
    exchange(meta(text("a stranger", user="BR.9", at=T + 30)))
    exchange(meta(text("my diagnosis", at=T)))
    assert (heard(model), cloud.sent[-1].to) == (["my diagnosis"], ANA_ID)


def test_inboxes_and_tenants_share_no_history_and_no_move(cloud, model, configure, settings):
    inbox = settings.THENA["INBOXES"]["clinic"] | {"NUMBERS": {"2": {"TENANT": "south"}}}
    configure(INBOXES={"clinic": inbox, "lab": inbox})
    exchange(meta(text("to the clinic", at=T)), moves_to_bias_number())
    exchange(meta(text("to the south", at=T), number="2"))
    assert (heard(model), cloud.sent[-1].to) == (["to the south"], f"+{ANA}")
    post(meta(text("to the lab", at=T)), url="/thena/webhooks/lab/")
    exchange()
    assert (heard(model), cloud.sent[-1].to) == (["to the lab"], f"+{ANA}")


@pytest.mark.parametrize(
    ("phone", "gone", "kept"), [(ANA, "a stranger", "diagnosis"), (BIA, "diagnosis", "a stranger")]
)
def test_each_owner_of_a_number_is_erased_alone(cloud, model, phone, gone, kept):
    exchange(moves_to_bias_number())
    exchange(meta(text("a stranger", user=None, at=T + 30)))
    exchange(meta(text("my diagnosis", user=None, at=T)))
    erase(phone_number=f"+{phone}")
    assert (gone in everything_stored(), kept in everything_stored()) == (False, True)
