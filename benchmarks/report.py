"""The results as Markdown and as JSON."""

import json

import attrs

from actors._chart import number

from .cases import CASES, FIGURES, HEADLINE
from .contenders import CONTENDERS
from .results import Cell, by_case
from .targets import judge

_HEADLINE = (
    "A gated call and then a streamed answer, through each contender's own adapter to a server on loopback,"
    " with the host reading the text as it comes. Less is better."
)
_READING = (
    "Each figure is the median of its rounds, then half their range as a share of it, then in brackets the"
    " number of rounds, where that is not {rounds}. An empty cell takes no part in that case."
)


def title(cell: Cell) -> str:
    return f"{cell.case}: {CASES[cell.case].title.format(**cell.sizes)}"


def as_markdown(cells: list[Cell], machine: dict[str, str]) -> str:
    rounds = max(len(cell.samples) for cell in cells)
    groups = by_case(cells).values()
    headline = [group for group in groups if group[0].case in HEADLINE]
    rest = [group for group in groups if group not in headline]
    shared = [group for group in rest if len(CASES[group[0].case].contenders) > 1]
    alone = [group for group in rest if group not in shared]
    sections = {
        "A streamed run": headline and f"{_HEADLINE}\n\n{_figures(headline, rounds)}",
        "Targets": _table(["Target", "Measured", "Must", "Goal", "Verdict"], map(_target, judge(cells))),
        "Side by side": shared and f"{_READING.format(rounds=rounds)}\n\n{_figures(shared, rounds)}",
        "actors alone": alone and _figures(alone, rounds),
        "Set-ups": _setups(cells, "contenders"),
        "Set-ups with a model server": _setups(cells, "streaming"),
        "Machine": _table(["What", "Found"], machine.items()),
    }
    return "\n\n".join(f"## {heading}\n\n{body}" for heading, body in sections.items() if body) + "\n"


def as_json(cells: list[Cell], machine: dict[str, str]) -> str:
    document = {
        "machine": machine,
        "targets": [attrs.asdict(outcome) for outcome in judge(cells)],
        "cells": [
            attrs.asdict(cell) | {"medians": {f: cell.median(f) for f in cell.figures}} for cell in cells
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _among(cells):
    return [each for each in CONTENDERS.values() if any(cell.contender == each.name for cell in cells)]


def _setups(cells, drivers):
    among = _among([cell for cell in cells if CASES[cell.case].drivers == drivers])
    return "\n".join(f"- **{each.label}.** {' '.join(each.setup(drivers).split())}" for each in among)


def _target(outcome):
    target = outcome.target
    sign, unit = "≥" if target.higher else "≤", "\N{MULTIPLICATION SIGN}" if target.base else ""
    bounds = [
        "" if bound is None else f"{sign} {number(bound)}{unit}" for bound in (target.must, target.goal)
    ]
    value = "" if outcome.value is None else number(outcome.value) + unit
    return [target.title, value, *bounds, outcome.verdict]


def _figures(groups, rounds):
    columns, rows = _among([cell for group in groups for cell in group]), []
    for group in groups:
        cells = {cell.contender: cell for cell in group}
        figures = dict.fromkeys(figure for cell in group for figure in cell.figures) or [None]
        for index, figure in enumerate(figures):
            texts = [_cell(cells.get(column.name), figure, rounds) for column in columns]
            rows.append(["" if index else title(group[0]), FIGURES.get(figure, ""), *texts])
    return _table(["Case", "Figure", *(column.label for column in columns)], rows)


def _cell(cell, figure, rounds):
    if cell is None:
        return ""
    if figure not in cell.figures:
        return cell.absence
    values, median = cell.values(figure), cell.median(figure)
    spread = f" ±{(max(values) - min(values)) / 2 / abs(median):.0%}" if median and len(values) > 1 else ""
    return number(median) + spread + ("" if len(values) == rounds else f" [{len(values)}]")


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
