"""A run's account: it puts the run's calls in the ledger, and holds them to the ceilings."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from django.dispatch import Signal

from ..engine.llm.cost import Charge
from ..engine.state.host import Offload
from ..engine.support.secrets import locate_error
from ..ledger.ceilings import Ceiling, first_reached, has_ceiling
from ..ledger.watch import watch_ceilings
from ..ledger.writer import LedgerWriter
from ..models import Run
from ..runtime.batcher import Batcher
from ..runtime.connections import Outage
from ..runtime.pools import awaited_receiver_pool, ledger_pool

logger = logging.getLogger("thena_django")

#: Arguments: `run` and `reason`. It is internal: hand-offs lie in a layer above this one.
contact_refused = Signal()

# Whoever comes during a reading waits for the next, so none is older than the commit before it.
_read_together = Batcher[str, list[Ceiling]](
    lambda tenants: [watch_ceilings(set(tenants))] * len(tenants), ledger_pool, max_size=None
)


@dataclass(frozen=True)
class RunAccount:
    """The engine's `Account` for one attempt. What it counts is stored with the next commit."""

    run: Run
    writer: LedgerWriter
    callers_thread: Offload | None = None

    def count_in_flight(self, model: str) -> Callable[[], None]:
        return self.writer.count_in_flight(self.run.tenant, self.run.workflow, model)

    def record(self, charges: Sequence[Charge]) -> None:
        self.writer.record(self.run.tenant, self.run.workflow, charges)

    async def refusal(self) -> str:
        if not has_ceiling(self.run.tenant):
            return ""
        if self.callers_thread:
            return await self._check()
        return await Outage("Checking the ceilings").wait_out(self._check)

    async def flush(self) -> None:
        """Store what has been counted, when no commit of the run's is to come."""
        try:
            await self.writer.flush(self.callers_thread or ledger_pool)
        except Exception as error:  # The writer keeps it for its next write.
            text, extra = "The ledger could not be written: %s", {"run_id": str(self.run.pk)}
            logger.warning(text, locate_error(error), extra=extra)

    async def _check(self) -> str:
        tenant, thread = self.run.tenant, self.callers_thread
        reading = thread(partial(watch_ceilings, [tenant])) if thread else _read_together(tenant)
        if (ceiling := first_reached(await reading, tenant)) is None:
            return ""
        if self.run.answers_contact:
            # Before the run ends, so that its last words to the contact are those of a hand-off.
            hand_off = partial(contact_refused.send, Run, run=self.run, reason=ceiling.reason)
            await (thread or awaited_receiver_pool)(hand_off)
        return ceiling.reason
