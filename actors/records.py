"""What a run waits on, the replies to it, and their JSON."""

from ._core.data.approvers import Vote
from ._core.data.audit import AuditEntry
from ._core.data.record_change import RecordChange
from ._core.data.records import (
    ApprovalDecision,
    ApprovalRecord,
    ApprovalStatus,
    DeferredToolRecord,
    DeferredToolRequest,
    DeferredToolRequests,
    DeferredToolResult,
    DeferredToolResults,
    ExecutionStatus,
    InputRecord,
    InputStatus,
    Record,
    TimerRecord,
    ToolApprovalDecision,
    ToolReturnRecordInput,
    TraceContext,
)
from ._core.format.record_json import dump, load

__all__ = [
    "ApprovalDecision",
    "ApprovalRecord",
    "ApprovalStatus",
    "AuditEntry",
    "DeferredToolRecord",
    "DeferredToolRequest",
    "DeferredToolRequests",
    "DeferredToolResult",
    "DeferredToolResults",
    "ExecutionStatus",
    "InputRecord",
    "InputStatus",
    "Record",
    "RecordChange",
    "TimerRecord",
    "ToolApprovalDecision",
    "ToolReturnRecordInput",
    "TraceContext",
    "Vote",
    "dump",
    "load",
]
