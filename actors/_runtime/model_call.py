"""The model call: the child that gets a run its next reply, from a model or from a remote loop."""

from __future__ import annotations

from typing import Any

from .._core import events as ev
from .._core import intake
from .._core.change import Command
from .._core.ending import failure
from .._core.errors import DamagedLog, InvalidArguments, JournalError, LimitExceeded, NotFound
from .._core.messages import NO_USAGE, Reasoning, Text, ToolCall
from .._core.state import State
from .._core.steps import Note, Replied
from .._core.view import RunState
from .._define.agent import Agent
from .._define.model import Model, Provider, Reply
from .._define.remote import RemoteLoop
from . import replies
from .child import Child, Post
from .host_calls import Misdefined, ask_plain
from .provider_call import Caller, GiveUp, cost_of
from .remote_call import UNBILLED, advance_turn, close_turn
from .toolbox import Unavailable

_PROVIDERS = (Model, RemoteLoop)


def provider_of(agent: Agent[Any], state: State) -> Model | RemoteLoop:
    model = agent.model
    if isinstance(model, Provider):
        return model
    chosen = model and ask_plain(f"model= of {agent.name}", lambda: model(RunState(state)))
    if not isinstance(chosen, _PROVIDERS):
        raise Misdefined(f"the agent {agent.name} has no model")
    return chosen


class ModelCall(Child):
    def __init__(self, post: Post, state: State, agent: Agent[Any]) -> None:
        super().__init__(post, state)
        self.caller = Caller(post, agent, state)

    def cancel(self) -> None:
        super().cancel()
        self.caller.cancelled = True

    async def work(self) -> Command[object] | None:
        try:
            with self.scope:
                provider = provider_of(self.caller.agent, self.state)
                if isinstance(provider, RemoteLoop):
                    return await advance_turn(self.caller, provider)
                if self.state.turn_open:  # a deploy has replaced the remote loop
                    return Note(UNBILLED)
                request, emit = await self.caller.request(), self.caller.emit
                model, reply = await self.caller.persist(
                    provider.candidates, lambda one: one.respond(request, emit)
                )
                return await self._replied(model, reply)
        except GiveUp as error:
            return error.stop
        except Misdefined as error:
            return failure(str(error), "agent_error")
        except Unavailable as error:
            return failure(str(error), "toolset_unavailable")
        except LimitExceeded as error:
            return failure(str(error), "limit_exceeded")
        except InvalidArguments as error:
            return failure(str(error), "model_error")
        except DamagedLog as error:
            return failure(
                f"its session's history is damaged, so use another session: {error}", "damaged_history"
            )
        except JournalError as error:
            self.fault = error
        except NotFound:
            pass  # the run has ended elsewhere, and been deleted
        usage, cost = self.caller.spent()
        if not self.post.head.state or not self.post.head.state.live or (usage, cost) == (NO_USAGE, 0.0):
            return None
        self.caller.unbilled = None
        return Note(
            ev.ModelFailed(error="its worker shut down", usage=usage, cost_usd=cost, ms=self.caller.ms)
        )

    async def _replied(self, model: Model, reply: Reply) -> Replied:
        agent, env, state = self.caller.agent, self.post.env, self.state
        usage = self.caller.reported = (
            self.caller.reported if reply.usage is None else intake.usage(reply.usage)
        )
        content, text, has_calls = intake.reply(reply.content, env.limits), "", False
        for part in content:
            if type(part) is Text:
                text += part.text
            elif type(part) is ToolCall:
                has_calls = True
        withheld = None
        if agent.guardrails:
            thought = "".join(part.text for part in content if isinstance(part, Reasoning))
            withheld = await replies.guard(agent, env.host, text, state) or await replies.guard(
                agent, env.host, thought, state
            )
        self.caller.streamed = [] if withheld else [text]
        event = ev.ModelCalled(
            content=() if withheld else content,
            usage=usage or NO_USAGE,
            cost_usd=cost_of(model, usage),
            ms=self.caller.ms,
            model=str(model.name),
        )
        stop = withheld or replies.unfinished(reply.finish, has_calls)
        then = stop or (None if has_calls else replies.answer(agent, state, text, env.limits))
        self.caller.unbilled = None
        return Replied(state.steps, event, then)


class TurnCloser(Child):
    """Stops a stopped run's turn at the provider, and bills it."""

    async def work(self) -> Command[object] | None:
        with self.scope:
            try:
                provider = None if self.post.agent is None else provider_of(self.post.agent, self.state)
            except Misdefined:
                provider = None
            if isinstance(provider, RemoteLoop):
                return Note(await close_turn(self.post.env, provider, self.state))
        return Note(UNBILLED)
