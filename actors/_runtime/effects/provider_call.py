"""What every call to a provider shares: the request, live text, slots, rate limits and the retries.

A step may take several attempts, at several providers, and each may cost money. So each failure is committed, with
what it spent, before the next attempt begins. A slot is held only during an attempt, and an attempt that had to
wait first asks the run whether it is still wanted, so that no request goes out after a cancel.
"""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import trio

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.excerpts import cut
from ..._core.data.limits import MAX_REMARK
from ..._core.data.messages import NO_USAGE, Message, Part, ReasoningDelta, TextDelta, Usage, detached
from ..._core.data.values import copied
from ..._core.decide.budget import overrun
from ..._core.decide.change import Command
from ..._core.decide.ending import Finish, Stop, failure
from ..._core.decide.steps import Answer, CutOff, Note
from ..._core.fold.history import History, as_sent, conversation
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define import answers
from ..._define.host import Host
from ..._define.model import Memo, MessageCopies, Model, ModelError, Provider, Reply, Request, ToolSpec
from ..._pacing import Pace
from ..channels import ReplyChannel, tell
from .assignment import Assignment
from .reports import ToCommit
from .slot import Slot
from .user_code import Misdefined, ask, broke

T = TypeVar("T")
P = TypeVar("P", bound=Provider)

SOME_USAGE = Usage(1000, 1000)
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0


class GiveUp(Exception):
    """The run cannot go on, and is to be stopped."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop

    @property
    def is_overflow(self) -> bool:
        """Whether the provider said that the request was too large."""
        return self.stop.request.code == "context_overflow"


def cost_of(provider: Provider, usage: Usage | None) -> float | None:
    """Where the usage is not known, neither is the cost, unless the provider charges nothing."""
    try:
        cost = provider.price(usage or SOME_USAGE)
        return float(cost) if cost is not None and 0 <= cost < math.inf and (usage or not cost) else None
    except BaseException as error:
        raise broke(f"the price of {provider.name}", error) from None


async def preload(host: Host, provider: Provider) -> None:
    if type(provider).preload is not Provider.preload:
        try:
            await host.call(provider.preload)
        except BaseException as error:
            raise broke(f"the preload of {provider.name}", error) from None


async def back_off(failures: int) -> None:
    longest = min(_FIRST_BACKOFF * 2 ** min(failures - 1, 16), _LONGEST_BACKOFF)
    await trio.sleep(longest * random.uniform(0.75, 1))


async def copies_of(messages: Sequence[Message]) -> list[Message]:
    copies, pace = [], Pace()
    for message in messages:
        copies.append(detached(message))
        await pace.step()
    return copies


class Caller:
    """One run's calls to its provider, for one step. It is part of the model call, and works in that task."""

    def __init__(self, assignment: Assignment, history: History, memo: Memo) -> None:
        self.assignment = assignment
        self.services, self.agent = assignment.services, assignment.agent
        self.history = history
        self._memo = memo
        #: The run as of the model call's latest commit.
        self.state = assignment.state
        #: How long the last attempt took, and what its provider has said that it spent.
        self.ms = 0
        self.reported: Usage | None = None
        #: The model whose attempt has begun and is not yet recorded.
        self._unbilled: Model | None = None
        self._streamed: list[str] = []
        self._offsets = {TextDelta: 0, ReasoningDelta: 0}

    def emit(self, delta: TextDelta | ReasoningDelta | Usage) -> None:
        if isinstance(delta, Usage):
            self.reported = inputs.usage(delta)
        elif type(delta) in self._offsets and isinstance(delta.text, str) and delta.text:
            offset = self._offsets[type(delta)]
            self._offsets[type(delta)] = offset + len(delta.text)
            if offset < self.services.limits.message_bytes and not self.agent.guardrails:
                self.assignment.say(offset, delta)
                if type(delta) is TextDelta:
                    self._streamed.append(delta.text)

    def replied(self, text: str) -> None:
        """The reply is whole, and its event has what it spent."""
        self._streamed, self._unbilled = [text], None

    def cut_off(self) -> CutOff:
        """What the current attempt has written and spent."""
        usage, cost = NO_USAGE, 0.0 if self._unbilled is None else None
        if self._unbilled is not None:
            usage = self.reported or NO_USAGE
            with contextlib.suppress(Misdefined):
                cost = cost_of(self._unbilled, self.reported)
        return CutOff(self.assignment.state.steps, Finish("".join(self._streamed), usage, cost))

    async def record(self, command: Command[object] | None) -> State:
        """Have a command committed, and learn that the run still goes on here. If not, wait to be cancelled."""
        reply: ReplyChannel[State] = ReplyChannel()
        tell(self.assignment.reports, ToCommit(command, reply))
        self.state = await reply.receive()
        return self.state

    async def checked(self, content: Sequence[object]) -> tuple[Part, ...]:
        """A copy of a reply's parts that is safe to store."""
        services = self.services
        return await services.large.work_on(content, lambda: inputs.reply(content, services.limits))

    async def answer(self, state: State, text: str) -> Answer:
        """What the text of the last reply comes to."""
        services, agent = self.services, self.agent
        parsed = None if agent.output_shape is None else text
        return await services.large.work_on(
            parsed, lambda: answers.answer(agent, state, text, services.limits)
        )

    def conversation(self) -> Sequence[Message]:
        return conversation(self.history, self.state)

    async def request(self, shortened: Sequence[Message] | None = None) -> Request:
        """A model may change its request in place, so that shares no JSON with the run or the agent."""
        agent, state = self.agent, self.assignment.state
        tools = await self.services.toolbox.tools_of(agent, state)
        originals = self.conversation() if shortened is None else shortened
        messages: Sequence[Message] = MessageCopies(originals, self._memo)
        instructions = agent.instructions
        if not isinstance(instructions, str):
            instructions = await self.hook("instructions=", instructions, RunState(state))
            if not isinstance(instructions, str):
                raise Misdefined(
                    f"instructions= of {agent.name} gave {type(instructions).__name__}, not text"
                )
        if agent.prepare is not None:
            messages = await self.hook("prepare=", agent.prepare, await copies_of(originals), RunState(state))
            if not isinstance(messages, Sequence) or not all(isinstance(one, Message) for one in messages):
                raise Misdefined(f"prepare= of {agent.name} must give a list of messages")
            messages = list(map(as_sent, messages))
        specs, pace = [], Pace()
        for one in tools.specs:
            specs.append(ToolSpec(one.name, one.description, copied(one.parameters)))
            await pace.step()
        schema = None if agent.output_shape is None else copied(agent.output_shape.schema)
        return Request(messages, instructions, specs, schema, state.run_id, state.steps)

    async def hook(self, what: str, function: Callable[..., Any], *args: object) -> Any:
        try:
            return await ask(self.services.host, function, *args)
        except BaseException as error:
            raise broke(f"{what} of {self.agent.name}", error) from None

    async def respond(self, model: Model, request: Request, *, is_shown: bool = True) -> tuple[Model, Reply]:
        """The reply, and which of the model's candidates gave it. Unless it `is_shown`, its text is not streamed."""
        emit = self.emit if is_shown else self._hear_usage
        answered, reply = await self.persist(model.candidates, lambda one: one.respond(request, emit))
        if reply.usage is not None:
            self.emit(inputs.usage(reply.usage))
        return answered, reply

    def _hear_usage(self, delta: TextDelta | ReasoningDelta | Usage) -> None:
        if isinstance(delta, Usage):
            self.emit(delta)

    async def persist(self, providers: Sequence[P], attempt: Callable[[P], Awaitable[T]]) -> tuple[P, T]:
        """Try each provider in turn, round after round, recording every failure. Raises `GiveUp`."""
        limits, throttle = self.services.limits, self.services.throttle
        remaining, rounds, throttled, has_slept = list(providers), 0, 0, False
        while True:
            ready = remaining[:]
            if len(ready) > 1:
                ready = [one for one in ready if not throttle.is_paused(one)] or ready[:1]
            only_throttled = True
            for provider in ready:
                try:
                    return provider, await self._attempt(provider, attempt, has_slept)
                except ModelError as error:
                    last = error
                await self.record_failure(provider, last)
                only_throttled = only_throttled and (last.retry_after is not None or not last.retryable)
                if not last.retryable:
                    remaining.remove(provider)
            throttled, rounds = throttled + only_throttled, rounds + (not only_throttled)
            if not remaining or rounds >= limits.model_attempts or throttled > limits.throttled_attempts:
                raise GiveUp(failure(str(last), last.code))
            if has_slept := not only_throttled:
                await back_off(rounds)

    async def _attempt(self, provider: P, attempt: Callable[[P], Awaitable[T]], has_waited: bool) -> T:
        services = self.services
        await preload(services.host, provider)
        if services.throttle.holds_back(provider) or not (slot := Slot.if_free(services.model_slots)):
            slot, has_waited = await self._queue_for_slot(provider), True
        try:
            # Whatever held this call up, a cancel may have been recorded meanwhile.
            if has_waited:
                await self.record(None)
            await trio.lowlevel.checkpoint_if_cancelled()
            services.used(provider)
            # A provider's own loop is billed when its turn is closed.
            self._unbilled, self.reported = provider if isinstance(provider, Model) else None, None
            began = trio.current_time()
            try:
                with services.working(self.assignment.state, provider):
                    return await services.host.call(attempt, provider)
            except ModelError:
                raise
            except BaseException as error:
                said = str(broke(f"the model {provider.name}", error))
                raise ModelError(said, usage=None if self._unbilled else NO_USAGE) from None
            finally:
                self.ms = int((trio.current_time() - began) * 1000)
        finally:
            slot.release()

    async def _queue_for_slot(self, provider: Provider) -> Slot:
        """No slot is held while a rate limit holds the call back."""
        throttle = self.services.throttle
        while True:
            if throttle.holds_back(provider):
                await throttle.admit(provider)
            slot = await Slot.once_free(self.services.model_slots)
            if not throttle.is_paused(provider):
                return slot
            slot.release()

    async def record_failure(self, provider: Provider, error: ModelError) -> None:
        """Withdraw the attempt's text and record what it spent. Raises `GiveUp` if that breaks the budget."""
        usage = error.usage and inputs.usage(error.usage)
        if usage in (None, NO_USAGE):
            # A call that has written something was billed, whatever its error says.
            usage = self.reported or (None if self._unbilled and any(self._offsets.values()) else usage)
        self._streamed, self._offsets, self._unbilled = [], dict.fromkeys(self._offsets, 0), None
        if error.retry_after is not None:
            self.services.throttle.pause(provider, error.retry_after)
        failed = ev.ModelFailed(
            error=cut(str(error), MAX_REMARK),
            model=str(provider.name),
            usage=usage or NO_USAGE,
            cost_usd=0.0 if usage == NO_USAGE else cost_of(provider, usage),
            ms=self.ms if error.retry_after is None else 0,
        )
        if (
            stop := overrun(await self.record(Note(failed)), self.agent.budget, before_model=False)
        ) is not None:
            raise GiveUp(stop)
