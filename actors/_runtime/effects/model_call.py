"""The model call: the child that gets a run its next reply, from a model or from a remote loop.

It decides nothing about the run. It makes the request fit, has the reply checked by the guardrails, and turns
whatever happened, a failure included, into one command for the run's actor to commit.
"""

from __future__ import annotations

import contextlib
from typing import Any

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data import wording
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.messages import NO_USAGE, Message, Reasoning
from ..._core.decide.change import Command
from ..._core.decide.ending import failure
from ..._core.decide.steps import Note, Replied
from ..._core.fold.history import History
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define import answers
from ..._define.agent import Agent
from ..._define.model import Memo, Model, Reply
from ..._define.remote import RemoteLoop
from ..channels import tell
from . import compaction
from .assignment import Assignment
from .guardrails import guard
from .provider_call import Caller, GiveUp, cost_of
from .remote_call import UNBILLED, advance_turn, cancel_turn
from .reports import ModelEnded
from .toolbox import Unavailable
from .user_code import Misdefined, ask_plain, broke

#: The code with which each of these fails the run. Their messages are safe to store.
_CODES: dict[type[Exception], str] = {
    Misdefined: "agent_error",
    Unavailable: "toolset_unavailable",
    LimitExceeded: "limit_exceeded",
    InvalidArguments: "model_error",
}


def provider_of(agent: Agent[Any], state: State) -> Model | RemoteLoop:
    model = agent.model
    if isinstance(model, Model | RemoteLoop):
        return model
    chosen = model and ask_plain(f"model= of {agent.name}", lambda: model(RunState(state)))
    if not isinstance(chosen, Model | RemoteLoop):
        raise Misdefined(f"the agent {agent.name} has no model")
    return chosen


class ModelCall:
    """The child that asks the provider for one step.

    It owns a model slot during each attempt, the retries, and the text streamed so far. It sends `ToCommit` for
    each failed attempt and each move of a remote turn, and receives the state once that is committed. It ends by
    sending `ModelEnded`, with the reply or with what it had written and spent when it was cancelled.
    """

    def __init__(self, assignment: Assignment, history: History, memo: Memo) -> None:
        self._assignment = assignment
        self._caller = Caller(assignment, history, memo)

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        command: Command[object] | None = None
        try:
            command = await self._get_reply()
        except GiveUp as error:
            command = error.stop
        except BaseException as error:
            code = _CODES.get(type(error))  # type: ignore[arg-type]
            command = failure(
                str(error if code else broke("the run's own code", error)), code or "internal_error"
            )
        finally:
            cut_off = self._caller.cut_off()
            tell(self._assignment.reports, ModelEnded(command or cut_off, cut_off))

    async def _get_reply(self) -> Command[object] | None:
        caller, state = self._caller, self._assignment.state
        provider = provider_of(self._assignment.agent, state)
        if isinstance(provider, RemoteLoop):
            return await advance_turn(caller, provider)
        if state.turn_open:
            # A deploy has replaced the remote loop.
            return Note(UNBILLED)
        if (how := caller.agent.compact) is not None:
            await compaction.summarize(caller, provider, how)
        try:
            return await self._reply_that_fits(provider)
        except GiveUp as error:
            if not error.is_overflow:
                raise
            if how is None or not await compaction.summarize(caller, provider, how, is_forced=True):
                raise _overflowed(error) from None
        try:
            return await self._reply_that_fits(provider)
        except GiveUp as error:
            raise _overflowed(error) if error.is_overflow else error from None

    async def _reply_that_fits(self, model: Model) -> Replied:
        """While the provider says that the request is too large, cut more of it and ask again."""
        try:
            return await self._reply_to(model, None)
        except GiveUp as error:
            if not error.is_overflow:
                raise
            overflow = error
        async with contextlib.aclosing(compaction.shorter_forms(self._caller)) as forms:
            async for shortened in forms:
                try:
                    replied = await self._reply_to(model, shortened)
                    return attrs.evolve(replied, cut=ev.HistoryCompacted(messages=tuple(shortened)))
                except GiveUp as error:
                    if not error.is_overflow:
                        raise
                    overflow = error
        raise overflow

    async def _reply_to(self, model: Model, shortened: list[Message] | None) -> Replied:
        caller = self._caller
        return await self._replied(*await caller.respond(model, await caller.request(shortened)))

    async def _replied(self, model: Model, reply: Reply) -> Replied:
        (services, agent, state, *_), caller = self._assignment, self._caller
        message, withheld = Message("assistant", await caller.checked(reply.content)), None
        text, has_calls = message.text, bool(message.tool_calls)
        if agent.guardrails:
            thought = "".join(part.text for part in message.content if isinstance(part, Reasoning))
            withheld = await guard(agent, services.host, text, state) or await guard(
                agent, services.host, thought, state
            )
        event = ev.ModelCalled(
            content=() if withheld else message.content,
            usage=caller.reported or NO_USAGE,
            cost_usd=cost_of(model, caller.reported),
            ms=caller.ms,
            model=str(model.name),
        )
        stop = withheld or answers.unfinished(reply.finish)
        then = stop or (None if has_calls else await caller.answer(state, text))
        caller.replied("" if withheld else text)
        return Replied(state.steps, event, then)


def _overflowed(error: GiveUp) -> GiveUp:
    refusal = (error.stop.request.reason or "").removesuffix(".")
    said = f"{refusal}. Cutting results did not make it fit. {wording.OVERFLOW_CURE}"
    return GiveUp(failure(said, "context_overflow"))


async def close_turn(assignment: Assignment) -> ev.TurnClosed:
    """Stop a stopped run's turn at its provider, and bill it. Nothing that goes wrong keeps the run from ending."""
    try:
        if isinstance(provider := provider_of(assignment.agent, assignment.state), RemoteLoop):
            return await cancel_turn(assignment.services, provider, assignment.state)
    except BaseException as error:
        broke("closing a provider's turn", error)
    return UNBILLED
