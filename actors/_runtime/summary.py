"""A run as a list shows it."""

from __future__ import annotations

import datetime

import attrs

from .._core.lifecycle import Status
from .._core.record_views import moment
from .._core.rows import RunRow
from .._core.values import JsonObject, copied


@attrs.frozen(kw_only=True)
class RunSummary:
    """What the journal's index holds of a run. `runtime.get(run_id)` gives the rest."""

    run_id: str
    agent: str
    session_id: str
    parent_id: str | None
    status: Status
    metadata: JsonObject
    created_at: datetime.datetime
    updated_at: datetime.datetime


def summary_of(row: RunRow) -> RunSummary:
    return RunSummary(
        run_id=row.run_id,
        agent=row.agent,
        session_id=row.session_id,
        parent_id=row.parent_id,
        status=Status(row.status),
        metadata=copied(row.metadata),
        created_at=moment(row.created_at),
        updated_at=moment(row.updated_at),
    )
