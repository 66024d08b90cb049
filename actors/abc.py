"""What users may implement: a model, a remote loop, a toolset, a journal, a host's bridge, an observer."""

from ._core.fold.need import Need
from ._core.format.audit_rows import AuditFilter, AuditRow
from ._core.format.rows import (
    ANY_LENGTH,
    Append,
    Commit,
    Due,
    EventRow,
    Fence,
    Figures,
    Filter,
    Lease,
    Outcome,
    RunRow,
    Voter,
    WaitRow,
)
from ._define.host import Host, Observer
from ._define.journal import Connection, Journal
from ._define.model import Model, ModelError, Reply, Request, ToolSpec
from ._define.remote import RemoteAction, RemoteLoop, RemoteStep, ResultsMissing
from ._define.tool import Toolset

__all__ = [
    "ANY_LENGTH",
    "Append",
    "AuditFilter",
    "AuditRow",
    "Commit",
    "Connection",
    "Due",
    "EventRow",
    "Fence",
    "Figures",
    "Filter",
    "Host",
    "Journal",
    "Lease",
    "Model",
    "ModelError",
    "Need",
    "Observer",
    "Outcome",
    "RemoteAction",
    "RemoteLoop",
    "RemoteStep",
    "Reply",
    "Request",
    "ResultsMissing",
    "RunRow",
    "ToolSpec",
    "Toolset",
    "Voter",
    "WaitRow",
]
