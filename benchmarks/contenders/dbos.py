"""DBOS around the bare loop: a run is a workflow, and each model or tool call is a step."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS, DBOSClient

from ..harness.workload import QUESTION, lookup
from .bare import Message, ask_model, converse
from .client import openai_client
from .setup import SETUP

_URL = SETUP.database_url.replace("postgres://", "postgresql://")
_client = openai_client()
_lookup = DBOS.step()(lookup)


@DBOS.step(preemptible=SETUP.preemptible)
async def _ask(messages: list[Message]) -> Message:
    return await ask_model(_client, messages)


@DBOS.workflow()
async def _answer(question: str) -> str:
    return await converse(question, _ask, _lookup)


class Executor:
    async def run(self, conversation: str) -> str:
        return await _answer(QUESTION)

    async def begin(self, messages: list[str]) -> list[str]:
        return [(await DBOS.start_workflow_async(_answer, each)).workflow_id for each in messages]


class Canceller:
    def __init__(self) -> None:
        self._client = DBOSClient(system_database_url=_URL)

    async def abort(self, run_id: str) -> None:
        await self._client.cancel_workflow_async(run_id)


@asynccontextmanager
async def contend() -> AsyncIterator[Executor | Canceller]:
    if not SETUP.executes:
        yield Canceller()
        return
    quiet = {"enable_otlp": False, "log_level": "CRITICAL"}
    DBOS(config={"name": "benchmark", "system_database_url": _URL} | quiet)
    DBOS.launch()
    yield Executor()
