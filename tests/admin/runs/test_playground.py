from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.db import connection

from tests.admin.helpers import ADMIN, UPDATE, by_tenant, make_user, queued, text_of
from thena_django import start
from thena_django.messaging import hand_off
from thena_django.models import Conversation, Message, Run
from thena_django.testing import call, run_queued, scripted

PLAYGROUND = f"{ADMIN}/playground/"
FORM = {"workflow": "admin_desk", "message": "Hello", "contact_name": "Ana"}


def test_a_chat_keeps_its_contact_and_its_history(desk, boss):
    chat = desk.post(
        PLAYGROUND, FORM | {"phone_number": "+55 (11) 90-000", "data": '{"plan": 7}'}
    ).url
    desk.post(chat, {"message": "And Friday?"})
    with scripted("Hello, Ana.", call("look_up", query="Friday"), "It is free.") as model:
        run_queued()
    assert [m.content for m in model.requests[1].messages[1:]] == [
        "Hello",
        "Hello, Ana.",
        "And Friday?",
    ]
    assert "Friday for +551190000" in text_of(desk.get(chat))
    assert [(run.data, run.user) for run in Run.objects.all()] == [({"plan": 7}, boss)] * 2
    assert desk.post(PLAYGROUND, FORM).url != chat


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        ({"workflow": "nothing"}, "Select a valid choice."),
        ({"message": "  "}, "This field is required."),
        ({"message": "x" * 100_001}, "the limit is 100,000"),
        ({"data": "{nope"}, "Enter a valid JSON."),
        ({"data": "[" * 100_000}, "Enter a valid JSON."),
        ({"data": "9" * 5_000}, "Enter a valid JSON."),
        ({"data": "[1]"}, "data must be a dict"),
        ({"data": '{"a": NaN}'}, "not a finite number"),
        ({"tenant": "nowhere"}, "Select a valid choice."),
        ({"new_tenant": "a\x00"}, "Null characters"),
        ({"phone_number": "(11) 98765-4321"}, "Write it with + and the country code"),
    ],
)
def test_bad_input_is_explained_and_what_was_typed_is_kept(desk, wrong, problem):
    response = desk.post(PLAYGROUND, FORM | wrong)
    assert problem in text_of(response)
    assert b'value="Ana"' in response.content and wrong.get("data", "") in text_of(response)
    assert not Run.objects.exists()


def test_an_empty_follow_up_is_explained(desk):
    answer = desk.post(desk.post(PLAYGROUND, FORM).url, {"message": " "}, headers=UPDATE)
    assert answer.json() == {"level": "error", "text": "The message is empty."}


def test_no_run_starts_outside_the_users_tenant(client, db, configure):
    configure(ACCESS_POLICY=by_tenant)
    client.force_login(make_user("actor", "act_as", tenant="north"))
    assert "You have no access" in text_of(client.post(PLAYGROUND, FORM | {"new_tenant": "south"}))
    assert not Run.objects.exists() and not Conversation.objects.exists()


def test_a_chat_is_marked_and_is_no_waiting_contact(desk):
    chat = desk.post(PLAYGROUND, FORM).url
    conversation = Conversation.objects.get()
    with conversation.ambient():
        hand_off("Wants a person")
    desk.post(chat, {"message": "Anybody?"})
    start("admin_desk", "A reminder", session_id=conversation.session_id)
    assert [run.is_playground for run in Run.objects.all()] == [True] * 3
    assert not Conversation.objects.waiting().exists()
    assert "Ana" not in text_of(desk.get(f"{ADMIN}/inbox/"))
    for page in ("run", "conversation"):
        assert "Ana Playground" in text_of(desk.get(f"{ADMIN}/{page}/"))


def test_a_session_id_alone_does_not_hide_a_contact(db):
    assert not queued(session_id="playground:0123456789ab").is_playground
    assert Conversation.objects.real().exists()


def test_the_migration_marks_earlier_chats(db):
    chat, other = (queued(session_id=f"playground:{end}") for end in ("0123456789ab", "swings"))
    migration = import_module("thena_django.migrations.0006_playground_mark")
    migration.mark_earlier_chats(apps, SimpleNamespace(connection=connection))
    assert Run.objects.get(is_playground=True) == chat
    assert Conversation.objects.real().get() == other.conversation


def test_the_tenants_on_offer_are_those_within_reach(client, db, configure):
    configure(ACCESS_POLICY=by_tenant)
    queued(tenant="north"), queued(tenant="south", session_id="s1")
    client.force_login(make_user("actor", "act_as", tenant="north"))
    choices = client.get(PLAYGROUND).context["form"].fields["tenant"].choices
    assert choices == [("", "No tenant"), ("north", "north")]
    assert client.post(PLAYGROUND, FORM | {"tenant": "north"}).status_code == 302


def test_a_resubmitted_message_acts_once(desk):
    first = FORM | {"token": desk.get(PLAYGROUND).context["form"]["token"].value()}
    (chat,) = {desk.post(PLAYGROUND, first).url for _ in range(2)}
    for token, message in [("a", "Yes"), ("a", "Yes"), ("a", "No"), ("b", "Yes")]:
        desk.post(chat, {"token": token, "message": message})
    said = Message.objects.order_by("pk").values_list("content", flat=True)
    assert list(said) == ["Hello", "Yes", "No", "Yes"] and LogEntry.objects.count() == 4
    assert desk.post(PLAYGROUND, first | {"message": "Went back, and wrote this"}).url != chat


def test_playing_a_chat_gives_no_power_over_other_runs_or_approvals(client, db):
    client.force_login(make_user("actor", "act_as"))
    chat = client.post(PLAYGROUND, FORM).url
    with scripted(call("refund", amount=30)):
        run_queued()
    assert b"/approve/" not in client.get(chat).content
    assert client.post(f"{chat}{queued().pk}/abort/").status_code == 404
