"""What a run waits on, the replies to it, and their JSON."""

from ._core.record_json import dump, load
from ._core.records import (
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
    ToolApprovalDecision,
    ToolReturnRecordInput,
    TraceContext,
)

__all__ = [
    "ApprovalDecision",
    "ApprovalRecord",
    "ApprovalStatus",
    "DeferredToolRecord",
    "DeferredToolRequest",
    "DeferredToolRequests",
    "DeferredToolResult",
    "DeferredToolResults",
    "ExecutionStatus",
    "InputRecord",
    "InputStatus",
    "Record",
    "ToolApprovalDecision",
    "ToolReturnRecordInput",
    "TraceContext",
    "dump",
    "load",
]
