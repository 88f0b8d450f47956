"""The background job that writes rolling summaries."""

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
from ...ledger.watch import check_ceiling
from ...ledger.writer import LedgerWriter
from ...runtime.poller import Poller
from ...runtime.pools import summary_pool
from ...telemetry.attempts import observe_summary
from ..account import RunAccount
from ..host import get_host
from . import store

logger = logging.getLogger("thena_django")

MAX_AT_ONCE = 8


def summary_poller() -> Poller:
    # A worker that leaves hands its summaries back, as nobody waits for them.
    return Poller("Claiming summaries", _claim_due, finishes_tasks=False)


async def _claim_due(poller: Poller) -> None:
    if (agents := _summarised_agents()) and (room := MAX_AT_ONCE - poller.slots_taken):
        for job in await summary_pool(partial(store.claim, list(agents), room)):
            poller.start(_write_and_store(job, agents[job.run.workflow]))


def _summarised_agents() -> dict[str, type[Agent]]:
    agents = {}
    for name, registration in list(registry.items()):
        with suppress(DefinitionError):  # Its runs fail with this error.
            if agent := registration.outline.summarised:
                agents[name] = agent
    return agents


async def _write_and_store(job: store.Job, agent: type[Agent]) -> None:
    log = logging.LoggerAdapter(logger, {"run_id": str(job.run.pk)})
    try:
        if await summary_pool(partial(check_ceiling, job.run.tenant)):
            await summary_pool(partial(store.drop, job))  # A later run will ask again.
            return
        call = SummaryCall(agent, get_host(), get_settings().MAX_SUMMARY_LENGTH)
        text = problem = ""
        try:
            text = await _write(job, call)
        except asyncio.CancelledError:
            await summary_pool(partial(store.hand_back, job, call))
            raise
        except Exception as error:
            log.warning("The summary after run %s failed: %s", job.run.pk, locate_error(error))
            problem = summarise_error(error, call.host.mask)
        await summary_pool(partial(store.store_result, job, call, text, problem))
    except Exception as error:  # Its lease will run out, and a worker will try again.
        log.error("The summary after run %s was dropped: %s", job.run.pk, locate_error(error))


async def _write(job: store.Job, call: SummaryCall) -> str:
    account = RunAccount(job.run, LedgerWriter())
    with job.run.ambient(), observe_summary(job.run):
        take_back = account.count_in_flight(call.provider.model)
        try:
            await account.flush()
            async with asyncio.timeout(store.CALL_SECONDS):
                return await call.write(job.previous.content if job.previous else "", job.messages)
        finally:
            take_back()
            account.record(call.bill.charges)
            await account.flush()
