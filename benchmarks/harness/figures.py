"""A measured figure, and whether it meets its target."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

_BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
TIMES = "×"


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    #: A key of `_BOUNDS`, and the limit.
    target: tuple[str, float] | None = None
    rounds: Sequence[float] = ()

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        bound, limit = self.target
        return "met" if _BOUNDS[bound](self.value, limit) else "missed"

    def cells(self) -> list[str]:
        has_range = len(self.rounds) > 1
        spread = f"{spell(min(self.rounds))} to {spell(max(self.rounds))}" if has_range else ""
        target = f"{self.target[0]} {self._with_unit(self.target[1])}" if self.target else ""
        return [self.label, self._with_unit(self.value), spread, target, self.verdict]

    def _with_unit(self, value: float) -> str:
        gap = "" if self.unit in {TIMES, "%", ""} else " "
        return f"{spell(value)}{gap}{self.unit}"


def spell(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def median_of(
    label: str, rounds: Sequence[float], unit: str, target: tuple[str, float] | None = None
) -> Figure:
    return Figure(label, median(rounds), unit, target, rounds)


def ratio(
    figures: Sequence[Figure], one: str, other: str, target: tuple[str, float] | None = None
) -> list[Figure]:
    """One labelled figure over another; nothing if either was left out of the run."""
    found = {figure.label: figure for figure in figures}
    if one not in found or other not in found:
        return []
    rounds = [a / b for a, b in zip(found[one].rounds, found[other].rounds, strict=True)]
    return [
        Figure(f"{one} ÷ {other}", found[one].value / found[other].value, TIMES, target, rounds)
    ]
