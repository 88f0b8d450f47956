"""Verify, store, acknowledge."""

import pytest
from django.db import OperationalError, connections
from django.db.models import QuerySet

from tests.messaging.helpers import URL, everything_stored, exchange, heard, post
from tests.messaging.payloads import (
    ANA,
    BIA,
    BIA_ID,
    batch,
    change,
    credentials,
    encode,
    event,
    item,
    meta,
    text,
    upsert,
)
from tests.messaging.stand_ins import API_KEY, NUMBER, OTHER_NUMBER, VERIFY_TOKEN
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, InboundMessage, Run


def test_meta_verifies_the_url(cloud, client):
    query = {"hub.mode": "subscribe", "hub.verify_token": VERIFY_TOKEN, "hub.challenge": "<b>7"}
    response = client.get(URL, query)
    assert (response.content, response["Content-Type"]) == (b"<b>7", "text/plain")
    assert client.get(URL, query | {"hub.verify_token": "não"}).status_code == 403
    assert client.get(URL).status_code == 403


@pytest.mark.parametrize("service", ["cloud", "evolution"])
@pytest.mark.parametrize("given", [None, "", "sha256=00", "é"])
def test_a_wrong_signature_or_secret_stores_nothing(request, service, given):
    request.getfixturevalue(service)
    headers = {} if given is None else dict.fromkeys(credentials(b""), given)
    post(meta(text("Oi")), headers=headers, expect=403)
    assert not InboundMessage.objects.exists()


def test_the_signature_covers_the_exact_bytes(cloud):
    body = encode(meta(text("Oi")))
    post(body + b" ", headers=credentials(body), expect=403)


def test_an_inbox_with_no_secret_refuses_everything(evolution, open_inbox):
    open_inbox(evolution, {"webhook_secret": None})
    post(upsert("Oi"), headers={"X-Webhook-Secret": ""}, expect=403)


def test_the_webhook_only_stores(cloud):
    post(meta(text("Oi")))
    assert InboundMessage.objects.get().text == "Oi"
    assert not Run.objects.exists()
    assert cloud.paths == []


def test_every_message_of_every_entry_is_answered_from_its_number(cloud, model, open_inbox):
    open_inbox(
        cloud, TENANT="centre", NUMBERS={OTHER_NUMBER: {"TENANT": "north", "DATA": {"a": 1}}}
    )
    first = [change(text("1"), text("2", phone=BIA, user=BIA_ID)), change(text("3"))]
    exchange(batch(first, [change(text("4"), number=OTHER_NUMBER)]))
    runs = {
        (run.tenant, run.contact_name, *run.data): [m.content for m in run.messages.in_order()]
        for run in Run.objects.all()
    }
    assert runs == {
        ("centre", "Ana"): ["1", "3", "Olá!"],
        ("centre", "Bia"): ["2", "Olá!"],
        ("north", "Ana", "a"): ["4", "Olá!"],
    }
    assert sorted((each.business_id, each.to) for each in cloud.sent) == [
        (NUMBER, f"+{ANA}"),
        (NUMBER, f"+{BIA}"),
        (OTHER_NUMBER, f"+{ANA}"),
    ]


def test_a_repeated_webhook_is_dropped_before_and_after_the_reply(cloud, model):
    body = meta(text("Oi"))
    exchange(body, body)
    exchange(body)
    assert (heard(model), cloud.texts) == (["Oi"], ["Olá!"])


def test_a_burst_is_read_in_the_order_written(cloud, model):
    exchange(*(meta(text(f"at {at}", at=1_800_000_000 + at)) for at in (2, 0, 1)))
    assert (heard(model), cloud.texts) == (["at 0", "at 1", "at 2"], ["Olá!"])


def test_broken_items_are_recorded_and_good_ones_kept(cloud, model):
    unknown = {"field": "account_alerts", "value": {"alert": "x"}}
    nobodys = text("lost", phone=None, user=None)
    exchange(batch([change(7, nobodys, text("Oi")), unknown], None))
    assert heard(model) == ["Oi"]
    odd = InboundMessage.objects.with_problem().order_by("pk")
    assert [each.kind for each in odd] == ["odd"] * 4
    assert "lost" in odd[1].payload
    assert "account_alerts" in odd[2].problem


@pytest.mark.parametrize("service", ["cloud", "evolution"])
@pytest.mark.parametrize("body", [b"", b"\xff\x00{", b"[]", b"[" * 5000, b"1" * 5000])
def test_a_signed_body_that_makes_no_sense_is_recorded_once(request, service, body):
    request.getfixturevalue(service)
    exchange(body, body)
    assert InboundMessage.objects.with_problem().count() == 1


def test_unstorable_characters_are_cleaned(cloud, model):
    exchange(meta(text("a\x00b\ud83d", id="x\x00" * 200), name="N\x00" * 300))
    assert heard(model) == ["ab\ufffd"]
    assert Conversation.objects.get().contact_name == "N" * 255


def test_a_failure_to_store_asks_for_a_retry(cloud, model, monkeypatch):
    def fail(*arguments, **options):
        raise OperationalError("the database is away")

    body = meta(text("Oi"))
    with monkeypatch.context() as patch:
        patch.setattr(QuerySet, "bulk_create", fail)
        post(body, expect=503)
    exchange(body)
    assert cloud.texts == ["Olá!"]


def test_a_body_may_pass_djangos_cap_but_not_ours(cloud, configure):
    body = meta(*(text("x" * 3000) for _ in range(1000)))
    post(body)
    assert InboundMessage.objects.count() == 1000
    configure(MAX_WEBHOOK_BYTES=1000)
    assert b"MAX_WEBHOOK_BYTES" in post(body, expect=413).content


def test_what_is_not_a_customers_message_starts_no_run(cloud):
    history = {"field": "history", "value": change(text("old"))["value"]}
    reaction = item("reaction", {"message_id": "wamid.x", "emoji": "👍"})
    exchange(meta(text("all", group_id="g1"), reaction), batch([history]))
    assert [each.kind for each in InboundMessage.objects.all()] == ["reaction"]
    assert not Conversation.objects.exists()


def test_evolution_groups_stories_and_bookkeeping_leave_no_trace(evolution):
    exchange(
        upsert("all", jid="120363000000000009@g.us"),
        upsert("story", jid="status@broadcast"),
        upsert({"protocolMessage": {"type": 3}}),
        event("presence.update", {"id": "x"}),
        event("send.message", upsert("ours", from_me=True)["data"]),
        event("connection.update", {"state": "open"}),
    )
    assert not InboundMessage.objects.exists()


def test_staff_learn_of_a_disconnected_or_foreign_instance(evolution):
    exchange(event("connection.update", {"state": "close"}), upsert("Oi") | {"instance": "other"})
    assert [each.problem for each in InboundMessage.objects.order_by("pk")] == [
        "The instance is disconnected from WhatsApp.",
        "The webhook is for another instance.",
    ]


def test_evolutions_key_is_never_stored(evolution, model):
    other_key = {"apikey": "a-key-that-is-not-in-the-settings"}
    exchange(
        upsert("Oi"),
        event("new.thing", {"nested": other_key}),
        event("messages.upsert", None) | other_key,
        encode(upsert("cut") | other_key)[:-1],
    )
    assert InboundMessage.objects.count() == 4
    assert API_KEY not in (stored := everything_stored())
    assert other_key["apikey"] not in stored


@pytest.mark.parametrize("url", [URL[:-1], f"{URL}messages-upsert", f"{URL}/messages-upsert"])
def test_the_url_may_lack_its_slash_or_name_the_event(evolution, url):
    post(upsert("Oi"), url=url)
    assert InboundMessage.objects.count() == 1


def test_other_inboxes_and_methods_are_refused(evolution, client):
    post(upsert("Oi"), url="/thena/webhooks/nobody/", expect=404)
    assert client.get(URL).status_code == client.put(URL).status_code == 405


def test_it_works_under_atomic_requests_and_required_login(cloud, model, settings, monkeypatch):
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ]
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    post(meta(text("Oi")))
    assert [each.text for each in process_messages()] == ["Olá!"]


def test_it_works_without_time_zones(cloud, model, settings):
    settings.USE_TZ = False
    exchange(meta(text("Oi")))
    exchange(meta(text("Tchau")))
    assert cloud.texts == ["Olá!", "Olá!"]


def test_an_oversized_message_reaches_the_agent_in_parts(evolution, model, configure):
    configure(MAX_MESSAGE_LENGTH=50)
    exchange(upsert(words := " ".join(f"word{number}" for number in range(40))))
    assert (" ".join(heard(model)), evolution.texts) == (words, ["Olá!"])


def test_a_full_queue_delays_messages_and_loses_none(cloud, model, configure):
    configure(MAX_QUEUED_RUNS=1)
    exchange(meta(text("1"), text("2")))
    assert "MAX_QUEUED_RUNS" in InboundMessage.objects.with_problem().get().problem
    exchange()
    assert heard(model) == ["1", "2"]
    assert not InboundMessage.objects.with_problem().exists()


def test_a_message_outwaits_a_workflow_that_cannot_start(cloud, model, open_inbox):
    open_inbox(cloud, WORKFLOW="not deployed yet")
    exchange(meta(text("Oi")))
    assert "not deployed yet" in InboundMessage.objects.get().problem
    open_inbox(cloud)
    exchange()
    assert cloud.texts == ["Olá!"]
