"""Charts as plain SVG. Positions are percentages, so a chart stretches and its text does not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from .display import share

_GRID_LINES = 4
_AXIS_LABELS = 5
_SHORT_LABEL = 7


@dataclass(frozen=True)
class Series:
    label: str
    #: The status whose colour it takes.
    look: str
    #: None where there is nothing to measure.
    values: Sequence[float | None]
    #: What the table and the tooltips say, where a number would not be the whole truth.
    texts: Sequence[str] = ()


@dataclass(frozen=True)
class Mark:
    """An SVG element."""

    tag: str
    look: str
    attributes: dict[str, str]


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    #: The name of each column, and the shorter text under the axis.
    names: Sequence[str]
    ticks: Sequence[str]
    show: Callable[[float], str]
    is_stacked: bool = True
    #: The least distance between grid lines: 1 for things that are counted.
    unit: float = 0
    #: The columns that get a question mark, and what the legend says of it.
    incomplete: Sequence[int] = ()
    incomplete_means: str = ""

    @property
    def is_empty(self) -> bool:
        return not self._highest

    @property
    def grid(self) -> list[tuple[str, str]]:
        """Each line's height and label."""
        values = (self._grid_step * n for n in range(round(self._top / self._grid_step) + 1))
        return [(self._y(value), self.show(value) if value else "0") for value in values]

    @property
    def has_long_labels(self) -> bool:
        """Whether a grid label, such as "US$0,0008", needs a wider margin."""
        return any(len(label) > _SHORT_LABEL for _, label in self.grid)

    @property
    def axis(self) -> list[tuple[str, str]]:
        every = math.ceil(len(self.ticks) / _AXIS_LABELS)
        shown = range(every // 2, len(self.ticks), every)
        return [(self._x(index + 0.5), self.ticks[index]) for index in shown]

    @property
    def marks(self) -> list[Mark]:
        return self._bars() if self.is_stacked else self._lines()

    @property
    def question_marks(self) -> list[tuple[str, str]]:
        """The position of each question mark, on top of its bar."""
        columns = self._columns
        return [
            (self._x(index + 0.5), self._y(sum(filter(None, columns[index]))))
            for index in self.incomplete
        ]

    @property
    def rows(self) -> list[tuple[str, list[str]]]:
        """The same figures, for a table."""
        return [
            (name, [self._cell(series, index) for series in self.series])
            for index, name in enumerate(self.names)
        ]

    @property
    def tooltips(self) -> list[tuple[str, str, str]]:
        """Each column's left edge, width and text."""
        labels = [series.label for series in self.series]
        return [
            (self._x(index), self._x(1), "\n".join([name, *map("{}: {}".format, labels, cells)]))
            for index, (name, cells) in enumerate(self.rows)
        ]

    def _cell(self, series: Series, index: int) -> str:
        if series.texts:
            return series.texts[index]
        return "–" if (value := series.values[index]) is None else self.show(value)

    def _bars(self) -> list[Mark]:
        marks = []
        for index, column in enumerate(self._columns):
            reached = 0.0
            for series, value in zip(self.series, column, strict=True):
                if value:
                    reached += value
                    place = {"x": self._x(index + 0.14), "y": self._y(reached)}
                    size = {"width": self._x(0.72), "height": share(value, self._top)}
                    marks.append(Mark("rect", series.look, place | size))
        return marks

    def _lines(self) -> list[Mark]:
        marks = []
        for series in self.series:
            points = [
                None if value is None else (self._x(index + 0.5), self._y(value))
                for index, value in enumerate(series.values)
            ]
            marks += [
                Mark("line", series.look, {"x1": a[0], "y1": a[1], "x2": b[0], "y2": b[1]})
                for a, b in pairwise(points)
                if a and b
            ]
            marks += [
                Mark("circle", series.look, {"cx": point[0], "cy": point[1], "r": "2.5"})
                for point in filter(None, points)
            ]
        return marks

    @property
    def _columns(self) -> list[tuple[float | None, ...]]:
        return list(zip(*(series.values for series in self.series), strict=True))

    @cached_property
    def _highest(self) -> float:
        columns = [[value or 0 for value in column] for column in self._columns]
        return max(sum(column) if self.is_stacked else max(column) for column in columns)

    @cached_property
    def _grid_step(self) -> float:
        rough = max(self._highest / _GRID_LINES, self.unit)
        power = 10.0 ** math.floor(math.log10(rough))
        return next(n * power for n in (1, 2, 5, 10) if n * power >= rough)

    @cached_property
    def _top(self) -> float:
        return math.ceil(self._highest / self._grid_step) * self._grid_step

    def _x(self, columns: float) -> str:
        return share(columns, len(self.names))

    def _y(self, value: float) -> str:
        return share(self._top - value, self._top)
