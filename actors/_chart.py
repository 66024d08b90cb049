"""Measured figures for people to read: as short numbers, and as an SVG bar chart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

import attrs

BLUE = "#1f6feb"
_INK = "#1f2328"
# In pixels: the whole chart, the labels on the left, the longest bar, and the height of a row.
_WIDTH, _LEFT, _LONGEST, _ROW = 720, 130, 470, 22


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


@attrs.frozen
class Bar:
    """One row of a chart. With no `value` it shows only its `text`. A line is drawn across its `span`."""

    label: str
    value: float | None
    text: str
    span: tuple[float, float] | None = None
    colour: str = BLUE

    @property
    def reach(self) -> float:
        return max([self.value or 0, *(self.span or ())])


def bar_chart(title: str, panels: Mapping[str, Sequence[Bar]]) -> str:
    """An SVG document with each panel under its heading, and on a scale of its own that starts at 0."""
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _add(svg, "title", title)
    _add(svg, "rect", width="100%", height="100%", fill="white")
    y = 0.0
    for heading, bars in panels.items():
        y += 1.6 * _ROW
        _add(svg, "text", heading, x=12, y=y, font_weight="bold")
        scale = _LONGEST / (max(bar.reach for bar in bars) or 1)
        for bar in bars:
            y += _ROW
            _draw(svg, bar, scale, y)
    svg.attrib |= {"viewBox": f"0 0 {_WIDTH} {y + _ROW:.0f}", "width": str(_WIDTH), "fill": _INK}
    svg.attrib |= {"font-family": "sans-serif", "font-size": "13"}
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


def _draw(svg: ElementTree.Element, bar: Bar, scale: float, y: float) -> None:
    _add(svg, "text", bar.label, x=_LEFT - 8, y=y, text_anchor="end")
    if bar.value is None:
        _add(svg, "text", bar.text, x=_LEFT, y=y, font_style="italic")
        return
    _add(svg, "rect", x=_LEFT, y=y - 12, width=bar.value * scale, height=15, fill=bar.colour)
    if bar.span is not None:
        low, high = (_LEFT + end * scale for end in bar.span)
        _add(svg, "line", x1=low, x2=high, y1=y - 4.5, y2=y - 4.5, stroke=_INK)
    _add(svg, "text", bar.text, x=_LEFT + bar.reach * scale + 6, y=y)


def _add(parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: str | float) -> None:
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
