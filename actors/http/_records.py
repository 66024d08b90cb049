"""A record as one caller sees it: with its run, and with whether they may decide it."""

from __future__ import annotations

from typing import NamedTuple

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


class Standing(NamedTuple):
    why_not: str | None
    voted: bool
    #: Whether the record waits for someone like the caller.
    is_wanted: bool


async def standing(caller: Caller, record: Record) -> Standing:
    run = await caller.run_of(record)
    if not record.is_pending or run is None or record.kind not in DECIDING:
        return Standing(None, _views.has_voted(record, caller.by), is_wanted=False)
    try:
        by = await caller.acting_as(DECIDING[record.kind], run)
    except Problem as refusal:
        return Standing(refusal.detail, _views.has_voted(record, caller.by), is_wanted=False)
    why_not, voted = _views.why_not(record, by), _views.has_voted(record, by)
    return Standing(why_not, voted, is_wanted=why_not is None and not voted)


async def record_view(caller: Caller, record: Record) -> JsonObject:
    """For a record that the caller is known to be allowed. Its `run` is None if that has just been deleted."""
    run, (why_not, voted, _) = await caller.run_of(record), await standing(caller, record)
    summary = None if run is None else _lasting_fields(run)
    return {**_views.record(record), "why_not": why_not, "voted": voted, "run": summary}


def _lasting_fields(run: actors.RunSummary) -> JsonObject:
    """A decision that is sent again gets the same reply, however far its run has got."""
    return {name: value for name, value in _views.fields(run).items() if name not in ("status", "updated_at")}
