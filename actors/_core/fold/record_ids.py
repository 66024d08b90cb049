"""A record's id is made from its run and its call, so finding a record needs no index."""

from __future__ import annotations

import re

from ..data.errors import NotFound
from ..data.events import WaitOpened
from ..data.log_names import is_run_log
from .call import Wait
from .state import State

_RECORD_ID = re.compile(r"(?:approval|input|deferred|timer)_(.+)_c\d+(?:_\d+)?(?:-\d+)?")


def next_record_id(state: State, event: WaitOpened) -> str:
    """No id is given out twice: not by a call that asks again, nor by a run that takes a deleted one's id."""
    return _record_id(
        state, event.call_id, event.face, state.calls[event.call_id].records.get(event.face, 0) + 1
    )


def waits_of(state: State, call_id: str, face: str) -> list[Wait]:
    """All of one face that a call has had, in order."""
    waits: list[Wait] = []
    while (wait := state.records.get(_record_id(state, call_id, face, len(waits) + 1))) is not None:
        waits.append(wait)
    return waits


def _record_id(state: State, call_id: str, face: str, number: int) -> str:
    repeat, reuse = f"_{number}" if number > 1 else "", f"-{state.reuse + 1}" if state.reuse else ""
    return f"{face}_{state.run_id}_{call_id}{repeat}{reuse}"


def run_of(record: str) -> str:
    """The run that a record's id names."""
    match = _RECORD_ID.fullmatch(record) if isinstance(record, str) else None
    if match is None or not is_run_log(match[1]):
        raise NotFound(f"there is no record {record!r}")
    return match[1]
