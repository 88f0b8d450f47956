"""Files stay with their message, and a request carries only so many."""

from dataclasses import replace

import pytest

from tests.execution.helpers import agent, said, workflow
from tests.execution.worker.test_resuming import crash_at
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread, expire_leases
from thena_django import (
    Agent,
    ChatMessage,
    Context,
    Image,
    RunFailed,
    as_tool,
    run,
    start,
    tool,
)
from thena_django.models import Attachment, Message, Worker
from thena_django.testing import call, run_queued, scripted

from .helpers import EXAM, PHOTO, note, parts, photo

pytestmark = pytest.mark.django_db(transaction=True)


@tool
def scan():
    return EXAM


@tool(needs_approval=True)
def refund():
    return "Refunded"


class Desk(Agent):
    tools = [scan, refund]


def approve(handle):
    run_queued()
    handle.approve(Message.objects.exclude(tool_calls=[]).latest("pk").tool_calls[0]["id"])
    run_queued()


def appending(*messages):
    def append(ctx: Context):
        for message in messages:
            ctx.state.append("history", message)

    return append


def test_files_survive_a_pause_and_reach_later_runs():
    chart = Image("image/x-own", b"any bytes")
    workflow(appending(ChatMessage("user", images=[chart])), Desk)
    agent("later")
    with scripted(call(scan), call(refund), "Done", "Again") as model:
        approve(start("desk", "Oi", files=[PHOTO], session_id="s"))
        run("later", "And?", session_id="s")
    assert parts(model.requests[2]) == parts(model.requests[3]) == [PHOTO, chart, EXAM]
    assert [part.is_required for part in parts(model.requests[2])] == [True, False, False]
    assert Attachment.objects.count() == 3


def test_files_survive_a_crash(gate):
    workflow(Desk)
    with scripted(call(scan), gate.then("Never said"), "Done") as model:
        crash_at(gate, files=[PHOTO])
    assert model.requests[2].messages == model.requests[1].messages
    assert (parts(model.requests[2]), Attachment.objects.count()) == ([PHOTO, EXAM], 2)


def test_a_worker_that_lost_its_run_stores_no_file(gate, configure):
    configure(POLL_SECONDS=600, LEASE_SECONDS=6000)
    agent(tools=[slow := tool(name="slow")(lambda: gate.hold() or EXAM)])
    with scripted(call(slow), "Done"), WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.drain()
        eventually(Worker.objects.filter(is_draining=True).exists)
        expire_leases(first.worker.name)
        run_queued()
        gate.open()
        first.ended.result(30)
    assert (handle.result(timeout=PATIENCE).reply, Attachment.objects.count()) == ("Done", 0)


def test_a_sub_workflow_keeps_its_files_over_a_pause_and_to_itself():
    agent(tools=[as_tool(Desk, name="ask")])
    with scripted(call("ask", message="Go"), call(scan), call(refund), "In", "Out") as model:
        approve(start("desk", "Oi", files=[PHOTO]))
    assert [parts(request) for request in model.requests[3:]] == [[EXAM], [PHOTO]]


def test_state_set_keeps_the_files_of_what_it_keeps_or_rewrites():
    def rewrite(ctx: Context):
        kept, *_, rewritten = ctx.state.history
        ctx.state.set("history", [kept, replace(rewritten, content="Rewritten")])

    agent()
    workflow(rewrite, Desk, registered_as="rewriting")
    with scripted(default="Seen") as model:
        for name, file in [("desk", PHOTO), ("desk", photo("dropped")), ("rewriting", EXAM)]:
            run(name, "Oi", files=[file], session_id="s")
        run("desk", "And?", session_id="s")
    assert parts(model.requests[2]) == parts(model.requests[3]) == [PHOTO, EXAM]
    assert Attachment.objects.count() == 4


def test_another_agent_gets_the_files_in_its_context():
    workflow(Desk, type("Checker", (Agent,), {}))
    with scripted(call(scan), "Scanned", "Checked") as model:
        run("desk", "Oi")
    (holder,) = [each for each in model.requests[2].messages if each.files]
    assert (holder.role, holder.files) == ("user", (EXAM,))
    assert holder.content.startswith("[Context from the agent Desk")


@pytest.mark.parametrize("role", ["system", "assistant"])
def test_files_of_a_role_that_servers_take_none_from_go_as_the_users(role):
    workflow(appending(ChatMessage(role, files=(EXAM,))), Desk)
    with scripted("Seen") as model:
        run("desk", "Oi")
    assert [(m.role, m.files) for m in model.requests[0].messages if m.files] == [("user", (EXAM,))]


@pytest.mark.parametrize("images", [[b"bytes"], [EXAM], PHOTO, [Image("image/png", "text")]])
def test_the_history_refuses_what_is_no_image(images):
    workflow(appending(ChatMessage("user", "Oi", images=images)))
    with pytest.raises(RunFailed, match="images are a list of Image"):
        run("desk", "Oi")


@pytest.mark.parametrize("limit", [{"MAX_FILES": 2}, {"MAX_FILE_BYTES": 100}])
def test_older_files_become_notes_and_are_not_loaded(configure, limit):
    configure(**limit)
    loaded = []
    workflow(lambda ctx: loaded.append([i.name for m in ctx.state.history for i in m.images]), Desk)
    with scripted(default="Seen") as model:
        for name in "abc":
            run("desk", "Oi", files=[photo(name, 50)], session_id="s")
    assert loaded[-1] == [part.name for part in parts(model.requests[-1])] == ["b", "c"]
    assert said(model.requests[-1])[0] == ("user", f"Oi\n{note('a')}")


def test_within_a_run_the_input_stays_and_the_oldest_results_go(configure):
    configure(MAX_FILES=2)
    workflow(Desk)
    with scripted(call(scan), call(scan), "Done") as model:
        run("desk", "Oi", files=[PHOTO])
    older, newer = [each for each in model.requests[-1].messages if each.role == "tool"]
    assert (parts(model.requests[-1]), newer.files) == ([PHOTO, EXAM], (EXAM,))
    assert older.content.endswith(note("exam.pdf"))


def test_a_message_whose_only_file_was_deleted_becomes_a_note():
    agent()
    with scripted("Seen") as model:
        start("desk", "", files=[PHOTO])
        Attachment.objects.all().delete()
        run_queued()
    assert said(model.requests[0]) == [("user", "[A file you cannot see]")]
