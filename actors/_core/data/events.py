"""Everything that can happen to a run or a session. Tags and field names are the journal's format."""

from __future__ import annotations

from typing import ClassVar, Literal, TypeAlias

import attrs

from .approvers import Approvers
from .lifecycle import ResumeMode, Status
from .messages import NO_USAGE, BackgroundResult, Image, Message, Part, Usage
from .values import Json, JsonObject

Effect: TypeAlias = Literal["write", "idempotent", "read"]
Face: TypeAlias = Literal["approval", "input", "deferred", "timer"]
Channel: TypeAlias = Literal["approval", "input"]
Outcome: TypeAlias = Literal[
    "approved", "denied", "answered", "completed", "failed", "retried", "expired", "cancelled"
]
#: One change to the state map: the operation, the key and the value.
Update: TypeAlias = tuple[Literal["set", "add", "append"], str, Json]


@attrs.frozen(slots=False, kw_only=True)
class Event:
    """One entry of a run's history. `seq` counts from 0, `at` is Unix milliseconds, `kind` is the tag.

    `identity` tells its run from any other that has had the same id. Only a first event has it in its JSON.
    """

    kind: ClassVar[str]
    run_id: str = ""
    seq: int = 0
    at: int = 0
    identity: int = attrs.field(default=0, eq=False, repr=False)


@attrs.frozen(slots=False, kw_only=True)
class Spending(Event):
    """An event that spends tokens, money and working time. A cost of None is unknown."""

    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0
    ms: int = 0


@attrs.frozen(slots=False, kw_only=True)
class Allowance:
    """What a run and its sub-agents may spend between them. None is no limit."""

    steps: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    tool_calls: int | None = None
    seconds: float | None = None


@attrs.frozen(slots=False, kw_only=True)
class Parent(Allowance):
    """The call that a sub-agent's run answers, and the share of its run's budget that came with it.

    With `in_background`, the run is that call itself, and its result goes to the session's conversation.
    """

    run_id: str
    call_id: str
    root_agent: str
    in_background: bool = False


@attrs.frozen(slots=False, kw_only=True)
class RunStarted(Event):
    """A run's first event. For `call_tools`, `prompt` is an assistant message that holds the calls.

    `reuse` counts the deleted runs that had this id, and whose records' ids must not come back. A background
    call's run begins with its maker's `map`. One that an outcome starts begins with the `denials` that still hold.
    A run has `take_within` if it is one call whose body its caller runs.
    """

    kind = "run_started"
    agent: str
    prompt: Message
    session_id: str | None = None
    metadata: JsonObject | None = None
    origins: tuple[str, ...] = ()
    closed: tuple[Channel, ...] = ()
    queued: bool = False
    parent: Parent | None = None
    trace: JsonObject | None = None
    owner: str | None = None
    reuse: int = 0
    map: JsonObject | None = None
    denials: JsonObject | None = None
    take_within: float | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunAdmitted(Event):
    """The runs before this one in its session have ended."""

    kind = "run_admitted"


@attrs.frozen(slots=False, kw_only=True)
class SessionOpened(Event):
    """Another run joined the session that this run had to itself."""

    kind = "session_opened"


@attrs.frozen(slots=False, kw_only=True)
class RunAdopted(Event):
    """A runtime resumed the run by its id."""

    kind = "run_adopted"
    origin: str


@attrs.frozen(slots=False, kw_only=True)
class RunRecovered(Spending):
    """A worker took the run over from one that died or went silent, perhaps in a model call of unknown cost."""

    kind = "run_recovered"


@attrs.frozen(slots=False, kw_only=True)
class RunForked(Event):
    """The events before this one were copied from the run `source`."""

    kind = "run_forked"
    source: str


@attrs.frozen(slots=False, kw_only=True)
class MessageSent(Event):
    """Someone wrote to the run. The message is held until the step ends."""

    kind = "message_sent"
    message: Message


@attrs.frozen(slots=False, kw_only=True)
class OutcomeArrived(Event):
    """The run has taken the result of a background call, for the step that now begins.

    If it was denied, so are identical calls, by `denials`. `spent` is what its sub-agent used of its share.
    """

    kind = "outcome_arrived"
    result: BackgroundResult
    denials: JsonObject | None = None
    spent: Allowance | None = None


@attrs.frozen(slots=False, kw_only=True)
class HistoryCompacted(Spending):
    """From here on the model is sent `messages` in place of the session's conversation so far.

    With a `summary`, that is among them. With none, they are the same messages with large results cut.
    """

    kind = "history_compacted"
    messages: tuple[Message, ...] = ()
    summary: str | None = None
    model: str = ""


@attrs.frozen(slots=False, kw_only=True)
class MessagesDelivered(Event):
    """The held messages joined the history."""

    kind = "messages_delivered"


@attrs.frozen(slots=False, kw_only=True)
class ModelCalled(Spending):
    """The model replied. `content` is empty if a guardrail withheld the reply."""

    kind = "model_called"
    content: tuple[Part, ...] = ()
    model: str = ""


@attrs.frozen(slots=False, kw_only=True)
class ModelFailed(Spending):
    """One attempt at a model call failed."""

    kind = "model_failed"
    error: str
    model: str = ""


@attrs.frozen(slots=False, kw_only=True)
class FinishRejected(Event):
    """The final answer did not fit the agent's `output=`."""

    kind = "finish_rejected"
    reason: str


@attrs.frozen(slots=False, kw_only=True)
class ToolStarted(Event):
    """A call's body is about to be entered, or its sub-agent's run `child_id` was made.

    The first start of a call carries its idempotency `key`. `share` is the sub-agent's part of the budget.
    `approvers` are the rules that its approval had to satisfy.
    """

    kind = "tool_started"
    call_id: str
    arguments: JsonObject
    effect: Effect = "write"
    alone: bool = False
    key: str | None = None
    child_id: str | None = None
    share: Allowance | None = None
    approvers: tuple[Approvers, ...] = ()


@attrs.frozen(slots=False, kw_only=True)
class ToolDetached(Event):
    """A background call goes on in the run `child_id`, with `share` of the budget. Its result here is a receipt."""

    kind = "tool_detached"
    call_id: str
    child_id: str
    share: Allowance = Allowance()


@attrs.frozen(slots=False, kw_only=True)
class ToolHeld(Event):
    """A call cannot start until a sibling finishes, because one of the two runs alone or has the budget."""

    kind = "tool_held"
    call_id: str


@attrs.frozen(slots=False, kw_only=True)
class ToolInterrupted(Event):
    """An attempt that is safe to repeat was cut off. The call will run again."""

    kind = "tool_interrupted"
    call_id: str
    why: str


@attrs.frozen(slots=False, kw_only=True)
class ToolPaused(Event):
    """The body of a guarded call paused itself. Its next caller enters it again."""

    kind = "tool_paused"
    call_id: str
    why: str
    ms: int = 0


@attrs.frozen(slots=False, kw_only=True)
class ToolDenied(Event):
    """A person or the policy refused a call. With `arguments`, identical calls are refused too.

    `attempted` means that an earlier attempt at the call may have taken effect.
    """

    kind = "tool_denied"
    call_id: str
    reason: str
    arguments: JsonObject | None = None
    attempted: bool = False


@attrs.frozen(slots=False, kw_only=True)
class ToolCompleted(Spending):
    """A call has its result. What it spent, in `steps` and `tool_calls` too, is a sub-agent's.

    `charged_usd` is what counts against a cost budget, where that is not `cost_usd`. `unpriced_attempts` is
    how many of its attempts at a model call are not in that sum yet.
    """

    kind = "tool_completed"
    call_id: str
    content: Json = None
    is_error: bool = False
    cancelled: bool = False
    images: tuple[Image, ...] = ()
    updates: tuple[Update, ...] = ()
    steps: int = 0
    tool_calls: int = 0
    charged_usd: float | None = None
    unpriced_attempts: int = 0


@attrs.frozen(slots=False, kw_only=True)
class WaitOpened(Event):
    """A call began to wait. `position` marks a question asked inside a tool that is still running.

    An approval, or a call in doubt, may have `approvers`.
    """

    face: ClassVar[Face]
    call_id: str
    record_id: str = ""
    request: Json = None
    arguments: JsonObject | None = None
    schema: JsonObject | None = None
    mode: ResumeMode = ResumeMode.REPLAY_TOOL_CALL
    expires_at: int | None = None
    grant_keys: tuple[str, ...] = ()
    position: int | None = None
    in_doubt: bool = False
    approvers: tuple[Approvers, ...] = ()
    updates: tuple[Update, ...] = ()
    ms: int = 0


@attrs.frozen(slots=False, kw_only=True)
class ApprovalRequested(WaitOpened):
    """A call waits for approval of `arguments`. `request` is the reason.

    `given` is what the model gave, if the tool could tell that from `arguments`. `again` means that the call
    was approved before, on arguments that the tool no longer makes of it.
    """

    kind = "approval_requested"
    face = "approval"
    given: JsonObject | None = None
    again: bool = False
    preview: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class ApprovalUpheld(Event):
    """A tool was shown edited arguments and asked about them, for `request`. The votes for the edit answer that."""

    kind = "approval_upheld"
    call_id: str
    request: str | None = None
    approvers: tuple[Approvers, ...] = ()
    updates: tuple[Update, ...] = ()
    ms: int = 0


@attrs.frozen(slots=False, kw_only=True)
class InputRequested(WaitOpened):
    """A call waits for an answer. `request` is the question."""

    kind = "input_requested"
    face = "input"


@attrs.frozen(slots=False, kw_only=True)
class ResultRequested(WaitOpened):
    """A call waits for an outside result, or is in doubt."""

    kind = "result_requested"
    face = "deferred"


@attrs.frozen(slots=False, kw_only=True)
class TimerSet(WaitOpened):
    """A call sleeps until `expires_at`."""

    kind = "timer_set"
    face = "timer"


@attrs.frozen(slots=False, kw_only=True)
class WaitChanged(Event):
    """Something happened to a record, and it still waits."""

    record_id: str


@attrs.frozen(slots=False, kw_only=True)
class RecordAmended(WaitChanged):
    """A waiting record got other arguments, another sandbox or another deadline. The first two clear its votes."""

    kind = "record_amended"
    arguments: JsonObject | None = None
    sandbox: Json = None
    expires_at: int | None = None
    by: str | None = None
    roles: tuple[str, ...] = ()
    decision_id: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class VoteCast(WaitChanged):
    """Someone said yes, and more must."""

    kind = "vote_cast"
    by: str
    roles: tuple[str, ...] = ()
    reason: str | None = None
    decision_id: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RecordEscalated(WaitChanged):
    """The record has waited for `after` seconds, so further roles may decide it."""

    kind = "record_escalated"
    after: float


@attrs.frozen(slots=False, kw_only=True)
class WaitClosed(Event):
    """A wait ended. `value` is the answer, the result, or an approver's edit of the arguments.

    `by` and `roles` are the last voter's, or say who cancelled the run. `images` are those that an outside result held.
    """

    outcome: Outcome
    record_id: str = ""
    call_id: str = ""
    value: Json = None
    by: str | None = None
    roles: tuple[str, ...] = ()
    reason: str | None = None
    decision_id: str | None = None
    sandbox: Json = None
    grant: str | None = None
    remembered: str | None = None
    metadata: JsonObject | None = None
    images: tuple[Image, ...] = ()


@attrs.frozen(slots=False, kw_only=True)
class ApprovalDecided(WaitClosed):
    """An approval was given, denied, expired or cancelled.

    `grant` names a grant that gave it, and `grant_approval_id` the approval that made that grant.
    """

    kind = "approval_decided"
    grant_approval_id: str | None = None

    @property
    def approved(self) -> bool:
        """Whether the call may run."""
        return self.outcome == "approved"


@attrs.frozen(slots=False, kw_only=True)
class InputDecided(WaitClosed):
    """A question was answered, expired or cancelled."""

    kind = "input_decided"


@attrs.frozen(slots=False, kw_only=True)
class ResultDecided(WaitClosed):
    """An outside result came, or the call is to be tried again, or the wait expired or was cancelled."""

    kind = "result_decided"


@attrs.frozen(slots=False, kw_only=True)
class TimerEnded(WaitClosed):
    """A timer's time has come, which is the outcome `completed`, or it was cancelled."""

    kind = "timer_ended"


CLOSING: dict[Face, type[WaitClosed]] = {
    "approval": ApprovalDecided,
    "input": InputDecided,
    "deferred": ResultDecided,
    "timer": TimerEnded,
}


@attrs.frozen(slots=False, kw_only=True)
class ChannelClosed(Event):
    """Nobody will answer this run's approvals, or its questions."""

    kind = "channel_closed"
    channel: Channel


@attrs.frozen(slots=False, kw_only=True)
class TurnRequested(Event):
    """A provider is about to be asked for a turn of its own loop. `key` makes that safe to repeat."""

    kind = "turn_requested"
    key: str
    model: str
    previous: JsonObject | None = None
    new_messages: int = 0


@attrs.frozen(slots=False, kw_only=True)
class TurnStarted(Event):
    """The provider began the turn. Only its adapter reads `turn`."""

    kind = "turn_started"
    turn: JsonObject


@attrs.frozen(slots=False, kw_only=True)
class TurnAdvanced(Event):
    """What came with the reply before this event.

    `marks` are the items now seen, `hosted_calls` the calls that the provider ran itself, and
    `questions` has, for each call of the reply, the provider's request for approval or None.
    """

    kind = "turn_advanced"
    marks: tuple[str, ...] = ()
    hosted_calls: tuple[str, ...] = ()
    questions: tuple[str | None, ...] = ()


@attrs.frozen(slots=False, kw_only=True)
class ResultSubmitted(Event):
    """The provider has a call's result."""

    kind = "result_submitted"
    call_id: str


@attrs.frozen(slots=False, kw_only=True)
class TurnClosed(Spending):
    """The turn is over, and this bills what its steps had not. Without `known`, the provider never said.

    `answered` means that the provider's copy of the conversation is the same as ours.
    """

    kind = "turn_closed"
    known: bool = True
    answered: bool = False


@attrs.frozen(slots=False, kw_only=True)
class StopRequested(Event):
    """The run is to end as `status`. From here on nothing new starts.

    `policy` marks a `Halt` or a `Replace`. For a `Replace`, `reason` is the replacement text.
    """

    kind = "stop_requested"
    status: Status
    reason: str | None = None
    code: str | None = None
    policy: bool = False
    guardrail: str | None = None
    by: str | None = None

    @property
    def ends_background(self) -> bool:
        """A cancel and a `Halt` stop the run's background calls too. A failure or a spent budget does not."""
        return self.status is Status.CANCELLED or (self.policy and self.status is Status.FAILED)


@attrs.frozen(slots=False, kw_only=True)
class CancelRequested(StopRequested):
    """The run is to end as cancelled."""

    kind = "cancel_requested"
    status: Status = Status.CANCELLED


@attrs.frozen(slots=False, kw_only=True)
class RunEnded(Spending):
    """A run's last event. `streamed` is what an interrupted model call had written, and the usage is its too."""

    status: ClassVar[Status]
    streamed: str = ""


@attrs.frozen(slots=False, kw_only=True)
class RunCompleted(RunEnded):
    """The run gave its answer. With `guardrail`, the answer is that guardrail's replacement."""

    kind = "run_completed"
    status = Status.COMPLETED
    output: str = ""
    structured: Json = None
    guardrail: str | None = None
    code: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunFailed(RunEnded):
    """The run failed. `policy` marks a `Halt`."""

    kind = "run_failed"
    status = Status.FAILED
    error: str
    code: str | None = None
    policy: bool = False


@attrs.frozen(slots=False, kw_only=True)
class BudgetExceeded(RunEnded):
    """The run spent its budget."""

    kind = "budget_exceeded"
    status = Status.BUDGET_EXCEEDED
    reason: str
    code: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunCancelled(RunEnded):
    """The run ended by a cancel."""

    kind = "run_cancelled"
    status = Status.CANCELLED
    reason: str | None = None
    by: str | None = None
