import asyncio
import threading
from concurrent.futures import Future
from datetime import timedelta

from django.utils import timezone

from thena_django.execution.worker.consumer import serve
from thena_django.execution.worker.worker import Worker
from thena_django.models import Run
from thena_django.runtime.pools import worker_pool

from .waiting import eventually


def expire_leases(worker_name):
    held = Run.objects.filter(status="running", worker=worker_name)
    held.update(lease_expires_at=timezone.now() - timedelta(seconds=1))


class WorkerThread:
    """Runs a worker until the block ends, and then cuts whatever it still holds."""

    def __init__(self, **options):
        self.worker = Worker(**options)
        self.ended = Future()
        self._has_loop = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._run, name="test-worker", daemon=True).start()
        assert self._has_loop.wait(10)
        return self

    def __exit__(self, *error):
        if not self.ended.done():
            self.drain(times=2)
        self.ended.result(30)

    def drain(self, times=1):
        self.loop.call_soon_threadsafe(lambda: [self.worker.drain() for _ in range(times)])

    def crash(self):
        """End with no further write, as a killed process does, and let its leases run out."""
        self.loop.call_soon_threadsafe(self._task.cancel)
        self.ended.result(30)
        # A write that was already on a thread would renew them.
        queue = worker_pool._queue()
        eventually(lambda: not (queue.jobs or queue.running))
        expire_leases(self.worker.name)

    def _run(self):
        try:
            self.ended.set_result(asyncio.run(self._serve()))
        except asyncio.CancelledError:
            self.ended.set_result(None)
        except BaseException as error:
            self.ended.set_exception(error)

    async def _serve(self):
        self.loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._has_loop.set()
        await serve(self.worker)
