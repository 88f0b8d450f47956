"""`erase` and `thena_prune`."""

from datetime import timedelta
from io import StringIO

import pytest
from django.apps import apps
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.management import CommandError, call_command
from django.utils import timezone

from tests.execution.helpers import agent, echo, in_thread
from tests.support.waiting import PATIENCE
from thena_django import (
    Context,
    InvalidInput,
    RunAborted,
    UnknownRun,
    ambient,
    erase,
    remember,
    run,
    start,
    tool,
)
from thena_django.models import Approval, Conversation, MemoryEntry, Run
from thena_django.testing import call, run_queued, scripted

ANA = {"session_id": "ana", "phone_number": "+5511987654321", "contact_name": "Ana"}


def everything_stored():
    models = [*apps.get_app_config("thena_django").get_models(), LogEntry]
    return repr([list(model.objects.values()) for model in models])


@pytest.mark.parametrize(
    "who",
    [
        {"session_id": "ana"},
        {"phone_number": "55 (11) 98765-4321"},
        {"phone_number": "+551187654321"},
        {"user": True},
    ],
)
def test_a_person_leaves_every_table_and_nobody_else_does(db, admin_user, django_user_model, who):
    ana = django_user_model.objects.create(username="patient")
    agent(tools=[tool(name="refund", needs_approval=True)(lambda: None)])
    with scripted("Hello Ana", call("refund"), "Hello Bia"):
        run("desk", "I am Ana", user=ana, state=["Ana prefers mornings"], **ANA)
        start("desk", "Refund Ana", **ANA)
        run_queued()
        start("desk", "Remind Ana", run_at=timezone.now() + timedelta(days=1), **ANA)
        for rows in (Run.objects.all(), Conversation.objects.all(), Approval.objects.all()):
            LogEntry.objects.log_actions(admin_user.pk, rows, CHANGE, "Ana asked for it")
        # The same last eight digits, in another city.
        bia = run("desk", "I am Bia", session_id="bia", phone_number="+5521987654321")
    deleted = erase(**{"user": ana} if "user" in who else who)
    assert (deleted["thena_django.Run"], deleted["admin.LogEntry"]) == (3, 5)
    assert "Ana" not in everything_stored()
    assert "5511" not in "".join(Conversation.objects.values_list("phone_number", flat=True))
    assert (str(Run.objects.get().pk), Approval.objects.count()) == (bia.run_id, 0)


def test_runs_with_no_session_are_erased_and_a_tenant_narrows_the_search(db):
    agent()
    for tenant in ("a", "b"):
        start("desk", "Oi", phone_number="+5511987654321", tenant=tenant)
    erase(phone_number="+5511987654321", tenant="a")
    assert Run.objects.get().tenant == "b"


@pytest.mark.parametrize("who", [{}, {"session_id": ""}, {"phone_number": "+"}, {"tenant": "a"}])
def test_erasing_nobody_in_particular_is_refused(db, who):
    with pytest.raises(InvalidInput):
        erase(**who)


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_run_in_flight_is_cut_and_writes_nothing_more(worker, gate, is_inline):
    signals = []

    @tool
    def slow(ctx: Context) -> str:
        signals.append(ctx.signal)
        gate.hold()
        return "Ana's record"

    agent(tools=[slow])
    with scripted(call(slow), default=echo):
        if is_inline:
            waiting = in_thread(run, "desk", "I am Ana", **ANA)
        else:
            waiting = in_thread(start("desk", "I am Ana", **ANA).result)
        gate.wait()
        erase(session_id="ana")
        assert signals[0].wait_sync(PATIENCE)
        gate.open()
        with pytest.raises(RunAborted if is_inline else UnknownRun):
            waiting.result(PATIENCE)
        assert start("desk", "Oi", session_id="ana").result(PATIENCE).reply == "Re: Oi"
    assert "Ana" not in everything_stored()


def prune(*arguments):
    call_command("thena_prune", *arguments, stdout=(output := StringIO()))
    return output.getvalue().splitlines()


def test_prune_deletes_in_batches_only_what_ended_long_ago(db):
    agent()
    long_ago = timezone.now() - timedelta(days=31)
    with scripted(default=echo):
        for session_id in ("idle", "active", "scheduled"):
            run("desk", "Old", session_id=session_id)
        start("desk", "Reminder", session_id="scheduled", run_at=timezone.now() + timedelta(days=1))
        Run.objects.filter(status="completed").update(finished_at=long_ago)
        Conversation.objects.update(last_active_at=long_ago)
        run("desk", "New", session_id="active")
    assert prune("--days=30", "--dry-run") == ["Would delete 3 runs and 1 conversations."]
    assert prune("--days=30", "--batch-size=2") == [
        "runs: 2 of 3",
        "runs: 3 of 3",
        "conversations: 1 of 1",
        "Deleted 3 runs and 1 conversations.",
    ]
    assert {each.session_id for each in Conversation.objects.all()} == {"active", "scheduled"}
    assert "Old" not in everything_stored()


def test_prune_keeps_facts_that_hold_and_deletes_old_messages_of_no_run(db):
    with ambient(session_id="ana"):
        remember("Prefers mornings")
        remember("Has a cast", key="cast")
    long_ago = timezone.now() - timedelta(days=31)
    Conversation.objects.get().add_message("assistant", "From staff", created_at=long_ago)
    Conversation.objects.update(last_active_at=long_ago)
    MemoryEntry.objects.filter(key="cast").update(expires_at=long_ago)
    prune("--days=30")
    assert [entry.text for entry in MemoryEntry.objects.all()] == ["Prefers mornings"]
    assert "From staff" not in everything_stored()


@pytest.mark.parametrize("arguments", [["--days=-1"], ["--days=1", "--batch-size=0"], []])
def test_prune_refuses_bad_arguments(db, arguments):
    with pytest.raises(CommandError):
        prune(*arguments)
