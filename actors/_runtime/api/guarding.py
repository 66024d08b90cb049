"""The caller's side of `runtime.guard`: wait until the call may run, run its body, and give its result.

A guarded run has one call. When that call may go on it is `UNTAKEN`, and no worker claims the run. A caller does,
and gets an actor that passes the call through the gate and commits its start. That actor lasts only until the
call waits, ends or has had one attempt. So the lease decides which of several callers runs the body, and
between its turns a caller only watches the log.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Required, TypedDict, get_args

import attrs
import trio

from ..._core.data.conflicts import StillWaiting
from ..._core.data.errors import InvalidArguments, JournalError
from ..._core.data.events import Effect
from ..._core.data.excerpts import quoted
from ..._core.data.limits import check_number
from ..._core.data.messages import ToolResult
from ..._core.data.values import JsonObject
from ..._core.fold.need import NOTHING, need
from ..._core.fold.stages import RUNNING
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define.schema.shape import Shape
from ..channels import waiting_in
from ..effects.caller import Body, CallerTurn, GuardCaller, NoTurn
from ..store.store import Store
from ..worker.supervisor import Supervisor

_ANY_OBJECT = Shape({"type": "object"}, lambda value: value)


class GuardOptions(TypedDict, total=False):
    """The options of `Runtime.guard`, for its overloads."""

    run_id: Required[str]
    session: str | None
    owner: str | None
    metadata: JsonObject | None
    effect: Effect
    wait: float | None
    schema: JsonObject | None
    take_within: float
    pauses: Iterable[type[Exception]]


class Guard:
    """One call of `runtime.guard`. Leave it as a context manager, so that no tool actor waits for it for ever."""

    def __init__(
        self,
        store: Store,
        supervisor: Supervisor,
        body: Body | None,
        effect: Effect,
        schema: JsonObject | None,
        pauses: Iterable[type[Exception]],
        wait: float | None,
    ) -> None:
        if body is not None and not callable(body):
            raise TypeError(f"the body of a guarded call is an async function, not {quoted(body)}")
        if effect not in get_args(Effect):
            raise InvalidArguments(f"effect= is 'write', 'idempotent' or 'read', not {quoted(effect)}")
        if wait is not None:
            check_number("wait=", wait)
        pauses = tuple(pauses)
        if not all(isinstance(one, type) and issubclass(one, Exception) for one in pauses):
            raise InvalidArguments("pauses= takes classes of exceptions")
        self._store, self._supervisor, self._body = store, supervisor, body
        self._deadline = math.inf if wait is None else trio.current_time() + wait
        shape = _ANY_OBJECT if schema is None else Shape.of_schema(schema)
        address, self._mailbox = trio.open_memory_channel[CallerTurn | NoTurn](math.inf)
        #: This task, as its next or its latest actor knows it.
        self.caller = GuardCaller(
            address=address, has_body=body is not None, effect=effect, shape=shape, pauses=pauses
        )
        self._turn: CallerTurn | None = None
        #: Whether it only waits for the result of another caller, who is inside the body.
        self.is_bystander = False

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_listening()

    def _stop_listening(self) -> None:
        for turn in (self._turn, *waiting_in(self._mailbox)):
            if isinstance(turn, CallerTurn):
                turn.give_up()
        self._mailbox.close()

    def _new_caller(self) -> GuardCaller:
        """Each actor gets a channel of its own, so that a late word of one is not taken for another's."""
        self._stop_listening()
        address, self._mailbox = trio.open_memory_channel[CallerTurn | NoTurn](math.inf)
        self.caller = attrs.evolve(self.caller, address=address)
        return self.caller

    async def outcome(self, run_id: str, identity: int) -> ToolResult | Exception | None:
        """An exception that is given, and not raised, is one that leaves the run as it is."""
        cached = self._store.pin(run_id)
        try:
            return await self._see_through(run_id, identity)
        except JournalError:
            # A runtime that is being left closes as soon as the result is stored, perhaps before this task has run.
            if (state := cached.state) is None or state.end is None or state.identity != identity:
                raise
            return RunState[None](state).results[0]
        finally:
            self._store.unpin(cached)

    async def _see_through(self, run_id: str, identity: int) -> ToolResult | Exception | None:
        store, supervisor = self._store, self._supervisor

        async def until(holds: Callable[[State], object]) -> State:
            return await store.until(run_id, identity, lambda state: state.end or holds(state))

        while True:
            told = await self._take_turn() if self._has_own_actor(run_id) else None
            state = await until(lambda _: not self._is_about_to_move(run_id))
            if state.end is not None:
                return RunState[None](state).results[0]
            if told is NoTurn.CLEARED:
                return None
            if isinstance(told, CallerTurn) and told.error is not None and self.caller.is_pause(told.error):
                return told.error
            sweeps, waits = supervisor.sweeps, need(state) is NOTHING
            self.is_bystander = bool(state.calls.having(RUNNING))
            if not waits and run_id not in supervisor.actors:
                await supervisor.claim_for(self._new_caller(), state)
            if self._is_about_to_move(run_id):
                self.is_bystander = False
                continue
            with trio.move_on_at(self._deadline):
                await (until(need) if waits else supervisor.until_it_may_be_free(state, sweeps))
                continue
            if (latest := await store.state(run_id, identity)).next_seq == state.next_seq:
                return StillWaiting(RunState[None](latest).pending)

    def _has_own_actor(self, run_id: str) -> bool:
        actor = self._supervisor.actors.get(run_id)
        return actor is not None and actor.caller is self.caller

    def _is_about_to_move(self, run_id: str) -> bool:
        """Whether the call has an actor here that serves this caller, or one that only records a crash."""
        actor = self._supervisor.actors.get(run_id)
        return actor is not None and (actor.caller is None or actor.caller is self.caller)

    async def _take_turn(self) -> CallerTurn | NoTurn:
        told = await self._mailbox.receive()
        if isinstance(told, CallerTurn):
            assert self._body is not None
            self._turn = told
            await told.take(self._body)
        return told
