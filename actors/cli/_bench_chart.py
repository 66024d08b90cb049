"""The levels of a benchmark side by side, as bars: in the terminal, and as SVG."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from actors.testing import Latency, LoadReport

from .._chart import Bar, bar_chart, number

_LONGEST_BAR = 40


def chart_lines(reports: Sequence[LoadReport]) -> Iterator[str]:
    """The rate alone, since the table above it has every figure."""
    bars = _rates(reports)
    width, most = max(len(bar.label) for bar in bars), max(bar.reach for bar in bars)
    yield from ("", "Runs a second")
    for bar in bars:
        yield f"  {bar.label:>{width}}  {'#' * max(round(_LONGEST_BAR * bar.reach / most), 1)} {bar.text}"


def chart_svg(reports: Sequence[LoadReport]) -> str:
    panels = {"Runs a second (more is better)": _rates(reports)}
    measured: dict[str, list[Latency | None]] = {
        "Run latency": [one.run_latency for one in reports],
        "Cancel latency": [one.cancel_latency for one in reports],
        "Event-loop lag": [one.loop_lag for one in reports],
    }
    for name, latencies in measured.items():
        if any(latencies):
            panels[f"{name} (ms; the bar is p50, and the line goes on to p99)"] = [
                _latency_bar(*pair) for pair in zip(reports, latencies, strict=True)
            ]
    return bar_chart("A load test at each level of concurrency", panels)


def _label(report: LoadReport) -> str:
    return f"{report.at_once:,} at once"


def _rates(reports: Sequence[LoadReport]) -> list[Bar]:
    return [Bar(_label(one), one.runs_per_second, number(one.runs_per_second)) for one in reports]


def _latency_bar(report: LoadReport, latency: Latency | None) -> Bar:
    if latency is None:
        return Bar(_label(report), None, "no such run")
    p50, p99 = 1000 * latency.p50, 1000 * latency.p99
    return Bar(_label(report), p50, f"{number(p50)} to {number(p99)}", (p50, p99))
