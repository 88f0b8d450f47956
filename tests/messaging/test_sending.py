"""`send`: writing first."""

from datetime import date

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

from thena_django import InvalidInput, ambient, asend, send
from thena_django.messaging import afind_conversation, find_conversation, take_over
from thena_django.messaging.testing import aprocess_messages
from thena_django.models import Conversation, OutboundMessage

from .helpers import exchange, transcript
from .payloads import ANA, ANA_ID, BIA, meta, text
from .stand_ins import NUMBER, OTHER_NUMBER


def test_the_agent_knows_what_the_contact_is_answering(cloud, model):
    message = send("clinic", f"+{ANA}", "**Tomorrow** at 9?")
    exchange()
    exchange(meta(text("Yes")))
    assert cloud.texts[0] == "*Tomorrow* at 9?"
    assert [each.content for each in model.requests[0].messages[-2:]] == [message.content, "Yes"]
    assert message.deliveries.get().status == "sent"


def test_a_template_goes_with_its_parameters(cloud, settings, open_inbox):
    settings.LANGUAGE_CODE = "pt-br"
    open_inbox(cloud, DEBOUNCE_SECONDS=1)
    send("clinic", f"+{ANA}", template="reminder", params=["Ana\nLima", date(2027, 1, 5)])
    send("clinic", f"+{ANA}", "See you.", "reminder", {"who": "Ana", "hour": 9}, language="en")
    send("clinic", f"+{ANA}", template="unapproved")
    exchange()
    first, second = (each.body["template"] for each in cloud.sent)
    assert [each["language"]["code"] for each in (first, second)] == ["pt_BR", "en"]
    assert [p["text"] for p in first["components"][0]["parameters"]] == ["Ana Lima", "2027-01-05"]
    assert second["components"][0]["parameters"][1] == {
        "type": "text",
        "text": "9",
        "parameter_name": "hour",
    }
    assert transcript()[:2] == ['[Template reminder] ["Ana\\nLima", "2027-01-05"]', "See you."]
    assert OutboundMessage.objects.with_problem().get().error_code == "132001"


def test_a_service_with_no_templates_sends_the_text(evolution):
    send("clinic", f"+{ANA}", "See you.", template="reminder")
    with pytest.raises(InvalidInput, match="has no templates"):
        send("clinic", f"+{ANA}", template="reminder")
    exchange()
    assert [(each.to, each.text) for each in evolution.sent] == [(ANA, "See you.")]


def test_a_contact_is_reached_by_user_id_or_session(cloud):
    send("clinic", ANA_ID, "1")
    send("clinic", Conversation.objects.get().session_id, "2")
    exchange()
    assert [each.body["recipient"] for each in cloud.sent] == [ANA_ID] * 2


def test_a_rollback_or_a_repeated_key_sends_nothing(cloud):
    with transaction.atomic():
        send("clinic", f"+{ANA}", "never")
        transaction.set_rollback(True)
    for to in (ANA, ANA, BIA):
        send("clinic", f"+{to}", "once", idempotency_key="visit-7")
    exchange()
    assert sorted(each.to for each in cloud.sent) == [f"+{ANA}", f"+{BIA}"]


def test_the_number_to_write_from(cloud, model, open_inbox):
    open_inbox(cloud, {"phone_number_id": ""})
    with pytest.raises(InvalidInput, match="phone_number_id"):
        send("clinic", f"+{ANA}", "to a stranger")
    exchange(meta(text("Oi"), number=OTHER_NUMBER))
    send("clinic", f"+{ANA}", "the one that she knows")
    open_inbox(cloud)
    with ambient(session_id=Conversation.objects.get().session_id):
        send("clinic", f"+{BIA}", "that of the run")
    send("clinic", f"+{BIA}", "the default")
    send("clinic", f"+{BIA}", "the one given", business_id="3")
    exchange()
    assert [each.business_id for each in cloud.sent[1:]] == [OTHER_NUMBER] * 2 + [NUMBER, "3"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("clinik", f"+{ANA}", "Oi"), "Did you mean 'clinic'"),
        (("clinic", "", "Oi"), "country code"),
        (("clinic", "(51) 98765-4321", "Oi"), "country code"),
        (("clinic", ANA, "Oi"), "country code"),
        (("clinic", "021 98765-0001", "Oi"), "country code"),
        (("clinic", "120363000000000009@g.us", "Oi"), "country code"),
        (("clinic", None, "Oi"), "country code"),
        (("clinic", "clinic:nobody", "Oi"), "no such session"),
        (("clinic", f"+{ANA}"), "nothing to send"),
        (("clinic", f"+{ANA}", " "), "empty"),
        (("clinic", f"+{ANA}", "Oi", None, ["x"]), "Pass template="),
        (("clinic", f"+{ANA}", None, "reminder", "Ana"), "list or a dict"),
    ],
)
def test_bad_arguments_are_named(cloud, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        send(*arguments)
    assert not Conversation.objects.exists()


def test_a_session_is_reached_only_from_its_own_tenant(cloud, open_inbox):
    open_inbox(cloud, TENANT="north")
    session_id = send("clinic", ANA_ID, "1").conversation.session_id
    with ambient(tenant="south"), pytest.raises(InvalidInput, match="no such session"):
        send("clinic", session_id, "never")
    with ambient(tenant="north"):
        send("clinic", session_id, "2")
    exchange()
    assert cloud.texts == ["1", "2"]


async def test_from_async_code(transactional_db, cloud):
    await asend("clinic", f"+{ANA}", "Oi")
    await aprocess_messages(deliver=True)
    assert cloud.texts == ["Oi"]


def test_a_tenant_writes_from_its_own_number(cloud, open_inbox):
    open_inbox(cloud, TENANT="north", NUMBERS={"2": {"TENANT": "south"}})
    for tenant in ("north", "south"):
        with ambient(tenant=tenant):
            assert send("clinic", f"+{ANA}", "Reminder").conversation.tenant == tenant


@pytest.mark.parametrize("options", [{}, {"business_id": "2"}])
def test_a_phone_is_not_reached_through_another_tenants_number(cloud, open_inbox, options):
    open_inbox(cloud, TENANT="north")
    with ambient(tenant="south"), pytest.raises(InvalidInput, match="another tenant"):
        send("clinic", f"+{ANA}", "Reminder", **options)
    assert not Conversation.objects.exists()


def test_a_contacts_conversation_is_found_as_send_would_and_none_is_begun(cloud, model):
    assert find_conversation("clinic", f"+{ANA}") is None
    assert not Conversation.objects.exists()
    exchange(meta(text("by id", phone=None)))
    left = send("clinic", f"+{ANA}", "Booked").conversation
    exchange(meta(text("by both")))
    take_over(left)
    kept = Conversation.objects.get(continued_in=None)
    for contact in ("+55 21 8765-0001", ANA_ID, left.session_id, kept.session_id):
        found = find_conversation("clinic", contact)
        assert (found, found.is_held) == (kept, True)
    assert find_conversation("clinic", f"+{ANA}", business_id="3") is None
    assert find_conversation("clinic", "clinic:unknown") is None


def test_a_contact_whom_no_number_knows_has_no_conversation(cloud, open_inbox):
    open_inbox(cloud, {"phone_number_id": ""})
    assert async_to_sync(afind_conversation)("clinic", f"+{ANA}") is None
