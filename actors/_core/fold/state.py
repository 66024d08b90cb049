"""What a run's events fold to.

A `State` is all that the core knows of a run: its conversation, the `Call`s of its latest step and their `Wait`s,
what it has spent, and how it ends. It is frozen, and so is all that it holds, by convention where that is JSON.
That makes it safe to hand to another task as a snapshot. Users never get one: `view.RunState` shows them copies.
"""

from __future__ import annotations

from typing import Any, Literal

import attrs

from ..data.append_only import EMPTY, EMPTY_MAP, AppendOnlyList, AppendOnlyMap
from ..data.errors import NotFound
from ..data.events import (
    Allowance,
    Channel,
    Effect,
    Face,
    Parent,
    RunEnded,
    StopRequested,
    TurnRequested,
    Update,
    WaitClosed,
)
from ..data.lifecycle import CallStatus, ResumeMode, Status
from ..data.messages import NO_USAGE, Message, ToolResult, Usage
from ..data.values import Json, JsonObject
from .stages import DELEGATED, READY, Stage


@attrs.frozen(slots=False)
class Resume:
    """The decision that ended a call's last wait. `updated_at` is Unix milliseconds."""

    decision_id: str
    action: Literal["resume", "cancel"]
    result: Json
    reason: str | None
    updated_at: int


@attrs.frozen(slots=False)
class Call:
    """One call of the current step."""

    call_id: str
    name: str
    wire_id: str
    arguments: Json
    #: What the model gave, with any edit, or an answer that took its place. This is what is parsed, each time.
    given: Json
    updated_at: int
    status: CallStatus = CallStatus.NEW
    stage: Stage = READY
    #: Whether `arguments` have been parsed, and so must now run exactly as they are.
    fixed: bool = False
    approved: bool = False
    #: The reasons of those of the tool's own requests that were approved, on these arguments.
    approved_for: tuple[str | None, ...] = ()
    #: The approval that it was last given.
    approval: Wait | None = None
    edited: bool = False
    attempt: int = 0
    #: Whether an attempt was cut off, so that no result may say that the call did not run.
    interrupted: bool = False
    key: str | None = None
    effect: Effect = "write"
    alone: bool = False
    sandbox: Json = None
    child_id: str | None = None
    share: Allowance | None = None
    mode: ResumeMode = ResumeMode.REPLAY_TOOL_CALL
    suspension_id: str | None = None
    suspension_reason: str | None = None
    resume: Resume | None = None
    #: How many records of each face it has had, and the record of each question asked in its body.
    records: AppendOnlyMap[int] = EMPTY_MAP
    asks: AppendOnlyMap[str] = EMPTY_MAP
    updates: tuple[Update, ...] = ()
    ms: int = 0
    result: ToolResult | None = None
    #: For a remote loop: its request to run a tool of its own, and whether it has the result.
    question: str | None = None
    submitted: bool = False

    @property
    def may_have_acted(self) -> bool:
        """Whether an attempt was cut off, or a body that is no mere read was entered and asked to wait."""
        return self.interrupted or (self.attempt > 0 and self.effect != "read")


@attrs.frozen(slots=False, kw_only=True)
class Turn:
    """The latest turn of a loop that a provider runs."""

    request: TurnRequested
    #: What the run has recorded of the turn's usage.
    billed: Usage = NO_USAGE
    ref: JsonObject | None = None
    marks: AppendOnlyList[str] = EMPTY
    open: bool = True
    #: How many of the run's messages the provider has too, or None if its copy differs.
    synced: int | None = None


@attrs.frozen(slots=False, kw_only=True)
class Wait:
    """An approval, a question or an outside result: all that its public record is made from."""

    id: str
    face: Face
    run_id: str
    identity: int = 0
    session_id: str
    agent: str
    call_id: str
    tool: str
    created_at: int
    updated_at: int
    #: The event that last changed it.
    seq: int
    revision: int = 1
    request: Json = None
    arguments: JsonObject | None = None
    given: JsonObject | None = None
    again: bool = False
    #: Whether the tool's body asked for it, and not the gate.
    from_tool: bool = False
    schema: JsonObject | None = None
    mode: ResumeMode = ResumeMode.REPLAY_TOOL_CALL
    expires_at: int | None = None
    grant_keys: tuple[str, ...] = ()
    inline: bool = False
    in_doubt: bool = False
    trace: JsonObject | None = None
    #: The `decision_id` of the latest amendment.
    amendment: str | None = None
    closed: WaitClosed | None = None

    @property
    def kind(self) -> str:
        return "in_doubt" if self.in_doubt else self.face

    @property
    def is_before_a_run(self) -> bool:
        """Whether the call's body is still to run after it. If that never happens, it seems not to have run at all."""
        return self.face == "approval" or (
            self.face == "input"
            and not self.inline
            and self.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT
        )


@attrs.frozen(slots=False, kw_only=True)
class State:
    """The fold of one run's events. Its dicts are never changed in place."""

    run_id: str
    #: It tells this run from any other that has had its id. It is 0 for a run of format 1.
    identity: int
    #: How many deleted runs had its id, or that of its top run, and may have left records' ids about.
    reuse: int
    owner: str | None
    agent: str
    root_agent: str
    session_id: str
    metadata: JsonObject
    origins: tuple[str, ...]
    closed: tuple[Channel, ...]
    parent: Parent | None
    trace: JsonObject | None
    #: Whether the session's log lists this run, and whether the run still queues there.
    member: bool
    queued: bool
    created_at: int
    updated_at: int
    next_seq: int = 1
    status: Status = Status.RUNNING
    #: Whether the run is one batch of a host's calls, with no model.
    batch: bool = False

    messages: AppendOnlyList[Message] = EMPTY
    inbox: tuple[Message, ...] = ()
    steps: int = 0
    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0
    #: What counts against a cost budget, and the attempts of unknown cost that the next reply is to answer for.
    charged_usd: float | None = 0.0
    unpriced_attempts: int = 0
    #: The replies and the calls of the sub-agents that have ended.
    steps_below: int = 0
    calls_below: int = 0
    #: The working time of the steps that have ended, and of the calls of this one that have.
    worked_ms: int = 0
    step_ms: int = 0
    finish_rejections: int = 0

    calls: dict[str, Call] = attrs.field(factory=dict)
    calls_made: int = 0
    children: AppendOnlyList[str] = EMPTY
    unanswered: int = 0
    waits: dict[str, Wait] = attrs.field(factory=dict)
    closed_waits: AppendOnlyMap[Wait] = EMPTY_MAP
    approvals: AppendOnlyMap[bool] = EMPTY_MAP
    denials: AppendOnlyMap[str] = EMPTY_MAP
    granted: bool = False
    turn: Turn | None = None
    hosted_calls: int = 0
    map: AppendOnlyMap[Any] = EMPTY_MAP

    #: Takeovers in all, and since the run last made progress.
    recoveries: int = 0
    takeovers: int = 0
    #: Whether anything new may start: it has neither a stop nor an end.
    live: bool = True
    stop: StopRequested | None = None
    #: Whether a model call may have been in flight when the stop was recorded.
    stopped_mid_model: bool = False
    end: RunEnded | None = None

    @property
    def turn_open(self) -> bool:
        return self.turn is not None and self.turn.open

    @property
    def tree_steps(self) -> int:
        return self.steps + self.steps_below

    @property
    def tree_calls(self) -> int:
        return self.calls_made + self.hosted_calls + self.calls_below

    def wait(self, record_id: str) -> Wait | None:
        return self.waits.get(record_id) or self.closed_waits.get(record_id)

    def waits_of(self, call_id: str) -> list[Wait]:
        return [wait for wait in self.waits.values() if wait.call_id == call_id]

    def at_stage(self, stage: Stage) -> list[Call]:
        return [call for call in self.calls.values() if call.stage is stage]

    def live_children(self) -> list[str]:
        """The ids of the sub-agents' runs that have yet to answer their calls."""
        return [call.child_id for call in self.at_stage(DELEGATED) if call.child_id is not None]


def existing(run_id: str, state: State | None, identity: int | None = None) -> State:
    """`state`, unless its run is gone. Given an identity, a run that has since taken the id does not count."""
    if state is None or identity not in (None, state.identity):
        raise NotFound(f"there is no run {run_id!r}")
    return state
