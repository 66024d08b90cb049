"""A Trio runtime for AI agent runs that stop and wait: for an approval, an answer, an outside result."""

from . import abc, events, journals, messages, records
from ._core.errors import (
    ActorsError,
    AlreadyDecided,
    InvalidArguments,
    JournalError,
    LimitExceeded,
    NotFound,
    SessionBusy,
    StaleRevision,
)
from ._core.lifecycle import CallStatus, ResumeMode, Status
from ._core.limits import Budget, Limits
from ._core.session import Grant
from ._core.view import RunState
from ._define.agent import Agent
from ._define.ask_user import ask_user
from ._define.context import ToolContext
from ._define.policy import Policy
from ._define.tool import Tool, tool
from ._define.verdicts import (
    Allow,
    Deny,
    Halt,
    NeedsApproval,
    NeedsInput,
    NeedsResult,
    OutcomeUnknown,
    Replace,
    ToolError,
)
from ._runtime.cursors import Cursor, Page
from ._runtime.handle import Run
from ._runtime.opening import open_runtime
from ._runtime.runtime import Runtime
from ._runtime.summary import RunSummary

__all__ = [
    "ActorsError",
    "Agent",
    "Allow",
    "AlreadyDecided",
    "Budget",
    "CallStatus",
    "Cursor",
    "Deny",
    "Grant",
    "Halt",
    "InvalidArguments",
    "JournalError",
    "LimitExceeded",
    "Limits",
    "NeedsApproval",
    "NeedsInput",
    "NeedsResult",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "Policy",
    "Replace",
    "ResumeMode",
    "Run",
    "RunState",
    "RunSummary",
    "Runtime",
    "SessionBusy",
    "StaleRevision",
    "Status",
    "Tool",
    "ToolContext",
    "ToolError",
    "abc",
    "ask_user",
    "events",
    "journals",
    "messages",
    "open_runtime",
    "records",
    "tool",
]

_ON_USE = frozenset({"aio", "http", "mcp", "models", "otel", "remote", "testing"})


def __getattr__(name: str) -> object:
    if name not in _ON_USE:
        raise AttributeError(f"module 'actors' has no attribute {name!r}")
    import importlib

    return importlib.import_module(f"actors.{name}")
