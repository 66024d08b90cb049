"""What a load test found, and its table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import attrs

from ..._chart import number
from .._gauges import Latency

#: A table lists this many things left behind, and this many errors. The report itself has them all.
_LISTED = 5


@attrs.frozen(kw_only=True)
class Blocker:
    """The code that held the event loop for longest in one stall.

    Attributes:
        kind: `tool`, `model`, or `function` for a policy, guardrail or hook.
        name: Its name. A task that it started counts as itself.
        where: The file, line and function at which it was seen most, or None if it was too quick to be seen.
        seconds: For how long. Calls of many runs that came one after another count together.
    """

    kind: Literal["tool", "model", "function"]
    name: str
    where: str | None
    seconds: float

    def __str__(self) -> str:
        where = f", at {self.where}" if self.where else ""
        return f"the {self.kind} {self.name} held the event loop for {number(1000 * self.seconds)} ms{where}"


@attrs.frozen(kw_only=True)
class LoadReport:
    """What `load` measured. `str()` gives its table. Durations are seconds.

    Attributes:
        runs: How many runs there were: `completed`, `cancelled` and `failed` add up to it.
        at_once: How many went on at a time.
        completed: Runs that gave their answer.
        cancelled: Runs that were cancelled at their chosen moment.
        failed: Runs that failed, spent their budget or took longer than `timeout`.
        seconds: From the first start to the last end.
        runs_per_second: All runs, however they ended, over `seconds`.
        run_latency: From start to end, of the runs that completed. None if none did.
        cancel_latency: From a cancel's moment until the run's end was stored. None if none was cancelled.
        loop_lag: How long a callback had to wait for the event loop.
        blocker: Your code that caused the worst of that lag. None if none held the loop for 10 ms.
        cpu_per_run: The CPU time of all this process's threads, over `runs`. Child processes are not in it.
        peak_memory_mb: The most resident memory that this process was seen to have, in units of 1,000,000 bytes.
        left_behind: A line for each process, thread, task or set of file descriptors that outlived the set-up.
        errors: Why runs failed, and the error results of calls in runs that were not cancelled, each with its count.
    """

    runs: int
    at_once: int
    completed: int
    cancelled: int
    failed: int
    seconds: float
    runs_per_second: float
    run_latency: Latency | None
    cancel_latency: Latency | None
    loop_lag: Latency
    blocker: Blocker | None
    cpu_per_run: float
    peak_memory_mb: float
    left_behind: Sequence[str]
    errors: Mapping[str, int]

    def __str__(self) -> str:
        return "\n".join(table([self]))


def table(reports: Sequence[LoadReport]) -> list[str]:
    """The lines of a table with a column for each report, and under it what each found."""
    columns = [_figures(report) for report in reports]
    label_width = max(map(len, columns[0]))
    widths = [max(map(len, column.values())) + 3 for column in columns]
    lines = [
        label.ljust(label_width)
        + "".join(one[label].rjust(w) for one, w in zip(columns, widths, strict=True))
        for label in columns[0]
    ]
    for report in reports:
        if findings := list(_findings(report)):
            lines += ["", f"With {report.at_once:,} at once:", *(f"  {line}" for line in findings)]
    return lines


def _figures(report: LoadReport) -> dict[str, str]:
    return {
        "at once": f"{report.at_once:,}",
        "completed": f"{report.completed:,}",
        "cancelled": f"{report.cancelled:,}",
        "failed": f"{report.failed:,}",
        "runs a second": number(report.runs_per_second),
        **_milliseconds("run latency", report.run_latency, "p50", "p99"),
        **_milliseconds("cancel latency", report.cancel_latency, "p50", "p99"),
        **_milliseconds("loop lag", report.loop_lag, "p50", "p99", "max"),
        "CPU for a run, ms": number(1000 * report.cpu_per_run),
        "peak memory, MB": number(report.peak_memory_mb),
        "left behind": f"{len(report.left_behind):,}",
    }


def _milliseconds(label: str, latency: Latency | None, *ranks: str) -> dict[str, str]:
    return {
        f"{label} {rank}, ms": "-" if latency is None else number(1000 * getattr(latency, rank))
        for rank in ranks
    }


def _findings(report: LoadReport) -> Iterator[str]:
    if report.blocker is not None:
        yield str(report.blocker)
    errors = [
        f"{error} ({'once' if count == 1 else f'{count:,} times'})" for error, count in report.errors.items()
    ]
    for lines in (report.left_behind, errors):
        yield from lines[:_LISTED]
        if len(lines) > _LISTED:
            yield f"and {len(lines) - _LISTED:,} more"
