"""What a model said, and what happens between steps, as commands."""

from __future__ import annotations

import attrs

from . import events as ev
from .change import RunDraft
from .ending import Stop, end, failure
from .errors import InvalidArguments, LimitExceeded
from .lifecycle import Status
from .limits import FATAL_TAKEOVERS, MAX_REJECTIONS, Budget, Limits
from .messages import Message
from .state import State
from .values import Json


@attrs.frozen
class Answer:
    """A final answer, and whether it fits the agent's `output=`."""

    text: str
    structured: Json = None
    misfit: str | None = None


@attrs.frozen
class Replied:
    """The model's reply for step `step`, with what follows from it: an answer, a stop, or just its calls."""

    step: int
    reply: ev.ModelCalled
    then: Answer | Stop | None
    turn_events: tuple[ev.Event, ...] = ()

    def decide(self, run: RunDraft) -> None:
        state, reply = run.state, self.reply
        if state.end is not None or state.steps != self.step:
            return
        if state.stop is not None:
            if not state.turn_open:  # a turn is billed when it is closed
                late = "the reply came after the run was stopped"
                run.emit(
                    ev.ModelFailed(error=late, usage=reply.usage, cost_usd=reply.cost_usd, model=reply.model)
                )
            return
        for event in (reply, *self.turn_events):
            run.emit(event)
        if isinstance(self.then, Answer):
            _conclude(run, self.then)
        elif self.then is not None:
            self.then.decide(run)


def _conclude(run: RunDraft, answer: Answer) -> None:
    if run.state.inbox:
        # Someone wrote while the model was answering, so the answer is not the last word.
        run.emit(ev.MessagesDelivered())
    elif answer.misfit is None:
        end(run, ev.RunCompleted(output=answer.text, structured=answer.structured))
    else:
        run.emit(ev.FinishRejected(reason=answer.misfit))
        if run.state.finish_rejections >= MAX_REJECTIONS:
            error = f"the final answer was rejected {MAX_REJECTIONS} times: {answer.misfit}"
            failure(error, "output_rejected").decide(run)


@attrs.frozen
class Note:
    """Something that happened at a provider. It is dropped if the run has moved past it."""

    event: ev.ModelFailed | ev.TurnRequested | ev.TurnStarted | ev.ResultSubmitted | ev.TurnClosed

    def decide(self, run: RunDraft) -> None:
        state, event = run.state, self.event
        match event:
            case ev.ModelFailed():
                due = state.end is None
            case ev.TurnRequested():
                due = state.live and not state.turn_open
            case ev.ResultSubmitted():
                due = state.turn_open and not state.calls[event.call_id].submitted
            case _:
                due = state.turn_open
        if due:
            run.emit(event)


def allowance(state: State, budget: Budget) -> tuple[float | None, float | None]:
    """The tokens and the dollars that a run may spend: for a sub-agent, no more than its parent gave it."""
    if state.parent is None:
        return budget.tokens, budget.cost_usd
    return _least(budget.tokens, state.parent.tokens), _least(budget.cost_usd, state.parent.cost_usd)


def overrun(state: State, budget: Budget, *, before_model: bool) -> Stop | None:
    """The stop that the budget calls for, before a model call or before a batch of tools."""
    tokens, cost = allowance(state, budget)
    calls = state.calls_made + state.hosted_calls
    if before_model and budget.steps is not None and state.steps >= budget.steps:
        return _spent("steps", f"the budget of {budget.steps} steps is spent")
    if tokens is not None and state.usage.total_tokens >= tokens:
        return _spent(
            "tokens", f"the budget of {tokens} tokens is spent: {state.usage.total_tokens} were used"
        )
    if cost is not None:
        if state.cost_usd is None:
            return failure(
                "the run has a cost budget, but the price of a model call is not known", "unknown_price"
            )
        if state.cost_usd >= cost:
            return _spent("cost", f"the budget of ${cost:g} is spent: ${state.cost_usd:g} was used")
    if budget.tool_calls is not None and calls > budget.tool_calls:
        return _spent(
            "tool_calls", f"the budget of {budget.tool_calls} tool calls is spent: {calls} were made"
        )
    if budget.seconds is not None and state.worked_ms >= budget.seconds * 1000:
        return _spent("seconds", f"the budget of {budget.seconds:g} seconds of work is spent")
    return None


def _least(own: float | None, inherited: float | None) -> float | None:
    return min((limit for limit in (own, inherited) if limit is not None), default=None)


def _spent(what: str, reason: str) -> Stop:
    return Stop(ev.StopRequested(status=Status.BUDGET_EXCEEDED, reason=reason, code=f"budget_{what}"))


@attrs.frozen
class Recover:
    """A worker took the run over. A run that keeps killing its workers fails."""

    def decide(self, run: RunDraft) -> None:
        if run.state.end is None:
            run.emit(ev.RunRecovered())
            if run.state.takeovers >= FATAL_TAKEOVERS:
                error = f"its worker died {FATAL_TAKEOVERS} times while the run made no progress"
                failure(error, "crash_loop").decide(run)


@attrs.frozen
class Adopt:
    """A runtime resumes the run, and so its children, by id."""

    origin: str

    def decide(self, run: RunDraft) -> None:
        if run.state.end is None and self.origin not in run.state.origins:
            run.emit(ev.RunAdopted(origin=self.origin))
            for child_id in run.state.live_children():
                self.decide(run.change.run(child_id))


@attrs.frozen
class Send:
    """A person writes to the run."""

    message: Message
    limits: Limits

    def decide(self, run: RunDraft) -> None:
        state = run.state
        if not state.live:
            raise InvalidArguments(f"run {run.log} has ended or is ending: start another in its session")
        if state.batch:
            raise InvalidArguments(f"run {run.log} is a batch of tool calls, with no model to write to")
        if len(state.inbox) >= self.limits.mailbox:
            raise LimitExceeded(f"run {run.log} already holds {len(state.inbox)} messages (Limits.mailbox)")
        run.emit(ev.MessageSent(message=self.message))
