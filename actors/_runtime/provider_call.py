"""What every call to a provider shares: the request, live text, slots, rate limits and the retries."""

from __future__ import annotations

import logging
import math
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import trio

from .._core import events as ev
from .._core import intake
from .._core.budget import overrun
from .._core.ending import Stop, failure
from .._core.growing import Joined
from .._core.limits import MAX_REMARK
from .._core.messages import NO_USAGE, Message, ReasoningDelta, TextDelta, Usage, detached
from .._core.state import State
from .._core.steps import Note
from .._core.view import RunState
from .._define.agent import Agent
from .._define.model import Model, ModelError, Provider, Request
from .child import Post
from .history import History, history_before
from .host_calls import Misdefined, ask, broke, contain
from .toolbox import listed

logger = logging.getLogger("actors")
T = TypeVar("T")
P = TypeVar("P", bound=Provider)

SOME_USAGE = Usage(1000, 1000)
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0


class GiveUp(Exception):
    """The run cannot go on, and is to be stopped."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop


def cost_of(provider: Provider, usage: Usage | None) -> float | None:
    """Where the usage is not known, neither is the cost, unless the provider charges nothing."""
    if usage is None:
        return 0.0 if provider.price(SOME_USAGE) == 0 else None
    cost = provider.price(usage)
    return float(cost) if cost is not None and 0 <= cost < math.inf else None


class Caller:
    """One run's calls to its provider, for one step."""

    def __init__(self, post: Post, agent: Agent[Any], state: State) -> None:
        self.post = post
        self.agent = agent
        self.state = state
        #: The text of the current attempt, and how long the last attempt took.
        self.streamed: list[str] = []
        self.ms = 0
        self.cancelled = False
        #: The model whose attempt has begun and is not yet recorded, and what it has said that it spent.
        self.unbilled: Model | None = None
        self.reported: Usage | None = None
        self._offsets = {TextDelta: 0, ReasoningDelta: 0}

    def emit(self, delta: TextDelta | ReasoningDelta | Usage) -> None:
        if isinstance(delta, Usage):
            self.reported = intake.usage(delta)
        elif (
            type(delta) in self._offsets
            and isinstance(delta.text, str)
            and delta.text
            and not self.agent.guardrails
        ):
            offset = self._offsets[type(delta)]
            if offset < self.post.env.limits.message_bytes:
                self._offsets[type(delta)] = offset + len(delta.text)
                self.post.say(offset, delta)
                if type(delta) is TextDelta:
                    self.streamed.append(delta.text)

    def spent(self) -> tuple[Usage, float | None]:
        """The usage and the cost of an attempt that was cut off."""
        if self.unbilled is None:
            return NO_USAGE, 0.0
        return self.reported or NO_USAGE, cost_of(self.unbilled, self.reported)

    async def history(self) -> History:
        if self.post.history is None:
            self.post.history = await history_before(self.post.env.ledger, self.state)
        history: History = self.post.history
        return history

    async def request(self) -> Request:
        agent, state, env = self.agent, self.state, self.post.env
        tools = env.toolbox.at_hand(agent, state) or await env.toolbox.connected(agent, listed(agent, state))
        earlier = (await self.history()).messages if state.member else ()
        messages: Sequence[Message] = Joined(earlier, state.messages) if earlier else state.messages
        instructions = agent.instructions
        if not isinstance(instructions, str):
            instructions = await self._hook("instructions=", instructions, RunState(state))
            if not isinstance(instructions, str):
                raise Misdefined(
                    f"instructions= of {agent.name} gave {type(instructions).__name__}, not text"
                )
        if agent.prepare is not None:
            messages = await self._hook(
                "prepare=", agent.prepare, list(map(detached, messages)), RunState(state)
            )
            if not isinstance(messages, Sequence) or not all(isinstance(one, Message) for one in messages):
                raise Misdefined(f"prepare= of {agent.name} must give a list of messages")
        schema = None if agent.output_shape is None else agent.output_shape.schema
        return Request(messages, instructions, list(tools.specs), schema, state.run_id, state.steps)

    async def _hook(self, what: str, function: Callable[..., Any], *args: object) -> Any:
        try:
            return await ask(self.post.env.host, function, *args)
        except BaseException as error:
            contain(error)
            raise broke(f"{what} of {self.agent.name}", error) from None

    async def persist(self, providers: Sequence[P], attempt: Callable[[P], Awaitable[T]]) -> tuple[P, T]:
        """Try each provider in turn, round after round, recording every failure. Raises `GiveUp`."""
        limits, throttle = self.post.env.limits, self.post.env.throttle
        remaining, rounds, throttled, recheck = list(providers), 0, 0, False
        while True:
            ready = remaining[:]
            if len(ready) > 1:
                ready = [one for one in ready if not throttle.is_paused(one)] or ready[:1]
            only_throttled = True
            for provider in ready:
                try:
                    return provider, await self._attempt(provider, attempt, recheck)
                except ModelError as error:
                    last = error
                await self._record(provider, last)
                only_throttled = only_throttled and (last.retry_after is not None or not last.retryable)
                if not last.retryable:
                    remaining.remove(provider)
            throttled, rounds = throttled + only_throttled, rounds + (not only_throttled)
            if not remaining or rounds >= limits.model_attempts or throttled > limits.throttled_attempts:
                raise GiveUp(failure(str(last), last.code))
            recheck = not only_throttled
            if recheck:
                await trio.sleep(
                    min(_FIRST_BACKOFF * 2 ** min(rounds - 1, 16), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
                )

    async def _attempt(self, provider: P, attempt: Callable[[P], Awaitable[T]], recheck: bool) -> T:
        env, head = self.post.env, self.post.head
        if env.throttle.holds_back(provider) or not env.model_slots.take():
            await self._queue_for_slot(provider)
            recheck = True
        try:
            # Whatever held this call up, a cancel may have been recorded meanwhile.
            if recheck or head.stale or head.ticket is not None or not head.state.live:
                await self.post.commit(None)
            if self.cancelled:
                await trio.lowlevel.checkpoint()
            env.used(provider)
            began = env.clock()
            # A provider's own loop is billed when its turn is closed.
            self.unbilled, self.reported = provider if isinstance(provider, Model) else None, None
            try:
                with env.working(self.state, provider):
                    return await env.host.call(attempt, provider)
            except ModelError:
                raise
            except BaseException as error:
                contain(error)
                said = str(broke(f"the model {provider.name}", error))
                raise ModelError(said, usage=None if self.unbilled else NO_USAGE) from None
            finally:
                self.ms = int((env.clock() - began) * 1000)
        finally:
            env.model_slots.give()

    async def _queue_for_slot(self, provider: Provider) -> None:
        """No slot is held while a rate limit holds the call back."""
        slots, throttle = self.post.env.model_slots, self.post.env.throttle
        while True:
            if throttle.holds_back(provider):
                await throttle.admit(provider)
            if not slots.take():
                await slots.wait()
            if not throttle.is_paused(provider):
                return
            slots.give()

    async def _record(self, provider: Provider, error: ModelError) -> None:
        has_written = any(self._offsets.values())
        self.streamed, self._offsets = [], dict.fromkeys(self._offsets, 0)
        if error.retry_after is not None:
            self.post.env.throttle.pause(provider, error.retry_after)
        usage, self.unbilled = error.usage and intake.usage(error.usage), None
        if usage in (None, NO_USAGE):
            # A call that has written something was billed, whatever its error says.
            usage = self.reported or (None if has_written and isinstance(provider, Model) else usage)
        failed = ev.ModelFailed(
            error=str(error)[:MAX_REMARK],
            model=str(provider.name),
            usage=usage or NO_USAGE,
            cost_usd=0.0 if usage == NO_USAGE else cost_of(provider, usage),
            ms=self.ms if error.retry_after is None else 0,
        )
        state = await self.post.commit(Note(failed))
        if (stop := overrun(state, self.agent.budget, before_model=False)) is not None:
            raise GiveUp(stop)
