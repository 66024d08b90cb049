"""The part of the upgrade from format 1 that SQL cannot do: filling the indexes that are made from events.

A log that cannot be folded is passed over. It stays in the lists, and `check` reports it.
"""

from __future__ import annotations

import functools
import logging
from collections import Counter
from typing import Any

from .._core.data import events as ev
from .._core.data.log_names import session_log
from .._core.data.values import encode
from .._core.fold.audit import copied_events
from .._core.fold.run import apply
from .._core.fold.session import RunJoined
from .._core.format.codec import decode_event
from .._core.format.rows import Append, index_run
from ._sql import Dialect, Execute, marks, storable
from ._sql_audit_writes import AuditWrites
from ._sql_counts import add_to_totals

logger = logging.getLogger("actors")

# Of a run that has none of these events, the first is enough.
_NOTABLE = [
    one.kind for one in (ev.ApprovalRequested, ev.InputRequested, ev.ResultRequested, ev.RunRecovered)
]
_RUNS = f"""
    SELECT r.number, (SELECT name FROM logs WHERE number = r.number), r.session,
    (SELECT 1 FROM events WHERE log = r.number AND kind IN {marks(len(_NOTABLE))} LIMIT 1)
    FROM runs r WHERE r.number > ? ORDER BY r.number LIMIT 256"""
_EVENTS = "SELECT seq, kind, data, position FROM events WHERE log = ? AND seq < ? ORDER BY seq"
_FIRST_TO_JOIN = """
    SELECT seq, kind, data FROM events WHERE log = (SELECT number FROM logs WHERE name = ?) AND kind = ?
    ORDER BY seq LIMIT 1"""


def reindex(execute: Execute, dialect: Dialect) -> None:
    after, totals = 0, Counter[str]()
    while runs := execute(_RUNS, [*_NOTABLE, after]):
        after, audit = runs[-1][0], AuditWrites()
        for number, name, session_id, is_notable in runs:
            rows = execute(_EVENTS, [number, 2**62 if is_notable else 1])
            joined = execute(_FIRST_TO_JOIN, [session_log(session_id), RunJoined.kind]) if is_notable else []
            if (append := _entries(name, rows, joined)) is not None:
                _describe(execute, number, append)
                totals.update(append.counted)
                for row in append.decided:
                    audit.add(rows[row.seq][-1], number, row)
        audit.write(execute, dialect)
    add_to_totals(execute, totals)


def _entries(name: str, rows: list[Any], joined: list[Any]) -> Append | None:
    try:
        events = [decode_event(name, *row[:-1]) for row in rows]
        state, append = functools.reduce(apply, events[1:], apply(None, events[0])), Append(name, 0)
        copied = copied_events(events, [decode_event(name, *row) for row in joined])
        index_run(append, None, events, state, copied)
    except Exception as error:  # damage can trip the fold in any way
        logger.error("run %s is damaged, and is left out of the audit: %s", name, error)
        return None
    return append


def _describe(execute: Execute, number: int, append: Append) -> None:
    """Fill in what format 1 did not store of a run and its waiting records."""
    assert append.run is not None
    execute(
        "UPDATE runs SET prompt = ?, text = ? WHERE number = ?",
        [encode(append.run.prompt), append.run.text(), number],
    )
    for wait in append.opened:
        execute(
            "UPDATE waiting SET created_at = ?, tool = ?, text = ?, data = ? WHERE id = ?",
            [wait.created_at, storable(wait.tool), wait.text, wait.data, wait.id],
        )
