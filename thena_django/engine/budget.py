"""Limits on what a run may spend, and the meters that count it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from .errors import BudgetExceeded, InvalidInput
from .wording import Code, decode, with_code


@dataclass(frozen=True)
class Budget:
    """Ceilings for a run or a part of one. `max_duration` is in seconds, or a timedelta."""

    max_duration: float | timedelta | None = None
    max_chat_calls: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    max_cost_usd: Decimal | float | str | None = None
    mode: Literal["stop", "raise"] = "stop"

    def __post_init__(self) -> None:
        if self.mode not in ("stop", "raise"):
            raise InvalidInput(f"A budget's mode is 'stop' or 'raise', not {self.mode!r}.")
        if isinstance(self.max_duration, timedelta):
            object.__setattr__(self, "max_duration", self.max_duration.total_seconds())
        if isinstance(self.max_duration, Decimal):
            object.__setattr__(self, "max_duration", float(self.max_duration))
        if self.max_cost_usd is not None:
            try:
                object.__setattr__(self, "max_cost_usd", Decimal(str(self.max_cost_usd)))
            except InvalidOperation:
                raise InvalidInput(f"max_cost_usd {self.max_cost_usd!r} is no number.") from None
        for name, limit in self.limits().items():
            if not _is_amount(limit):
                raise InvalidInput(f"A budget's {name} is a number from 0 up, not {limit!r}.")
            if name not in ("max_duration", "max_cost_usd"):
                if limit != int(limit):
                    raise InvalidInput(f"A budget's {name} is a whole number, not {limit!r}.")
                object.__setattr__(self, name, int(limit))

    def limits(self) -> dict[str, Any]:
        """The ceilings that are set, by name."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: v for name, v in named.items() if name != "mode" and v is not None}

    def as_json(self) -> dict[str, Any]:
        """The arguments that make this budget again."""
        limits = self.limits().items()
        return {n: str(v) if isinstance(v, Decimal) else v for n, v in limits} | {"mode": self.mode}


def _is_amount(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return False
    return Decimal(value).is_finite() and value >= 0 and math.isfinite(Decimal(value))


@dataclass(frozen=True)
class BudgetUsage:
    """What has been spent. `elapsed` counts seconds of work, not of queueing or waiting."""

    chat_calls: int = 0
    tool_calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)
    elapsed: float = 0.0
    #: Model calls whose cost is not known. `cost_usd` leaves them out.
    unpriced_calls: int = 0
    #: Model calls whose tokens, and so whose cost, were estimated from the length of their text.
    estimated_calls: int = 0


_USAGE_OF = {
    "max_duration": "elapsed",
    "max_chat_calls": "chat_calls",
    "max_tool_calls": "tool_calls",
    "max_tokens": "tokens",
    "max_cost_usd": "cost_usd",
}


class Meter:
    """Counts spending against budgets. What it counts, its parents count too."""

    def __init__(
        self, budgets: Sequence[Budget], parent: "Meter | None", stored: dict[str, Any] | None
    ) -> None:
        stored = stored or {}
        # "raise" first, so that a caller's equal limit cannot soften the workflow's.
        self.budgets = sorted(budgets, key=lambda budget: budget.mode != "raise")
        self._parents = parent.chain if parent else ()
        self.chat_calls: int = stored.get("chat_calls", 0)
        self.tool_calls: int = stored.get("tool_calls", 0)
        self.tokens: int = stored.get("tokens", 0)
        self.cost_usd = Decimal(stored.get("cost_usd", 0))
        self.unpriced_calls: int = stored.get("unpriced_calls", 0)
        if "unpriced_calls" not in stored and self.tokens and not self.cost_usd:
            self.unpriced_calls = self.chat_calls  # Release 0.1.0 counted them as free.
        self.estimated_calls: int = stored.get("estimated_calls", 0)
        #: Why a budget in "stop" mode ran out, once one has.
        self.spent = decode(stored.get("spent", ""), stored.get("coded_spent"))
        self._zero = time.monotonic() - float(stored.get("elapsed", 0))

    @property
    def chain(self) -> tuple["Meter", ...]:
        return (self, *self._parents)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._zero

    @property
    def is_spent(self) -> bool:
        return any(meter.spent for meter in self.chain)

    @property
    def is_overdue(self) -> bool:
        return any(
            meter.elapsed >= budget.limits().get("max_duration", math.inf)
            for meter, budget in self._all_budgets()
        )

    def usage(self) -> BudgetUsage:
        return BudgetUsage(
            *(self.chat_calls, self.tool_calls, self.tokens, self.cost_usd, self.elapsed),
            *(self.unpriced_calls, self.estimated_calls),
        )

    def has_limit(self, name: str) -> bool:
        return any(name in budget.limits() for _, budget in self._all_budgets())

    def check(self) -> None:
        """Mark a budget as spent, or raise, if its time, tokens or money are used up."""
        for name in ("max_duration", "max_tokens", "max_cost_usd"):
            self.has_room(name)

    def has_room(self, name: str) -> bool:
        """Whether the limit `name` allows more. If not, the budget runs out."""
        fits = True
        for meter, budget in self._all_budgets():
            limit = getattr(budget, name)
            if limit is not None and getattr(meter, _USAGE_OF[name]) >= limit:
                meter.run_out(budget, name)
                fits = False
        return fits

    def reserve(self, counter: Literal["chat_calls", "tool_calls"]) -> bool:
        """Count a call before it is made. False means that it must not be made."""
        if not self.has_room(f"max_{counter}"):
            return False
        for meter in self.chain:
            setattr(meter, counter, getattr(meter, counter) + 1)
        return True

    def give_back_chat_call(self) -> None:
        """Undo the reservation of a call that was not made."""
        for meter in self.chain:
            meter.chat_calls -= 1

    def mark_time(self) -> Callable[[], None]:
        """Return a function that gives back the time from now until it is called."""
        marks = [(meter, meter.elapsed) for meter in self.chain]

        def give_back() -> None:
            for meter, elapsed in marks:  # Another branch may have given back more.
                meter._zero = max(meter._zero, time.monotonic() - elapsed)

        return give_back

    def add(self, **amounts: Any) -> None:
        for meter in self.chain:
            for name, amount in amounts.items():
                setattr(meter, name, getattr(meter, name) + amount)

    def first_deadline(self) -> Budget | None:
        """The budget of this meter whose time runs out first."""
        timed = [budget for budget in self.budgets if budget.max_duration is not None]
        return min(timed, key=lambda budget: budget.limits()["max_duration"], default=None)

    def run_out(self, budget: Budget, name: str) -> None:
        reason = Code.BUDGET_REACHED(name=name, limit=str(budget.limits()[name]))
        if budget.mode == "raise":
            raise BudgetExceeded(reason)
        self.spent = self.spent or reason

    def as_json(self) -> dict[str, Any]:
        spent = with_code("spent", self.spent) if self.spent else {"spent": ""}
        return vars(self.usage()) | {"cost_usd": str(self.cost_usd)} | spent

    def _all_budgets(self) -> Iterator[tuple["Meter", Budget]]:
        return ((meter, budget) for meter in self.chain for budget in meter.budgets)
