"""What a visitor is shown, and what they are not."""

import gzip
import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.checks import run_checks
from django.core.exceptions import ImproperlyConfigured
from django.template import Context, Template
from django.utils import timezone

import thena_django
from tests.api.helpers import refusal
from thena_django import (
    Agent,
    ChatResponse,
    Image,
    ProviderError,
    Reasoning,
    RunHandle,
    Workflow,
    confirm,
    messaging,
    register,
    sleep,
    start,
    tool,
    transfer_to_human,
)
from thena_django.chat.markup import with_bold_closed
from thena_django.messaging import Choice, Menu, attach
from thena_django.models import Approval, Attachment, Conversation, Rating
from thena_django.testing import call, run_queued, scripted

from .helpers import PNG, Guest, photo


@tool
def secret_scan() -> dict:
    """Look."""
    return {"secret": Image("image/png", PNG, "secret.png")}


@tool
def times() -> str:
    """List."""
    attach(Menu([Choice("9:00", "secret-4", "Dr Reis")], label="Times"))
    return "secret"


@tool(needs_approval=True)
def secret_refund() -> str:
    """Refund."""
    return "secret"


@pytest.fixture
def ana(open_chat):
    @register("shop")
    class Shop(Agent):
        prompt = "A secret prompt."
        tools = [secret_scan, times, secret_refund, transfer_to_human]

    open_chat(WORKFLOW="shop")
    return Guest()


def exchange(guest, *answers, **fields):
    run_id = guest.say(**fields)
    with scripted(*answers):
        run_queued()
    return run_id


def test_no_tool_traffic_reasoning_error_or_message_of_the_site_leaves(ana):
    thought = ChatResponse("Done", reasoning=Reasoning(text="A secret thought"))
    exchange(ana, call(secret_scan), thought)
    exchange(ana, RuntimeError("A secret error"))
    (conversation := Conversation.objects.get()).add_note("A secret note")
    own = {"session_id": conversation.session_id}
    follow_up = start("shop", "A secret nudge", from_site=True, **own).run_id
    start("shop", "A secret for tomorrow", run_at=timezone.now() + timedelta(days=1), **own)
    assert ana.transcript()["awaited"] is None and ana.stop(follow_up).status_code == 404
    with scripted("Still there?"):
        run_queued()
    assert "secret" not in json.dumps(ana.transcript())
    assert [by for by, _ in ana.sees()] == ["visitor", "bot", "visitor", "notice", "bot"]
    assert ana.get(f"{ana.root}files/{Attachment.objects.get().pk}").status_code == 404


def test_markdown_can_neither_run_script_nor_load_an_image(ana):
    exchange(ana, "**Hi** <script>x</script> ![y](https://a.example/y.png) [z](javascript:z)")
    link = {"href": "https://a.example/y.png", "title": "https://a.example/y.png"}
    parts = [["strong", {}, "Hi"], " <script>x</script> ", ["a", link, "y"], " [z](javascript:z)"]
    assert ana.transcript()["items"][-1]["markup"] == [["p", {}, *parts], "\n"]


def test_a_draft_in_the_middle_of_bold_text_shows_no_stars():
    drafts = ["At **nine ", "At **nine*", "At **", "At **nine** sharp", "2**3", "**a\nb", "a"]
    closed = ["At **nine**", "At **nine**", "At ", *drafts[3:]]
    assert list(map(with_bold_closed, drafts)) == closed


def test_a_tap_reaches_the_agent_as_from_whatsapp(ana):
    exchange(ana, call(times), "Which?")
    offer = ana.transcript()["items"][-1]
    options = [{"title": "9:00", "description": "Dr Reis"}]
    assert offer["choices"] == {"kind": "menu", "label": "Times", "options": options}
    for place, status in (("1", 404), ("-1", 422), ("²", 422)):
        assert refusal(ana.send(option_of=offer["id"], option=place))[0] == status
    ana.say("Ignored", option_of=offer["id"], option=0)
    with scripted("Booked") as model:
        run_queued()
    said = "9:00\n[Chosen from a menu. Dr Reis; id: secret-4]"
    assert (model.requests[0].messages[-1].content, ana.texts()[-2]) == (said, "9:00")


@pytest.mark.parametrize(
    ("answers", "notice"),
    [
        ([ProviderError("Down.", transient=True)], "will take a little longer"),
        ([call(secret_refund)], "to approve this"),
        ([RuntimeError()], "could not answer"),
        ([ChatResponse("Take two", finish_reason="length", token_limit=2)], "cut short"),
    ],
)
def test_a_run_that_waits_or_ends_badly_says_so(ana, answers, notice):
    exchange(ana, *answers)
    by, text = ana.sees()[-1]
    assert by == "notice" and notice in text


def test_a_run_with_nothing_to_say_says_so_in_the_pages_language(open_chat):
    @register("quiet")
    class Quiet(Workflow):
        steps = [sleep(60)]

    open_chat(WORKFLOW="quiet")
    exchange(ana := Guest())
    assert "take a while" in ana.texts()[-1] and ana.transcript()["awaited"] is None
    run_queued(include_scheduled=True)
    assert ana.texts()[-1] == "There is no reply to this message."
    assert "sem resposta" in ana.transcript(language="pt-br")["items"][-1]["text"]


def test_the_notice_of_an_approval_gives_way_to_its_outcome(ana):
    run_id = exchange(ana, call(secret_refund))
    RunHandle(run_id).approve(Approval.objects.get().call_id)
    with scripted("Refunded"):
        run_queued()
    assert ana.texts() == ["Hello", "Refunded"]


def test_a_tools_confirmation_is_shown_when_the_run_then_fails(open_chat):
    @register("booking")
    class Booking(Agent):
        tools = [tool(name="book")(lambda: confirm("Booked for 9:00."))]

    open_chat(WORKFLOW="booking")
    exchange(ana := Guest(), call("book"), RuntimeError())
    assert ana.sees()[1] == ("bot", "Booked for 9:00.") and "try again" not in ana.texts()[2]


def test_a_tool_at_work_shows_in_the_sites_words_or_in_none(open_chat):
    ana, seen = Guest(), []

    @register("busy")
    class Busy(Agent):
        tools = [
            tool(name=name)(lambda: seen.append(ana.transcript()["activity"])) for name in "ab"
        ]

    open_chat(WORKFLOW="busy", ACTIVITIES={"a": "Looking"})
    exchange(ana, call("a"), call("b"), "Done")
    assert [*seen, ana.transcript()["activity"]] == ["Looking", "Working…", ""]


def test_a_follow_up_is_not_shown_over_staff(ana):
    exchange(ana, call(transfer_to_human, reason="secret"), "One moment")
    messaging.reply(conversation := Conversation.objects.get(), "Rita here")
    ana.say("Thanks")
    soon = {"run_at": timezone.now() + timedelta(hours=1), "from_site": True}
    start("shop", "Nudge", session_id=conversation.session_id, **soon)
    with scripted("Unwanted"):
        run_queued(include_scheduled=True)
    assert ana.sees()[1:] == [("bot", "One moment"), ("staff", "Rita here"), ("visitor", "Thanks")]
    assert ana.transcript()["is_held"]


def test_a_rating_is_stored_with_its_run_and_comes_back(ana, open_chat):
    run_id = exchange(ana, "Hi")
    assert ana.rate(run_id, value="down", comment="Curt").status_code == 200
    rating = {"run": run_id, "value": "down", "comment": "Curt"}
    assert ana.transcript()["items"][-1]["rating"] == rating
    assert refusal(ana.rate(run_id, value="sideways")) == (422, "invalid_input")
    open_chat(WORKFLOW="shop", RATINGS=False)
    assert ana.rate(run_id).status_code == 404 and "rating" not in ana.transcript()["items"][-1]
    assert Rating.objects.get().comment == "Curt"


def test_history_comes_by_the_page_and_only_when_it_has_changed(ana):
    for text in "abc":
        ana.say(text, files=[photo()])
    latest = ana.transcript(limit=2)
    assert [item["text"] for item in latest["items"]] == ["b", "c"] and latest["has_earlier"]
    assert "items" not in ana.transcript(limit=2, version=latest["version"])
    assert len(ana.transcript(version=latest["version"])["items"]) == 3


def test_the_tag_escapes_the_sites_texts_passes_the_nonce_and_is_small(open_chat):
    open_chat(GREETING="<b>Hi", TITLE='"<i>', SUGGESTIONS=["<u>"])
    html = Template('{% load thena %}{% thena_chat "support" %}').render(
        Context({"csp_nonce": "n"})
    )
    assert not any(each in html for each in ("<b>Hi", '"<i>', "<u>")) and "&lt;b&gt;Hi" in html
    assert html.count('nonce="n"') == 2
    files = (Path(thena_django.__file__).parent / "static/thena_django/chat").iterdir()
    parts = [html.encode(), *(each.read_bytes() for each in files)]
    assert sum(len(gzip.compress(each)) for each in parts) < 40_000
    with pytest.raises(ImproperlyConfigured, match="Did you mean 'support'"):
        Template('{% load thena %}{% thena_chat "suport" %}').render(Context())


def test_checks_find_a_chat_that_cannot_work(open_chat, settings):
    def found():
        messages = run_checks(tags=["thena_django"], include_deployment_checks=True)
        return sorted({each.id[-4:] for each in messages if each.id[-3] == "4"})

    assert found() == []
    open_chat(WORKFLOW="nothing", CAPTCHA=lambda request: True)
    settings.ROOT_URLCONF = "project.simulator.urls"
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert found() == ["E401", "E402", "W401", "W402"]
