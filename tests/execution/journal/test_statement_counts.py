"""What a run costs the database, counted and not timed."""

import asyncio
import gc
import weakref
from collections import Counter

import pytest
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from tests.execution.helpers import agent
from tests.support.waiting import eventually
from thena_django import Context, astart, start, tool
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)

#: What only SQLite sends as a statement, and what is asked once of a new connection.
UNCOUNTED = ("BEGIN", "SELECT pg_backend_pid()")


@tool
async def look() -> str:
    return "Seen"


def three_calls_then_an_answer(request):
    roles = [message.role for message in request.messages]
    return "Done" if roles[-6:] == ["assistant", "tool"] * 3 else call(look)


@pytest.fixture
def counted(monkeypatch, configure):
    """Statements and commits on every thread, with nothing that happens by the clock."""
    configure(POLL_SECONDS=600, LEASE_SECONDS=6000)
    monkeypatch.setattr("thena_django.execution.journal.group_commit.LAZY_SECONDS", 600)
    monkeypatch.setattr("thena_django.db.server_prepare.PLAN_SECONDS", 600)
    counts = Counter()

    def count(cls, method, kind):
        original = getattr(cls, method)

        def counting(self, *args):
            counts[kind] += not (args and args[0].startswith(UNCOUNTED))
            if args and args[0].startswith("WITH") and not self.db.in_atomic_block:
                counts["commits"] += 1  # A write that is a transaction by itself.
            return original(self, *args)

        monkeypatch.setattr(cls, method, counting)

    count(CursorWrapper, "_execute", "statements")
    count(CursorWrapper, "_executemany", "statements")
    count(BaseDatabaseWrapper, "_commit", "commits")
    agent(tools=[look])
    with scripted(default=three_calls_then_an_answer):
        yield counts


def on(*, postgresql, sqlite):
    return {"postgresql": postgresql, "sqlite": sqlite}[connection.vendor]


def test_accepting_a_message_takes_one_commit(counted):
    for most in (5, 6):  # A later message also looks at the conversation's line.
        counted.clear()
        start("desk", "Oi", session_id="s1")
        assert counted["commits"] == 1
        assert counted["statements"] <= most


@pytest.mark.parametrize("callers", [1, 20])
def test_async_callers_that_come_together_share_their_commit_and_statements(counted, callers):
    async def gather(calls):
        return await asyncio.gather(*calls)

    for most in (5, 6):
        counted.clear()
        handles = asyncio.run(
            gather(astart("desk", "Oi", session_id=f"s{n}") for n in range(callers))
        )
        assert counted["commits"] == 1
        assert counted["statements"] <= most
    run_queued()
    counted.clear()
    asyncio.run(gather(handle.aresult() for handle in handles))
    assert counted == {"statements": 1}


@pytest.mark.parametrize("runs", [1, 40])
def test_runs_that_go_together_share_their_commits_and_statements(counted, runs):
    handles = [start("desk", "Oi", session_id=f"s{n}") for n in range(runs)]
    counted.clear()
    run_queued()
    # The claim, one before each of four model calls and three tools, and the end.
    assert counted["commits"] == 9
    # One more is `run_queued`'s own look for parked runs, which a worker's claim does not take.
    # The ledger takes none on PostgreSQL, and on SQLite one for each commit that has news for it.
    assert counted["statements"] - 1 <= on(postgresql=27, sqlite=68)
    assert {handle.result().usage.tool_calls for handle in handles} == {3}


def test_a_finished_run_is_freed_without_the_garbage_collector():
    signals = []

    @tool(name="look")
    async def look_and_tell(ctx: Context) -> str:
        signals.append(weakref.ref(ctx.signal))  # Every part of a run leads to its signal.
        return "Seen"

    agent(tools=[look_and_tell])
    gc.disable()
    try:
        with scripted(default=three_calls_then_an_answer):
            start("desk", "Oi", session_id="s1")
            run_queued()
        assert len(signals) == 3
        eventually(lambda: signals[0]() is None)
    finally:
        gc.enable()
