"""Gathers what calls cost in memory, and adds it to the ledger exactly once.

The writes are not fenced: money that a worker spent is spent, whoever has the run now.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from uuid import uuid4

from django.utils import timezone

from ..db.bulk import Row, Upsert
from ..db.transactions import writes
from ..engine.llm.cost import Charge
from ..engine.state.host import Offload
from ..engine.support.values import clean_text
from ..models import LedgerEntry
from ..models.contact_columns import MAX_LENGTH
from .entries import AMOUNTS, Amounts, Key, today

#: How long a writer adds to the same entries. After that they are left to be compacted.
OPEN_SECONDS = 10 * 60
#: Of one call. A number that fits no column would fail the write of every run beside it.
MAX_TOKENS, MAX_COST_USD = 10**12, 10**9

add_to_entries = Upsert(LedgerEntry, ("id",), ("revision",), adding=AMOUNTS, version="revision")


class LedgerWriter:
    """The amounts that one event loop has yet to store, and the entries that it adds them to."""

    def __init__(self) -> None:
        self._unsent: defaultdict[Key, Amounts] = defaultdict(Amounts)
        #: Rows whose write failed. It may have committed, so they are sent again unchanged.
        self._in_doubt: list[tuple[Key, Row]] = []
        #: The last stored row of each entry that no write is using.
        self._idle: dict[Key, Row] = {}
        self._opened_at = time.monotonic()

    def record(self, tenant: str, workflow: str, charges: Sequence[Charge]) -> None:
        for charge in charges:
            self._unsent[_key(tenant, workflow, charge.model)].add(amounts_of(charge))

    def count_in_flight(self, tenant: str, workflow: str, model: str) -> Callable[[], None]:
        """Count a call of unknown cost, and return the function that takes it back.

        If the process dies in between, that is what the call stays.
        """
        self._unsent[key := _key(tenant, workflow, model)].add(Amounts(1, unpriced_calls=1))
        return lambda: self._unsent[key].add(Amounts(-1, unpriced_calls=-1))

    @contextmanager
    def sending(self) -> Iterator[list[Row]]:
        """Yield the rows for `add_to_entries`. If the block raises, the next one gets them too."""
        if time.monotonic() - self._opened_at > OPEN_SECONDS:
            self._idle, self._opened_at = {}, time.monotonic()
        new = [(key, self._next_row(key, each)) for key, each in self._unsent.items() if each]
        rows, self._in_doubt = self._in_doubt + new, []
        self._unsent.clear()
        try:
            yield [row for _, row in rows]
        except BaseException:
            self._in_doubt += rows
            raise
        self._idle.update(new)

    async def flush(self, offload: Offload) -> None:
        """Store what is unsent now, for a caller that has no commit to join."""
        with self.sending() as rows:
            if rows:
                await offload(partial(writes(add_to_entries), rows))

    def _next_row(self, key: Key, amounts: Amounts) -> Row:
        last = self._idle.pop(key, None) or {
            "id": uuid4(),
            **key._asdict(),
            "opened_at": timezone.now(),
            "revision": 0,
        }
        return {**last, "revision": last["revision"] + 1, **vars(amounts)}


@writes
def record_call(tenant: str, workflow: str, charges: Sequence[Charge]) -> None:
    """Store the charges of a `Bill` at once. It needs no run, and counts towards the ceilings."""
    writer = LedgerWriter()
    writer.record(tenant, workflow, charges)
    with writer.sending() as rows:
        add_to_entries(rows)


def _key(tenant: str, workflow: str, model: str) -> Key:
    return Key(today(), tenant, workflow, clean_text(str(model))[:MAX_LENGTH])


def amounts_of(charge: Charge) -> Amounts:
    tokens = int(charge.usage.input_tokens + charge.usage.output_tokens)
    cost = Decimal("NaN" if charge.cost_usd is None else charge.cost_usd)
    is_priced = cost.is_finite() and 0 <= cost <= MAX_COST_USD
    return Amounts(
        calls=1,
        tokens=tokens if 0 <= tokens <= MAX_TOKENS else 0,
        cost_usd=cost if is_priced else Decimal(0),
        unpriced_calls=int(not is_priced),
        estimated_calls=int(charge.is_estimate),
    )
