import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connections

from tests.support.waiting import PATIENCE
from thena_django import Agent, Workflow, register
from thena_django.models import Run


class Gate:
    """Holds a run's code at a known point until the test opens it."""

    def __init__(self):
        self._reached = threading.Semaphore(0)
        self._is_open = threading.Event()

    def hold(self):
        self._reached.release()
        assert self._is_open.wait(PATIENCE)

    async def ahold(self):
        self._reached.release()
        while not self._is_open.is_set():
            await asyncio.sleep(0.005)

    def then(self, answer):
        """A scripted answer that waits at the gate."""

        async def answer_later(request):
            await self.ahold()
            return answer

        return answer_later

    def wait(self, count=1):
        assert all(self._reached.acquire(timeout=PATIENCE) for _ in range(count))

    def open(self):
        self._is_open.set()


def agent(registered_as="desk", **attributes):
    return register(registered_as)(type("Desk", (Agent,), attributes))


def workflow(*steps, registered_as="desk", **attributes):
    return register(registered_as)(type("Flow", (Workflow,), {"steps": steps, **attributes}))


def row(handle):
    return Run.objects.get(pk=handle.run_id)


def said(request):
    """A request's messages, as (role, content) pairs."""
    return [(each.role, each.content) for each in request.messages if each.role != "system"]


def echo(request):
    return f"Re: {request.messages[-1].content}"


def in_thread(function, *args, **kwargs):
    """Call on another thread and connection. Returns a Future."""

    def call():
        try:
            return function(*args, **kwargs)
        finally:
            connections.close_all()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future
