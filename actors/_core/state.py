"""What a run's events fold to. `view.RunState` is the part of it that users see."""

from __future__ import annotations

import enum
from typing import Any, Literal

import attrs

from .errors import NotFound
from .events import (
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
from .growing import EMPTY, EMPTY_MAP, Growing, GrowingMap
from .lifecycle import CallStatus, ResumeMode, Status
from .messages import NO_USAGE, Message, ToolResult, Usage
from .values import Json, JsonObject


class Stage(enum.Enum):
    """What the runtime owes a call. This is finer than its `CallStatus`."""

    READY = "to pass the gate and start"
    HELD = "to be kept until a sibling finishes"
    RUNNING = "its body was entered"
    DELEGATED = "a child run does the work"
    WAITING = "a record waits for a decision"
    CLOSING = "its wait ended, and its result is the next event"
    DONE = "it has its result"


# Python 3.11 takes ten times as long to find a member on its enum as to find a global.
READY, HELD, RUNNING, DELEGATED = Stage.READY, Stage.HELD, Stage.RUNNING, Stage.DELEGATED
WAITING, CLOSING, DONE = Stage.WAITING, Stage.CLOSING, Stage.DONE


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
    #: What the model gave, or an answer that took its place. This is what is parsed, each time.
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
    records: GrowingMap[int] = EMPTY_MAP
    asks: GrowingMap[str] = EMPTY_MAP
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
    marks: Growing[str] = EMPTY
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

    messages: Growing[Message] = EMPTY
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
    children: Growing[str] = EMPTY
    unanswered: int = 0
    waits: dict[str, Wait] = attrs.field(factory=dict)
    closed_waits: GrowingMap[Wait] = EMPTY_MAP
    approvals: GrowingMap[bool] = EMPTY_MAP
    denials: GrowingMap[str] = EMPTY_MAP
    granted: bool = False
    turn: Turn | None = None
    hosted_calls: int = 0
    map: GrowingMap[Any] = EMPTY_MAP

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
        # A comprehension costs twice as much, and this is asked at every turn.
        found = []
        for call in self.calls.values():
            if call.stage is stage:
                found.append(call)
        return found

    def live_children(self) -> list[str]:
        """The ids of the sub-agents' runs that have yet to answer their calls."""
        return [call.child_id for call in self.at_stage(DELEGATED) if call.child_id is not None]


def existing(run_id: str, state: State | None, identity: int | None = None) -> State:
    """`state`, unless its run is gone. Given an identity, a run that has since taken the id does not count."""
    if state is None or identity not in (None, state.identity):
        raise NotFound(f"there is no run {run_id!r}")
    return state
