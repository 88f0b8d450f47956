"""The options that a site may give its PostgreSQL connections change nothing about a run."""

import asyncio
import threading

import pytest
from django.db import connection, transaction

from tests.execution.helpers import agent, echo, in_thread, row
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE, eventually
from thena_django import SessionBusy, astart, start
from thena_django.models import Message, Run
from thena_django.runtime.connections import distrust_connections
from thena_django.testing import scripted

pytestmark = pytest.mark.django_db(transaction=True)

REPEATABLE_READ, SERIALIZABLE = {"isolation_level": 3}, {"isolation_level": 4}


def our_threads_have_left():
    return not {"thena-caller", "thena-worker", "thena-tool", "thena-hook"} & {
        thread.name for thread in threading.enumerate()
    }


@pytest.fixture
def options(request, monkeypatch):
    need_postgresql()
    if "pool" in request.param:  # Django cannot close a connection that is older than its pool.
        eventually(our_threads_have_left)
    connection.close()
    for name, value in request.param.items():
        monkeypatch.setitem(connection.settings_dict["OPTIONS"], name, value)
    distrust_connections()
    agent()
    yield
    connection.close()
    connection.close_pool()
    distrust_connections()


@pytest.mark.parametrize(
    "options",
    [{}, SERIALIZABLE, {"server_side_binding": True}, {"pool": {"max_size": 20}}],
    indirect=True,
)
@pytest.mark.parametrize("changed", [{}, {"USE_TZ": False, "DEBUG": True}])
def test_conversations_are_answered_between_refusals(options, changed, settings, request):
    if changed:  # A thread keeps the time zone that its connection first had.
        eventually(our_threads_have_left)
        request.addfinalizer(lambda: eventually(our_threads_have_left))
    for name, value in changed.items():
        setattr(settings, name, value)
    connection.close()

    async def converse(session_id):
        for text in map(str, range(4)):
            handle = await astart("desk", text, session_id=session_id)
            assert (await handle.aresult(PATIENCE)).reply == f"Re: {text}"
            with pytest.raises(SessionBusy):  # A rollback, amid prepared statements.
                await astart("elsewhere", "Oi", session_id="busy", on_busy="reject")

    async def converse_together():
        await asyncio.gather(*(converse(f"s{number}") for number in range(4)))

    agent("elsewhere")
    start("elsewhere", "Oi", session_id="busy")
    with scripted(default=echo):
        Run.objects.update(workflow="unserved")
        request.getfixturevalue("worker")
        asyncio.run(converse_together())
    assert Message.objects.count() == 1 + 4 * 4 * 2


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return cursor.fetchone()


@pytest.mark.parametrize("options", [REPEATABLE_READ, SERIALIZABLE], indirect=True)
@pytest.mark.parametrize("action", ["start", "abort"])
def test_a_write_that_waited_for_another_goes_through(options, gate, action):
    handle = start("desk", "One", session_id="s1")

    @transaction.atomic
    def write_slowly():
        start("desk", "Two", session_id="s1")
        Run.objects.filter(pk=handle.run_id).update(revision=7)
        gate.hold()

    slow = in_thread(write_slowly)
    gate.wait()
    if action == "start":
        waiting = in_thread(start, "desk", "Three", session_id="s1")
    else:
        waiting = in_thread(handle.abort)
    eventually(someone_waits_for_a_lock)
    gate.open()
    slow.result()
    assert waiting.result()
    assert (row(handle).status, Run.objects.count()) == (
        ("queued", 3) if action == "start" else ("aborted", 2)
    )
