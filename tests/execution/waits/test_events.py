"""`wait_for_event` and `send_event`."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone

from tests.execution.helpers import Gate, in_thread, row, workflow
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE
from tests.support.workers import WorkerThread
from thena_django import (
    DefinitionError,
    IdempotencyConflict,
    InvalidInput,
    LimitExceeded,
    QueueFull,
    SentEvent,
    UnknownRun,
    ambient,
    asend_event,
    astart,
    erase,
    export_person,
    loop,
    parallel,
    send_event,
    start,
    wait_for_event,
)
from thena_django.models import Conversation, Event
from thena_django.testing import run_queued

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def paying(db):
    workflow(wait_for_event("paid"), registered_as="pay")


def waiting(name="pay", **options):
    handle = start(name, "Hi", **options)
    run_queued()
    assert row(handle).status == "waiting"
    return handle


def output_of(handle):
    run_queued()
    return handle.result().output


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("by_run", [False, True])
def test_output_is_the_payload_whenever_the_event_comes(is_early, by_run):
    handle = start("pay", "Hi", session_id="s")
    if not is_early:
        run_queued()
    target = {"run_id": handle.run_id} if by_run else {"session_id": "s"}
    send_event("other", 1, **target)
    sent = send_event("paid", {"total": 91}, **target)
    assert sent == SentEvent(run_id=None if is_early else handle.run_id)
    assert output_of(handle) == {"total": 91}


def test_each_event_is_taken_once_by_the_oldest_run_and_in_order():
    send_event("paid", 1, session_id="s")  # Before the conversation exists.
    first = start("pay", "Hi", session_id="s")
    second, third = waiting(session_id="s"), waiting(session_id="s")
    send_event("paid", 2, session_id="s")
    assert (output_of(first), output_of(second), row(third).status) == (1, 2, "waiting")

    seen = []
    workflow(loop(wait_for_event("n"), lambda ctx: seen.append(ctx.output), max_iterations=4))
    for number in range(3):
        send_event("n", number, session_id="t")
    waiting("desk", session_id="t")
    assert seen == [0, 1, 2]


def test_event_is_kept_only_for_the_stated_time_and_then_pruned(configure):
    configure(KEEP_EVENT_SECONDS=60)
    send_event("paid", session_id="s")
    assert timedelta(seconds=30) < Event.objects.get().expires_at - timezone.now()
    long_ago = timezone.now() - timedelta(days=40)
    Event.objects.update(expires_at=long_ago, created_at=long_ago)
    waiting(session_id="s")
    send_event("other", session_id="s")
    call_command("thena_prune", "--days", "30", stdout=StringIO())
    assert Event.objects.get().name == "other"


def test_event_matches_one_tenant_exactly():
    acme, plain = waiting(session_id="s", tenant="acme"), waiting(session_id="s")
    assert send_event("paid", session_id="s", tenant="other").run_id is None
    for tenant in ("other", ""):
        with pytest.raises(UnknownRun):
            send_event("paid", run_id=acme.run_id, tenant=tenant)
    with ambient(tenant="other"), pytest.raises(UnknownRun):
        send_event("paid", run_id=acme.run_id)
    assert send_event("paid", session_id="s").run_id == plain.run_id
    assert send_event("paid", session_id="s").run_id is None
    assert row(acme).status == "waiting"
    with ambient(tenant="acme"):
        assert send_event("paid", session_id="s").run_id == acme.run_id


def test_event_finds_a_run_in_a_conversation_that_was_joined_with_its_own():
    handle = waiting(session_id="old")
    new = Conversation.objects.create(session_id="new")
    Conversation.objects.filter(session_id="old").update(continued_in=new)
    assert send_event("paid", session_id="new").run_id == handle.run_id


def test_repeated_key_sends_nothing():
    first, second = waiting(session_id="s"), waiting(session_id="s")
    send_event("paid", 1, session_id="s", idempotency_key="k")
    again = send_event("paid", 1, session_id="s", idempotency_key="k")
    assert (again, row(second).status) == (
        SentEvent(run_id=first.run_id, is_repeat=True),
        "waiting",
    )
    with pytest.raises(IdempotencyConflict):
        send_event("paid", 2, session_id="s", idempotency_key="k")
    assert not send_event("paid", 2, session_id="t", idempotency_key="k").is_repeat


@pytest.mark.parametrize("ended", ["time", "woken", "event"])
def test_timeout_outputs_none_and_runs_its_step_even_in_a_branch(ended):
    seen = []
    wait = wait_for_event(
        lambda ctx: f"paid:{ctx.data['order']}",
        timeout=timedelta(hours=1),
        on_timeout=lambda ctx: seen.append("late"),
    )
    workflow(lambda ctx: "earlier", parallel([wait, lambda ctx: seen.append(ctx.output)], []))
    handle = waiting("desk", data={"order": 7})
    if ended == "woken":
        handle.wake()
    elif ended == "event":
        send_event("paid:7", 91, run_id=handle.run_id)
    run_queued(include_scheduled=True)
    assert seen == ([91] if ended == "event" else ["late", None])
    assert row(handle).steps.get(kind="wait").meta["ended"] == ended


def test_branches_each_get_their_event_though_both_come_before_the_run_goes_on():
    workflow(parallel(wait_for_event("a"), wait_for_event("b")))
    handle = waiting("desk", session_id="s")
    send_event("b", 2, session_id="s")
    send_event("a", 1, session_id="s")
    assert output_of(handle) == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"name": ""}, InvalidInput, "An event's name"),
        ({"name": "x" * 201}, InvalidInput, "1 to 200"),
        ({"payload": {"at": object()}}, InvalidInput, "payload must be JSON"),
        ({"payload": "x" * 300_000}, LimitExceeded, "MAX_DATA_BYTES"),
        ({"session_id": None}, InvalidInput, "either a session_id or a run_id"),
        ({"run_id": "x"}, InvalidInput, "either a session_id or a run_id"),
        ({"session_id": None, "run_id": "x"}, UnknownRun, "not a run's id"),
        ({"tenant": 5}, InvalidInput, "tenant must be a string"),
    ],
)
def test_bad_event_is_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        send_event(**{"name": "paid", "session_id": "s"} | arguments)
    assert not Event.objects.exists()


def test_bad_wait_is_refused_when_defined():
    with pytest.raises(DefinitionError, match="An event's name"):
        wait_for_event(5)
    with pytest.raises(DefinitionError, match="A wait lasts"):
        wait_for_event("paid", timeout="soon")


def test_kept_events_are_limited_but_an_awaited_one_always_passes(configure):
    configure(MAX_KEPT_EVENTS=1)
    handle = waiting(session_id="s")
    send_event("other", session_id="s")
    with pytest.raises(QueueFull, match="MAX_KEPT_EVENTS"):
        send_event("other", session_id="s")
    assert send_event("paid", session_id="s").run_id == handle.run_id


def test_events_are_exported_and_erased_with_their_person():
    waiting(session_id="s", phone_number="+5511987654321")
    for name, session_id in (("paid", "s"), ("kept", "s"), ("early", "t"), ("other", "u")):
        send_event(name, session_id=session_id)
    rows = export_person(phone_number="+5511987654321")["rows"]["thena_django.Event"]
    assert [each["name"] for each in rows] == ["paid", "kept"]
    erase(phone_number="+5511987654321")
    erase(session_id="t")
    assert Event.objects.get().name == "other"


@pytest.mark.django_db(transaction=True)
async def test_follower_hears_what_it_waits_for_and_a_worker_goes_on():
    with WorkerThread():
        handle = await astart("pay", "Hi")
        async for event in handle.events():
            if event.type == "run.waiting":
                assert event.details["waits"] == [{"event": "paid", "until": None}]
                await asend_event("paid", 91, run_id=handle.run_id)
    assert event.details["output"] == 91


@pytest.mark.django_db(transaction=True)
def test_event_that_commits_just_after_its_wait_began_is_not_missed():
    need_postgresql()
    gate = Gate()

    def send_slowly():
        with transaction.atomic():
            send_event("paid", 91, session_id="s")
            gate.hold()

    sending = in_thread(send_slowly)
    gate.wait()
    handle = waiting(session_id="s")
    gate.open()
    sending.result(PATIENCE)
    assert output_of(handle) == 91
