"""A record's id is made from its run and its call, so finding a record needs no index."""

from __future__ import annotations

import re

from ..data.errors import NotFound
from ..data.events import WaitOpened
from ..data.log_names import is_run_log
from .state import State

_RECORD_ID = re.compile(r"(?:approval|input|deferred|timer)_(.+)_c\d+(?:_\d+)?(?:-\d+)?")


def next_record_id(state: State, event: WaitOpened) -> str:
    """No id is given out twice: not by a call that asks again, nor by a run that takes a deleted one's id."""
    number = state.calls[event.call_id].records.get(event.face, 0) + 1
    repeat, reuse = f"_{number}" if number > 1 else "", f"-{state.reuse + 1}" if state.reuse else ""
    return f"{event.face}_{state.run_id}_{event.call_id}{repeat}{reuse}"


def run_of(record: str) -> str:
    """The run that a record's id names."""
    match = _RECORD_ID.fullmatch(record) if isinstance(record, str) else None
    if match is None or not is_run_log(match[1]):
        raise NotFound(f"there is no record {record!r}")
    return match[1]
