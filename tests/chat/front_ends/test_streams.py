"""What a front end is told of a run, however the run goes."""

import json
from datetime import timedelta
from itertools import islice

from django.contrib.auth.models import User
from django.utils import timezone

from tests.chat.helpers import PNG
from thena_django import Agent, Image, Workflow, confirm, register, start, tool
from thena_django.chat import runs
from thena_django.memory import cite
from thena_django.messaging import Buttons, Choice, attach, reply, take_over
from thena_django.models import Conversation, Message, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import events_of

SORRY = "Sorry, I could not answer that. Please try again in a moment."


def test_a_failure_is_told_in_plain_words_and_the_visitors_language(ana):
    events = ana.turn(RuntimeError("secret"))
    assert ana.read(events) == [f"error: {SORRY}"] and "secret" not in json.dumps(events)
    assert ana.history() == [("user", "Hello"), ("assistant", SORRY)]
    ana.route += "?language=pt-br"
    assert ana.read(ana.turn(RuntimeError()))[0].startswith("error: Desculpe")


def test_a_stream_ends_at_an_approval_and_tells_nothing_of_the_call(ana):
    events = ana.turn(call("refund", amount=4321))
    assert ana.read(events) == ["Waiting for someone on our team to approve this."]
    assert "refund" not in json.dumps(events) and '"amount' not in json.dumps(events)
    assert '"isActive": false' in json.dumps(events) and events[-1]["type"] in (
        "RUN_FINISHED",
        "finish",
    )


def test_a_stop_is_told(ana):
    response = ana.ask()
    ana.stop(Run.objects.get().pk)
    assert ana.read(events_of(response)) == ["Stopped. Anything that was already done stays done."]


def test_an_unstreamed_answer_comes_and_a_missing_one_is_told(ana, configure, open_chat):
    configure(RECORD_STEPS=False)
    assert ana.read(ana.turn("Hi")) == ["Hi"]
    configure(RECORD_STEPS=True)

    def say(ctx):
        return "An output, which is no reply"

    @register("fixed")
    class Fixed(Workflow):
        steps = [say]

    open_chat(WORKFLOW="fixed")
    assert ana.read(ana.turn()) == ["There is no reply to this message."]


def test_what_a_tool_confirmed_comes_before_the_failure(ana, open_chat):
    @register("booking")
    class Booking(Agent):
        tools = [tool(name="book")(lambda: confirm("You are booked."))]

    open_chat(WORKFLOW="booking")
    told = ana.read(ana.turn(call("book"), RuntimeError(), id="one"))
    assert told == ["You are booked.", "error: That much was done before something went wrong."]
    assert ana.read(ana.turn(id="one", trigger="regenerate-message")) == told
    assert Run.objects.count() == 1


def test_staff_answer_in_the_history(ana):
    ana.turn("Hi")
    take_over(conversation := Conversation.objects.get())
    assert ana.read(ana.turn(text="Anyone?")) == ["Someone from our team will answer you here."]
    reply(conversation, "Rita here")
    assert ana.history()[-2:] == [("user", "Anyone?"), ("assistant", "Rita here")]
    assert ana.messages()[-1]["metadata"] == {"by": "staff"}


def test_what_the_visitor_may_not_see_is_in_no_replay(ana):
    response = ana.ask()
    with scripted("Withheld words"):
        run_queued()
    Message.objects.filter(role="assistant").update(is_internal=True)
    conversation = Conversation.objects.get()
    conversation.add_note("A note for the model")
    later = timezone.now() + timedelta(days=1)
    start("api.chat", "A scheduled prompt", session_id=conversation.session_id, run_at=later)
    told = json.dumps([events_of(response), ana.messages()])
    assert not [word for word in ("Withheld", "A note", "scheduled") if word in told]


def test_buttons_and_files_come_without_the_agents_ids(ana, open_chat):
    @tool
    def offer() -> str:
        attach(Buttons([Choice("9:00", "slot-4")]), Image("image/png", PNG, "map.png"))
        return "Attached"

    @register("offering")
    class Offering(Agent):
        tools = [offer]

    open_chat(WORKFLOW="offering")
    for told in map(json.dumps, (ana.turn(call("offer"), "Choose"), ana.messages())):
        assert '"title": "9:00"' in told and "map.png" in told and "slot-4" not in told


def test_signing_out_ends_an_open_stream(ana):
    ana.force_login(User.objects.create(username="ana"))
    ana.turn("Hi")
    response = ana.ask()
    ana.logout()
    Run.objects.filter(finished_at=None).update(status="completed", finished_at=timezone.now())
    assert ana.read(events_of(response))[-1].startswith("error: You have signed in or out")


def test_an_outage_is_told_while_the_stream_waits(ana, monkeypatch):
    monkeypatch.setattr(runs, "KEEP_ALIVE_SECONDS", 0.01)
    response = ana.ask()
    Run.objects.update(parked_at=timezone.now())
    assert b"will take a little longer" in b"".join(islice(response.streaming_content, 3))
    response.close()


def test_citations_come_in_each_protocols_own_form(ana, open_chat):
    def markers():
        return cite("Prices", url="https://shop.example/p") + cite("Guide", page=3)

    @register("citing")
    class Citing(Agent):
        tools = [tool(markers, description="Look.")]

    open_chat(WORKFLOW="citing")
    events = ana.turn(call("markers"), f"Ten {markers()}.")
    assert ana.read(events) == ["Ten."]
    kinds = ["source-url", "source-document"] if ana.route == "ai-sdk" else ['"citations"']
    for told in map(json.dumps, (events, ana.messages())):
        assert all(each in told for each in (*kinds, "https://shop.example/p", "Guide, p. 3"))
        assert "cite:" not in told
