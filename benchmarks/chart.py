"""The side-by-side cases as an SVG bar chart: a bar for each median, and a line across its range."""

from xml.etree import ElementTree

from .cases import FIGURES
from .contenders import CONTENDERS
from .report import title
from .results import Cell, by_case, number

WIDTH, LEFT, BAR, ROW = 720, 130, 470, 22
_COLOURS = {"actors": "#1f6feb", "actors_aio": "#79b0ff", "floor": "#d0d7de"}
_PEER, _INK = "#8c959f", "#1f2328"


def as_svg(cells: list[Cell]) -> str:
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _add(svg, "title", "Medians of the benchmarks, side by side")
    _add(svg, "rect", width="100%", height="100%", fill="white")
    y = 0
    for group in by_case(cells).values():
        if len(group) > 1 and any(cell.figures for cell in group):
            y = _panel(svg, group, y + 1.6 * ROW)
    svg.attrib |= {"viewBox": f"0 0 {WIDTH} {y + ROW:.0f}", "width": str(WIDTH), "fill": _INK}
    svg.attrib |= {"font-family": "sans-serif", "font-size": "13"}
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


def _panel(svg, group, y):
    figure = next(cell.figures[0] for cell in group if cell.figures)
    better = "more" if figure.endswith("_per_s") else "less"
    heading = f"{title(group[0])} ({FIGURES[figure]}; {better} is better)"
    _add(svg, "text", heading, x=12, y=y, font_weight="bold")
    scale = BAR / max(value for cell in group if cell.figures for value in cell.values(figure))
    for cell in group:
        y += ROW
        _add(svg, "text", CONTENDERS[cell.contender].label, x=LEFT - 8, y=y, text_anchor="end")
        if cell.figures:
            _bar(svg, cell, figure, scale, y)
        else:
            _add(svg, "text", cell.absence, x=LEFT, y=y, font_style="italic")
    return y


def _bar(svg, cell, figure, scale, y):
    median, values = cell.median(figure), cell.values(figure)
    low, high = LEFT + min(values) * scale, LEFT + max(values) * scale
    colour = _COLOURS.get(cell.contender, _PEER)
    _add(svg, "rect", x=LEFT, y=y - 12, width=median * scale, height=15, fill=colour)
    _add(svg, "line", x1=low, x2=high, y1=y - 4.5, y2=y - 4.5, stroke=_INK)
    _add(svg, "text", number(median), x=high + 6, y=y)


def _add(parent, tag, text=None, **attributes):
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
