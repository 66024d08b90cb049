"""A Trio runtime for AI agent runs that stop and wait: for an approval, an answer, an outside result."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import abc as abc
    from . import aio as aio
    from . import events as events
    from . import http as http
    from . import journals as journals
    from . import mcp as mcp
    from . import messages as messages
    from . import models as models
    from . import otel as otel
    from . import records as records
    from . import remote as remote
    from . import testing as testing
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
    "ask_user",
    "open_runtime",
    "tool",
]

# Each name is imported on first use, so a program that only reads records or defines tools loads no runtime.
_HOMES = {
    "_core.errors": (
        "ActorsError",
        "AlreadyDecided",
        "InvalidArguments",
        "JournalError",
        "LimitExceeded",
        "NotFound",
        "SessionBusy",
        "StaleRevision",
    ),
    "_core.lifecycle": ("CallStatus", "ResumeMode", "Status"),
    "_core.limits": ("Budget", "Limits"),
    "_core.session": ("Grant",),
    "_core.view": ("RunState",),
    "_define.agent": ("Agent",),
    "_define.ask_user": ("ask_user",),
    "_define.context": ("ToolContext",),
    "_define.policy": ("Policy",),
    "_define.tool": ("Tool", "tool"),
    "_define.verdicts": (
        "Allow",
        "Deny",
        "Halt",
        "NeedsApproval",
        "NeedsInput",
        "NeedsResult",
        "OutcomeUnknown",
        "Replace",
        "ToolError",
    ),
    "_runtime.cursors": ("Cursor", "Page"),
    "_runtime.handle": ("Run",),
    "_runtime.opening": ("open_runtime",),
    "_runtime.runtime": ("Runtime",),
    "_runtime.summary": ("RunSummary",),
}
_MODULES = "abc aio events http journals mcp messages models otel records remote testing"

if not TYPE_CHECKING:  # a type checker must still see a misspelt name

    def __getattr__(name):
        import importlib

        if name in _MODULES.split():
            return importlib.import_module(f"actors.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"actors.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'actors' has no attribute {name!r}")

    def __dir__():
        return [*__all__, *_MODULES.split()]
