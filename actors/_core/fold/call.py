"""One call of a run's latest step, and its waits, as the fold knows them.

A call has a public `status`, which users see, and a finer `stage`, by which the plan moves it (`stages.py`). It
also keeps all that must hold from one attempt to the next, whichever worker makes it: the reviewed arguments, the
approval and the idempotency key. Approvals, questions, outside results and timers are all a `Wait`, told apart by
its `face`, so that deadlines, cancels and restarts are written once for all four.
"""

from __future__ import annotations

import math
from typing import Literal

import attrs

from ..data.append_only import EMPTY_MAP, AppendOnlyMap
from ..data.approvers import Approvers, Quorum, Vote
from ..data.events import Allowance, Effect, Face, Update, WaitClosed
from ..data.lifecycle import CallStatus, ResumeMode
from ..data.limits import MAX_ATTEMPTS
from ..data.messages import Image, ToolResult
from ..data.records import Kind
from ..data.values import Json, JsonObject, same
from .stages import READY, Stage


def deadline(start: int, seconds: float) -> int:
    # The cap keeps a far deadline inside the years that a datetime can hold.
    return start + math.ceil(round(min(seconds, 1e11) * 1000, 3))


@attrs.frozen(slots=False)
class Resume:
    """The decision that ended a call's last wait. `updated_at` is Unix milliseconds."""

    decision_id: str
    action: Literal["resume", "cancel"]
    result: Json
    reason: str | None
    updated_at: int
    #: The images that an outside result held.
    images: tuple[Image, ...] = ()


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
    #: The rules under which it last started. They hold for whatever would have its body entered again.
    approvers: tuple[Approvers, ...] = ()
    #: Whether its body named approvers for arguments that were then edited, and has yet to be asked about the edit.
    must_ask_again: bool = False
    attempt: int = 0
    #: How many of its attempts paused themselves, and until when a caller may take it while it is `UNTAKEN`.
    pauses: int = 0
    take_by: int | None = None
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
    #: Those of its waits that are open. Only a running body can have more than one.
    waits: tuple[Wait, ...] = ()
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
    def is_out_of_attempts(self) -> bool:
        """An attempt that set a timer or paused does not count, so a tool may do that as often as it needs to."""
        return self.attempt - self.pauses - int(self.records.get("timer", 0)) >= MAX_ATTEMPTS

    @property
    def may_have_acted(self) -> bool:
        """Whether an attempt was cut off, or a body that is no mere read was entered and asked to wait."""
        return self.interrupted or (self.attempt > 0 and self.effect != "read")


@attrs.frozen(slots=False, kw_only=True)
class Wait:
    """An approval, a question, an outside result or a timer: all that its public record is made from."""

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
    #: The event that last changed it, and the one that opened it.
    seq: int
    opened_seq: int = 0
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
    #: Once its arguments have been edited: those that were first asked for, and who made the latest edit.
    requested: JsonObject | None = None
    edited_by: str | None = None
    preview: str | None = None
    #: The idempotency key of a call in doubt.
    key: str | None = None
    approvers: tuple[Approvers, ...] = ()
    #: Who has said yes to it as it stands, the one who closed it too, and the sandbox that they said yes to.
    votes: tuple[Vote, ...] = ()
    sandbox: Json = None
    #: How long it had to wait for its latest escalation, and when that was recorded.
    escalated_after: float | None = None
    escalated_at: int | None = None
    closed: WaitClosed | None = None

    @property
    def quorum(self) -> Quorum:
        return Quorum(self.approvers, self.escalated_after)

    @property
    def offered_keys(self) -> tuple[str, ...]:
        """The tool gave its `grant_keys` for the arguments that were asked for, so an edited call offers none."""
        return self.grant_keys if self.requested is None or same(self.requested, self.arguments) else ()

    @property
    def escalates_at(self) -> int | None:
        after = self.quorum.next_escalation() if self.approvers else None
        return None if after is None else deadline(self.created_at, after)

    @property
    def due_at(self) -> int | None:
        """When time next changes it, by its expiry or by an escalation."""
        if (escalates_at := self.escalates_at) is None:
            return self.expires_at
        return escalates_at if self.expires_at is None else min(escalates_at, self.expires_at)

    @property
    def kind(self) -> Kind:
        return "in_doubt" if self.in_doubt else self.face

    @property
    def is_before_a_run(self) -> bool:
        """Whether the call's body is still to run after it. If that never happens, it seems not to have run at all."""
        return self.face == "approval" or (
            self.face in ("input", "timer")
            and not self.inline
            and self.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT
        )
