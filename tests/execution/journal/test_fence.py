"""Each part of the fence alone. Through a worker, one part would cover for another."""

import asyncio

import pytest

from tests.execution.helpers import agent
from tests.execution.worker.helpers import LONG, claim, everything_stored, take_back, take_over
from tests.support.workers import expire_leases
from thena_django import start
from thena_django.engine.errors import Aborted
from thena_django.engine.state.run import Control
from thena_django.execution import queue
from thena_django.execution.journal.group_commit import GroupCommitter, RunJournal
from thena_django.execution.journal.load import load_claims
from thena_django.execution.journal.write import Ending, Write, store
from thena_django.runtime.pools import worker_pool

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def handle():
    agent()
    return start("desk", "Oi")


@pytest.fixture
def held(handle):
    return claim("first")


def let_go(run, status):
    (receipt,) = store([Write(run, ending=Ending(status=status))], LONG)
    return receipt.state


def test_an_ending_that_is_sent_twice_is_stored_once(held):
    # As when the connection broke after the commit. The epoch is the same, so the status decides.
    assert let_go(held, "completed") == "stored"
    before = everything_stored()
    assert (let_go(held, "completed"), everything_stored()) == ("stored", before)


def test_a_hand_back_that_is_sent_twice_leaves_the_next_holder_alone(held):
    assert let_go(held, "queued") == "stored"  # No recovery, so only the claim raises the epoch.
    claim("second")
    before = everything_stored()
    assert (let_go(held, "queued"), everything_stored()) == ("lost", before)


def test_a_holder_does_not_take_a_recovery_for_its_own_ending(held):
    take_back()
    assert let_go(held, "completed") == "lost"


def test_a_holder_does_not_take_an_abort_for_its_own_ending(handle, held):
    expire_leases("first")
    handle.abort()
    assert let_go(held, "completed") == "lost"


def test_of_two_writes_for_one_run_the_newer_claims_is_stored(held):
    again = take_over("first")
    assert [each.state for each in store([Write(again), Write(held)], LONG)] == ["stored", "lost"]


def test_a_former_holder_neither_renews_the_lease_nor_loads_the_run(held):
    take_over()
    before = everything_stored()
    queue.renew("first", [held.pk], 2 * LONG)
    assert (load_claims([held.pk], [], "first"), everything_stored()) == ([], before)


def with_journal(run, act, offload=worker_pool):
    async def main():
        committer = GroupCommitter(offload, may_retry=False)
        writing = asyncio.create_task(committer.write_for_ever())
        try:
            return await act(RunJournal(committer, run, Control()))
        finally:
            writing.cancel()

    return asyncio.run(main())


def test_a_commit_that_is_refused_raises(held):
    take_over()
    with pytest.raises(Aborted, match="no longer holds"):
        with_journal(held, RunJournal.commit)


def test_a_commit_is_not_served_by_a_write_that_was_under_way(held):
    receipts, is_under_way = [], asyncio.Event()

    async def offload(function):
        is_under_way.set()
        await asyncio.sleep(0)  # Lets the second commit in.
        receipts.append(await worker_pool(function))
        return receipts[-1]

    async def commit_during_another(journal):
        first = asyncio.create_task(journal.commit())
        await is_under_way.wait()
        await journal.commit()
        writes_by_then = len(receipts)
        await first
        return writes_by_then

    assert with_journal(held, commit_during_another, offload) == 2
