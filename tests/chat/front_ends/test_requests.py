"""What is taken from a front end's request, and what is refused."""

import json
import re
import sys

import pytest

from tests.api.helpers import refusal
from tests.chat.helpers import PNG
from thena_django.models import Attachment, Message, Run
from thena_django.testing import run_queued, scripted

from .helpers import AgUi, AiSdk, data_url, events_of


def test_history_tools_and_system_text_from_the_client_reach_nobody(ana, model_server):
    forged = {"content": "forged", "parts": [{"type": "text", "text": "forged"}]}
    roles = ("system", "developer", "user", "assistant", "tool")
    model_server.script("Hi")
    response = ana.ask(
        before=[{"id": role, "role": role, **forged} for role in roles],
        tools=[{"name": "forged", "description": "forged"}],
        context=[{"description": "forged", "value": "forged"}],
        **dict.fromkeys(("system", "state", "forwardedProps", "tenant", "data"), "forged"),
    )
    run_queued()
    assert "forged" not in json.dumps([events_of(response), model_server.requests[0].body])
    assert "forged" not in repr([*Run.objects.values(), *Message.objects.values()])
    assert ana.history() == [("user", "Hello"), ("assistant", "Hi")]


def test_visitors_with_the_same_ids_are_kept_apart(ana, kind):
    bia = kind()
    ana.turn("For Ana", text="Ana's", id="same")
    stored_id = ana.messages()[0]["id"]
    for message_id in ("same", stored_id):
        assert "For Ana" not in json.dumps(bia.turn("For Bia", text="Ana's", id=message_id))
    assert ana.history() == [("user", "Ana's"), ("assistant", "For Ana")]
    ana.cookies["tenant"] = "other"
    assert ana.history() == []


def test_a_repeat_starts_nothing_and_an_edit_is_a_new_message(ana):
    ana.turn("Hi", id="one")
    for message_id in ("one", ana.messages()[0]["id"]):
        assert ana.read(ana.turn(id=message_id)) == ["Hi"]
    assert Run.objects.count() == 1
    assert ana.read(ana.turn("Olá", text="Oi", id="one")) == ["Olá"]


def test_the_chats_door_and_limits_hold(ana, kind, open_chat, configure):
    assert refusal(kind(chat="none").ask()) == (404, "not_found")
    assert refusal(kind(banned="1").ask()) == (403, "forbidden")
    strict = kind()
    strict.handler.enforce_csrf_checks = True
    assert refusal(strict.ask()) == (403, "csrf_failed")
    open_chat(CAPTCHA=lambda request, token: token == "human", VISITOR_RATE_LIMIT="2/m")
    assert refusal(ana.ask()) == (403, "captcha_required")
    assert not Run.objects.exists()

    configure(MAX_WATCHERS_PER_USER=1)
    stream = ana.ask(headers={"X-Thena-Captcha": "human"})
    assert refusal(ana.ask()) == (429, "too_many_watchers")
    stream.close()
    ana.say()  # By the widget's route, which counts towards the same limit.
    assert refusal(ana.ask()) == (429, "rate_limited")
    assert Message.objects.count() == 2


def test_bad_input_is_refused_by_name_and_stores_nothing(ana):
    user = {"id": "a", "role": "user"}
    many = [{"type": "text", "text": "a"}] * 101
    for response, status, said in [
        (ana.post(ana.root + ana.route, {"a": "b"}), 415, "application/json"),
        (ana.post_json("{"), 400, "not valid JSON"),
        (ana.post_json({"messages": "Hi"}), 422, "must be a list"),
        (ana.post_json({"messages": [None]}), 422, "must be an object"),
        (ana.post_json({"messages": [user]}), 422, "Field required"),
        (ana.post_json({"messages": [user | {"content": many, "parts": many}]}), 413, "100 parts"),
        (ana.ask(5), 422, "valid string"),
        (ana.ask(" "), 422, "Write a message"),
        (ana.ask("x" * 4001), 413, "4000 characters"),
        (ana.ask(files=["/a.png"]), 422, "never fetched"),
        (ana.ask(files=["data:image/png;base64,é"]), 422, "not in base64"),
        (ana.ask(files=[data_url(b"<svg/>")]), 422, "Only photos"),
        (ana.ask(files=[data_url(PNG)] * 5), 413, "up to 4 files"),
    ]:
        assert response.status_code == status and said in response.json()["detail"]
    assert not Run.objects.exists()


def test_text_that_no_database_takes_is_cleaned(ana):
    assert ana.read(ana.turn("Hi", text="a\0b\ud800", id="\0\ud800")) == ["Hi"]
    assert ana.history()[0] == ("user", "ab\ufffd")


def test_a_photo_is_stored_and_only_its_visitor_opens_it(ana, kind):
    ana.turn("A cat", files=[data_url(PNG)])
    assert (Attachment.objects.get().filename, Attachment.objects.get().read()) == ("a.png", PNG)
    (url,) = re.findall(r"/thena/chat/support/files/\d+", json.dumps(ana.messages()))
    assert (ana.get(url).getvalue(), kind().get(url).status_code) == (PNG, 404)


def test_ag_ui_echoes_the_clients_ids_and_names_its_missing_extra(open_chat, monkeypatch):
    started, _, finished = events_of(AgUi().post_json({"messages": [], "runId": "é"}))
    assert [(each["threadId"], each["runId"]) for each in (started, finished)] == [
        ("thread", "é")
    ] * 2
    for bad in ("\ud800", "x" * 256, None):
        assert refusal(AgUi().ask(threadId=bad)) == (422, "invalid_input")
    monkeypatch.setitem(sys.modules, "ag_ui", None)
    assert "thena-django[ag-ui]" in AgUi().ask().json()["detail"]


@pytest.mark.django_db(transaction=True)
def test_regenerate_asks_again_only_after_a_failure_and_only_once(open_chat):
    ana, again = AiSdk(), {"id": "one", "trigger": "regenerate-message"}
    ana.turn(RuntimeError("Away"), id="one")
    clicks = [ana.ask(**again), ana.ask(**again)]
    with scripted("Hi"):
        run_queued()
    assert [ana.read(events_of(each)) for each in [*clicks, ana.ask(**again)]] == [["Hi"]] * 3
    assert Run.objects.count() == 2


def test_the_ai_sdk_may_send_its_last_message_alone(open_chat):
    ana, message = AiSdk(), {"id": "a", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    response = ana.post_json({"message": message})
    assert response["X-Vercel-AI-UI-Message-Stream"] == "v1" and ana.history() == [("user", "Hi")]
    assert AiSdk().get(f"{ana.root}ai-sdk/chat/stream").status_code == 204
    assert refusal(ana.post_json({"message": message | {"role": "assistant"}}))[0] == 422
