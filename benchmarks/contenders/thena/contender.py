"""The whole path: `astart` in a conversation, the consumer, the database, `aresult`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import django

django.setup()

from thena_django import RunHandle, astart  # noqa: E402
from thena_django.execution.worker.consumer import serve  # noqa: E402
from thena_django.execution.worker.worker import Worker  # noqa: E402
from thena_django.runtime.bridge import database_call  # noqa: E402

from ...harness.workload import QUESTION, expect  # noqa: E402
from ..setup import SETUP  # noqa: E402
from .agents import WORKFLOW  # noqa: E402
from .backlog import Backlog  # noqa: E402
from .replaying import replay_first  # noqa: E402
from .sleepers import add_sleepers  # noqa: E402
from .visitor import Visitor  # noqa: E402


class Thena:
    async def run(self, conversation: str) -> str:
        handle = await astart(WORKFLOW, QUESTION, session_id=conversation)
        return (await handle.aresult()).reply

    async def begin(self, messages: list[str]) -> list[str]:
        handles = await asyncio.gather(*(astart(WORKFLOW, m, session_id=m) for m in messages))
        return [handle.run_id for handle in handles]

    async def abort(self, run_id: str) -> None:
        expect("Whether the abort was accepted", await RunHandle(run_id).aabort(), True)

    async def open_socket(self, address: str) -> None:
        self._visitor = await Visitor.connect(address)

    async def close_socket(self) -> None:
        await self._visitor.session.close()

    async def wait_for_text(self, message: str) -> dict[str, float]:
        return await self._visitor.wait_for_text(message)

    async def wait_for_end(self) -> str:
        return await self._visitor.wait_for_end()

    async def fill(self, finished: int, queued: int) -> None:
        self._backlog = await database_call(Backlog, finished, queued)

    async def add_sleepers(self, count: int) -> None:
        await database_call(add_sleepers, count)

    async def replay(self, runs: int) -> dict[str, float]:
        return await database_call(replay_first, runs)

    async def time_claims(self, claims: int, size: int) -> list[float]:
        return await database_call(self._backlog.time_claims, claims, size)


@asynccontextmanager
async def contend() -> AsyncIterator[Thena]:
    async with asyncio.TaskGroup() as tasks:
        if SETUP.executes:
            tasks.create_task(serve(Worker()))
        yield Thena()
