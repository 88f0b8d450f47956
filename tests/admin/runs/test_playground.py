import pytest

from tests.admin.helpers import ADMIN, UPDATE, by_tenant, make_user, text_of
from thena_django.models import Conversation, Run
from thena_django.testing import call, run_queued, scripted

PLAYGROUND = f"{ADMIN}/playground/"
FORM = {"workflow": "admin_desk", "message": "Hello", "contact_name": "Ana"}


def test_a_chat_keeps_its_contact_and_its_history(desk, boss):
    chat = desk.post(PLAYGROUND, FORM | {"phone_number": "+551190000", "data": '{"plan": 7}'}).url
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
        ({"tenant": "a\x00"}, "Null characters"),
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
    assert "You have no access" in text_of(client.post(PLAYGROUND, FORM | {"tenant": "south"}))
    assert not Run.objects.exists() and not Conversation.objects.exists()
