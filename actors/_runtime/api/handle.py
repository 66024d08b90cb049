"""`Run`: a handle on one run, wherever that run is being worked on."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from types import TracebackType
from typing import Any, Generic, Self, TypeVar, overload

import trio

from ..._core.data import inputs
from ..._core.data.approvers import Approver
from ..._core.data.errors import ActorsError, DamagedLog, JournalError, NotFound
from ..._core.data.events import CancelRequested, Event, RunCompleted
from ..._core.data.log_names import session_log
from ..._core.data.messages import Prompt, SubAgentText
from ..._core.decide.forking import check_seq
from ..._core.decide.steps import Adopt, Send
from ..._core.decide.waits import CloseChannel
from ..._core.fold.need import only_waits
from ..._core.fold.run import apply
from ..._core.fold.stages import DELEGATED
from ..._core.fold.state import State, existing
from ..._core.fold.view import RunState
from ..._define.answers import typed_answer
from ..run.environment import Environment
from ..store.history import each_event
from ..store.many_runs import decide_down
from ..store.store import Store
from ..worker import cancelling
from ..worker.supervisor import RETRY_AFTER, Supervisor
from .cursors import Cursor, RunEvents
from .stream import Stream, StreamItem
from .summary import RunSummary, find_summary
from .tree_stream import TreeStream

logger = logging.getLogger("actors")
Output_co = TypeVar("Output_co", covariant=True)


def _is_at_rest(state: State) -> bool:
    return state.end is not None or (state.live and only_waits(state))


async def _watch(store: Store, run: State, holds: Callable[[State], object]) -> None:
    """Return when it is worth looking at the run again. A journal's fault is raised at once, and so needs a pause."""
    try:
        await store.until(run.run_id, run.identity, holds, whole=False)
    except (NotFound, DamagedLog):
        pass
    except JournalError:
        if not store.closed:
            await trio.sleep(RETRY_AFTER)


async def _each_at_rest(store: Store, runs: list[State], done: trio.CancelScope) -> None:
    for run in runs:
        await _watch(store, run, _is_at_rest)
    done.cancel()


class Run(Generic[Output_co]):
    """A handle on a run. It holds nothing: the run goes on whether or not the handle is kept.

    As `async with run:`, leaving the block before the run has ended cancels it. Once the run is deleted
    its methods raise `NotFound`, even if another run has taken its id.
    Cancelling a method that only reads leaves nothing behind.
    """

    __slots__ = ("_env", "_identity", "_supervisor", "id")

    def __init__(self, env: Environment, supervisor: Supervisor, run_id: str, identity: int) -> None:
        self._identity = identity
        self._env = env
        self._supervisor = supervisor
        #: The run's id, by which `runtime.get` finds it again in any process.
        self.id = run_id

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    async def _view(self, state: State) -> RunState[Output_co]:
        agent, end = self._env.agents.get(state.agent), state.end
        typed: Any = None
        if agent and agent.output_shape and isinstance(end, RunCompleted) and end.structured is not None:
            parse = functools.partial(typed_answer, agent.output_shape, end)
            typed = await self._env.services.large.work_on(end.structured, parse)
        return RunState(state, typed)

    def _check_sound(self) -> None:
        if (damage := self._supervisor.damage_of(self.id, self._identity)) is not None:
            raise type(damage)(*damage.args)

    async def wait(self) -> RunState[Output_co]:
        """The state once the run has ended. Cancelling this only stops the waiting.

        Raises `JournalError` if the journal keeps the run from going on. It can then be waited for again.
        """
        await trio.lowlevel.checkpoint()
        return await self._ended()

    async def _ended(self) -> RunState[Output_co]:
        self._check_sound()
        return await self._view(await self._env.store.until(self.id, self._identity, cancelling.has_ended))

    async def settle(self) -> RunState[Output_co]:
        """The state once the run has ended, or it and its sub-agents have nothing left to do but wait.

        Cancelling this only stops the waiting.
        """
        await trio.lowlevel.checkpoint()
        self._check_sound()
        store = self._env.store
        while True:
            state = await store.until(self.id, self._identity, _is_at_rest, fresh=True)
            if not state.queued and not state.calls.having(DELEGATED):
                return await self._view(state)
            if await self._were_at_rest(state):
                now = await store.state(self.id, self._identity)
                if now.next_seq == state.next_seq:
                    return await self._view(state)

    async def _were_at_rest(self, state: State) -> bool:
        """Whether all that the run depends on only waits, as of one moment. Those that work are waited for."""
        store, root = self._env.store, state.run_id
        if state.queued and state.end is None:
            [session] = await store.load([session_log(state.session_id)])
            root = next(iter(session.active if session else ()), root)
        tree = await cancelling.live_tree(store, root)
        if working := [each for each in tree if not _is_at_rest(each)]:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_each_at_rest, store, working, nursery.cancel_scope)
                # A run that queues may be cancelled while the one before it works on.
                await _watch(store, state, cancelling.has_ended)
                nursery.cancel_scope.cancel()
            return False
        again = await store.load([each.run_id for each in tree], whole=False, or_damage=True)
        return all(
            getattr(new, "next_seq", None) == old.next_seq for old, new in zip(tree, again, strict=True)
        )

    async def state(self, at: int | None = None) -> RunState[Output_co]:
        """The state now, or just after the event whose `seq` is `at`."""
        await trio.lowlevel.checkpoint()
        if at is None:
            return await self._view(await self._env.store.state(self.id, self._identity))
        state: State | None = None

        def take(event: Event) -> bool:
            nonlocal state
            state = apply(state, event)
            return type(at) is int and event.seq == at

        check_seq(self.id, await each_event(self._env.store, self.id, self._identity, take), at)
        return await self._view(existing(self.id, state))

    async def summary(self) -> RunSummary:
        """The run's entry in lists. Unlike `state`, it costs the same however long the run is."""
        await trio.lowlevel.checkpoint()
        return await find_summary(self._env.store, self.id, self._identity)

    async def history(self) -> list[Event]:
        """Every event so far."""
        await trio.lowlevel.checkpoint()
        events: list[Event] = []
        await each_event(self._env.store, self.id, self._identity, events.append)
        return events

    def events(self, after: str | int | None = None) -> Cursor[Event]:
        """The events past the `seq` or cursor `after`, stored and to come. It ends with the run."""
        return RunEvents(self._env.store, self.id, self._identity, after)

    @overload
    def stream(self, after: str | int | None = None) -> Cursor[StreamItem]: ...
    @overload
    def stream(
        self, after: str | int | None = None, *, sub_agents: bool
    ) -> Cursor[StreamItem | SubAgentText]: ...
    def stream(self, after: str | int | None = None, *, sub_agents: bool = False) -> Cursor[Any]:
        """`events`, and among them `TextDelta`, `ReasoningDelta`, `TextReset` and `Progress`.

        Text comes as it is written if the run works in this runtime, and otherwise a reply at a time.
        With `sub_agents`, theirs comes too, as `SubAgentText` and before the result of their call. That of one
        which is at work at `after` begins again, and that of one in the background is left to its own run's stream.
        """
        if sub_agents:
            return TreeStream(self._env, self.id, self._identity, after)
        return Stream(
            self._env.store, self.id, self._identity, self._env.live(self.id, self._identity), after
        )

    async def cancel(
        self, reason: str | None = None, by: Approver | str | None = None
    ) -> RunState[Output_co]:
        """Cancel the run and its sub-agents, and give its state once it has ended. An ended run stays as it is.

        `by` is recorded, and anyone may cancel. If this is itself cancelled, the request is stored whole or not
        at all, and a stored one holds.
        """
        request = CancelRequested(reason=inputs.remark(reason, "reason="), by=inputs.person(by)[0])
        await trio.lowlevel.checkpoint()
        store = self._env.store
        await cancelling.record(store, self._supervisor, self.id, self._identity, request)
        state = await cancelling.see_to_its_end(store, self._supervisor, self.id, self._identity)
        return await self._view(await store.state(self.id, self._identity) if state.is_brief else state)

    async def send(self, text: Prompt) -> None:
        """Add a message for the model, which sees it at the next step boundary. It takes what a prompt takes.

        Raises `InvalidArguments` if the run has ended. If cancelled, it is stored whole or not at all.
        """
        message = inputs.prompt(text, self._env.limits)
        await trio.lowlevel.checkpoint()
        await self._env.store.decide(self.id, Send(message, self._env.limits), self._identity)

    async def resume(self) -> None:
        """Make the run this runtime's own, as if it had started it, and continue it if it can go on.

        That matters for `claim="own"`, `close_approvals` and `close_input`. It does not wait for the run.
        If this is cancelled, only some of the run and its sub-agents may have been taken: call it again.
        """
        await trio.lowlevel.checkpoint()
        env = self._env
        state = await env.store.state(self.id, self._identity, whole=False)
        if state.end is not None:
            return
        env.register(state.root_agent)
        await decide_down(env.store, self.id, Adopt(env.origin), self._identity)
        for channel in tuple(env.closed_channels):
            await decide_down(env.store, self.id, CloseChannel(channel), self._identity)
        for top in (self.id, *state.background_runs()):
            for each in await cancelling.live_tree(env.store, top):
                self._supervisor.consider(each)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._cancel_for(error)
        if error is None:
            await trio.lowlevel.checkpoint()

    async def _cancel_for(self, error: BaseException | None) -> None:
        """A journal's failure leaves the run resumable. Anything else that ends its owner cancels it."""
        if isinstance(error, JournalError):
            return
        store, limits, outcome = self._env.store, self._env.limits, "could not be cancelled"
        patience = limits.cancel_grace + limits.journal_timeout
        try:
            with trio.fail_after(patience, shield=True) as scope:
                await cancelling.record(store, self._supervisor, self.id, self._identity, CancelRequested())
                outcome, scope.relative_deadline = "is cancelled, but was not seen to end", patience
                await cancelling.see_to_its_end(store, self._supervisor, self.id, self._identity)
        except NotFound:
            pass  # it has ended, and been deleted
        except trio.TooSlowError:
            said = f"run {self.id} {outcome}: that took too long (Limits.journal_timeout)"
            if error is None:
                raise JournalError(said) from None
            logger.error("%s", said)
        except ActorsError as failure:
            if error is None:
                raise
            logger.error("run %s %s: %s", self.id, outcome, failure)
