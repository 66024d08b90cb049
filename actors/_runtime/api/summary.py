"""A run as a list shows it."""

from __future__ import annotations

import datetime

import attrs

from ..._core.data.errors import NotFound
from ..._core.data.lifecycle import Status
from ..._core.data.values import JsonObject, copied
from ..._core.fold.record_views import moment
from ..._core.format.rows import Filter, RunRow
from ..store.store import Store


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
    #: It tells the run from any other that has had, or will have, its id.
    identity: int = 0
    owner: str | None = None
    #: Its first 500 characters, the last of which is `…` if there are more. For a batch, the names of its tools.
    prompt: str = ""


async def find_summary(store: Store, run_id: str, identity: int | None = None) -> RunSummary:
    store.check_open()
    rows = await store.connection.runs(Filter(run_ids=[run_id]), 0, 1) if isinstance(run_id, str) else ()
    if not rows or identity not in (None, rows[0][1].identity):
        raise NotFound(f"there is no run {run_id!r}")
    return summary_of(rows[0][1])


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
        identity=row.identity,
        owner=row.owner,
        prompt=row.prompt,
    )
