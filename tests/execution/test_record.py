"""A run's record keeps its failed attempts, and the truth about the work that was cut."""

import asyncio
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from tests.admin.helpers import run_url, text_of
from tests.execution.helpers import agent, row, workflow
from tests.execution.worker.helpers import crash_at
from tests.support.model_server import http_error
from tests.support.waiting import eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import Budget, Context, Middleware, RunHandle, erase, export_person, start, tool
from thena_django.admin.dashboard.statistics import read_tools
from thena_django.engine.state.steps.reopening import MAX_FAILED_ATTEMPTS
from thena_django.execution.retention.delete import delete_runs, old_runs
from thena_django.models import FailedAttempt, Message, Run, Step
from thena_django.runtime.pools import tool_pool
from thena_django.testing import call, run_queued, scripted


def executed(*answers, handle=None, **options):
    with scripted(*answers):
        handle = handle or start("desk", "Oi", **options)
        run_queued()
    return handle


def retried(handle, *answers):
    assert handle.retry()
    return executed(*answers, handle=handle)


def an_hour_passes():
    times = ("started_at", "ended_at", "resumed_at", "halted_at")
    Step.objects.update(**{name: F(name) - timedelta(hours=1) for name in times})


def slow_tool(gate, result="Booked.", **options):
    @tool(**options)
    def book() -> str:
        gate.hold()
        if isinstance(result, Exception):
            raise result
        return result

    return book


def late_result():
    return eventually(lambda: Step.objects.get(kind="tool").late_result)


@pytest.mark.django_db
def test_retries_keep_each_error_and_leave_the_wait_out_of_durations(admin_client):
    agent()
    handle = executed(RuntimeError("First, password=hunter2"))
    an_hour_passes()
    retried(handle, RuntimeError("Second"))
    an_hour_passes()
    retried(handle, "Done")
    errors = ["RuntimeError: First, password=***", "RuntimeError: Second"]
    assert [each.error for each in row(handle).failed_attempts.order_by("pk")] == errors
    assert [each["error"] for each in Step.objects.get(kind="model").failed_attempts] == errors
    assert all(each.duration < timedelta(minutes=5) for each in Step.objects.all())
    assert "hunter2" not in text_of(admin_client.get(run_url(handle)))
    steps = admin_client.get(f"/thena/api/v1/runs/{handle.run_id}/steps").json()["items"]
    assert [each["error"] for each in steps[-1]["failed_attempts"]] == errors
    assert steps[-1]["seconds"] < 300
    attempts = admin_client.get(f"/thena/api/v1/runs/{handle.run_id}/failed-attempts").json()[
        "items"
    ]
    assert [(each["is_crash"], each["error"]) for each in attempts] == [(False, e) for e in errors]


@pytest.mark.django_db
def test_a_steps_attempts_are_bounded_and_still_add_up(admin_client):
    agent()
    handle = executed(RuntimeError(1))
    for number in range(2, MAX_FAILED_ATTEMPTS + 3):
        retried(handle, RuntimeError(number))
    retried(handle, "Done")
    attempts = Step.objects.get(kind="model").failed_attempts
    assert [each["count"] for each in attempts] == [1, 3] + [1] * (MAX_FAILED_ATTEMPTS - 2)
    assert [attempts[n]["error"] for n in (0, -1)] == ["RuntimeError: 1", "RuntimeError: 12"]
    text = text_of(admin_client.get(run_url(handle)))
    assert "attempts 2 to 4" in text and "attempt 13" in text


@pytest.mark.django_db
def test_a_failure_outside_any_step_is_kept_until_its_run_goes(configure):
    configure(RECORD_STEPS=False)
    agent()
    for session in ("erased", "pruned"):
        retried(executed(RuntimeError("Away"), session_id=session), "Done")
    (exported,) = export_person(session_id="erased")["rows"]["thena_django.FailedAttempt"]
    assert exported["error"] == "RuntimeError: Away" and "traceback" not in exported
    assert erase(session_id="erased")["thena_django.FailedAttempt"] == 1
    assert FailedAttempt.objects.get().run.session_id == "pruned"
    delete_runs(old_runs(timezone.now() + timedelta(days=1)))
    assert not FailedAttempt.objects.exists()


@pytest.mark.django_db
def test_a_request_that_the_provider_repeated_is_noted(model_server, admin_client):
    agent()
    model_server.script(http_error(500), "Done")
    handle = start("desk", "Oi")
    run_queued()
    text = text_of(admin_client.get(run_url(handle)))
    assert "A request failed, and was sent again: The server had an error" in text


@pytest.mark.django_db
def test_waiting_for_approval_is_neither_work_nor_a_failed_attempt():
    agent(tools=[refund := tool(name="refund", needs_approval=True)(lambda: "Refunded")])
    handle = executed(call(refund))
    an_hour_passes()
    handle.approve(row(handle).approvals.get().call_id)
    executed("Done", handle=handle)
    assert all(each.duration < timedelta(minutes=5) for each in Step.objects.all())
    assert (
        not Step.objects.filter(failed_attempts__isnull=False)
        and not FailedAttempt.objects.exists()
    )


@pytest.mark.django_db
def test_calls_that_were_never_made_are_not_said_to_have_acted(admin_client):
    agent(tools=[refund := tool(name="refund", needs_approval=True)(lambda: "Refunded")])
    (aborted := executed(call(refund))).abort()
    spent = executed(call(refund), budget=Budget(max_tool_calls=0))
    for handle, why in {aborted: "before anyone decided", spent: "was spent"}.items():
        text = text_of(admin_client.get(run_url(handle)))
        assert "Not made" in text and why in text and "taken effect" not in text


@pytest.mark.django_db
def test_a_call_that_an_abort_forestalled_is_not_shown_as_an_error(admin_client):
    def abort_first(self, ctx, call):
        ctx.abort()

    agent(tools=[book := tool(name="book")(lambda: "Booked")], before_tool=abort_first)
    text = text_of(admin_client.get(run_url(executed([call(book), call(book)]))))
    assert "It never began" in text and "Error" not in text and "taken effect" not in text


@pytest.mark.django_db
def test_a_step_that_aborts_its_own_run_is_known_to_have_finished():
    def charge(ctx: Context):
        ctx.abort()
        return {"charged": 30, "api_key": "k-1"}

    workflow(charge)
    executed()
    late = Step.objects.get(kind="function").late_result
    assert late["text"] == '{"charged": 30, "api_key": "***"}'


class Redacting(Middleware):
    async def tool_call(self, call):
        return await self.get_response(call)


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("middleware", "hooks", "shown"),
    [
        ([Middleware], {}, "Card 4111"),
        ([Redacting], {}, None),
        ([], {"after_tool": lambda self, ctx, result: "Card"}, None),
    ],
)
def test_a_late_result_does_not_slip_past_what_may_redact(configure, middleware, hooks, shown):
    @tool
    def read(ctx: Context) -> str:
        ctx.abort()
        return "Card 4111"

    configure(MIDDLEWARE=middleware)
    agent(tools=[read], **hooks)
    executed(call(read))
    assert late_result()["text"] == shown


@pytest.mark.parametrize("result", ["Booked, password=hunter2", ValueError("password=hunter2")])
def test_a_late_result_is_masked_and_never_reaches_the_model(worker, gate, result):
    agent(tools=[book := slow_tool(gate, result, timeout=0.01)])
    with scripted(call(book), "It timed out.", "Yes?") as model:
        reaches(start("desk", "Oi", session_id="s1"), "completed")
        step = Step.objects.get(kind="tool")
        assert (step.outcome, step.late_result) == ("timed_out", None)
        gate.open()
        late = late_result()
        reaches(start("desk", "Well?", session_id="s1"), "completed")
    assert late["text"].endswith("password=***")
    assert late["is_error"] == isinstance(result, Exception)
    assert "password" not in f"{model.requests} {list(Message.objects.values())}"


def test_a_late_result_does_not_bring_an_erased_person_back(worker, gate, monkeypatch):
    stored = []
    monkeypatch.setattr("thena_django.execution.record.call_unawaited", stored.append)
    agent(tools=[book := slow_tool(gate)])
    with scripted(call(book)):
        start("desk", "Oi", session_id="s1")
        gate.wait()
        erase(session_id="s1")
        gate.open()
        eventually(lambda: stored)[0]()
    assert not Step.objects.exists() and not Run.objects.exists()


@pytest.fixture
def two_calls_on_one_thread(transactional_db, gate, configure):
    configure(TOOL_THREADS=1, MAX_STUCK_THREADS=0)
    eventually(lambda: not tool_pool._queue().threads)
    agent(tools=[book := slow_tool(gate)])
    with scripted([call(book), call(book)], "Done"):
        yield


def tool_outcomes():
    return set(Step.objects.filter(kind="tool").values_list("outcome", flat=True))


def test_a_call_that_got_no_thread_had_no_effect(
    two_calls_on_one_thread, gate, configure, admin_client
):
    configure(THREAD_WAIT_SECONDS=0.2)
    with WorkerThread():
        handle = start("desk", "Oi")
        eventually(lambda: "no_thread" in tool_outcomes())
        gate.open()
        reaches(handle, "completed")
    text = text_of(admin_client.get(run_url(handle)))
    assert "so it never began" in text and "taken effect" not in text
    since = timezone.now() - timedelta(hours=1)
    assert read_tools(Run.objects.all(), since) == [{"name": "book", "calls": 1, "errors": 0}]


def test_a_crash_is_no_attempt_at_a_call_that_was_queued(
    two_calls_on_one_thread, gate, admin_client
):
    with WorkerThread() as worker:
        handle = start("desk", "Oi")
        gate.wait()
        eventually(lambda: "unbegun" in row(handle).position)
        worker.crash()
    stalled = text_of(admin_client.get(run_url(handle)))
    assert "may have taken effect" in stalled and "It never began" in stalled
    gate.open()
    run_queued()
    tools = Step.objects.filter(kind="tool")
    attempts = {each.outcome: len(each.failed_attempts or ()) for each in tools}
    assert attempts == {"interrupted": 1, "": 0}


def test_a_call_that_was_still_queued_for_a_thread_had_no_effect(two_calls_on_one_thread, gate):
    with WorkerThread():
        handle = start("desk", "Oi")
        gate.wait()
        handle.abort()
        reaches(handle, "aborted")
        gate.open()
        eventually(Step.objects.filter(late_result__isnull=False).exists)
    tools = Step.objects.filter(kind="tool")
    outcomes = {each.outcome: bool(each.late_result) for each in tools}
    assert outcomes == {"interrupted": True, "not_made": False}


def test_a_crash_is_kept_and_its_tool_may_have_acted(transactional_db, gate, admin_client):
    @tool
    async def book() -> str:
        await gate.ahold()
        await asyncio.Event().wait()

    agent(tools=[book])
    with scripted(call(book), "I am not sure."):
        handle = crash_at(gate)
    assert FailedAttempt.objects.get().is_crash
    step = Step.objects.get(kind="tool")
    assert (step.outcome, step.failed_attempts[0]["status"]) == ("interrupted", "crashed")
    text = text_of(admin_client.get(run_url(handle)))
    assert "it may have taken effect" in text and "not run again" in text


@pytest.mark.django_db
def test_aborting_a_stalled_run_counts_its_work_only_until_the_last_sign_of_life(configure):
    configure(LEASE_SECONDS=30)
    agent()
    run, began = row(start("desk", "Oi")), timezone.now() - timedelta(hours=1)
    expiry = began + timedelta(seconds=42)
    Run.objects.update(status="running", started_at=began, lease_expires_at=expiry)
    run.steps.create(number=1, kind="tool", status="running", started_at=began, tool_calls=1)
    RunHandle(run.pk).abort()
    step = Step.objects.get()
    assert (step.outcome, step.duration) == ("crashed", timedelta(seconds=12))


@pytest.mark.django_db
def test_a_call_that_timed_out_and_was_repeated_with_success_is_completed(configure):
    class Repeating(Middleware):
        async def tool_call(self, call):
            await self.get_response(call)
            return await self.get_response(call)

    calls = []

    @tool(timeout=0.05)
    async def look_up() -> str:
        calls.append(1)
        return "Found" if len(calls) > 1 else await asyncio.Event().wait()

    configure(MIDDLEWARE=[Repeating])
    agent(tools=[look_up])
    executed(call(look_up), "Done")
    assert Step.objects.values_list("status", "outcome").get(kind="tool") == ("completed", "")
