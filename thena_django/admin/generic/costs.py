"""A cost as staff read it: known, estimated, partial or unknown."""

from decimal import Decimal
from typing import Protocol

from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from .display import count, money


class Spending(Protocol):
    """A run, a step or a total."""

    tokens: int
    cost_usd: Decimal
    unpriced_calls: int
    estimated_calls: int


def is_unknown(spent: Spending) -> bool:
    return bool(spent.unpriced_calls) and not spent.cost_usd


def cost_figure(spent: Spending) -> str:
    """Return the known sum, marked if it holds an estimate or leaves calls out."""
    if is_unknown(spent):
        return pgettext("cost", "Unknown")
    about = "≈" if spent.estimated_calls and spent.cost_usd else ""
    return f"{about}{money(spent.cost_usd)}{'+' if spent.unpriced_calls else ''}"


def cost_notes(spent: Spending) -> list[str]:
    """Return what the marks on the figure stand for."""
    notes = []
    if calls := spent.unpriced_calls:
        if is_unknown(spent):
            text = ngettext("%s call of unknown cost", "%s calls of unknown cost", calls)
        else:
            text = ngettext(
                "Leaves out %s call of unknown cost", "Leaves out %s calls of unknown cost", calls
            )
        notes.append(text % count(calls))
    if calls := spent.estimated_calls:
        notes.append(ngettext("%s call estimated", "%s calls estimated", calls) % count(calls))
    return notes


def cost_in_full(spent: Spending) -> str:
    return " · ".join([cost_figure(spent), *cost_notes(spent)])


def token_figure(spent: Spending) -> str:
    return f"{'≈' if spent.estimated_calls else ''}{count(spent.tokens)}"


def tokens_used(spent: Spending) -> str:
    return _("%s tokens") % token_figure(spent)
