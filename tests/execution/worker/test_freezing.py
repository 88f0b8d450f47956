"""A worker may freeze between the commit that lets a tool start and the tool's first line."""

import pytest

from tests.execution.helpers import agent
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import Middleware, start, tool
from thena_django.execution import queue
from thena_django.execution.worker import maintenance
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_thawed_worker_starts_no_tool_of_a_run_that_it_lost(gate, configure, is_async):
    booked = []

    class Freeze(Middleware):
        async def tool_call(self, call):
            gate.hold()  # It blocks the loop, so the heartbeat stops too.
            return await self.get_response(call)

    def book():
        booked.append(1)

    async def abook():
        book()

    configure(LEASE_SECONDS=1, POLL_SECONDS=600, MIDDLEWARE=[Freeze])
    agent(tools=[tool(name="book")(abook if is_async else book)])
    with scripted(call("book"), "From the second worker"):
        handle = start("desk", "Oi")
        with WorkerThread(capacity=1) as frozen:
            gate.wait()
            eventually(queue.abandoned().exists)
            maintenance.recover_runs(1)
            run_queued()
            gate.open()
            frozen.drain()
            frozen.ended.result(PATIENCE)
    assert (handle.result().reply, booked) == ("From the second worker", [])
