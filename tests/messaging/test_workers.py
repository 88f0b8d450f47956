"""With real workers: bursts, races and crashes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings
from django.db import OperationalError, connection

from tests.support.model_server import Reply
from tests.support.processes import worker_process
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import hand_back, send
from thena_django.messaging import pollers, reply
from thena_django.messaging.contacts.identity import Directory
from thena_django.messaging.inbound import route
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, InboundMessage, OutboundMessage, Run
from thena_django.outbox import deliver
from thena_django.outbox.poller import outbox_poller
from thena_django.runtime.pools import messaging_pool

from .helpers import post, transcript
from .payloads import ANA, ANA_ID, BIA, echo, item, meta, text
from .stand_ins import meta_error

pytestmark = pytest.mark.django_db(transaction=True)


def post_from_a_thread(body):
    try:
        post(body)
    finally:
        connection.close()


def settled(count):
    eventually(lambda: OutboundMessage.objects.filter(due_at=None).count() >= count)


def test_the_same_webhook_twice_at_once_gets_one_reply(cloud, model_server, worker):
    model_server.script("Olá!")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(post_from_a_thread, [meta(text("Oi"))] * 4))
    settled(1)
    assert (transcript(), cloud.texts) == (["Oi", "Olá!"], ["Olá!"])


def test_a_burst_gets_one_run_and_one_reply(cloud, model, open_inbox, worker):
    open_inbox(cloud, DEBOUNCE_SECONDS=1.5)
    for words in ("Oi", "quero marcar", "amanhã"):
        post(meta(text(words)))
        eventually(lambda: not InboundMessage.objects.filter(status="new").exists())
    settled(1)
    assert (Run.objects.count(), cloud.texts) == (1, ["Olá!"])
    assert transcript() == ["Oi", "quero marcar", "amanhã", "Olá!"]


def test_a_slow_file_holds_back_only_its_own_contact(cloud, model, worker):
    cloud.files["f1"] = b"bytes"
    cloud.faults.append("hold")
    post(meta(item("image", {"id": "f1"}), text("What is it?")))
    eventually(lambda: not cloud.faults)
    post(meta(text("Oi", phone="5521987650009", user=None)))
    settled(1)
    assert Run.objects.count() == 1
    cloud.release.set()
    settled(2)
    ana = Conversation.objects.get(phone_number=f"+{ANA}")
    assert transcript(ana) == ["[Image]", "What is it?", "Olá!"]


@pytest.mark.parametrize("where", ["admin", "phone app"])
def test_taking_over_while_the_model_writes_sends_none_of_it(
    cloud, model_server, worker, nurse, where
):
    model_server.script(slow := Reply("Let me book that", hold=threading.Event()), "Back.")
    post(meta(text("Oi")))
    assert slow.first_chunk_sent.wait(20)
    post(meta(text("Queued")))
    eventually(lambda: Run.objects.count() == 2)
    if where == "admin":
        reply(Conversation.objects.get(), "Nurse here.", by=nurse)
    else:
        post(meta(echo("Nurse here."), key="message_echoes"))
    assert slow.client_closed.wait(20)
    eventually(lambda: not Run.objects.filter(finished_at=None).exists())
    assert transcript() == ["Oi", "Queued", "Nurse here."]
    hand_back(Conversation.objects.get())
    post(meta(text("Again")))
    eventually(lambda: "Back." in cloud.texts)
    assert cloud.texts == ["Nurse here.", "Back."][where != "admin" :]


def test_several_workers_keep_each_contacts_order(cloud, model, quick_retries):
    phones = [f"55219876501{number:02}" for number in range(8)]
    cloud.faults += [meta_error(130429), None, None] * 4
    with WorkerThread(), WorkerThread(), WorkerThread():
        for number in range(4):
            post(meta(*(text(f"in {number}", phone=phone, user=None) for phone in phones)))
        eventually(lambda: not InboundMessage.objects.unfinished().exists())
        for number in range(4):
            for phone in phones:
                send("clinic", f"+{phone}", f"out {number}")
        eventually(lambda: not Run.objects.filter(finished_at=None).exists())
        eventually(lambda: not OutboundMessage.objects.unfinished().exists())
    assert Conversation.objects.count() == len(phones)
    for conversation in Conversation.objects.all():
        asked = [each for each in transcript(conversation) if each.startswith("in ")]
        got = [each.text for each in cloud.sent if each.to == conversation.phone_number]
        assert asked == [f"in {number}" for number in range(4)]
        assert [each for each in got if each != "Olá!"] == [f"out {number}" for number in range(4)]
        assert got.count("Olá!") == conversation.runs.count()


def test_a_worker_rides_out_the_database(cloud, model, configure, monkeypatch):
    def failing_once(function):
        failures = [OperationalError("the database is away")]

        def call(*arguments):
            if failures:
                raise failures.pop()
            return function(*arguments)

        return call

    configure(POLL_SECONDS=0.05)
    monkeypatch.setattr(route, "route_next", failing_once(route.route_next))
    monkeypatch.setattr(deliver, "record_outcome", failing_once(deliver.record_outcome))
    with WorkerThread():
        post(meta(text("Oi")))
        settled(1)
    assert (cloud.texts, OutboundMessage.objects.get().status) == (["Olá!"], "sent")


def test_a_worker_that_leaves_finishes_its_send(cloud, worker):
    cloud.faults.append("hold")
    send("clinic", f"+{ANA}", "Oi")
    eventually(lambda: cloud.sent)
    worker.drain()
    cloud.release.set()
    worker.ended.result(30)
    assert OutboundMessage.objects.get().status == "sent"


async def test_with_no_inboxes_the_pollers_ask_the_database_nothing(monkeypatch):
    asked = []
    monkeypatch.setattr(messaging_pool, "submit", asked.append)
    every = [pollers.inbound_poller(), pollers.idle_takeover_poller(), outbox_poller()]
    running = asyncio.gather(*(each.run() for each in every))
    await asyncio.sleep(0)
    for each in every:
        each.stop()
    await running
    assert asked == []


def test_a_worker_killed_between_the_runs_end_and_its_send(cloud, model_server, monkeypatch):
    model_server.script("Booked.")
    monkeypatch.setenv("THENA_TEST_DIE_AT_RUN_END", "1")
    with worker_process(THENA=settings.THENA) as child:
        post(meta(text("Oi")))
        assert child.process.wait(60) == -9
    assert (Run.objects.get().status, cloud.sent) == ("completed", [])
    with WorkerThread(), WorkerThread():
        settled(1)
    assert (cloud.texts, len(model_server.requests)) == (["Booked."], 1)


@pytest.mark.parametrize("was_given_up", [True, False])
def test_sends_and_a_first_message_at_once_make_one_conversation(
    cloud, model, worker, was_given_up
):
    if was_given_up:
        notice = {"type": "user_changed_number", "wa_id": BIA}
        post(meta(item("system", notice, user=None, at=1_790_000_000)))
        eventually(Conversation.objects.exists)
    together = threading.Barrier(4)

    def remind():
        try:
            together.wait(30)
            send("clinic", f"+{ANA}", "Reminder", idempotency_key="visit-7")
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        reminders = [threads.submit(remind) for _ in range(3)]
        together.wait(30)
        post(meta(text("Oi", user=None)))
    assert [each.result() for each in reminders] == [None] * 3
    settled(2)
    assert Conversation.objects.count() == 1 + was_given_up
    assert sorted(cloud.texts) == ["Olá!", "Reminder"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
@pytest.mark.parametrize("to", [f"+{ANA}", ANA_ID])
def test_a_send_between_a_first_messages_look_and_its_write(cloud, model, monkeypatch, to):
    begin = Directory._begin

    def remind():
        send("clinic", to, "Reminder")
        connection.close()

    def send_first(directory, contact):
        monkeypatch.setattr(Directory, "_begin", begin)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(remind).result(30)
        return begin(directory, contact)

    monkeypatch.setattr(Directory, "_begin", send_first)
    post(meta(text("Oi")))
    process_messages()
    process_messages()
    assert transcript() == ["Reminder", "Oi", "Olá!"]
