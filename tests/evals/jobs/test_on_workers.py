"""Replays on workers: their low priority, Abort, crashes and shutdown."""

import asyncio
import threading
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from tests.db.test_database_options import someone_waits_for_a_lock
from tests.execution.helpers import agent, echo, in_thread
from tests.execution.retention.test_erase import ANA, everything_stored
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import erase, start
from thena_django.evals.cases import scorers
from thena_django.evals.cases.keep import keep_case
from thena_django.evals.jobs import attempt, queue
from thena_django.evals.jobs.control import abort_replay
from thena_django.evals.jobs.poller import ReplayJob
from thena_django.execution.worker.worker import Worker
from thena_django.models import EvalCase, Replay, ReplayResult, Run
from thena_django.runtime.poller import Poller
from thena_django.runtime.threads import count_stuck
from thena_django.testing import run_queued, scripted

from .helpers import PRICES, asked, ended, outcomes, paid, replay_of, stored

pytestmark = pytest.mark.usefixtures("transactional_db")


def hanging(gate, was_cut):
    async def answer(request):
        try:
            await gate.ahold()
        except asyncio.CancelledError:
            was_cut.set()
            raise
        return echo(request)

    return answer


def lose_workers():
    ReplayResult.objects.update(lease_expires_at=timezone.now() - timedelta(seconds=1))


def test_workers_share_a_replay_in_places_of_its_own_and_hand_it_back(configure, gate):
    configure(MAX_CONCURRENT_REPLAYS=2, POLL_SECONDS=0.05)
    replay = replay_of(stored(*"abcdef"))

    def answer(request):
        return "Live" if request.messages[-1].content == "live" else gate.then("Late")(request)

    with scripted(default=answer), WorkerThread(capacity=1), WorkerThread(capacity=1):
        gate.wait(4)
        assert start("desk", "live").result(PATIENCE).reply == "Live"
        assert outcomes(replay) == ["running"] * 4 + ["queued"] * 2
    assert set(replay.results.values_list("status", "crashes")) == {("queued", 0)}
    with scripted(default=echo) as model, WorkerThread():
        assert ended(replay).status == "completed"
    assert sorted(asked(model)) == [*"abcdef"]


def test_a_replay_gives_way_while_the_worker_is_full_or_runs_are_queued(configure, gate):
    def poll(worker):
        job = ReplayJob(worker)
        asyncio.run(job.poll(Poller("Replaying", job.poll)))
        return Replay.objects.get().status

    runs = stored("a")
    with scripted(gate.then("Live"), default=echo):
        with WorkerThread(capacity=1) as full:
            live = start("desk", "live")
            gate.wait()
            replay_of(runs)
            assert poll(full.worker) == "queued"
            configure(MAX_CONCURRENT_REPLAYS=0)
            gate.open()
            live.result(PATIENCE)
        configure(MAX_CONCURRENT_REPLAYS=1)
        live = start("desk", "live")
        assert poll(Worker()) == "queued"
        live.abort()
        assert poll(Worker()) == "running"


def test_a_start_and_an_abort_reach_a_worker_with_no_poll(configure, gate):
    configure(POLL_SECONDS=600, LEASE_SECONDS=600, MAX_CONCURRENT_REPLAYS=1, PRICES=PRICES)
    runs, was_cut = stored("a", "b", "c"), threading.Event()
    with scripted("Live", paid, hanging(gate, was_cut)), WorkerThread():
        start("desk", "live").result(PATIENCE)
        replay = replay_of(runs)
        gate.wait()
        assert abort_replay(replay) and not abort_replay(replay)
        assert was_cut.wait(PATIENCE)
        # The call that was cut is paid for too.
        eventually(Replay.objects.filter(cost_usd__gt=1).exists)
    assert replay.status == "aborted"
    assert outcomes(replay) == ["done", *["The replay was aborted."] * 2]


@pytest.mark.parametrize("is_noticed", [True, False])
def test_an_erase_during_a_replay_leaves_nothing(configure, gate, is_noticed):
    configure(POLL_SECONDS=0.05 if is_noticed else 600, LEASE_SECONDS=600)
    replay, was_cut = replay_of(stored("I am Ana", **ANA)), threading.Event()
    with scripted(hanging(gate, was_cut)), WorkerThread():
        gate.wait()
        erase(session_id="ana")
        assert not is_noticed or was_cut.wait(PATIENCE)
        gate.open()
        assert ended(replay).status == "completed"
    assert "Ana" not in everything_stored()


def test_a_lost_workers_results_are_done_once_and_it_can_write_no_more():
    replay = replay_of(stored("a", "b", "c"))
    lost = queue.claim(2, ["desk"], is_idle=True)
    assert queue.claim(2, ["another"], is_idle=True) == []
    lose_workers()
    (taken,) = queue.claim(2, ["desk"], is_idle=True)
    late = queue.Report({"status": "done", "new": "Late"}, cost_usd=1)
    for _ in range(2):  # As after a commit whose outcome was lost.
        queue.settle(lost[0], late)
    assert Replay.objects.get().cost_usd == 1
    assert queue.find_lost([*lost, taken]) == lost[:1]
    queue.settle(taken, queue.Report())
    with scripted(default=echo) as model:
        run_queued()
    queue.settle(lost[1], queue.Report(late.columns))
    assert (sorted(asked(model)), ended(replay).status) == ([*"abc"], "completed")
    assert [each.new["reply"] for each in replay.results.order_by("pk")] == [
        f"Re: {message}" for message in "abc"
    ]


def test_a_result_that_kills_workers_is_given_up_and_takes_no_other_with_it():
    replay = replay_of(stored("kills", "innocent", "later"))
    killer, _ = queue.claim(2, ["desk"], is_idle=True)
    lose_workers()
    assert queue.claim(2, ["desk"], is_idle=False) == []
    (alone,) = queue.claim(2, ["desk"], is_idle=True)
    assert alone.result_id == killer.result_id
    lose_workers()
    with scripted(default=echo):
        run_queued()
    assert outcomes(replay) == [
        "It was given up, as 2 workers were lost while on it.",
        "done",
        "done",
    ]


def test_a_slow_result_keeps_its_lease_and_an_endless_one_is_given_up(configure, gate, monkeypatch):
    configure(LEASE_SECONDS=1)
    runs = stored("a")
    replay = replay_of(runs)
    with scripted(gate.then("Slow")), WorkerThread():
        gate.wait()
        leased = replay.results.get().lease_expires_at
        eventually(replay.results.filter(lease_expires_at__gt=leased, epoch=1).exists)
        abort_replay(replay)
    monkeypatch.setattr(attempt, "MAX_MINUTES", 0)
    replay = replay_of(runs)
    with scripted(gate.then("Never")):
        run_queued()
    assert outcomes(replay) == ["It was given up after 0 minutes."]


def test_a_scorer_that_hangs_is_cut_too(gate, monkeypatch):
    async def hangs(recording, behaviour):
        await gate.ahold()

    monkeypatch.setitem(scorers.registered, "hangs", hangs)
    monkeypatch.setattr(attempt, "GRACE_SECONDS", 0)
    cases = [keep_case(each) for each in stored("a")]
    EvalCase.objects.update(expectations=[{"kind": "scorer", "name": "hangs"}])
    with scripted(default=echo), WorkerThread():
        replay = replay_of(cases=cases)
        gate.wait()
    assert outcomes(replay) == ["queued"]


def test_a_replay_that_starts_during_an_erase_leaves_the_person_out(gate):
    need_postgresql()
    runs = stored("I am Ana", **ANA) + stored("I am Bia")

    @transaction.atomic
    def erase_slowly():
        erase(session_id="ana")
        gate.hold()

    erasing = in_thread(erase_slowly)
    gate.wait()
    starting = in_thread(replay_of, runs)
    eventually(someone_waits_for_a_lock)
    gate.open()
    erasing.result(PATIENCE)
    assert starting.result(PATIENCE).results.get().run == runs[1]


def test_an_erase_waits_for_a_replay_of_the_persons_case_that_is_starting(gate):
    need_postgresql()
    cases = [keep_case(each) for each in stored("I am Ana", **ANA)]

    @transaction.atomic
    def start_slowly():
        replay_of(cases=cases)
        gate.hold()

    starting = in_thread(start_slowly)
    gate.wait()
    erasing = in_thread(erase, session_id="ana")
    eventually(someone_waits_for_a_lock)
    gate.open()
    starting.result(PATIENCE)
    assert erasing.result(PATIENCE)["thena_django.ReplayResult"] == 1


def test_hooks_that_never_return_do_not_stall_later_replays(gate):
    runs, never = stored(*"abcd"), threading.Event()

    def hang(self, ctx, prompt):
        gate.hold()
        never.wait()

    agent("stuck", before_prompt=hang, allow_replay=True)
    agent(before_prompt=lambda self, ctx, prompt: None, allow_replay=True)
    Run.objects.update(workflow="stuck")
    try:
        with scripted(default=echo), WorkerThread():
            stuck = replay_of(runs)
            gate.wait(4)
            abort_replay(stuck)
            Run.objects.update(workflow="desk")
            assert outcomes(ended(replay_of(runs))) == ["done"] * 4
            assert count_stuck() == 0  # Those that make a worker leave are live runs'.
    finally:
        never.set()
