"""The run actor: the one task that works on a run, for as long as it holds the run's lease.

Its life has three parts, and `RunActor.run` shows them in order.

1. It works, in a loop: receive messages, commit what they and the plan call for, and only then start the effects
   that were committed. Each effect is a child task in the actor's nursery.
2. The work ends when the run has ended, is stopped, has waited long enough to sleep, or its runtime is being
   left. The actor cancels its nursery, and winds down: it hears the children's last reports for as long as the grace
   lasts, and stores what is known, the run's end if that is due, and the release of its lease.
3. It gives up its slot, and leaves its nursery. That waits for a child that ignored its cancel, so no task
   outlives the actor, though such a child no longer delays the run.

A guarded call's actor differs in that it serves one caller (`effects/caller.py`). It takes no slots, it may start the
call only while that caller waits for its turn, and it leaves as soon as the call waits, since any caller may come next.

The actor keeps nothing that the journal lacks. So it can be dropped at any point, and another takes up from the log.
"""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import trio

from ..._core.data.errors import DamagedLog, JournalError, NotFound
from ..._core.data.events import TurnClosed
from ..._core.data.limits import Budget
from ..._core.data.log_names import session_log, stop_log, with_ancestors
from ..._core.decide.change import Change
from ..._core.decide.ending import Finish, failure, heeded
from ..._core.decide.plan import Capacity, Plan, plan
from ..._core.decide.steps import CutOff, Note, Recover
from ..._core.fold.history import NO_HISTORY, History
from ..._core.fold.need import NOTHING, need, only_waits, turn_to_close
from ..._core.fold.stages import UNTAKEN
from ..._core.fold.state import State, existing
from ..._core.format.rows import HOLD, RELEASE, Fence, Lease
from ..._define.model import Memo
from ..channels import tell, waiting_in
from ..effects.assignment import Assignment
from ..effects.caller import GuardCaller, GuardedAttempt, NoTurn
from ..effects.gate import Gate, Lineage
from ..effects.live import Live, LiveItem, Said
from ..effects.model_call import ModelCall, close_turn
from ..effects.remote_call import UNBILLED
from ..effects.reports import ModelEnded
from ..effects.slot import Slot
from ..effects.tool_actor import ToolActor
from ..effects.user_code import Misdefined
from ..store.cached_fold import CachedFold
from ..store.history import history_before
from ..store.store import Fenced, Fencing
from .children import Children
from .environment import Environment
from .lineage import lineage_of
from .messages import Decided, Leave, LogMoved, Message, SlotTaken
from .slots import HeldSlots

logger = logging.getLogger("actors")
T = TypeVar("T")

# A failed commit is tried again at once this often, unless that takes long, before waiters are told.
_QUICK_RETRIES = 2
_QUICK_SECONDS = 2.0
_LONGEST_BACKOFF = 5.0


class Supervision(Protocol):
    """The supervisor, as a run's actor sees it."""

    def is_crowded(self) -> bool:
        """Whether so many runs are awake that one which waits should sleep at once."""

    def slot_released(self, run_id: str) -> None: ...

    def look_for_stray_leases(self) -> None: ...

    def exited(self, actor: RunActor, error: JournalError | None) -> None:
        """The actor holds nothing any more. With an error, the journal may still show its lease."""


class RunActor:
    """It owns one run's lease, its state, its slots and its children: a model call, a gate, and tool actors.

    It receives its children's reports, `Decided` from the approval and input actors, and `LogMoved` and `Leave`
    from the supervisor. It sends commits to the writer, and replies to the children that wait for one. Its mailbox
    never blocks a sender, and is bounded by who may send: each child has one message on its way for each thing that
    it waits for, and the others say nothing while it has anything to read.
    """

    #: The run as the actor last committed or read it.
    _state: State
    address: trio.MemorySendChannel[Message]

    def __init__(
        self,
        env: Environment,
        supervision: Supervision,
        lease: Lease,
        slot: Slot | None,
        *,
        is_isolated: bool,
        caller: GuardCaller | None,
    ) -> None:
        self.run_id = lease.run_id
        #: For a guarded call, the task that it was started for, and the same for as long as that is to get a turn.
        self.caller = self._caller_to_serve = caller
        self.address, self._mailbox = trio.open_memory_channel(math.inf)
        self._env = env
        self._supervision = supervision
        self._lease = lease
        #: The slot with which it was let in as a suspect of crashes, if it was.
        self._isolating_slot = slot if is_isolated else None
        self._slots = HeldSlots(env, slot, lambda: supervision.slot_released(lease.run_id))
        self._kept_tool_slots = 0
        self._children = Children()
        self._fold = env.store.pin(self.run_id)
        #: Its own stop log comes first, and then that of each run above it.
        self._stop_logs = [env.store.pin(stop_log(one)) for one in with_ancestors(self.run_id)]
        self._session: CachedFold | None = None
        if (known := self._fold.state) is not None:
            # The commit that made the run has just folded its session, with any history that it was given.
            self._pin_session(known)
        #: The scopes of the latest gate and model call. An abrupt exit stops those at once, and lets tools finish.
        self._scopes: dict[str, trio.CancelScope] = {}
        self._lineage: Lineage = ()
        self._history: History | None = None
        self._live: Live | None = None
        self._memo: Memo = {}
        self._leave: Leave | None = None
        self._confirmed_at = trio.current_time()
        #: The actor winds down under this shield, which its supervisor cancels if a shutdown has run out of time.
        self.winding_down = trio.CancelScope(shield=True)

    @trio.lowlevel.enable_ki_protection
    async def run(self, is_new: bool) -> None:
        """`is_new` means that the lease came with the run's first event."""
        async with trio.open_nursery() as nursery:
            error: JournalError | None = None
            try:
                await self._begin(is_new)
                await self._work(nursery)
                if self._state.end is None:
                    nursery.cancel_scope.cancel()
                    with self.winding_down:
                        await self._wind_down()
            except (Fenced, NotFound):
                # Another worker has the run, or it has ended elsewhere and been deleted. Or this worker has claimed
                # it again and lost the reply, and then holds a lease with no actor, which it must give up.
                self._supervision.look_for_stray_leases()
                self._fold.fault = None  # What kept this actor from going on no longer holds up the run.
                if self._children.tools or self._children.has_model or self._children.commands:
                    logger.warning(
                        "run %s is no longer this worker's: what it had not stored is dropped", self.run_id
                    )
            except JournalError as failed:
                error = failed
            except Exception as bug:
                logger.exception("the actor of run %s broke", self.run_id)
                error = await self._fail(bug)
            finally:
                if nursery.child_tasks:
                    nursery.cancel_scope.cancel()
                self._release(error)

    async def _fail(self, bug: Exception) -> JournalError | None:
        """The log is sound, so the run is ended rather than left with a lease that nobody serves."""

        def fail(change: Change) -> None:
            for command in (
                failure(f"the run's own code raised {type(bug).__name__}", "internal_error"),
                Finish(),
            ):
                command.decide(heeded(change, self.run_id))

        try:
            with trio.move_on_after(self._env.limits.journal_timeout, shield=True):
                await self._transact(fail, RELEASE, even_if_empty=True)
        except Fenced:
            pass
        except Exception as error:
            return (
                error
                if isinstance(error, JournalError)
                else DamagedLog(f"run {self.run_id} cannot go on: {error!r:.200}")
            )
        return None

    async def _begin(self, is_new: bool) -> None:
        store, cached = self._env.store, self._fold
        if not is_new or cached.is_stale:
            await store.refresh([cached, *self._stop_logs])
        elif not self._stop_logs[0].news:
            # Nobody can have known of the run for long. If it has an order all the same, its next commit finds out.
            self._stop_logs[0].is_stale = False
        self._state = existing(self.run_id, cached.sound_state())
        if self._lease.taken_over:
            # This is stored before any of the agent's code runs, which may be what kills workers.
            self._state = await self._transact(self._recover, HOLD, even_if_empty=True)
        self._pin_session(self._state)
        self._history = None if self._state.member else NO_HISTORY
        try:
            self._lineage = await lineage_of(self._env, self._state)
        except Misdefined as error:
            self._children.commands.append(failure(str(error), "agent_error"))
        except (NotFound, DamagedLog) as error:
            # The policies above it are not known, so it can start nothing.
            self._children.commands.append(failure(f"a run above it is damaged: {error}", "damaged_history"))

    def _pin_session(self, state: State) -> None:
        if self._session is None and (state.member or state.parent is not None):
            self._session = self._env.store.pin(session_log(state.session_id))

    def _recover(self, change: Change) -> State:
        Recover().decide(run := heeded(change, self.run_id, self._state.identity))
        return run.state

    async def _work(self, nursery: trio.Nursery) -> None:
        """Return once the run has no more work to do in this actor."""
        children = self._children
        self._hear(waiting_in(self._mailbox))
        while True:
            if not self._state.is_guarded:
                self._slots.take_free(children.tool_slots_wanted)
            planned = await self._commit(may_start=True)
            if self._state.is_guarded and planned.lacks_tool_slot:
                # The gate has cleared the call, and its caller has no body to run.
                self._dismiss_caller(NoTurn.CLEARED)
                return
            if not self._state.live or planned.needs_isolation:
                return
            self._start(nursery, planned)
            if planned.call_model and self._history is None:
                # The run may be cancelled during this read, so the model call is left to the next plan.
                await self._read_history()
                self._hear(waiting_in(self._mailbox))
            elif not await self._receive(self._deadline()):
                return

    async def _read_history(self) -> None:
        try:
            self._history = await history_before(self._env.store, self._state)
        except DamagedLog as error:
            said = f"its session's history is damaged, so use another session: {error}"
            self._children.commands.append(failure(said, "damaged_history"))

    def _start(self, nursery: trio.Nursery, planned: Plan) -> None:
        """Start what has been committed, and keep only the slots that are still of use."""
        children, slots, state = self._children, self._slots, self._state
        if planned.start_tools or planned.ask_gate or planned.call_model:
            assignment = self._assignment()
            for call_id in planned.start_tools:
                nursery.start_soon(self._tool_actor(assignment, call_id).run, name=f"tool actor {call_id}")
                children.tools.add(call_id)
            if planned.ask_gate:
                gate = Gate(assignment, self._lineage, planned.ask_gate, self.caller)
                self._start_in_scope(nursery, gate, "gate")
                children.has_gate, self._kept_tool_slots = True, planned.keep_tool_slots
            if planned.call_model and self._history is not None:
                self._start_in_scope(nursery, ModelCall(assignment, self._history, self._memo), "model call")
                children.has_model = True
        children.rulings, children.invocations, children.line = {}, {}, planned.line
        has_answer_to_give = children.reply(state, has_slot=slots.own is not None)
        # A run that only waits for a person or a sub-agent holds no slot.
        has_work = not state.is_guarded and (
            children.has_model or has_answer_to_give or not only_waits(state)
        )
        slots.keep(own=has_work, tools=self._kept_tool_slots if children.has_gate else 0)
        if planned.lacks_tool_slot or (has_work and slots.own is None):
            slots.queue(nursery, self.address)

    def _tool_actor(self, assignment: Assignment, call_id: str) -> ToolActor:
        call, invocation = self._state.calls[call_id], self._children.invocations[call_id]
        if self._caller_to_serve is None:
            return ToolActor(assignment, call, invocation, self._slots.for_tools.pop())
        caller, self._caller_to_serve = self._caller_to_serve, None
        return GuardedAttempt(assignment, call, invocation, caller)

    def _dismiss_caller(self, why: NoTurn) -> None:
        if self._caller_to_serve is not None:
            tell(self._caller_to_serve.address, why)
            self._caller_to_serve = None

    def _start_in_scope(self, nursery: trio.Nursery, child: Gate | ModelCall, name: str) -> None:
        scope = self._scopes[name] = trio.CancelScope()
        nursery.start_soon(_run_in, scope, child, name=name)

    def _assignment(self) -> Assignment:
        reports: Any = self.address
        return Assignment(self._env.services, self._lineage[0].agent, self._state, reports, self._say)

    def _say(self, offset: int, item: LiveItem) -> None:
        """Pass live text on to the run's streams, marked with its place among the events."""
        self._live = self._live or self._env.live(self.run_id, self._state.identity)
        self._live.add(Said((self._fold.state or self._state).next_seq, offset, item))

    def _deadline(self) -> float:
        """The time at which the work ends, unless a message comes first."""
        children, state = self._children, self._state
        if state.is_guarded and self._leave_by() == math.inf:
            # Another caller may be the one to come back, so the lease is not kept through a wait.
            is_asked_for = self._caller_to_serve is not None and state.calls.having(UNTAKEN)
            return math.inf if children.tools or is_asked_for else -math.inf
        if self._leave is not None and only_waits(state) and not children.has_model:
            return -math.inf
        if self._leave_by() < math.inf:
            return self._leave_by() if children.tools else -math.inf
        if children.has_model or need(state) is not NOTHING:
            return math.inf
        return (
            -math.inf
            if self._supervision.is_crowded()
            else trio.current_time() + self._env.limits.sleep_after
        )

    async def _receive(self, deadline: float) -> bool:
        """Hear all that has come, or else wait for the next message. False if none came in time.

        What came during a commit is heard before the children that it started have run at all. So if that is
        news of a cancel or of an exit, they never begin.
        """
        if not (messages := waiting_in(self._mailbox)) and deadline > trio.current_time():
            with contextlib.nullcontext() if deadline == math.inf else trio.move_on_at(deadline):
                messages.append(await self._mailbox.receive())
            messages += waiting_in(self._mailbox)
        self._hear(messages)
        return bool(messages)

    def _hear(self, messages: list[Message]) -> None:
        for message in messages:
            match message:
                case Decided() | LogMoved():
                    pass  # The next transaction reads whatever has happened from the log.
                case Leave():
                    self._leave = message
                    for scope in self._scopes.values() if message.by is not None else ():
                        scope.cancel()
                case SlotTaken():
                    self._slots.add(message)
                case _:
                    self._children.hear(message)

    async def _commit(self, *, may_start: bool = False, fence: Fence = HOLD) -> Plan:
        """Commit what the children have reported and the plan drafts. While the journal fails, try again."""
        failures, first_tried = 0, trio.current_time()
        while True:
            try:
                return await self._commit_once(may_start and self._leave_by() == math.inf, fence)
            except DamagedLog:
                raise
            except JournalError as error:
                failures += 1
                if failures > _QUICK_RETRIES or trio.current_time() - first_tried > _QUICK_SECONDS:
                    await self._back_off(error, min(0.01 * 2 ** min(failures, 10), _LONGEST_BACKOFF))

    async def _back_off(self, error: JournalError, seconds: float) -> None:
        """Keep what is not stored, and start nothing. A runtime that is being left does not wait for the journal."""
        if self._leave is not None:
            raise error
        self._fold.report(error)
        self._dismiss_caller(NoTurn.LET_GO)
        deadline = trio.current_time() + seconds
        while self._leave is None and await self._receive(deadline):
            pass

    async def _commit_once(self, may_start: bool, fence: Fence) -> Plan:
        children, slots, began = self._children, self._slots, trio.current_time()
        capacity = Capacity(
            limits=self._env.limits,
            budget=self._lineage[0].agent.budget if self._lineage else Budget(),
            tools=children.tools,
            has_model=children.has_model,
            has_gate=children.has_gate,
            may_start=may_start,
            has_run_slot=slots.own is not None,
            is_isolated=slots.own is not None and slots.own is self._isolating_slot,
            tool_slots=len(slots.for_tools),
            cut_off=children.cut_off,
        )
        if self._state.is_guarded:
            has_body = self._caller_to_serve is not None and self._caller_to_serve.has_body
            capacity = capacity._replace(
                may_start=may_start and self._caller_to_serve is not None,
                has_run_slot=True,
                tool_slots=int(has_body),
            )

        def decide(change: Change) -> tuple[Plan, State, bool]:
            run = heeded(change, self.run_id, self._state.identity)
            if run.state.recoveries != self._state.recoveries:
                raise Fenced
            for command in children.commands:
                command.decide(run)
            return plan(run, children.rulings, children.line, capacity), run.state, change.writes

        # A child that waits for a commit wants to know that the run is still live, and still this worker's.
        must_ask = fence is RELEASE or bool(children.recording)
        planned, self._state, wrote = await self._transact(decide, fence, even_if_empty=must_ask)
        children.commands.clear()
        if wrote or must_ask:
            self._confirmed_at = began
        if (
            planned.call_model or planned.start_tools
        ) and trio.current_time() - self._confirmed_at >= self._env.limits.lease:
            # The process may have been paused for so long that another has the run.
            began = trio.current_time()
            await self._transact(lambda change: change.run(self.run_id), HOLD, even_if_empty=True)
            self._confirmed_at = began
        self._fold.fault = None
        return planned

    def _transact(self, decide: Callable[[Change], T], fence: Fence, *, even_if_empty: bool) -> Awaitable[T]:
        lease = Fencing(self.run_id, fence, self._lease.token)
        return self._env.store.transact(decide, lease, even_if_empty=even_if_empty, not_waking=self.run_id)

    async def _wind_down(self) -> None:
        """The children have been cancelled. Store what they still report, and then the end or the release."""
        children, grace_ends = self._children, trio.current_time() + self._env.limits.cancel_grace
        children.cancelled()
        self._slots.keep(own=False, tools=0)
        if self._state.live:
            # The run goes on elsewhere. Its tools have had their time, and the plan records them as cut off.
            self._give_up_tools()
        while (children.tools or children.has_model) and await self._receive(
            min(grace_ends, self._leave_by())
        ):
            await self._commit()
        self._give_up_tools()
        if children.has_model:
            children.hear(ModelEnded(cut_off := CutOff(self._state.steps, Finish(cost_usd=None)), cut_off))
        if turn_to_close(self._state):
            children.commands.append(Note(await self._close_turn() if self._lineage else UNBILLED))
        if self._state.end is None:
            await self._commit(fence=RELEASE)

    async def _close_turn(self) -> TurnClosed:
        """The provider may hang, so a child asks it, while the actor listens for an exit of its runtime."""
        closed = UNBILLED

        async def close() -> None:
            nonlocal closed
            closed = await close_turn(self._assignment())
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(close, name="closing a turn")
            while await self._receive(self._leave_by()):
                pass
            nursery.cancel_scope.cancel()
        return closed

    def _leave_by(self) -> float:
        """When the grace of an abrupt exit ends. It is infinite unless there is such an exit."""
        return math.inf if self._leave is None or self._leave.by is None else self._leave.by

    def _give_up_tools(self) -> None:
        for call_id in self._children.tools:
            if not self._state.calls[call_id].waits:
                name = self._state.calls[call_id].name
                logger.warning("%s of run %s did not stop in time, and is abandoned", name, self.run_id)
        self._children.tools.clear()

    def _release(self, error: JournalError | None) -> None:
        self._children.cancelled()
        self._hear(waiting_in(self._mailbox))
        self._mailbox.close()
        self._slots.keep(own=False, tools=0)
        if self.caller is not None:
            tell(self.caller.address, NoTurn.LET_GO)
        self._supervision.exited(self, error)
        self._env.store.unpin(self._fold, *self._stop_logs, *filter(None, [self._session]))


@trio.lowlevel.enable_ki_protection
async def _run_in(scope: trio.CancelScope, child: Gate | ModelCall) -> None:
    with scope:
        await child.run()
