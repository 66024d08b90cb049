"""What may follow what: the statuses of a run and of a tool call, as tables."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from enum import StrEnum
from typing import Protocol, TypeVar

logger = logging.getLogger("actors")


class Status(StrEnum):
    """Where a run stands. With mixed waits, approval shows before input, and input before result."""

    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_INPUT = "awaiting_input"
    AWAITING_RESULT = "awaiting_result"
    COMPLETED = "completed"
    FAILED = "failed"
    BUDGET_EXCEEDED = "budget_exceeded"
    CANCELLED = "cancelled"

    @property
    def is_terminal(self) -> bool:
        """Whether the run has ended."""
        return not RUN_TRANSITIONS[self]


class CallStatus(StrEnum):
    """Where a tool call stands."""

    NEW = "new"
    RUNNING = "running"
    SUSPENDED = "suspended"
    RESUMING = "resuming"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_terminal(self) -> bool:
        """Whether the call has its result."""
        return not CALL_TRANSITIONS[self]


class ResumeMode(StrEnum):
    """What a decision does to the call that waited for it."""

    REPLAY_TOOL_CALL = "replay_tool_call"
    USE_DECISION_AS_TOOL_RESULT = "use_decision_as_tool_result"
    PASS_DECISION_TO_TOOL = "pass_decision_to_tool"


_WAITING = frozenset({Status.AWAITING_APPROVAL, Status.AWAITING_INPUT, Status.AWAITING_RESULT})
_ENDS = frozenset({Status.COMPLETED, Status.FAILED, Status.BUDGET_EXCEEDED, Status.CANCELLED})

#: A run ends only from `running`: its waits are closed first, in the same append.
RUN_TRANSITIONS: Mapping[Status, frozenset[Status]] = {
    Status.RUNNING: _WAITING | _ENDS,
    **{status: (_WAITING - {status}) | {Status.RUNNING} for status in sorted(_WAITING)},
    **{status: frozenset() for status in sorted(_ENDS)},
}

_RESULTS = frozenset({CallStatus.SUCCEEDED, CallStatus.FAILED, CallStatus.CANCELLED})

#: Besides these, any status may be put again.
CALL_TRANSITIONS: Mapping[CallStatus, frozenset[CallStatus]] = {
    CallStatus.NEW: frozenset(CallStatus) - {CallStatus.NEW},
    CallStatus.RUNNING: _RESULTS | {CallStatus.SUSPENDED},
    CallStatus.SUSPENDED: frozenset({CallStatus.RESUMING, CallStatus.CANCELLED}),
    CallStatus.RESUMING: _RESULTS | {CallStatus.RUNNING, CallStatus.SUSPENDED},
    **{status: frozenset() for status in sorted(_RESULTS)},
}


class _Entry(Protocol):
    @property
    def call_id(self) -> str: ...
    @property
    def status(self) -> CallStatus: ...


Entry = TypeVar("Entry", bound=_Entry)


def put(calls: dict[str, Entry], entry: Entry) -> dict[str, Entry]:
    """`calls` with `entry` in it. A put that the table does not allow is logged and skipped."""
    old = calls.get(entry.call_id)
    before = CallStatus.NEW if old is None else old.status
    if entry.status is not before and entry.status not in CALL_TRANSITIONS[before]:
        logger.error("call %s cannot go from %s to %s: skipped", entry.call_id, before, entry.status)
        return calls
    return {**calls, entry.call_id: entry}
