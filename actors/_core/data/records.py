"""What a run waits on: an approval, an answer, an outside result, a time. `record_json` has their JSON."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeAlias

import attrs

from .approvers import Approver, Approvers, Quorum, Vote
from .errors import InvalidArguments
from .frozen import changed
from .values import Json, JsonObject, copied

#: Where a tool return's metadata holds the arguments that a person is to review.
REVIEWED_ARGUMENTS_KEY = "starweaver.approval_tool_arguments"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):(\d\d)(\.\d+)?([Zz]|[+-]\d\d:[0-5]\d)", re.ASCII)


def rfc3339(moment: datetime) -> str:
    """An aware time in UTC, with no, three or six fraction digits: as few as it needs."""
    if moment.utcoffset() is None:
        raise InvalidArguments(f"the time {moment} has no time zone")
    text = moment.astimezone(UTC).isoformat()[:-6]
    return (text.removesuffix("000") if moment.microsecond else text) + "Z"


def parse_time(text: object) -> datetime:
    """An RFC 3339 time, in UTC. Digits past the microsecond are dropped, and so is a leap second."""
    if isinstance(text, str) and (match := _TIME.fullmatch(text)):
        day, minute, second, fraction, zone = match.groups("")
        second = "59.999999" if second == "60" else second + fraction[:7]
        try:
            return datetime.fromisoformat(f"{day}T{minute}:{second}{zone.upper()}").astimezone(UTC)
        except (ValueError, OverflowError):
            pass
    raise InvalidArguments("expected an RFC 3339 time, such as 2026-01-31T09:30:00Z")


def _or_now(now: datetime | None) -> datetime:
    return now or datetime.now(UTC)


class ApprovalStatus(enum.StrEnum):
    """Where an approval stands."""

    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class ExecutionStatus(enum.StrEnum):
    """Where work that is done outside the run stands."""

    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class InputStatus(enum.StrEnum):
    """Where a question stands."""

    PENDING = "pending"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


@attrs.frozen(slots=False, kw_only=True)
class TraceContext:
    """The trace that a record belongs to."""

    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    trace_state: str | None = None
    metadata: JsonObject = attrs.field(factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether no field is set."""
        return self == TraceContext()


class _Expiring:
    metadata: JsonObject

    @property
    def expires_at(self) -> datetime | None:
        """The deadline, if there is one."""
        deadline = self.metadata.get("expires_at")
        return None if deadline is None else parse_time(deadline)


class _VotedOn(_Expiring):
    @property
    def approvers(self) -> tuple[Approvers, ...]:
        """The rules for who may decide it, all of which hold. With none, anyone may."""
        return tuple(Approvers(**rule) for rule in self.metadata.get("approvers", ()))

    @property
    def votes(self) -> tuple[Vote, ...]:
        """Those who have said yes to it as it now stands, if it has `approvers`."""
        return tuple(
            Vote(by=one["by"], roles=tuple(one["roles"]), at=parse_time(one["at"]), reason=one["reason"])
            for one in self.metadata.get("votes", ())
        )

    @property
    def votes_needed(self) -> int:
        """The fewest further votes that its `approvers` call for. It is 0 if it has none, or is decided."""
        return int(self.metadata.get("votes_needed", 0))

    def why_not(self, by: Approver | str | None) -> str | None:
        """Why that person would get `NotAllowed`, or None if they may decide it."""
        name, roles = (by.name, by.roles) if isinstance(by, Approver) else (by, ())
        return Quorum(self.approvers, self.metadata.get("escalated_after")).why_not(name, roles)


@attrs.frozen(slots=False, kw_only=True)
class ToolReturnRecordInput:
    """A tool's return, from which `from_tool_return` makes a record.

    `metadata` is trusted: it must be the host's own, never something that a model or a server wrote.
    """

    session_id: str
    run_id: str
    tool_call_id: str
    tool_name: str
    metadata: Mapping[str, Json]
    trace_context: TraceContext | None = None
    policy: Json = None

    def with_trace_context(self, trace_context: TraceContext) -> Self:
        """A copy whose records carry this trace."""
        return changed(self, trace_context=trace_context)

    def with_policy(self, policy: Json) -> Self:
        """A copy whose records carry `metadata["policy"]`."""
        return changed(self, policy=policy)


def _inherited(source: ToolReturnRecordInput, now: datetime | None) -> dict[str, Any]:
    now = _or_now(now)
    return {
        "session_id": source.session_id,
        "run_id": source.run_id,
        "created_at": now,
        "updated_at": now,
        "trace_context": source.trace_context or TraceContext(),
        "metadata": {} if source.policy is None else {"policy": copied(source.policy)},
    }


@attrs.frozen(slots=False, kw_only=True)
class ApprovalDecision:
    """What was decided, by whom and when. An edit is in `metadata["override_arguments"]`."""

    status: ApprovalStatus
    decided_by: str | None = None
    decided_at: datetime
    reason: str | None = None
    metadata: JsonObject = attrs.field(factory=dict)


@attrs.frozen(slots=False, kw_only=True)
class ApprovalRecord(_VotedOn):
    """A call that may run only once somebody has approved its `reviewed_arguments`."""

    approval_id: str
    revision: int = 1
    session_id: str
    run_id: str
    action_id: str
    action_name: str
    request: Json = None
    reviewed_arguments: Json = None
    status: ApprovalStatus = ApprovalStatus.PENDING
    decision: ApprovalDecision | None = None
    created_at: datetime
    updated_at: datetime
    trace_context: TraceContext = attrs.field(factory=TraceContext)
    metadata: JsonObject = attrs.field(factory=dict)

    @classmethod
    def new(
        cls,
        approval_id: str,
        session_id: str,
        run_id: str,
        action_id: str,
        action_name: str,
        *,
        now: datetime | None = None,
    ) -> Self:
        """A pending approval."""
        now = _or_now(now)
        return cls(
            approval_id=approval_id,
            session_id=session_id,
            run_id=run_id,
            action_id=action_id,
            action_name=action_name,
            created_at=now,
            updated_at=now,
        )

    @classmethod
    def from_tool_return(cls, source: ToolReturnRecordInput, *, now: datetime | None = None) -> Self | None:
        """The approval that a tool's return asks for, or None if it asks for none."""
        if source.metadata.get("control_flow") != "approval_required":
            return None
        return cls(
            approval_id=f"approval_{source.run_id}_{source.tool_call_id}",
            action_id=source.tool_call_id,
            action_name=source.tool_name,
            request=copied(source.metadata.get("approval")),
            reviewed_arguments=copied(source.metadata.get(REVIEWED_ARGUMENTS_KEY)),
            **_inherited(source, now),
        )

    @property
    def id(self) -> str:
        """`approval_id`, by the name that every record has."""
        return self.approval_id

    @property
    def kind(self) -> Literal["approval"]:
        """Which kind of wait this is."""
        return "approval"

    @property
    def call_id(self) -> str:
        """The call that waits."""
        return self.action_id

    @property
    def tool_name(self) -> str:
        """The tool that was called."""
        return self.action_name

    @property
    def preview(self) -> str | None:
        """What the tool or the policy shows of `reviewed_arguments`. An amendment of those drops it."""
        preview: str | None = self.metadata.get("preview")
        return preview

    @property
    def is_pending(self) -> bool:
        """Whether it can still be decided."""
        return self.status == "pending"


@attrs.frozen(slots=False, kw_only=True)
class ToolApprovalDecision:
    """A host's yes or no, before it is recorded."""

    decision: Literal["approved", "denied"]
    decided_by: str | None = None
    reason: str | None = None
    override_arguments: Json = None
    metadata: JsonObject = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if self.decision == "denied":  # nothing will run, so there is nothing to edit
            object.__setattr__(self, "override_arguments", None)

    @classmethod
    def approved(cls) -> Self:
        """A plain yes."""
        return cls(decision="approved")

    @classmethod
    def denied(cls, reason: str) -> Self:
        """A no, and why."""
        return cls(decision="denied", reason=reason)

    def with_override_arguments(self, arguments: Json) -> Self:
        """An approval of other arguments than the model's. A denial stays as it is."""
        return attrs.evolve(self, override_arguments=arguments)

    def into_approval_decision(self, *, now: datetime | None = None) -> ApprovalDecision:
        """The form that a record holds."""
        edit = {} if self.override_arguments is None else {"override_arguments": self.override_arguments}
        return ApprovalDecision(
            status=ApprovalStatus(self.decision),
            decided_by=self.decided_by,
            decided_at=_or_now(now),
            reason=self.reason,
            metadata=copied(self.metadata | edit),
        )


@attrs.frozen(slots=False, kw_only=True)
class InputRecord(_Expiring):
    """A tool's question. `None` is an answer like any other: `status` says whether one was given."""

    input_id: str
    revision: int = 1
    session_id: str
    run_id: str
    tool_call_id: str
    tool_name: str
    question: str
    schema: JsonObject | None = None
    status: InputStatus = InputStatus.PENDING
    answer: Json = None
    created_at: datetime
    updated_at: datetime
    trace_context: TraceContext = attrs.field(factory=TraceContext)
    metadata: JsonObject = attrs.field(factory=dict)

    @property
    def id(self) -> str:
        """`input_id`, by the name that every record has."""
        return self.input_id

    @property
    def kind(self) -> Literal["input"]:
        """Which kind of wait this is."""
        return "input"

    @property
    def call_id(self) -> str:
        """The call that waits."""
        return self.tool_call_id

    @property
    def is_pending(self) -> bool:
        """Whether it can still be answered."""
        return self.status == "pending"


@attrs.frozen(slots=False, kw_only=True)
class DeferredToolRecord(_VotedOn):
    """A call whose result comes from outside, or whose outcome nobody knows."""

    deferred_id: str
    revision: int = 1
    session_id: str
    run_id: str
    tool_call_id: str
    tool_name: str
    request: Json = None
    status: ExecutionStatus
    response: Json = None
    created_at: datetime
    updated_at: datetime
    trace_context: TraceContext = attrs.field(factory=TraceContext)
    metadata: JsonObject = attrs.field(factory=dict)

    @classmethod
    def new(
        cls,
        deferred_id: str,
        session_id: str,
        run_id: str,
        tool_call_id: str,
        tool_name: str,
        *,
        now: datetime | None = None,
    ) -> Self:
        """A pending record."""
        now = _or_now(now)
        return cls(
            deferred_id=deferred_id,
            session_id=session_id,
            run_id=run_id,
            tool_call_id=tool_call_id,
            tool_name=tool_name,
            status=ExecutionStatus.PENDING,
            created_at=now,
            updated_at=now,
        )

    @classmethod
    def from_tool_return(cls, source: ToolReturnRecordInput, *, now: datetime | None = None) -> Self | None:
        """The waiting record of a tool's return, or None if the call was not deferred."""
        if source.metadata.get("control_flow") != "call_deferred":
            return None
        return cls(
            deferred_id=f"deferred_{source.run_id}_{source.tool_call_id}",
            tool_call_id=source.tool_call_id,
            tool_name=source.tool_name,
            request=copied(source.metadata.get("deferred")),
            status=ExecutionStatus.WAITING,
            **_inherited(source, now),
        )

    @property
    def id(self) -> str:
        """`deferred_id`, by the name that every record has."""
        return self.deferred_id

    @property
    def kind(self) -> Literal["deferred", "in_doubt"]:
        """Which kind of wait this is. A call in doubt may or may not have taken effect."""
        return "in_doubt" if self.metadata.get("outcome_unknown") else "deferred"

    @property
    def call_id(self) -> str:
        """The call that waits."""
        return self.tool_call_id

    @property
    def is_pending(self) -> bool:
        """Whether it can still be resolved."""
        return self.status in ("pending", "waiting")


@attrs.frozen(slots=False, kw_only=True)
class TimerRecord(_Expiring):
    """A call that sleeps until `expires_at`. Nobody has to decide it. `amend` gives it another time."""

    timer_id: str
    revision: int = 1
    session_id: str
    run_id: str
    tool_call_id: str
    tool_name: str
    status: ExecutionStatus = ExecutionStatus.WAITING
    created_at: datetime
    updated_at: datetime
    trace_context: TraceContext = attrs.field(factory=TraceContext)
    metadata: JsonObject = attrs.field(factory=dict)

    @property
    def id(self) -> str:
        """`timer_id`, by the name that every record has."""
        return self.timer_id

    @property
    def kind(self) -> Literal["timer"]:
        """Which kind of wait this is."""
        return "timer"

    @property
    def call_id(self) -> str:
        """The call that waits."""
        return self.tool_call_id

    @property
    def is_pending(self) -> bool:
        """Whether it has yet to fire."""
        return self.status == "waiting"


#: Anything that a run can wait on. Each has `id`, `kind`, `run_id` and `is_pending`.
Record: TypeAlias = ApprovalRecord | InputRecord | DeferredToolRecord | TimerRecord
Kind: TypeAlias = Literal["approval", "input", "deferred", "in_doubt", "timer"]


@attrs.frozen(slots=False, kw_only=True)
class DeferredToolRequest:
    """What an outside worker needs to know of a deferred call."""

    deferred_id: str
    session_id: str
    run_id: str
    tool_call_id: str
    tool_name: str
    arguments: Json = None
    trace_context: TraceContext = attrs.field(factory=TraceContext)
    metadata: JsonObject = attrs.field(factory=dict)

    @classmethod
    def from_record(cls, record: DeferredToolRecord) -> Self:
        """The request that a record holds."""
        return cls(
            deferred_id=record.deferred_id,
            session_id=record.session_id,
            run_id=record.run_id,
            tool_call_id=record.tool_call_id,
            tool_name=record.tool_name,
            arguments=copied(record.request),
            trace_context=record.trace_context,
            metadata=copied(record.metadata),
        )

    def into_record(self, *, now: datetime | None = None) -> DeferredToolRecord:
        """A new, pending record of this request."""
        record = DeferredToolRecord.new(
            self.deferred_id, self.session_id, self.run_id, self.tool_call_id, self.tool_name, now=now
        )
        return changed(
            record,
            request=copied(self.arguments),
            trace_context=self.trace_context,
            metadata=copied(self.metadata),
        )


@attrs.frozen(slots=False, kw_only=True)
class DeferredToolRequests:
    """A batch of requests."""

    requests: list[DeferredToolRequest] = attrs.field(factory=list)

    @classmethod
    def from_records(cls, records: Iterable[DeferredToolRecord]) -> Self:
        """The requests that these records hold, in order."""
        return cls(requests=[DeferredToolRequest.from_record(record) for record in records])

    @property
    def is_empty(self) -> bool:
        """Whether the batch holds nothing."""
        return not self.requests


@attrs.frozen(slots=False, kw_only=True)
class DeferredToolResult:
    """An outside worker's reply to a request."""

    deferred_id: str
    status: ExecutionStatus
    response: Json = None
    metadata: JsonObject = attrs.field(factory=dict)

    @classmethod
    def completed(cls, deferred_id: str, response: Json = None) -> Self:
        """The work was done."""
        return cls(deferred_id=deferred_id, status=ExecutionStatus.COMPLETED, response=response)

    @classmethod
    def failed(cls, deferred_id: str, response: Json = None) -> Self:
        """The work went wrong."""
        return cls(deferred_id=deferred_id, status=ExecutionStatus.FAILED, response=response)

    @classmethod
    def cancelled(cls, deferred_id: str, response: Json = None) -> Self:
        """The work was called off."""
        return cls(deferred_id=deferred_id, status=ExecutionStatus.CANCELLED, response=response)

    def with_metadata(self, metadata: JsonObject) -> Self:
        """A copy with this metadata in place of its own."""
        return changed(self, metadata=metadata)

    def apply_to_record(
        self, record: DeferredToolRecord, *, now: datetime | None = None
    ) -> DeferredToolRecord:
        """A copy of `record` with this outcome. Its revision stays: only a commit raises that."""
        return changed(
            record,
            status=self.status,
            response=copied(self.response),
            updated_at=_or_now(now),
            metadata=copied(record.metadata | self.metadata),
        )


@attrs.frozen(slots=False, kw_only=True)
class DeferredToolResults:
    """A batch of results."""

    results: list[DeferredToolResult] = attrs.field(factory=list)

    @classmethod
    def new(cls, results: Iterable[DeferredToolResult]) -> Self:
        """A batch of these results, in order."""
        return cls(results=list(results))

    @property
    def is_empty(self) -> bool:
        """Whether the batch holds nothing."""
        return not self.results
