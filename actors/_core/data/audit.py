"""An entry of the audit: who decided what, when and on which arguments, and what the call then did."""

from __future__ import annotations

from datetime import datetime
from typing import Literal, TypeAlias

import attrs

from .approvers import Vote
from .events import Outcome
from .records import Kind
from .values import Json, JsonObject

Via: TypeAlias = Literal["person", "grant", "deadline", "cancel", "runtime"]
CallResult: TypeAlias = Literal[
    "pending", "succeeded", "failed", "not_run", "cancelled", "in_doubt", "asked_again"
]


@attrs.frozen(kw_only=True)
class AuditEntry:
    """How one approval, question, outside result or call in doubt was settled.

    Attributes:
        by: All who approved it, or whoever else decided it, cancelled its run or made its grant.
        via: `person` stands for any call of `approve`, `deny` and the like. The `runtime` ends a wait when its
            run fails, its channel is closed or its tool stops waiting.
        result: What has become of the call. It is `cancelled` if it began and was cut off, and `asked_again` for
            an approval whose place a later request took.
        metadata: That of the run, as is `owner`.
        votes: Each yes that stood at the end, also where the record was then denied or expired.
        grant_approval_id: The approval that made the grant by which this one was passed.
        erased: Whether its session was deleted with `keep_audit`. The fields after this are then None.
        arguments: As they were decided.
        requested_arguments: As they were first asked for, if they were `edited`.
        request: The reason for the approval, the question, or what was wanted from outside.
        reason: The one that was given with the decision.
    """

    at: datetime
    requested_at: datetime
    by: tuple[str, ...]
    via: Via
    kind: Kind
    outcome: Outcome
    result: CallResult
    record_id: str
    run_id: str
    session_id: str
    agent: str
    tool: str
    owner: str | None
    metadata: JsonObject
    votes: tuple[Vote, ...]
    grant_approval_id: str | None
    edited: bool
    edited_by: str | None
    erased: bool
    arguments: JsonObject | None
    requested_arguments: JsonObject | None
    request: Json
    reason: str | None
    answer: Json
