"""`start_many` and its handle."""

import asyncio

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.execution.helpers import agent, echo, row
from tests.support.waiting import PATIENCE
from thena_django import (
    BatchHandle,
    BatchProgress,
    IdempotencyConflict,
    InvalidInput,
    LimitExceeded,
    RunAborted,
    RunFailed,
    UnknownRun,
    astart_many,
    erase,
    start_many,
)
from thena_django.models import Run
from thena_django.testing import run_queued, scripted

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _desk(_forget_workflows_that_a_test_registers):
    agent()


def test_results_come_in_the_order_of_the_items_with_each_error_in_its_place():
    items = ["One", {"message": "Two", "session_id": "s2", "priority": 3}, "Three", "Four"]
    batch = start_many("desk", iter(items), tenant="a")
    assert batch.progress() == BatchProgress(queued=4)
    handles = batch.handles()
    assert (row(handles[1]).priority, row(handles[1]).tenant) == (3, "a")
    handles[3].abort()

    def answer(request):
        return ValueError("No.") if request.messages[-1].content == "Three" else echo(request)

    with scripted(default=answer):
        run_queued()
    one, two, three, four = BatchHandle(batch.batch_id).results()
    assert (one.reply, two.reply) == ("Re: One", "Re: Two")
    assert (type(three), type(four)) == (RunFailed, RunAborted)
    assert (batch.progress().finished, batch.progress().is_finished) == (4, True)
    erase(session_id="s2")
    assert isinstance(batch.results()[1], UnknownRun)


def test_items_of_one_conversation_keep_their_order():
    start_many("desk", ["One", "Two", "Three"], session_id="s1")
    with scripted(default=echo) as model:
        run_queued()
    assert [request.messages[-1].content for request in model.requests] == ["One", "Two", "Three"]


@pytest.mark.parametrize("has_sessions", [False, True])
def test_it_takes_a_few_statements(has_sessions):
    items = [{"message": "Oi", "session_id": f"s{n}" if has_sessions else None} for n in range(500)]
    with CaptureQueriesContext(connection) as queued:
        batch = start_many("desk", items)
    with CaptureQueriesContext(connection) as aborted:
        assert batch.abort("Wrong list") == 500
    assert len(queued) < {"postgresql": 20, "sqlite": 60}[connection.vendor]
    assert len(aborted) < 10
    assert set(Run.objects.values_list("status", "abort_reason")) == {("aborted", "Wrong list")}


@pytest.mark.parametrize(
    ("items", "error", "message"),
    [
        (["Oi", ""], InvalidInput, "Item 1: The message is empty"),
        (["Oi", {"message": "Oi", "sesion_id": "s"}], TypeError, "Item 1: .*session_id"),
        ([{"message": "Oi", "idempotency_key": "k"}], InvalidInput, "one key for the whole batch"),
        ("Oi", InvalidInput, "a list of messages"),
        (iter(lambda: "Oi", None), LimitExceeded, "more than 3 items"),
    ],
)
def test_a_bad_item_is_named_and_nothing_is_stored(configure, items, error, message):
    configure(MAX_BATCH_RUNS=3)
    with pytest.raises(error, match=message):
        start_many("desk", items)
    assert not Run.objects.exists()


def test_a_key_makes_a_repeat_queue_nothing():
    first, again = (start_many("desk", ["One", "Two"], idempotency_key="may") for _ in range(2))
    assert (first.batch_id, Run.objects.count()) == (again.batch_id, 2)
    with pytest.raises(IdempotencyConflict):
        start_many("desk", ["One", "Three"], idempotency_key="may")


def test_an_empty_batch_is_finished():
    batch = start_many("desk", [])
    assert (batch.results(), batch.progress().is_finished, batch.abort()) == ([], True, 0)


@pytest.mark.django_db(transaction=True)
def test_abort_reaches_running_and_queued_runs_and_the_twins_agree(worker, gate):
    async def use():
        batch = await astart_many("desk", ["One", "Two"], session_id="s1")
        await asyncio.to_thread(gate.wait)
        with pytest.raises(TimeoutError):
            await batch.aresults(0)
        assert await batch.aprogress() == BatchProgress(queued=1, running=1)
        assert (await batch.aabort("Enough"), len(await batch.ahandles())) == (2, 2)
        return await batch.aresults(PATIENCE)

    with scripted(gate.then("Hello")):
        assert [each.reason for each in asyncio.run(use())] == ["Enough"] * 2
