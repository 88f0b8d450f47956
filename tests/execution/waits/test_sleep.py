"""A run that sleeps leaves its conversation's line, and rejoins it."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from tests.execution.files.helpers import PHOTO
from tests.execution.helpers import agent, echo, row, said, workflow
from thena_django import (
    Agent,
    Budget,
    DefinitionError,
    RunHandle,
    RunPaused,
    as_tool,
    loop,
    parallel,
    run,
    run_started,
    run_waiting,
    sleep,
    start,
    tool,
)
from thena_django.execution.line import STILL_WAITING
from thena_django.models import Message, Summary, Wait
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db
DAY = timedelta(days=1)


class Desk(Agent):
    pass


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded"


@pytest.fixture(autouse=True)
def chat(db):
    agent("chat")


def pass_time():
    return run_queued(include_scheduled=True)


def asleep(*steps, message="Hi", **attributes):
    workflow(*steps, **attributes)
    handle = start("desk", message, session_id="s")
    run_queued()
    assert row(handle).status == "waiting"
    return handle


def transcript():
    return list(Message.objects.for_contact().in_order().values_list("content", flat=True))


@pytest.mark.parametrize("on_busy", ["queue", "merge", "interrupt", "reject"])
def test_conversation_goes_on_and_the_run_then_sees_what_was_said(on_busy):
    with scripted("Before", "Meanwhile", "After") as model:
        handle = asleep(Desk, sleep(DAY), Desk)
        assert (row(handle).reply, row(handle).approvals.count()) == ("Before", 0)
        assert run("chat", "And?", session_id="s", on_busy=on_busy).reply == "Meanwhile"
        assert (run_queued(), row(handle).status) == ([], "waiting")
        pass_time()
    order = ["Hi", "Before", "And?", "Meanwhile"]
    assert [text for _, text in said(model.requests[1])] == order[:3]
    assert [text for _, text in said(model.requests[2])] == [*order, "Continue."]
    assert (handle.result().reply, transcript()) == ("After", [*order, "After"])


def test_woken_run_takes_its_turn_at_the_end_and_no_new_message_cancels_it():
    with scripted(default=echo):
        handle = asleep(sleep(DAY), Desk)
        first = start("chat", "One", session_id="s")
        assert handle.wake()
        assert not handle.wake()
        last = start("chat", "Two", session_id="s", on_busy="merge")
        assert run_queued() == [first.run_id, handle.run_id, last.run_id]

        handle = start("desk", "Again", session_id="s")
        run_queued()
        handle.wake()
        start("chat", "Three", session_id="s", on_busy="interrupt")
        run_queued()
    assert handle.result().status == "completed"


@pytest.mark.parametrize(
    "duration",
    [3600, timedelta(hours=1), lambda ctx: 3600.0, lambda ctx: timezone.now() + timedelta(hours=1)],
)
def test_sleep_takes_seconds_a_timedelta_a_datetime_or_a_function(duration):
    handle = asleep(lambda ctx: "kept", sleep(duration))
    left = Wait.objects.get().due_at - timezone.now()
    assert timedelta(minutes=59) < left <= timedelta(hours=1)
    pass_time()
    assert handle.result().output == "kept"
    assert row(handle).steps.get(kind="wait").meta["ended"] == "time"


def test_naive_datetime_is_in_the_sites_zone(settings):
    settings.TIME_ZONE = "America/Sao_Paulo"
    asleep(sleep(datetime(2090, 1, 1, 9)))
    assert Wait.objects.get().due_at == datetime(2090, 1, 1, 12, tzinfo=UTC)


def test_site_without_time_zones(settings):
    settings.USE_TZ = False
    handle = asleep(sleep(0), sleep(DAY), lambda ctx: "done")
    assert DAY / 2 < Wait.objects.get().due_at - timezone.now() <= DAY
    pass_time()
    assert handle.result().output == "done"


def test_its_files_are_still_shown_after_the_wait():
    workflow(sleep(DAY), Desk)
    start("desk", "Look", session_id="s", files=[PHOTO])
    with scripted(default="Fine") as model:
        run_queued()
        run("chat", "And?", session_id="s")
        pass_time()
    (first, *_) = (each for each in model.requests[-1].messages if each.role == "user")
    assert [image.content for image in first.images] == [PHOTO.content]


def test_clearing_the_history_after_a_wait_hides_its_own_messages_and_the_others():
    def keep_first(ctx):
        ctx.state.set("history", ctx.state.history[:1])

    with scripted(default="Fine") as model:
        asleep(Desk, sleep(DAY), keep_first)
        run("chat", "And?", session_id="s")
        pass_time()
        run("chat", "Now?", session_id="s")
    assert [text for _, text in said(model.requests[-1])] == ["Hi", "Now?"]


def test_it_does_not_hold_up_its_conversations_summary():
    workflow(sleep(DAY))
    handle = start("desk", "Hi", session_id="s")
    Summary.objects.create(
        conversation=row(handle).conversation, run=row(handle), through=1, due_at=timezone.now()
    )
    run_queued()
    assert Summary.objects.values_list("run", "due_at").get() == (None, None)


@pytest.mark.parametrize("duration", [0, -5, datetime(2001, 1, 1, tzinfo=UTC)])
def test_time_that_has_passed_is_no_wait(duration):
    workflow(sleep(duration), lambda ctx: "done")
    handle = start("desk", "Hi")
    run_queued()
    assert handle.result().output == "done"


@pytest.mark.parametrize("duration", ["1h", None, True, float("nan"), float("inf"), 1e12])
def test_bad_duration_is_refused_when_defined_or_fails_the_run(duration):
    with pytest.raises(DefinitionError, match="A wait lasts for"):
        sleep(duration)
    workflow(sleep(lambda ctx: duration))
    handle = start("desk", "Hi")
    run_queued()
    assert "A wait lasts for" in row(handle).error


def test_each_reply_is_announced_once_and_the_run_starts_once(django_capture_on_commit_callbacks):
    heard = []

    def hear(signal, reply=None, **kwargs):
        heard.append("started" if signal is run_started else reply)

    for signal in (run_started, run_waiting):
        signal.connect(hear)
    with scripted(default="Still there?"):
        handle = asleep(loop(Desk, sleep(DAY), max_iterations=2), sleep(DAY))
        for _ in range(3):
            pass_time()
    for signal in (run_started, run_waiting):
        signal.disconnect(hear)
    assert heard == ["started", "Still there?", "Still there?", ""]
    assert handle.result().reply == ""


def test_branches_sleep_side_by_side_and_none_repeats():
    done = []
    short, long = [sleep(0), lambda ctx: done.append("short")], [sleep(DAY), lambda ctx: "long"]
    with scripted("Only once"):
        handle = asleep(parallel(short, long, Desk))
        due_at = Wait.objects.pending().get().due_at
        assert done == ["short"]
        assert due_at > timezone.now() + DAY / 2
        pass_time()
    assert (handle.result().output, handle.result().reply) == ([None, "long", "Only once"], "")
    assert done == ["short"]


def test_approval_beside_a_sleep_keeps_the_place_until_it_is_decided():
    asking = type("Asking", (Agent,), {"tools": [refund]})
    with scripted(call(refund), "Done"):
        handle = asleep(parallel(asking, sleep(DAY)))
        assert row(handle).exchange is not None
        handle.approve(row(handle).approvals.get().call_id)
        run_queued()
    stored = row(handle)
    assert (stored.status, stored.exchange, stored.reply) == ("waiting", None, "Done")


@pytest.fixture
def asleep_in_a_tool():
    inner = workflow(sleep(DAY), lambda ctx: "Shipped", registered_as="inner")
    outer = type("Desk", (Agent,), {"tools": [as_tool(inner, name="ship")]})
    with scripted(call("ship", message="Go"), default="Fine") as model:
        yield asleep(outer), model


def test_call_that_sleeps_is_said_to_be_waiting_and_its_result_comes_last(asleep_in_a_tool):
    handle, model = asleep_in_a_tool
    run("chat", "Well?", session_id="s")
    pass_time()
    run("chat", "Thanks", session_id="s")
    meanwhile, woken, later = map(said, model.requests[1:])
    assert meanwhile[2:] == [("tool", STILL_WAITING), ("user", "Well?")]
    assert woken[:-1] == [*meanwhile, ("assistant", "Fine")]
    assert "The call of ship that was waiting" in woken[-1][1]
    assert woken[-1][1].endswith("- Shipped")
    assert later[: len(woken)] == woken
    assert handle.result().reply == "Fine"


@pytest.mark.parametrize("action", ["stop", "abort"])
def test_stop_or_abort_ends_it_at_once_and_no_result_is_promised(asleep_in_a_tool, action):
    handle, model = asleep_in_a_tool
    assert getattr(handle, action)()
    assert row(handle).status == {"stop": "stopped", "abort": "aborted"}[action]
    assert not Wait.objects.pending().exists()
    assert not row(handle).steps.filter(ended_at=None).exists()
    run("chat", "Well?", session_id="s")
    assert "was interrupted" in said(model.requests[-1])[2][1]


def test_retry_after_a_wait_moves_only_what_came_after_it():
    with scripted("Before", RuntimeError("down"), "Meanwhile", "After"):
        handle = asleep(Desk, sleep(DAY), Desk)
        pass_time()
        run("chat", "And?", session_id="s")
        assert handle.retry()
        run_queued()
    assert transcript() == ["Hi", "Before", "And?", "Meanwhile", "After"]


def test_its_own_input_is_never_cut_however_much_is_said_meanwhile():
    brief = type("Desk", (Agent,), {"max_history": 3})
    with scripted(default="Fine") as model:
        handle = asleep(sleep(DAY), brief, message="Follow up")
        for number in range(4):
            run("chat", str(number), session_id="s")
        pass_time()
    assert [text for _, text in said(model.requests[-1])][:3] == ["Follow up", "3", "Fine"]
    assert handle.result().status == "completed"


def test_inline_run_raises_with_its_reply_and_sleep_counts_against_no_budget():
    workflow(Desk, sleep(DAY), lambda ctx: "done", budget=Budget(max_duration=60))
    with scripted("Later"), pytest.raises(RunPaused, match="a time or an event") as paused:
        run("desk", "Hi")
    assert (paused.value.reply, paused.value.call_ids) == ("Later", [])
    pass_time()
    assert RunHandle(paused.value.run_id).result().status == "completed"
