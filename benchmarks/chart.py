"""The side-by-side cases as an SVG bar chart: a bar for each median, and a line across its range."""

from actors._chart import BLUE, Bar, bar_chart, number

from .cases import FIGURES, more_is_better
from .contenders import CONTENDERS
from .report import title
from .results import Cell, by_case

_COLOURS = {"actors": BLUE, "actors_aio": "#79b0ff", "floor": "#d0d7de", "sdk": "#d0d7de"}
_PEER = "#8c959f"


def as_svg(cells: list[Cell]) -> str:
    groups = [one for one in by_case(cells).values() if len(one) > 1 and any(cell.figures for cell in one)]
    return bar_chart("Medians of the benchmarks, side by side", dict(map(_panel, groups)))


def _panel(group):
    figure = next(cell.figures[0] for cell in group if cell.figures)
    better = "more" if more_is_better(figure) else "less"
    heading = f"{title(group[0])} ({FIGURES[figure]}; {better} is better)"
    return heading, [_bar(cell, figure) for cell in group]


def _bar(cell, figure):
    label = CONTENDERS[cell.contender].label
    if not cell.figures:
        return Bar(label, None, cell.absence)
    median, values = cell.median(figure), cell.values(figure)
    return Bar(label, median, number(median), (min(values), max(values)), _COLOURS.get(cell.contender, _PEER))
