import time
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from tests.api.helpers import make_user, refusal
from thena_django import ProviderError, messaging
from thena_django.models import ChatCounter, Conversation, Run
from thena_django.testing import run_queued, scripted

from .helpers import PNG, ROOT, Guest, photo


def test_a_chat_is_closed_unless_configured_and_takes_no_forged_request(open_chat, configure):
    assert refusal(Guest("other").send()) == (404, "not_found")
    forged = Client(enforce_csrf_checks=True).post(f"{ROOT}support/messages", {"text": "Hi"})
    assert refusal(forged) == (403, "csrf_failed")
    assert refusal(Guest(banned="1").send()) == (403, "forbidden")
    configure(CHATS={})
    assert refusal(Guest().send()) == (404, "not_found")
    assert not (Conversation.objects.exists() or Session.objects.exists())


def test_a_visitor_has_a_rate_that_a_repeat_does_not_use_and_that_starts_again(open_chat):
    open_chat(VISITOR_RATE_LIMIT="2/m")
    ana = Guest()
    first = ana.say(key="a")
    ana.say()
    assert ana.say(key="a") == first
    assert refusal(refused := ana.send()) == (429, "rate_limited")
    assert 0 < int(refused["Retry-After"]) <= 60
    Guest().say()
    ChatCounter.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    ana.say()
    assert Run.objects.count() == 4


@pytest.mark.parametrize(
    ("proxies", "one", "same", "other"),
    [
        (0, ("192.0.2.1", "1.1.1.1"), ("::ffff:192.0.2.1", "2.2.2.2"), ("192.0.2.2", "1.1.1.1")),
        (0, ("2001:db8::1", ""), ("2001:db8::2", ""), ("2001:db8:0:1::1", "")),
        (1, ("", "192.0.2.1"), ("", "9.9.9.9, 192.0.2.1:4000"), ("", "192.0.2.1, 192.0.2.2")),
    ],
)
def test_new_cookies_and_forged_headers_do_not_lift_an_addresss_limit(
    open_chat, proxies, one, same, other
):
    open_chat(ADDRESS_RATE_LIMIT="1/h", TRUSTED_PROXIES=proxies)
    statuses = [
        Guest(address=address).send(headers={"X-Forwarded-For": forwarded}).status_code
        for address, forwarded in (one, same, other)
    ]
    assert statuses == [202, 429, 202]
    assert Session.objects.count() == 2


@pytest.mark.parametrize("ceiling", [{"MAX_DAILY_MESSAGES": 2}, {"MAX_DAILY_COST_USD": "0.5"}])
def test_the_daily_ceiling_closes_the_whole_chat_except_to_staff(open_chat, ceiling):
    open_chat(**ceiling)
    ana = Guest()
    ana.say()
    messaging.take_over(Conversation.objects.get())
    Guest(address="192.0.2.1", tenant="north").say()
    Run.objects.update(cost_usd="0.25")
    assert refusal(Guest(address="192.0.2.2").send()) == (429, "daily_limit")
    assert Conversation.objects.count() == 2
    ana.say("Are you there?")
    Guest("sales").say()


def test_messages_and_files_are_bounded_and_a_refusal_stores_nothing(open_chat):
    open_chat(MAX_MESSAGE_LENGTH=5, MAX_FILES=2, MAX_FILE_BYTES=250, MAX_DAILY_FILE_BYTES=300)
    ana = Guest()
    for fields, status in [
        ({"text": "Longer"}, 413),
        ({"text": " \0"}, 422),
        ({"files": [photo(), photo(), photo()]}, 413),
        ({"files": [photo(), photo(PNG * 2)]}, 413),
        ({"files": [photo(b"<svg onload=alert(1)>")]}, 422),
        ({"files": [photo(b"")]}, 422),
        ({"files": [photo(PNG * 6000)]}, 413),
    ]:
        assert refusal(ana.send(**fields))[0] == status, fields
    assert not Conversation.objects.exists()
    ana.say("", files=[photo(), photo()])
    assert refusal(Guest().send(files=[photo()])) == (429, "rate_limited")
    assert Conversation.objects.count() == 1


def test_the_captcha_is_asked_once_of_an_anonymous_visitor(open_chat):
    open_chat(CAPTCHA=lambda request, token: token == "solved" or {"success": False})
    ana, known = Guest(), Guest()
    assert refusal(ana.send()) == (403, "captcha_required")
    assert refusal(ana.send(headers={"X-Thena-Captcha": "guess"})) == (403, "captcha_required")
    assert not Conversation.objects.exists()
    ana.say(headers={"X-Thena-Captcha": "solved"})
    ana.say()
    known.force_login(make_user("known"))
    known.say()


@pytest.mark.parametrize(
    ("keys", "status"), [({}, "queued"), ({"OUTAGE_WAIT_SECONDS": 0}, "failed")]
)
def test_runs_wait_out_an_outage_by_default(open_chat, keys, status):
    open_chat(**keys)
    Guest().say()
    with scripted(default=ProviderError("Down.", transient=True)):
        run_queued()
    assert Run.objects.get().status == status


def test_reading_has_a_rate_by_every_route_and_sending_goes_on(open_chat, monkeypatch):
    open_chat(READ_RATE_LIMIT="2/m")
    ana, bia = Guest(), Guest()
    ana.say(), bia.say()
    ana.transcript(), ana.transcript()
    routes = ("transcript", "files/1", "ai-sdk/messages", "ai-sdk/chat/stream")
    refused = [ana.get(ana.root + route) for route in routes]
    refused += [ana.post(ana.root + each, {}, "application/json") for each in ("ag-ui", "ai-sdk")]
    assert {refusal(each) for each in refused} == {(429, "rate_limited")}
    assert ana.stop(ana.say()).status_code == 200 and bia.texts() == ["Hello"]
    later = time.monotonic() + 60
    monkeypatch.setattr("thena_django.chat.reading.monotonic", lambda: later)
    assert len(ana.texts()) == 3


def test_a_full_queue_is_told_in_plain_words(open_chat, configure):
    configure(MAX_QUEUED_RUNS=1)
    (ana := Guest()).say()
    assert refusal(refused := ana.send()) == (429, "queue_full")
    assert refused.json()["detail"] == "You have sent too many messages. Please try again later."


def test_a_site_without_the_csrf_middleware_can_be_written_to(open_chat, settings):
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "csrf" not in each]
    client = Client(enforce_csrf_checks=True)
    headers = {"X-CSRFToken": client.get(f"{ROOT}support/csrf").json()["token"]}
    assert client.post(f"{ROOT}support/messages", {"text": "Hi"}).status_code == 403
    assert (
        client.post(f"{ROOT}support/messages", {"text": "Hi"}, headers=headers).status_code == 202
    )
