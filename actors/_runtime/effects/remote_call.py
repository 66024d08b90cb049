"""Driving a loop that a provider runs: start its turn, submit each result, follow it, close it.

The provider keeps a turn's state, and the worker may die at any point of it. So a key for the turn is committed
before the provider is asked to start it, and the next worker can find the turn by that key instead of starting a
second. The calls that the provider asks for pass the gate like any other, and only their results go back.
"""

from __future__ import annotations

import logging
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.frozen import changed
from ..._core.data.messages import NO_USAGE, Text, ToolCall, ToolResult, Usage
from ..._core.data.values import JsonObject, copied, plain
from ..._core.decide.ending import failure
from ..._core.decide.steps import Note, Replied
from ..._core.fold.need import outbox
from ..._core.fold.state import State, Turn
from ..._define.remote import RemoteAction, RemoteLoop, RemoteStep, ResultsMissing
from .assignment import Services
from .guardrails import guard
from .provider_call import Caller, GiveUp, back_off, cost_of, preload
from .user_code import contain

logger = logging.getLogger("actors")
T = TypeVar("T")

#: How often in one step results are sent again to a provider that goes on asking. It takes about two minutes.
RESENDS = 10
UNBILLED = ev.TurnClosed(known=False, cost_usd=None)


async def advance_turn(caller: Caller, loop: RemoteLoop) -> Replied | None:
    """Take the turn as far as the run's state allows. Each part is committed before the next begins."""
    state = caller.state

    await preload(caller.services.host, loop)
    if not state.turn_open:
        state = await caller.record(Note(await _next_turn(caller, loop)))
    assert state.turn is not None
    turn = state.turn
    if turn.ref is None:
        request, asked = await caller.request(), turn.request
        options: dict[str, Any] = {
            "key": asked.key,
            "previous": copied(asked.previous),
            "new_messages": asked.new_messages,
        }
        _, ref = await caller.persist([loop], lambda loop: loop.start(request, **options))
        state = await caller.record(Note(ev.TurnStarted(turn=plain(dict(ref)))))
    assert state.turn is not None and state.turn.ref is not None
    ref = copied(state.turn.ref)
    while results := outbox(state):
        call = results[0]
        assert call.result is not None
        action = RemoteAction(ToolCall(call.name, copied(call.arguments), call.wire_id), call.question)
        await _submit(
            caller, loop, ref, action, call.result, f"{state.run_id}:{call.call_id}:{turn.request.key}"
        )
        state = await caller.record(Note(ev.ResultSubmitted(call_id=call.call_id)))
    if caller.assignment.state.unanswered:
        # The budget is checked before the turn is followed, so that is left to the next call.
        return None
    step = await _follow(caller, loop, ref, frozenset(state.turn.marks if state.turn else ()))
    if step.status != "waiting" and step.usage is None:
        step = attrs.evolve(step, usage=await _quietly(caller.services, "usage", loop.usage, ref))
    return await _replied(caller, loop, caller.state, step)


async def _submit(
    caller: Caller, loop: RemoteLoop, ref: JsonObject, action: RemoteAction, result: ToolResult, key: str
) -> None:
    own = changed(result, content=copied(result.content))
    await caller.persist([loop], lambda loop: loop.submit(ref, action, own, key=key))


async def _follow(caller: Caller, loop: RemoteLoop, ref: JsonObject, seen: frozenset[str]) -> RemoteStep:
    """A provider may accept a result and then lose it. It is sent the recorded one again; no tool runs for that."""

    async def attempt(loop: RemoteLoop) -> RemoteStep | ResultsMissing:
        try:
            return await loop.follow(ref, seen, caller.emit)
        except ResultsMissing as missing:
            return missing

    resends = 0
    while isinstance(outcome := (await caller.persist([loop], attempt))[1], ResultsMissing):
        await caller.record_failure(loop, outcome)
        results = [_recorded_result(caller.state, action) for action in outcome.actions]
        if resends == RESENDS or None in results:
            raise GiveUp(failure(str(outcome), outcome.code))
        for action, result in zip(outcome.actions, filter(None, results), strict=True):
            await _submit(caller, loop, ref, action, result, secrets.token_hex(16))
        if resends:
            await back_off(resends)
        resends += 1
    return outcome


def _recorded_result(state: State, action: RemoteAction) -> ToolResult | None:
    results = (result for message in reversed(state.messages) for result in message.tool_results)
    return next((result for result in results if result.id == action.call.id), None)


async def _next_turn(caller: Caller, loop: RemoteLoop) -> ev.TurnRequested:
    state = caller.state
    if state.turn is not None:
        last: Turn | None = state.turn
        new = len(state.messages) - (state.turn.synced or 0)
    else:
        history = caller.history
        last, new = history.turn, history.since_turn + len(state.messages)
    previous = None
    if last is not None and last.request.model == loop.name:
        previous = last.ref or plain(await _find(caller.services, loop, last))
    in_step = (
        previous is not None and last is not None and last.synced is not None and caller.agent.prepare is None
    )
    in_step = in_step and not state.compacted_at
    return ev.TurnRequested(
        key=secrets.token_hex(16), model=str(loop.name), previous=previous, new_messages=new if in_step else 0
    )


async def _replied(caller: Caller, loop: RemoteLoop, state: State, step: RemoteStep) -> Replied:
    agent, services = caller.agent, caller.services
    texts = [Text(text) for text in (step.commentary, step.answer) if text]
    content = await caller.checked([*texts, *(action.call for action in step.actions)])
    withheld = await guard(agent, services.host, "\n\n".join(one.text for one in texts), state)
    caller.replied("" if withheld else "".join(one.text for one in texts))
    questions = tuple(None if action.approval is None else str(action.approval) for action in step.actions)
    if withheld or all(question is None for question in questions):
        questions = ()
    events: list[ev.Event] = [
        ev.TurnAdvanced(
            marks=tuple(map(str, step.marks)),
            hosted_calls=tuple(map(str, step.hosted_calls)),
            questions=questions,
        )
    ]
    usage, cost = (NO_USAGE, 0.0) if step.usage is None else _unbilled(loop, state, step.usage)
    then = None
    if step.status != "waiting":
        answered = step.status == "completed" and not withheld
        events.append(attrs.evolve(UNBILLED if step.usage is None else ev.TurnClosed(), answered=answered))
        error = step.error or f"the provider's turn ended as {step.status}"
        failed = failure(error, step.code or f"remote_{step.status}")
        then = await caller.answer(state, step.answer) if answered else failed
    reply = ev.ModelCalled(
        content=() if withheld else content, usage=usage, cost_usd=cost, ms=caller.ms, model=str(loop.name)
    )
    return Replied(caller.assignment.state.steps, reply, withheld or then, tuple(events))


def _unbilled(loop: RemoteLoop, state: State, total: Usage) -> tuple[Usage, float | None]:
    """What is left to record of a turn that has spent `total` in all."""
    assert state.turn is not None
    billed, before = attrs.astuple(state.turn.billed), attrs.astuple(inputs.usage(total))
    rest = Usage(*(max(0, spent - done) for spent, done in zip(before, billed, strict=True)))
    # A turn is many requests, and a price may depend on a request's size, so the total is never priced as one.
    return rest, 0.0 if rest == NO_USAGE and any(billed) else cost_of(loop, rest)


async def cancel_turn(services: Services, loop: RemoteLoop, state: State) -> ev.TurnClosed:
    """Cancel the turn and read what it cost. Neither can stop the run from ending."""
    assert state.turn is not None
    services.used(loop)
    await preload(services.host, loop)
    ref = copied(state.turn.ref) or await _find(services, loop, state.turn)
    if ref is None:
        return UNBILLED
    await _quietly(services, "cancel", loop.cancel, ref)
    total = await _quietly(services, "usage", loop.usage, ref)
    if total is None:
        return UNBILLED
    usage, cost = _unbilled(loop, state, total)
    return ev.TurnClosed(usage=usage, cost_usd=cost)


async def _find(services: Services, loop: RemoteLoop, turn: Turn) -> JsonObject | None:
    return await _quietly(
        services, "look-up", lambda: loop.find(turn.request.key, previous=copied(turn.request.previous))
    )


async def _quietly(
    services: Services, what: str, function: Callable[..., Awaitable[T]], *args: object
) -> T | None:
    try:
        with trio.fail_after(max(services.limits.cancel_grace, 1)):
            return await services.host.call(function, *args)
    except BaseException as error:
        contain(error)
        logger.warning("the %s of a provider's turn failed: %r", what, error)
        return None
