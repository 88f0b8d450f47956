"""Each model call is in the ledger once, whatever becomes of its run."""

import threading
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from tests.execution.helpers import agent, in_thread, row
from tests.support.model_server import ModelServer, Reply, http_error
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread, expire_leases
from thena_django import Middleware, RunHandle, TokenUsage, erase, run, start
from thena_django.engine.llm.cost import Charge
from thena_django.execution.journal import group_commit, write
from thena_django.ledger.entries import Amounts
from thena_django.ledger.writer import record_call
from thena_django.models import LedgerEntry, Run
from thena_django.testing import run_queued

from .helpers import DIME, ledger, paid

pytestmark = pytest.mark.django_db(transaction=True)


def held(server, **options):
    server.script(reply := Reply(["Good ", "morning"], hold=threading.Event(), **options))
    return reply


def test_it_outlives_erasing_pruning_and_compaction(server, django_user_model, configure):
    configure(RECORD_STEPS=False)
    ana = django_user_model.objects.create(username="ana")
    start("desk", "Oi", tenant="a", user=ana, session_id="ana")
    run_queued()
    run("desk", "Oi", tenant="a")
    with transaction.atomic():
        run("desk", "Oi", tenant="b")
    assert ledger() == {"a": paid(2), "b": paid(1)}
    erase(user=ana)
    for _ in range(2):  # The second time, into the entries that the first made.
        LedgerEntry.objects.exclude(opened_at=None).update(
            opened_at=timezone.now() - timedelta(hours=2)
        )
        call_command("thena_prune", days=0)
        assert (Run.objects.count(), LedgerEntry.objects.count()) == (0, 2)
        run("desk", "Oi", tenant="b")
    assert ledger() == {"a": paid(2), "b": paid(3)}
    assert (ledger("workflow"), ledger("model")) == ({"desk": paid(5)}, {"test-model": paid(5)})


def test_retries_and_fallbacks_count_under_the_model_that_was_paid(server, configure):
    with ModelServer("Done.") as spare:
        first = server.provider_settings(max_retries=0) | {"FALLBACK": "spare"}
        configure(PROVIDERS={"default": first, "spare": spare.provider_settings(model="unpriced")})
        server.script(Reply(["Good ", "morning"], drop_after=1), http_error(400, "No."))
        result = run("desk", "Oi")
    models = ledger("model")
    assert models["unpriced"] == Amounts(1, 15, unpriced_calls=1)
    assert (models["test-model"].calls, models["test-model"].estimated_calls) == (1, 1)
    assert models["test-model"].cost_usd == result.usage.cost_usd > 0
    failed = start("desk", "Oi", tenant="b")
    run_queued()
    assert (row(failed).status, ledger().get("b")) == ("failed", None)
    failed.retry()
    run_queued()
    assert ledger()["b"] == paid(1)


def test_an_answer_from_a_cache_is_no_call(server, configure):
    class Cache(Middleware):
        async def model_call(self, request):
            return (
                answers[0] if answers else answers.setdefault(0, await self.get_response(request))
            )

    answers = {}
    configure(MIDDLEWARE=[Cache])
    assert [run("desk", "Oi").reply for _ in range(2)] == ["Done."] * 2
    assert ledger() == {"": paid(1)}


@pytest.mark.parametrize("cut", [RunHandle.abort, lambda _: erase(session_id="ana")])
def test_a_call_that_is_aborted_or_erased_in_flight_is_estimated(server, configure, cut):
    configure(POLL_SECONDS=0.05)
    reply = held(server)
    with WorkerThread():
        handle = start("desk", "Oi", session_id="ana")
        assert reply.first_chunk_sent.wait(PATIENCE)
        assert ledger() == {"": paid(0, unknown=1)}
        cut(handle)
        eventually(lambda: ledger()[""].cost_usd)
    spent = ledger()[""]
    assert (spent.calls, spent.unpriced_calls, spent.estimated_calls) == (1, 0, 1)


def test_the_call_of_a_worker_that_died_stays_unknown(server):
    reply, handle = held(server), start("desk", "Oi")
    with WorkerThread() as first:
        assert reply.first_chunk_sent.wait(PATIENCE)
        first.crash()
    with WorkerThread():
        reaches(handle, "completed")
    assert ledger() == {"": paid(1, unknown=1)}


def test_a_fenced_worker_still_reports_what_it_paid(server, configure):
    configure(POLL_SECONDS=600, LEASE_SECONDS=6000)
    reply, handle = held(server), start("desk", "Oi")
    with WorkerThread(capacity=1) as first:
        assert reply.first_chunk_sent.wait(PATIENCE)
        eventually(lambda: row(handle).steps.exclude(draft=""))
        expire_leases(first.worker.name)
        with WorkerThread() as second:
            eventually(
                lambda: (
                    second.loop.call_soon_threadsafe(second.worker.wake) and row(handle).is_finished
                )
            )
        reply.hold.set()
        eventually(lambda: not ledger()[""].unpriced_calls)
    assert (ledger(), row(handle).cost_usd) == ({"": paid(2)}, DIME)


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_write_whose_connection_broke_counts_once(server, monkeypatch, has_committed):
    def break_every_other(*arguments):
        tries.append(None)
        receipts = write.store(*arguments) if has_committed or len(tries) % 2 == 0 else None
        if len(tries) % 2:
            raise OperationalError("The connection was lost.")
        return receipts

    tries = []
    monkeypatch.setattr(group_commit, "store", break_every_other)
    monkeypatch.setattr(group_commit, "RETRY_SECONDS", 0)
    assert run("desk", "Oi").reply == "Done."
    assert (ledger(), len(tries) >= 4) == ({"": paid(1)}, True)


def test_summaries_count_and_are_not_written_past_a_ceiling(server, configure):
    agent("long", max_history=4, summary_provider="default")
    configure(POLL_SECONDS=0.05)

    def talk_until_a_summary_is_over(session_id):
        for _ in range(3):
            run("long", "Oi", session_id=session_id)
        summary = Run.objects.filter(session_id=session_id)[0].conversation.summary
        assert summary.due_at
        with WorkerThread():
            eventually(lambda: summary.refresh_from_db() or not summary.due_at)
        return summary.message

    assert talk_until_a_summary_is_over("ana")
    assert ledger("workflow") == {"long": paid(4)}
    configure(CEILINGS={"SITE": {"DAILY_USD": "0.7"}})
    assert not talk_until_a_summary_is_over("bia")
    assert (ledger(), len(server.requests)) == ({"": paid(7)}, 7)


def test_an_open_transaction_with_the_same_key_holds_nobody_up(server):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer.")
    run("desk", "Oi")
    with transaction.atomic():
        run("desk", "Oi")
        assert in_thread(run, "desk", "Oi").result(PATIENCE).reply == "Done."
    assert ledger() == {"": paid(3)}


def test_a_call_is_recorded_with_no_run_on_the_sites_day(settings):
    settings.TIME_ZONE = "Pacific/Kiritimati"
    sound = Charge(TokenUsage(10, 5), DIME, False, "m")
    absurd = Charge(TokenUsage(10**30, 0), Decimal("1e40"), False, "\x00" + "m" * 300)
    with timezone.override("Etc/GMT+12"):  # It is never the same day there.
        record_call("a", "replay", [sound, absurd])
    assert list(ledger("day")) == [datetime.now(ZoneInfo("Pacific/Kiritimati")).date()]
    assert ledger("model") == {"m": paid(1), "m" * 255: paid(0, unknown=1)}
