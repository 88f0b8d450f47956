"""What every worker does for rolling summaries, beside its runs."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from ...conf import get_settings
from ...engine.definition.agent import Agent
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.llm.summary import SummaryCall
from ...engine.support.secrets import locate_error, summarise_error
from ...runtime.database import Outage
from ...runtime.threads import ThreadPool
from ..host import get_host
from ..worker import worker
from . import store

logger = logging.getLogger("thena_django")

MAX_AT_ONCE = 8

#: Apart from the journal's threads, so that a summary that waits for a lock delays no run.
_pool = ThreadPool("thena-summary", lambda: 2)


async def write_summaries(leaving: asyncio.Event) -> None:
    outage = Outage("Claiming summaries")
    writing: set[asyncio.Task[None]] = set()
    async with asyncio.TaskGroup() as tasks:
        while not leaving.is_set():
            agents, room = _summarised_agents(), MAX_AT_ONCE - len(writing)
            try:
                claim = partial(store.claim, list(agents), room)
                jobs = await _pool(claim) if agents and room else []
            except Exception as error:
                outage.note(error)
            else:
                outage.end()
                for job in jobs:
                    writing.add(task := tasks.create_task(_see_to(job, agents[job.run.workflow])))
                    task.add_done_callback(writing.discard)
            await _rest(leaving, writing)
        for task in writing:
            task.cancel()


async def _rest(leaving: asyncio.Event, writing: set[asyncio.Task[None]]) -> None:
    """Until the next poll or, when more may be waiting, until there is room for one."""
    left = asyncio.create_task(leaving.wait())
    ends = {left, *writing} if len(writing) >= MAX_AT_ONCE else {left}
    try:
        await asyncio.wait(ends, timeout=get_settings().POLL_SECONDS, return_when="FIRST_COMPLETED")
    finally:
        left.cancel()


def _summarised_agents() -> dict[str, type[Agent]]:
    agents = {}
    for name, registration in list(registry.items()):
        with suppress(DefinitionError):  # Its runs fail with this error.
            if agent := registration.outline.summarised:
                agents[name] = agent
    return agents


async def _see_to(job: store.Job, agent: type[Agent]) -> None:
    log = logging.LoggerAdapter(logger, {"run_id": str(job.run.pk)})
    try:
        call = SummaryCall(agent, get_host(), get_settings().MAX_SUMMARY_LENGTH)
        text = problem = ""
        try:
            text = await _write(job, call)
        except asyncio.CancelledError:
            await _pool(partial(store.hand_back, job, call))
            raise
        except Exception as error:
            log.warning("The summary after run %s failed: %s", job.run.pk, locate_error(error))
            problem = summarise_error(error, call.host.mask)
        await _pool(partial(store.settle, job, call, text, problem))
    except Exception as error:  # Its lease will run out, and a worker will try again.
        log.error("The summary after run %s was dropped: %s", job.run.pk, locate_error(error))


async def _write(job: store.Job, call: SummaryCall) -> str:
    with job.run.ambient():
        async with asyncio.timeout(store.CALL_SECONDS):
            return await call.write(job.previous.content if job.previous else "", job.messages)


worker.duties.append(write_summaries)
