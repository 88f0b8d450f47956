"""What a contact on WhatsApp gets from a run that waits."""

import pytest

from tests.execution.helpers import workflow
from thena_django import Agent, RunHandle, sleep, start
from thena_django.chat.transcript import read_transcript
from thena_django.conf.chats import ChatSettings
from thena_django.messaging import Buttons, attach, hand_back, take_over
from thena_django.messaging.testing import process_messages, receive_text
from thena_django.models import Conversation, Message, Run
from thena_django.testing import run_queued, scripted


class Desk(Agent):
    pass


@pytest.fixture
def write(cloud, open_inbox):
    def write_to(*steps):
        workflow(*steps)
        open_inbox(cloud, WORKFLOW="desk", FALLBACK_REPLY="Sorry")
        receive_text("clinic", "Hi", phone_number="+5511987654321")

    return write_to


def sent(*, later=False):
    if later:
        run_queued(include_scheduled=True)
    return [each.text for each in process_messages()]


def fail(ctx):
    raise RuntimeError


@pytest.mark.parametrize(
    ("steps", "before", "after"),
    [
        ([Desk, sleep(60), Desk], ["One"], ["Two"]),
        ([Desk, sleep(0), Desk], ["One", "Two"], []),
        ([Desk, sleep(60)], ["One"], []),
        ([sleep(60), Desk], [], ["One"]),
        ([Desk, sleep(60), fail], ["One"], []),
        ([sleep(60), fail], [], ["Sorry"]),
    ],
)
def test_each_reply_reaches_the_contact_once(write, steps, before, after):
    write(*steps)
    with scripted("One", "Two"):
        assert (sent(), sent(later=True)) == (before, after)


def test_reply_before_a_wait_answers_a_contact_whom_staff_left_to_the_bot(write):
    write(Desk, sleep(60))
    with scripted(default="One"):
        sent()
        take_over(conversation := Conversation.objects.get())
        receive_text("clinic", "Anyone?", phone_number="+5511987654321")
        sent()
        hand_back(conversation)
        assert Conversation.objects.waiting().exists()
        receive_text("clinic", "Hello?", phone_number="+5511987654321")
        assert sent() == ["One"]
    assert not Conversation.objects.waiting().exists()


def test_stopping_it_does_not_send_its_reply_again(write):
    write(Desk, sleep(60), Desk)
    with scripted("One"):
        assert sent() == ["One"]
    assert RunHandle(Run.objects.get().pk).stop()
    assert sent() == []


def test_buttons_go_with_the_answer_of_their_own_side_of_the_wait(write):
    write(Desk, lambda ctx: attach(Buttons(["Yes"])), sleep(60), Desk)
    with scripted("Same", "Same"):
        assert (sent(), sent(later=True)) == (["Same"], ["Same"])
    answers = Message.objects.filter(role="assistant").in_order()
    assert [bool(each.choices) for each in answers] == [True, False]


@pytest.mark.parametrize("is_handed_back", [False, True])
def test_takeover_spares_it_and_withholds_only_what_it_says_during_one(write, is_handed_back):
    write(Desk, sleep(60), Desk)
    with scripted("One", "Two"):
        assert sent() == ["One"]
        RunHandle(Run.objects.get().pk).wake()
        take_over(conversation := Conversation.objects.get())
        if is_handed_back:
            hand_back(conversation)
        assert sent() == ["Two"] * is_handed_back
    assert Run.objects.get().status == "completed"
    told = Message.objects.for_contact().in_order().values_list("content", flat=True)
    assert list(told) == ["Hi", "One"] + ["Two"] * is_handed_back


@pytest.mark.parametrize("from_site", [False, True])
def test_takeover_that_finds_it_at_work_lets_its_steps_run(db, from_site):
    shown = []

    def look_at_web_chat(ctx):
        chat = read_transcript(ChatSettings(WORKFLOW="desk"), [Conversation.objects.get().pk])
        shown.append([item.text for item in chat.items if item.by == "bot"])

    waits = [] if from_site else [sleep(0)]
    workflow(*waits, lambda ctx: take_over("s1") and None, Desk, look_at_web_chat)
    handle = start("desk", "Order 7", session_id="s1", from_site=from_site)
    with scripted("It is on its way."):
        run_queued()
    assert (Run.objects.get().status, shown) == ("completed", [[]])
    assert handle.result().reply == ""
    assert Conversation.objects.waiting().exists() != from_site
