"""Many runs at once: each keeps to itself, and none holds up the others."""

import asyncio
import json
import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection, transaction

from tests.execution.helpers import agent, echo, row, workflow
from tests.support.model_server import call as wire_call
from tests.support.model_server import calls
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import (
    Context,
    RunFailed,
    Thread,
    context,
    current_name,
    current_phone,
    current_session,
    start,
    tool,
)
from thena_django.execution.journal import write
from thena_django.execution.worker.health import check_health
from thena_django.models import Run
from thena_django.testing import call, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def test_200_conversations_at_once_see_only_their_own_values(model_server, caplog):
    seen, all_have_come = [], asyncio.Event()

    def note(where):
        values = (current_session(), current_phone(), current_name(), context().data["secret"])
        seen.append((context().run_id, where, values))

    @tool
    def in_pool(ctx: Context) -> None:
        note("sync")
        Group.objects.create(name=ctx.run_id)  # On SQLite, a writer beside the journal.
        thread = Thread(target=note, args=["thread"])
        thread.start()
        thread.join()

    @tool
    async def on_loop() -> None:
        await asyncio.sleep(0)
        note("async")

    async def respond(request):
        if len(model_server.requests) >= 200:
            all_have_come.set()
        await all_have_come.wait()
        if len(request.messages) == 1:
            return calls(wire_call("in_pool"), wire_call("on_loop"))
        return f"Re: {request.messages[0]['content']}"

    model_server.respond = respond
    agent(tools=[in_pool, on_loop])
    people = [(f"s{n}", f"+55119{n:08}", f"Name {n}", f"secret-{n}") for n in range(200)]
    with WorkerThread():
        handles = [
            start("desk", f"m{n}", session_id=s, phone_number=p, contact_name=c, data={"secret": d})
            for n, (s, p, c, d) in enumerate(people)
        ]
        assert [each.result(90).reply for each in handles] == [f"Re: m{n}" for n in range(200)]
    assert sorted(seen) == sorted(
        (handle.run_id, where, person)
        for handle, person in zip(handles, people, strict=True)
        for where in ("sync", "async", "thread")
    )
    sent = json.dumps([request.body for request in model_server.requests])
    assert [word for word in ("secret-", "+55119", "Name ") if word in sent] == []
    assert (Group.objects.count(), current_phone()) == (200, "")
    assert "database is locked" not in caplog.text


def test_a_worker_takes_no_more_than_its_capacity(gate, configure):
    configure(MAX_CONCURRENT_RUNS=2)
    agent()
    with scripted(default=gate.then("Hello")):
        handles = [start("desk", "Oi") for _ in range(5)]
        with WorkerThread():
            gate.wait(2)
            assert Run.objects.filter(status="queued").count() == 3
            gate.open()
            assert {handle.result(PATIENCE).reply for handle in handles} == {"Hello"}


def test_stuck_threads_delay_no_other_run_no_hook_and_no_abort(gate, configure):
    configure(TOOL_THREADS=2)

    async def on_the_shared_thread(ctx):
        await sync_to_async(gate.hold)()

    workflow(lambda ctx: gate.hold(), registered_as="slow")
    workflow(on_the_shared_thread, registered_as="shared")
    agent(before_prompt=lambda self, ctx, prompt: "From a hook")
    with scripted("Hello"), WorkerThread():
        stuck = [start(name, "Oi") for name in ("slow", "slow", "shared")]
        gate.wait(3)
        assert start("desk", "Oi").result(PATIENCE).reply == "Hello"
        for handle in stuck:
            handle.abort()
            reaches(handle, "aborted")
        gate.open()


def test_one_bad_row_fails_its_own_run_and_no_other(gate, monkeypatch):
    rows_of_steps = write._steps

    def refuse_poison(batch):
        rows = rows_of_steps(batch)
        return [row | {"kind": None} if row["output"] == "poison" else row for row in rows]

    async def answer(ctx):
        await gate.ahold()
        return ctx.data["output"]

    monkeypatch.setattr(write, "_steps", refuse_poison)
    workflow(answer)
    with WorkerThread():
        bad, *good = (start("desk", "Oi", data={"output": o}) for o in ("poison", "a", "b"))
        gate.wait(3)
        gate.open()
        assert [handle.result(PATIENCE).output for handle in good] == ["a", "b"]
        with pytest.raises(RunFailed, match=r"IntegrityError.*could not be stored"):
            bad.result(PATIENCE)


def test_a_row_locked_by_a_long_transaction_holds_up_no_other_run(worker, gate):
    need_postgresql()
    agent()
    with scripted(default=gate.then("Hello")):
        locked, other = start("desk", "Oi"), start("desk", "Oi")
        gate.wait(2)
        with transaction.atomic():
            locked.stop()
            gate.open()
            reaches(other, "completed")
        assert locked.result(PATIENCE).status == "stopped"


def others_on_this_database(action):
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT count({action}) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        return cursor.fetchone()[0]


def test_the_worker_and_its_tools_reconnect_when_the_database_drops_them(worker, gate):
    need_postgresql()
    count = tool(name="count")(lambda: Group.objects.count())

    @tool
    async def acount() -> int:
        return await Group.objects.acount()

    agent(tools=[count, acount])
    both = [call(count), call(acount)]
    with scripted(both, gate.then(both), default=echo) as model:
        handle = start("desk", "Oi")
        gate.wait()
        assert others_on_this_database("pg_terminate_backend(pid)") > 1
        gate.open()
        handle.result(PATIENCE)
    assert [each.content for each in model.requests[-1].messages[-2:]] == ["0", "0"]


def test_connections_are_bounded_by_the_pool_and_leave_with_its_threads(gate, configure):
    need_postgresql()
    configure(TOOL_THREADS=3)
    has_no_tool_thread = lambda: not any(t.name == "thena-tool" for t in threading.enumerate())  # noqa: E731
    eventually(has_no_tool_thread)
    workflow(lambda ctx: (Group.objects.count(), gate.hold()))
    with WorkerThread():
        handles = [start("desk", "Oi") for _ in range(30)]
        gate.wait(3)
        assert others_on_this_database("*") <= 3 + 4 + 4 + 1
        gate.open()
        for handle in handles:
            handle.result(PATIENCE)
    eventually(lambda: others_on_this_database("*") <= 1)  # The async ORM's own thread stays.


def test_a_worker_whose_own_task_dies_raises_and_leaves_its_runs_to_others(gate, monkeypatch):
    agent()
    with scripted(gate.then("Hello")):
        worker = WorkerThread().__enter__()
        handle = start("desk", "Oi")
        gate.wait()
        monkeypatch.setattr("thena_django.execution.worker.runner._apply_row", None)
        assert worker.ended.exception(PATIENCE) is not None
    assert row(handle).status == "running"


def test_health_names_the_workflows_that_have_no_worker():
    agent()
    start("desk", "Oi")
    health = check_health()
    assert (health.is_ok, health.queued, health.unserved_workflows) == (False, 1, ["desk"])
    with scripted("Hello"), WorkerThread():
        eventually(lambda: check_health().is_ok)
