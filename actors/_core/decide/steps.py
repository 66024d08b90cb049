"""What a model said, and what happens between steps, as commands.

A step is one reply of the model and the calls in it. A reply names the step that it was asked for, and is dropped
if the run has moved on. One that comes after a stop is not shown to anyone, but what it cost is still recorded.
"""

from __future__ import annotations

import attrs

from ..data import events as ev
from ..data.errors import InvalidArguments, LimitExceeded
from ..data.limits import FATAL_TAKEOVERS, MAX_REJECTIONS, Limits
from ..data.messages import NO_USAGE, Message
from ..data.values import Json
from ..fold.need import wants_reply
from .change import RunDraft
from .ending import Finish, Stop, end, failure


@attrs.frozen
class Answer:
    """A final answer, and whether it fits the agent's `output=`."""

    text: str
    structured: Json = None
    problem: str | None = None


@attrs.frozen
class Replied:
    """The model's reply for step `step`, with what follows from it: an answer, a stop, or just its calls."""

    step: int
    reply: ev.ModelCalled
    then: Answer | Stop | None
    turn_events: tuple[ev.Event, ...] = ()
    #: The cut with which the request was taken. One that did not help is never stored.
    cut: ev.HistoryCompacted | None = None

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
        if self.cut is not None:
            run.emit(self.cut)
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
    elif answer.problem is None:
        end(run, ev.RunCompleted(output=answer.text, structured=answer.structured))
    else:
        run.emit(ev.FinishRejected(reason=answer.problem))
        if run.state.finish_rejections >= MAX_REJECTIONS:
            error = f"the final answer was rejected {MAX_REJECTIONS} times: {answer.problem}"
            failure(error, "output_rejected").decide(run)


@attrs.frozen
class CutOff:
    """What the model call for step `step` had written and spent, and has not recorded.

    If the run is stopped, the plan puts that in its end. As a command it is for a worker that shuts down.
    """

    step: int
    finish: Finish

    def decide(self, run: RunDraft) -> None:
        usage, cost = self.finish.usage, self.finish.cost_usd
        if run.state.live and run.state.steps == self.step and (usage, cost) != (NO_USAGE, 0.0):
            run.emit(ev.ModelFailed(error="its worker shut down", usage=usage, cost_usd=cost))


@attrs.frozen
class Note:
    """Something that happened at a provider. It is dropped if the run has moved past it."""

    event: (
        ev.ModelFailed
        | ev.HistoryCompacted
        | ev.TurnRequested
        | ev.TurnStarted
        | ev.ResultSubmitted
        | ev.TurnClosed
    )

    def decide(self, run: RunDraft) -> None:
        state, event = run.state, self.event
        match event:
            case ev.ModelFailed() | ev.HistoryCompacted():
                due = state.end is None
            case ev.TurnRequested():
                due = state.live and not state.turn_open
            case ev.ResultSubmitted():
                due = state.turn_open and not state.calls[event.call_id].submitted
            case _:
                due = state.turn_open
        if due:
            run.emit(event)


@attrs.frozen
class Recover:
    """A worker took the run over. A run that keeps killing its workers fails."""

    def decide(self, run: RunDraft) -> None:
        if run.state.end is None:
            # A provider's turn is billed when it is closed, but a lost call to a model never is.
            mid_model = wants_reply(run.state) or run.state.stopped_mid_model
            run.emit(ev.RunRecovered(cost_usd=None if mid_model and not run.state.turn_open else 0.0))
            if run.state.takeovers >= FATAL_TAKEOVERS:
                error = f"its worker died {FATAL_TAKEOVERS} times while the run made no progress"
                failure(error, "crash_loop").decide(run)


@attrs.frozen
class Adopt:
    """A runtime resumes the run by id."""

    origin: str

    def decide(self, run: RunDraft) -> None:
        if run.state.end is None and self.origin not in run.state.origins:
            run.emit(ev.RunAdopted(origin=self.origin))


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
