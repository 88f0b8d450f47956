"""Runs and the caller's transaction."""

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

from tests.execution.helpers import agent, echo, in_thread, said, workflow
from tests.support.waiting import PATIENCE
from thena_django import RunFailed, RunHandle, WouldDeadlock, arun, run, start, tool
from thena_django.models import Message, Run
from thena_django.testing import call, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def test_start_wakes_a_worker_on_commit_and_not_by_polling(configure, request):
    configure(POLL_SECONDS=600)
    request.getfixturevalue("worker")
    workflow(lambda ctx: Group.objects.get().name)
    with transaction.atomic():
        handle = start("desk", "Oi")
        Group.objects.create(name="Written after start")
    assert handle.result(PATIENCE).output == "Written after start"


def test_a_rollback_erases_the_run_and_what_its_tools_wrote():
    @tool
    def rename() -> int:
        return Group.objects.filter(name="Uncommitted").update(name="Renamed")

    @tool
    async def count() -> int:
        return await Group.objects.filter(name="Renamed").acount()

    agent(tools=[rename, count])
    with scripted(call(rename), call(count), default=echo), transaction.atomic():
        Group.objects.create(name="Uncommitted")
        start("desk", "Queued")
        assert run("desk", "Oi", session_id="s1").reply == "Re: 1"
        assert in_thread(Run.objects.count).result(PATIENCE) == 0
        transaction.set_rollback(True)
    assert not (Run.objects.exists() or Message.objects.exists() or Group.objects.exists())


def test_a_tool_whose_query_fails_does_not_spoil_the_transaction():
    duplicate = tool(name="duplicate")(lambda: Group.objects.create(name="Taken"))
    agent(tools=[duplicate])
    with scripted(call(duplicate), "Sorry") as model, transaction.atomic():
        Group.objects.create(name="Taken")
        run("desk", "Oi")
    assert said(model.requests[1])[-1] == ("tool", "The tool failed with IntegrityError.")
    assert (Run.objects.get().status, Group.objects.count()) == ("completed", 1)


def test_waiting_for_an_uncommitted_run_raises(worker):
    agent()
    with transaction.atomic():
        run_id = start("desk", "Oi").run_id
        with pytest.raises(WouldDeadlock, match="until this transaction commits"):
            RunHandle(run_id).result()
        transaction.set_rollback(True)


def run_inside(ctx):
    run("desk", "Again")


def wait_inside(ctx):
    RunHandle(ctx.run_id).result()


async def arun_inside(ctx):
    await arun("desk", "Again")


async def await_inside(ctx):
    await RunHandle(ctx.run_id).aresult()


@pytest.mark.parametrize("inside", [run_inside, wait_inside, arun_inside, await_inside])
def test_running_or_waiting_inside_a_run_raises(inside):
    workflow(inside)
    with pytest.raises(RunFailed, match=r"WouldDeadlock.*Use as_tool"):
        run("desk", "Oi")


def test_a_run_may_start_the_next_in_its_own_conversation(worker):
    workflow(lambda ctx: start("next", "Follow up", session_id="s1").run_id)
    workflow(lambda ctx: len(ctx.state.history), registered_as="next")
    follow_up = start("desk", "Oi", session_id="s1").result(PATIENCE).output
    assert RunHandle(follow_up).result(PATIENCE).output == 2
