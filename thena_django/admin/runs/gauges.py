"""What a run has spent, against its budget where it has one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.utils.translation import gettext as _

from ...engine.budget import Budget
from ...engine.definition.registry import registry
from ...models import Run, Status
from ..generic.costs import cost_figure, cost_notes, token_figure
from ..generic.display import count, duration, money, share


@dataclass(frozen=True)
class Gauge:
    label: str
    used: str
    #: "" when nothing limits it.
    limit: str = ""
    share: str = ""
    #: The status whose colour the bar takes.
    look: str = ""
    notes: Sequence[str] = ()


def read_gauges(run: Run) -> list[Gauge]:
    limits = _limits(run)
    tokens = gauge_of(_("Tokens"), run.tokens, limits.get("max_tokens"), count)
    cost = gauge_of(_("Cost"), run.cost_usd, limits.get("max_cost_usd"), money)
    # A call in flight has no cost yet, so every running run would carry a warning.
    notes = [] if run.status == Status.RUNNING else cost_notes(run)
    return [
        gauge_of(_("Working time"), run.elapsed, limits.get("max_duration"), duration),
        gauge_of(_("Model calls"), run.chat_calls, limits.get("max_chat_calls"), count),
        gauge_of(_("Tool calls"), run.tool_calls, limits.get("max_tool_calls"), count),
        replace(tokens, used=token_figure(run)),
        replace(cost, used=cost_figure(run), notes=notes),
    ]


def _limits(run: Run) -> dict[str, Any]:
    """Return each limit: the tighter of the caller's and the workflow's."""
    budgets = [Budget(**run.budget)] if run.budget else []
    if (known := registry.get(run.workflow)) and known.workflow.budget:
        budgets.append(known.workflow.budget)
    limits: dict[str, Any] = {}
    for budget in budgets:
        for name, limit in budget.limits().items():
            limits[name] = min(limit, limits.get(name, limit))
    return limits


def gauge_of(label: str, used: Any, limit: Any, show: Callable[[Any], str]) -> Gauge:
    if limit is None:
        return Gauge(label, show(used))
    part = float(used) / float(limit) if limit else 1
    look = "failed" if part >= 1 else "waiting" if part >= 0.8 else "running"
    return Gauge(label, show(used), show(limit), share(part, 1), look)
