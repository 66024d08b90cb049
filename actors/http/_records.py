"""A record as one caller sees it: with its run, and with whether they may decide it."""

from __future__ import annotations

import actors
from actors.records import Record

from .. import _views
from .._views import JsonObject
from ._access import Action, Caller
from ._problems import Problem

#: The action that a caller must be allowed in order to count as one who can decide a kind of record.
DECIDING: dict[str, Action] = {
    "approval": "approve",
    "input": "answer",
    "deferred": "resolve",
    "in_doubt": "resolve",
}


async def record_view(caller: Caller, record: Record) -> JsonObject:
    """For a record that the caller is known to be allowed. Its `run` is None if that has just been deleted."""
    run, by, why_not = await caller.run_of(record), caller.by, None
    if record.is_pending and run is not None and record.kind in DECIDING:
        try:
            by = await caller.acting_as(DECIDING[record.kind], run)
            why_not = _views.why_not(record, by)
        except Problem as refusal:
            why_not = refusal.detail
    mine = {"why_not": why_not, "voted": _views.has_voted(record, by)}
    return {**_views.record(record), **mine, "run": None if run is None else _lasting_fields(run)}


def _lasting_fields(run: actors.RunSummary) -> JsonObject:
    """A decision that is sent again gets the same reply, however far its run has got."""
    return {name: value for name, value in _views.fields(run).items() if name not in ("status", "updated_at")}


async def visible_record(caller: Caller, record: Record) -> JsonObject | None:
    return None if await caller.run_of(record) is None else await record_view(caller, record)
