"""The site's code must opt in, cannot write or send, and takes nothing from live runs."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from decimal import Decimal

import django
import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.contrib.auth.models import Group
from django.db import connection, connections, transaction

from tests.engine.test_docs import code_in
from tests.evals.replay.helpers import Live, Replayed, all_rows
from tests.execution.helpers import Gate, agent, in_thread, workflow
from tests.support.model_server import http_error
from tests.support.waiting import PATIENCE
from thena_django import (
    Agent,
    ChatResponse,
    ForbiddenInReplay,
    Middleware,
    ProviderError,
    Thread,
    TokenUsage,
    WouldDeadlock,
    arun,
    astart,
    current_tenant,
    erase,
    forget,
    is_replay,
    loop,
    notify_staff,
    rate,
    remember,
    run,
    send,
    send_event,
    start,
    tool,
    toolset,
    until_answered,
)
from thena_django.engine.ambient import current_urgency
from thena_django.engine.replaying import replaying
from thena_django.engine.state.run import Control
from thena_django.evals.replay.errors import CannotReplay, CeilingReached, ProviderUnavailable
from thena_django.evals.replay.execute import replay_once
from thena_django.evals.replay.recording import Change, Recording
from thena_django.evals.replay.refusals import check_replayable
from thena_django.evals.replay.write_guard import writing_word
from thena_django.memory.tools import recall_facts
from thena_django.models import LedgerEntry
from thena_django.models.run import MAX_PRIORITY
from thena_django.testing import ScriptedProvider, call

RECORDING = Recording(workflow="desk", message="Oi", session_id="s1", tenant="a")


def test_the_refusal_names_the_sites_code(configure):
    def pick():
        return "default"

    def is_large(ctx, call):
        return True

    def greet(ctx):
        pass

    refund = tool(name="refund", needs_approval=is_large)(lambda: "")
    plain = type("Plain", (Agent,), {"tools": [tool(name="look", needs_approval=True)(lambda: "")]})
    workflow(loop(plain, until=until_answered))
    check_replayable("desk", Change())
    tools = [refund, toolset(name="diary")(greet)]
    inner = type("Inner", (Agent,), {"on_error": greet, "provider": pick, "tools": tools})
    flow = workflow(greet, type("Outer", (Agent,), {"transfers_to": [inner]}))
    configure(MIDDLEWARE=[Middleware], RUN_SCOPE=nullcontext)
    with pytest.raises(CannotReplay, match="allow_replay = True on Flow") as refusal:
        asyncio.run(replay_once(RECORDING, Change()))
    for name in (
        "greet()",
        "Inner.on_error",
        "pick()",
        "diary",
        "is_large",
        "MIDDLEWARE",
        "RUN_SCOPE",
    ):
        assert name in str(refusal.value)
    flow.allow_replay = True
    check_replayable("desk", Change())
    with pytest.raises(CannotReplay, match="“Inner” gets its provider from a factory"):
        check_replayable("desk", Change(provider="default"))
    agent("plain", allow_replay=True)
    with pytest.raises(CannotReplay, match="Did you mean 'default'"):
        check_replayable("plain", Change(provider="defalt"))
    with pytest.raises(CannotReplay, match="No workflow is registered"):
        check_replayable("gone", Change())


def raw_write():
    with connection.cursor() as cursor:
        cursor.execute("/* tidy */ DELETE FROM auth_group")


def write_on_another_alias():
    other = connections.create_connection("default")
    other.alias = "other"
    try:
        other.cursor().execute("DELETE FROM auth_group")
    finally:
        other.close()


def test_the_sites_code_can_read_but_not_write_or_send(transactional_db):
    run_id = (agent(), Live("Oi", "Olá").run_id)[1]
    Group.objects.create(name="staff")
    sync_effects = [
        lambda: Group.objects.create(name="new"),
        lambda: Group.objects.update(name="new"),
        *(raw_write, write_on_another_alias),
        lambda: send("clinic", "+5511900000001", "Oi"),
        lambda: start("desk", "Oi"),
        lambda: send_event("paid", session_id="s1"),
        lambda: remember("Mornings"),
        lambda: forget(everything=True),
        lambda: notify_staff("Look"),
        lambda: rate(run_id, "up"),
        lambda: erase(session_id="s1"),
    ]
    seen = []

    def try_each():
        for effect in sync_effects:
            with pytest.raises(ForbiddenInReplay, match=r"is_replay\(\)"):
                effect()
        with pytest.raises(WouldDeadlock):  # As in any run.
            run("desk", "Oi")
        with transaction.atomic():
            seen.append((is_replay(), Group.objects.get().name))

    def on_threads(ctx):
        try_each()
        (thread := Thread(target=try_each)).start()
        thread.join()

    async def on_the_loop(ctx):
        for effect in (Group.objects.acreate(name="new"), astart("desk", "Oi")):
            with pytest.raises(ForbiddenInReplay):
                await effect
        seen.append((is_replay(), (await Group.objects.aget()).name))

    workflow(on_threads, on_the_loop, registered_as="flow", allow_replay=True)
    before = all_rows()
    new = asyncio.run(replay_once(replace(RECORDING, workflow="flow"), Change()))
    assert (new.error, seen, all_rows()) == ("", [(True, "staff")] * 3, before)


@pytest.mark.parametrize(
    ("sql", "word"),
    [
        ("SELECT 'DELETE', \"update\" FROM t FOR NO KEY UPDATE -- INSERT", ""),
        ("(SELECT t.update FROM t) UNION (SELECT REPLACE(a, 'b', 'c') FROM u);", ""),
        ("WITH gone AS (delete FROM t RETURNING *) SELECT * FROM gone", "DELETE"),
        ("SELECT 1; DROP TABLE t", "DROP"),
        ("SELECT * INTO copy FROM t", "INTO"),
        ("SELECT nextval('numbers')", "NEXTVAL"),
        ("PRAGMA user_version = 3", "PRAGMA"),
        ("CALL book()", "CALL"),
    ],
)
def test_what_counts_as_a_write(sql, word):
    assert writing_word(sql) == word


def test_a_connection_that_opens_inside_the_sites_own_wrapper_stays_guarded(db):
    other = connections.create_connection("default")
    with other.execute_wrapper(lambda execute, *arguments: execute(*arguments)):
        other.ensure_connection()
    with replaying(), pytest.raises(ForbiddenInReplay), other.cursor() as cursor:
        cursor.execute("DELETE FROM auth_group")
    other.close()


def test_a_read_only_tool_that_writes_fails_the_replay(db):
    @tool(read_only=True)
    def look() -> str:
        return Group.objects.create(name="new").name

    agent(tools=[look, recall_facts])
    change = Change(runs_read_only_tools=True)
    new = Replayed(RECORDING, call(recall_facts, query="time"), call(look), change=change).new
    assert new.calls[0].result == "Nothing was found."
    assert new.status == "failed" and "A write to the database 'default' (INSERT)" in new.error


def test_a_live_run_writes_while_replays_hold_every_thread_of_theirs(transactional_db, configure):
    configure(TOOL_THREADS=2)
    gate = Gate()

    def work(ctx):
        gate.hold() if is_replay() else Group.objects.create(name=f"n{Group.objects.count()}")

    async def async_work(ctx):
        await sync_to_async(work)(ctx)

    workflow(work, allow_replay=True)
    workflow(async_work, registered_as="async", allow_replay=True)

    async def replay_many():
        recordings = [*[RECORDING] * 4, replace(RECORDING, workflow="async")]
        return await asyncio.gather(*(replay_once(each, Change()) for each in recordings))

    replays = in_thread(asyncio.run, replay_many())
    try:
        gate.wait(5)
        for name in ("desk", "async"):
            in_thread(asyncio.run, arun(name, "Oi")).result(PATIENCE / 2)
    finally:
        gate.open()
    assert {each.status for each in replays.result(PATIENCE)} == {"completed"}
    assert Group.objects.count() == 2


def test_a_tenants_factory_is_used_and_its_ceiling_holds(db, configure):
    urgencies = []

    def answer(request):
        urgencies.append(current_urgency())
        return ChatResponse("Olá", usage=TokenUsage(1_000_000))

    own = {"a": ScriptedProvider(default=answer, model="m")}
    agent(provider=lambda: own[current_tenant()], allow_replay=True)
    configure(PRICES={"m": {"input": 1, "output": 1}}, CEILINGS={"EACH_TENANT": {"DAILY_USD": 2}})
    replay = async_to_sync(replay_once)
    assert [replay(RECORDING, Change()).cost_usd for _ in range(2)] == [1, 1]
    with pytest.raises(CeilingReached, match="tenant's daily"):
        replay(RECORDING, Change())
    spent = LedgerEntry.objects.values_list("tenant", "workflow", "cost_usd")
    assert list(spent) == [("a", "desk", Decimal(1))] * 2
    assert len(urgencies) == 2 and max(urgencies) < (-MAX_PRIORITY, False)


@pytest.mark.parametrize("hooks", [{}, {"on_error": lambda self, ctx, error: "Sorry"}])
def test_an_outage_is_not_blamed_on_the_change(db, hooks):
    agent(allow_replay=True, **hooks)
    with pytest.raises(ProviderUnavailable):
        Replayed(RECORDING, ProviderError("Down", transient=True))


def test_another_provider_is_asked_and_its_refused_key_is_no_failure(db, model_server, configure):
    scripted_default = {"BACKEND": "thena_django.testing.ScriptedProvider"}
    configure(PROVIDERS={"default": scripted_default, "other": model_server.provider_settings()})
    agent()
    model_server.script("Olá", http_error(401))
    assert async_to_sync(replay_once)(RECORDING, Change(provider="other")).reply == "Olá"
    with pytest.raises(CannotReplay, match="HTTP 401"):
        async_to_sync(replay_once)(RECORDING, Change(provider="other"))


def test_an_abort_cuts_a_model_call(db):
    agent()
    control = Control()

    async def hang(request):
        control.abort("Enough")
        await asyncio.Event().wait()

    new = Replayed(RECORDING, hang, control=control).new
    assert (new.status, new.error) == ("aborted", "Enough")


def test_the_example_in_the_docs(db, settings, mailoutbox):
    settings.MANAGERS = (
        ["ana@example.com"] if django.VERSION >= (6,) else [("Ana", "ana@example.com")]
    )
    exec(code_in("replay")[0], {"__name__": "docs_replay"})
    live = Live("Oi", call("opening_hours", day="Sunday"), "No refund", workflow="shop")
    assert live.is_replayed_exactly() and len(mailoutbox) == 1
