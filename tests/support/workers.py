import asyncio
import threading
from concurrent.futures import Future

from thena_django.execution.consumer import serve
from thena_django.execution.worker import Worker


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

    def _run(self):
        try:
            self.ended.set_result(asyncio.run(self._serve()))
        except BaseException as error:
            self.ended.set_exception(error)

    async def _serve(self):
        self.loop = asyncio.get_running_loop()
        self._has_loop.set()
        await serve(self.worker)
