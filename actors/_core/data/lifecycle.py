"""What may follow what: the statuses of a run and of a tool call, as tables."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from enum import StrEnum

logger = logging.getLogger("actors")


class Status(StrEnum):
    """Where a run stands. With mixed waits, approval shows before input, and input before result."""

    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_INPUT = "awaiting_input"
    AWAITING_RESULT = "awaiting_result"
    #: The call of `runtime.guard` may go on, and does once its caller asks again.
    AWAITING_CALLER = "awaiting_caller"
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
    Status.RUNNING: _WAITING | _ENDS | {Status.AWAITING_CALLER},
    **{
        status: (_WAITING - {status}) | {Status.RUNNING, Status.AWAITING_CALLER}
        for status in sorted(_WAITING)
    },
    Status.AWAITING_CALLER: frozenset({Status.RUNNING, Status.AWAITING_APPROVAL}),
    **{status: frozenset() for status in sorted(_ENDS)},
}

#: The statuses of a run that has not ended.
LIVE = [status for status, following in RUN_TRANSITIONS.items() if following]

_RESULTS = frozenset({CallStatus.SUCCEEDED, CallStatus.FAILED, CallStatus.CANCELLED})

#: Besides these, any status may be put again.
CALL_TRANSITIONS: Mapping[CallStatus, frozenset[CallStatus]] = {
    CallStatus.NEW: frozenset(CallStatus) - {CallStatus.NEW},
    CallStatus.RUNNING: _RESULTS | {CallStatus.SUSPENDED},
    CallStatus.SUSPENDED: frozenset({CallStatus.RESUMING, CallStatus.CANCELLED}),
    CallStatus.RESUMING: _RESULTS | {CallStatus.RUNNING, CallStatus.SUSPENDED},
    **{status: frozenset() for status in sorted(_RESULTS)},
}


def may_become(call_id: str, before: CallStatus, after: CallStatus) -> bool:
    """Whether the table lets a call take a status. A change that it does not allow is logged, and is to be skipped."""
    if after is not before and after not in CALL_TRANSITIONS[before]:
        logger.error("call %s cannot go from %s to %s: skipped", call_id, before, after)
        return False
    return True
