"""What the engine borrows in a replay: a store in memory, and an account with no run."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ...engine.errors import ProviderDown
from ...engine.llm.cost import Charge
from ...engine.replaying import replaying
from ...engine.state.host import Host, Offload
from ...engine.state.playback import Playback
from ...execution.host import get_host
from ...ledger.ceilings import has_ceiling
from ...ledger.watch import check_ceiling
from ...ledger.writer import record_call

T = TypeVar("T")
OnCharges = Callable[[Sequence[Charge]], None]


def replay_host(playback: Playback, account: "ReplayAccount", offload: Offload) -> Host:
    return replace(
        get_host(),
        offload_work=offload,
        offload_hooks=offload,
        listeners=(),
        record_steps=False,
        store_late_result=lambda *result: None,
        store_late_confirmation=lambda *confirmation: None,
        account=account,
        playback=playback,
    )


class NoStore:
    """A `RunStore` that keeps nothing: a replay never resumes."""

    has_fresh_lease = True

    def track(self, take_snapshot: Callable[[], Any]) -> None:
        pass

    async def commit(self) -> None:
        await asyncio.sleep(0)  # Recorded tools answer at once, and live runs share the loop.

    def commit_soon(self, *, promptly: bool = False) -> None:
        pass


class ReplayOutages:
    """An `OutageWatch` that tells the circuits of live runs nothing."""

    def __init__(self) -> None:
        #: By key, the providers whose last call failed. An `on_error` hook may have hidden that.
        self.down: dict[str, ProviderDown] = {}

    def may_wait(self) -> bool:
        return True  # So that an outage suspends the replay, and is not taken for its failure.

    def should_skip(self, key: str) -> bool:
        return False

    def retry_after(self, key: str) -> float | None:
        return None

    def failed(self, key: str, model: str, retry_after: float | None) -> None:
        self.down[key] = ProviderDown(
            key, model, f"The call to {model!r} failed.", retry_after or 0
        )

    def succeeded(self, key: str) -> None:
        self.down.pop(key, None)


class ReplayAccount:
    """Puts a replay's calls in the ledger, and holds them to the ceilings."""

    def __init__(
        self, tenant: str, workflow: str, offload: Offload, on_charges: OnCharges | None
    ) -> None:
        self._on_charges = on_charges
        self._tenant, self._workflow, self._offload = tenant, workflow, offload
        self._unstored: list[Charge] = []
        #: The reason of the ceiling that refused a call, if one did.
        self.refused = ""

    def count_in_flight(self, model: str) -> Callable[[], None]:
        return lambda: None

    def record(self, charges: Sequence[Charge]) -> None:
        self._unstored += charges
        if self._on_charges:
            self._on_charges(charges)

    async def refusal(self) -> str:
        await self.flush()
        if has_ceiling(self._tenant):
            ceiling = await self._query(partial(check_ceiling, self._tenant))
            self.refused = ceiling.reason if ceiling else self.refused
        return self.refused

    async def flush(self) -> None:
        charges, self._unstored = self._unstored, []
        if charges:
            # Shielded: the money is spent, though the replay be aborted.
            store = partial(record_call, self._tenant, self._workflow, charges)
            await asyncio.shield(self._query(store))

    async def _query(self, function: Callable[[], T]) -> T:
        with replaying(False):
            return await self._offload(function)
