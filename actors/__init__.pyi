# This is the one list of what `actors` exports. Type checkers read it, and so does `__init__.py` when it is
# imported. Each import must be relative and of the form `name as name`, which marks the name as public.

import typing

from ._core.data.errors import (
    ActorsError as ActorsError,
    InvalidArguments as InvalidArguments,
    JournalError as JournalError,
    LimitExceeded as LimitExceeded,
    NotFound as NotFound,
    SessionBusy as SessionBusy,
)
from ._core.data.approvers import Approver as Approver, Approvers as Approvers
from ._core.data.conflicts import (
    AlreadyDecided as AlreadyDecided,
    NotAllowed as NotAllowed,
    StaleRevision as StaleRevision,
    StillWaiting as StillWaiting,
)
from ._core.data.counts import Counts as Counts, Histogram as Histogram
from ._core.data.lifecycle import CallStatus as CallStatus, ResumeMode as ResumeMode, Status as Status
from ._core.data.limits import Budget as Budget, Limits as Limits
from ._core.fold.session import Grant as Grant
from ._core.fold.view import RunState as RunState
from ._define.agent import Agent as Agent
from ._define.ask_user import ask_user as ask_user
from ._define.context import ToolContext as ToolContext
from ._define.policy import Policy as Policy
from ._define.tool import Tool as Tool, tool as tool
from ._define.verdicts import (
    Allow as Allow,
    Deny as Deny,
    Halt as Halt,
    NeedsApproval as NeedsApproval,
    NeedsInput as NeedsInput,
    NeedsResult as NeedsResult,
    NeedsTime as NeedsTime,
    Replace as Replace,
)
from ._core.data.errors import OutcomeUnknown as OutcomeUnknown, ToolError as ToolError
from ._runtime.api.cursors import Cursor as Cursor, Page as Page
from ._runtime.api.handle import Run as Run
from ._runtime.api.opening import open_runtime as open_runtime
from ._runtime.api.runtime import Runtime as Runtime
from ._runtime.api.summary import RunSummary as RunSummary

# Some submodules import `actors` in turn. The condition tells mypy to check them after the names above.
if typing.TYPE_CHECKING:
    from . import (
        abc as abc,
        aio as aio,
        events as events,
        gates as gates,
        http as http,
        journals as journals,
        mcp as mcp,
        messages as messages,
        models as models,
        notify as notify,
        otel as otel,
        records as records,
        remote as remote,
        testing as testing,
    )
from ._define.background_calls import background_calls as background_calls
from ._define.compaction import Summarize as Summarize
from ._runtime.api.sessions import Spent as Spent
