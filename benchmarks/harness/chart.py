"""A bar chart of runs a second, as SVG."""

from collections.abc import Sequence
from html import escape

from ..contenders import CONTENDERS, OURS
from .figures import Figure, spell
from .results import Result

WIDTH, MARGIN, BARS_LEFT, LONGEST_BAR, ROW = 760, 20, 270, 420, 28

# It paints its own background, since a page's theme need not be the system's.
_STYLE = """<style>
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.strong { font-weight: 600 }
.paper { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #6e7681 }
}
</style>"""


def draw(results: Sequence[Result]) -> str:
    """A panel for each result, all on one scale."""
    panels = {
        each.title: [figure for figure in each.figures if figure.unit == "runs/s"]
        for each in results
    }
    largest = max(figure.value for figures in panels.values() for figure in figures)
    shapes, top = [], MARGIN
    for title, figures in panels.items():
        shapes.append(f'<text class="strong" x="{MARGIN}" y="{top + 14}">{escape(title)}</text>')
        for figure in sorted(figures, key=lambda each: -each.value):
            top += ROW
            shapes += _bar(figure, top, LONGEST_BAR * figure.value / largest)
        top += ROW + MARGIN // 2
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" height="{top}" '
        f'viewBox="0 0 {WIDTH} {top}">',
        "<title>Runs a second; a longer bar is better</title>",
        _STYLE,
        f'<rect class="paper" width="{WIDTH}" height="{top}" rx="6"/>',
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _bar(figure: Figure, top: int, length: float) -> list[str]:
    is_ours = figure.label == CONTENDERS[OURS].label
    text = f'<text class="{"strong" if is_ours else "plain"}" y="{top + 15}"'
    return [
        f'{text} x="{BARS_LEFT - 10}" text-anchor="end">{escape(figure.label)}</text>',
        f'<rect class="{"ours" if is_ours else "peer"}" x="{BARS_LEFT}" y="{top}" '
        f'width="{length:.1f}" height="20" rx="2"/>',
        f'{text} x="{BARS_LEFT + length + 8:.1f}">{spell(figure.value)}</text>',
    ]
