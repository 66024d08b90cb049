"""A journal's figures in SQL. What is live is counted in its index, and what has ended is a running total."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from .._core.data.lifecycle import LIVE
from .._core.format.rows import RUNNABLE, Figures
from ._sql import Execute, Sql, insert, marks

#: With a status after it, the name of the total of the runs that have ended so, and are still there.
ENDED = "runs "
_ADD = "ON CONFLICT (name) DO UPDATE SET amount = totals.amount + excluded.amount"
# It is one statement so that a run which ends meanwhile is counted once.
_FIGURES = f"""
    SELECT 'total', name, amount, 0 FROM totals
    UNION ALL SELECT 'live', status, count(*), 0 FROM logs WHERE status IN {marks(len(LIVE))} GROUP BY status
    UNION ALL SELECT 'waiting', kind, count(*), min(created_at) FROM waiting GROUP BY kind
    UNION ALL SELECT 'unattended', '', count(*), min(updated_at) FROM logs
    WHERE need > 0 AND need IN {marks(len(RUNNABLE))}
    AND (owner IS NULL OR owner NOT IN (SELECT id FROM heartbeats WHERE {{}}))"""


def count_run(totals: Counter[str], status: str | None, amount: int) -> None:
    if status is not None and status not in LIVE:
        totals[ENDED + status] += amount


def add_to_totals(execute: Execute, amounts: Mapping[str, int]) -> None:
    insert(execute, "totals", amounts.items(), _ADD)


def figures(execute: Execute, living: Sql) -> Figures:
    """`living` is a condition on a row of `heartbeats`."""
    rows = execute(_FIGURES.format(living.text), [*map(str, LIVE), *map(int, RUNNABLE), *living.values])
    runs, waiting, totals, unattended = {}, {}, {}, (0, None)
    for what, name, amount, oldest in rows:
        if what == "unattended":
            unattended = amount, oldest
        elif what == "waiting":
            waiting[name] = amount, oldest
        elif what == "total" and not name.startswith(ENDED):
            totals[name] = amount
        elif amount:
            runs[name.removeprefix(ENDED)] = amount
    return Figures(runs, waiting, unattended, totals)
