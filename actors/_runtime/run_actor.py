"""The run actor: it holds one run's lease, and loops: receive, decide, commit, act."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import trio

from .._core import events as ev
from .._core import wording
from .._core.budget import overrun
from .._core.calls import Interrupted, NeverEntered
from .._core.change import Change, RunDraft
from .._core.ending import Finish, failure, in_flight
from .._core.errors import DamagedLog, JournalError, NotFound
from .._core.plan import NOTHING, SOLITUDE, need, only_waits, outbox, wants_reply
from .._core.rows import HOLD, RELEASE, Fence, Lease
from .._core.session import session_log
from .._core.state import DELEGATED, RUNNING, State
from .._core.steps import Recover
from .child import Post
from .crew import Crew
from .dispatch import Dispatcher
from .environment import Environment
from .gate import GateTask
from .host_calls import Misdefined
from .ledger import Fenced, Head
from .lineage import lineage_of
from .model_call import ModelCall, TurnCloser
from .slots import Hand
from .tool_actor import ToolActor

if TYPE_CHECKING:
    from .supervisor import Supervisor

logger = logging.getLogger("actors")
T = TypeVar("T")

# A failed commit is tried again at once this often, unless that takes long, before waiters are told.
_QUICK_RETRIES = 2
_QUICK_SECONDS = 2.0
_LONGEST_BACKOFF = 5.0


class RunActor:
    def __init__(
        self, env: Environment, supervisor: Supervisor, lease: Lease, *, slots: int, solo: bool
    ) -> None:
        self._env = env
        self._supervisor = supervisor
        self._lease = lease
        self.run_id = lease.run_id
        self._holding = (self.run_id, HOLD, lease.token)
        self.solo = solo
        #: Whether it ended by giving up or losing its lease.
        self.let_go = False
        self.head = env.ledger.pin(self.run_id)
        self._session: Head | None = None
        self._crew = Crew(env)
        self._post = Post(env, self.head, self._crew.address)
        self._woken = False
        self._slot = Hand(supervisor.slots, self.wake, slots)
        self._dispatcher = Dispatcher(env, (), Hand(env.tool_slots, self.wake))
        self._last_model: ModelCall | None = None
        self._calls_model = False
        self._give_up_at = math.inf
        self._confirmed_at = self._env.clock()
        self._recoveries = 0
        self._identity: int | None = None

    def wake(self) -> None:
        """Have the actor look again. This never blocks, and carries no data."""
        self._woken = True
        self._crew.ring()

    @trio.lowlevel.enable_ki_protection
    async def run(self, claimed: bool) -> None:
        """`claimed` is false if the lease came with the run's first event."""
        self.head.listeners.append(self._crew.ring)
        try:
            await self._begin(claimed)
            await self._live()
        except NotFound as error:
            if self.head.state is not None and self.head.state.identity == self._identity:
                self._supervisor.failed(self, JournalError(str(error)))
        except Fenced:
            if self._crew.children or self._crew.commands:
                logger.warning(
                    "run %s is no longer this worker's: what it had not stored is dropped", self.run_id
                )
            self.let_go = True
        except JournalError as error:
            self._supervisor.failed(self, error)
        except Exception as error:
            logger.exception("the actor of run %s broke", self.run_id)
            await self._fail(error)
        finally:
            self._close()

    async def _fail(self, error: Exception) -> None:
        """The log is sound, so the run is ended rather than left with a lease that nobody serves."""
        stop = failure(f"the run's own code raised {type(error).__name__}", "internal_error")

        def fail(change: Change) -> None:
            for command in (stop, Finish()):
                command.decide(change.run(self.run_id))

        self._crew.give_up()
        try:
            await self._transact(fail, RELEASE)
        except Fenced:
            pass
        except Exception as second:
            damage = DamagedLog(f"run {self.run_id} cannot go on: {second!r:.200}")
            self._supervisor.failed(self, second if isinstance(second, JournalError) else damage)

    def _close(self) -> None:
        self._crew.close()
        self._dispatcher.slots.close()
        self._slot.close()
        self.head.listeners.remove(self._crew.ring)
        self._supervisor.exited(self)
        self._env.ledger.unpin(self.head)
        if self._session is not None:
            self._env.ledger.unpin(self._session)

    async def _live(self) -> None:
        head, crew = self.head, self._crew
        while True:
            committed = await self._commit()
            state: State | None = head.state
            if (
                state is None
                or state.end is not None
                or state.recoveries != self._recoveries
                or state.identity != self._identity
            ):
                break
            self._act(committed, state)
            if self._woken or state is not committed or head.stale:
                crew.collect()
            elif crew.commands:
                continue
            elif crew.children:
                deadline = self._leave_by(state) if self._supervisor.draining else self._give_up_at
                if not await crew.listen(deadline):
                    self._give_up(state)
            elif not await self._idle(state):
                await self._transact(self._look, RELEASE)
                break
        self.let_go = True

    async def _begin(self, claimed: bool) -> None:
        ledger = self._env.ledger
        if claimed or self.head.stale or self.head.state is None:
            await ledger.refresh([self.head])
        if self._lease.taken_over:
            # Stored before any of the agent's code runs, which may be what kills workers.
            await self._transact(lambda change: Recover().decide(change.run(self.run_id)), HOLD)
        state: State | None = self.head.state
        if state is None:
            raise NotFound(self.run_id)
        self._recoveries, self._identity = state.recoveries, state.identity
        if state.member or state.parent is not None:
            self._session = ledger.pin(session_log(state.session_id))
        try:
            self._dispatcher.lineage = await lineage_of(self._env, state)
            self._post.agent = self._dispatcher.lineage[0][0]
        except Misdefined as error:
            self._crew.commands.append(failure(str(error), "agent_error"))

    async def _transact(self, decide: Callable[[Change], None], fence: Fence) -> None:
        """The journal judges the lease even if nothing is drafted."""
        await self._env.ledger.transact(decide, (self.run_id, fence, self._lease.token), even_if_empty=True)

    async def _commit(self) -> State:
        """Commit what there is to decide. While the journal fails, keep it, start nothing, and try again."""
        crew, env, failures = self._crew, self._env, 0
        began = first_tried = env.clock()
        while True:
            # A child that asks for a receipt wants to know that the run is still live, and still ours.
            must_ask = bool(crew.receipts)
            try:
                run = await env.ledger.transact(self._decide, self._holding, even_if_empty=must_ask)
                if run.events or must_ask:
                    self._confirmed_at = began
                crew.commands.clear()
                starts = self._calls_model or self._dispatcher.starting
                if starts and env.clock() - self._confirmed_at >= env.limits.lease:
                    await self._confirm_lease()
            except DamagedLog:
                raise
            except JournalError as error:
                failures += 1
                if failures > _QUICK_RETRIES or env.clock() - first_tried > _QUICK_SECONDS:
                    await self._back_off(error, failures)
                began = env.clock()
            else:
                self.head.fault = None
                return run.state

    async def _confirm_lease(self) -> None:
        """The process may have been paused for so long that another has the run."""
        began = self._env.clock()
        await self._transact(self._look, HOLD)
        self._confirmed_at = began

    async def _back_off(self, error: JournalError, failures: int) -> None:
        if self._supervisor.draining:
            raise error
        self._supervisor.report(self.head, error)
        await self._crew.listen(self._env.clock() + min(0.01 * 2 ** min(failures, 10), _LONGEST_BACKOFF))

    def _look(self, change: Change) -> None:
        change.run(self.run_id)

    def _decide(self, change: Change) -> RunDraft:
        """This is made again after every lost race, so it must start nothing."""
        run, crew, dispatcher = change.run(self.run_id, self._identity), self._crew, self._dispatcher
        self._calls_model = self._woken = False
        if dispatcher.starting or dispatcher.unruled:
            dispatcher.starting, dispatcher.unruled = {}, []
        if run.state.recoveries != self._recoveries:
            raise Fenced
        if crew.ruled is not None:
            dispatcher.rulings.update(crew.ruled.rulings)
            crew.ruled = None
        for command in crew.commands:
            command.decide(run)
        if run.state.live:
            self._advance(run)
        if run.state.stop is not None and not crew.children and not self._must_close_turn(run.state):
            last = self._last_model
            unrecorded = last is not None and last.state.steps == run.state.steps
            (
                Finish("".join(last.caller.streamed), *last.caller.spent())
                if last and unrecorded
                else Finish()
            ).decide(run)
        return run

    def _advance(self, run: RunDraft) -> None:
        limit = self._env.limits.events_per_run
        if run.state.next_seq >= limit:
            failure(f"the run reached {limit} events (Limits.events_per_run)", "limit_exceeded").decide(run)
            return
        if run.state.unanswered:
            for call in run.state.at_stage(RUNNING):
                if call.call_id not in self._crew.tools:
                    Interrupted(call.call_id, call.attempt, wording.WORKER_STOPPED).decide(run)
        if not self._may_work(run.state):
            return
        if run.state.unanswered:
            self._dispatcher.advance(run)
        if self._crew.model is not None:
            return
        state = run.state
        if wants_reply(state):
            assert self._post.agent is not None
            if (stop := overrun(state, self._post.agent.budget, before_model=True)) is not None:
                stop.decide(run)
                return
            if state.inbox and not state.turn_open:
                run.emit(ev.MessagesDelivered())
            self._calls_model = True
        elif state.turn is not None:
            self._calls_model = bool(outbox(state))

    def _may_work(self, state: State) -> bool:
        if self._supervisor.leave_at is not None or (state.takeovers and self._needs_solitude(state)):
            return False
        return self._slot.held > 0 or (not only_waits(state) and self._slot.reach(1))

    def _needs_solitude(self, state: State) -> bool:
        return not self.solo and not self._crew.tools and need(state) is SOLITUDE

    def _must_close_turn(self, state: State) -> bool:
        return state.turn_open and in_flight(state) and not state.at_stage(DELEGATED)

    def _act(self, committed: State, state: State) -> None:
        """Start what `committed` started. `state` may be newer, and a cancel in it wins."""
        dispatcher = self._dispatcher
        for call_id, case in dispatcher.starting.items():
            call = committed.calls[call_id]
            if state.live:
                dispatcher.slots.held -= 1
                self._crew.tools[call_id] = self._crew.spawn(ToolActor(self._post, committed, call, case))
            else:
                self._crew.commands.append(NeverEntered(call_id, call.attempt))
        if dispatcher.rulings or dispatcher.slots.held:
            dispatcher.committed(committed)
        if not state.live:
            self._stop(state)
            return
        if dispatcher.unruled and self._crew.gate is None:
            self._crew.gate = self._crew.spawn(
                GateTask(self._post, committed, dispatcher.lineage, dispatcher.unruled)
            )
        if self._calls_model and self._post.agent is not None:
            self._crew.model = self._last_model = self._crew.spawn(
                ModelCall(self._post, committed, self._post.agent)
            )
        if self._crew.receipts:
            for receipt in self._crew.receipts:
                receipt.set()
            self._crew.receipts.clear()
        self._mind_slot(state)

    def _stop(self, state: State) -> None:
        self._crew.receipts.clear()
        self._slot.let_go()
        children = [child for child in self._crew.children if not isinstance(child, TurnCloser)]
        for child in children:
            child.cancel()
        if children:
            self._give_up_at = min(self._give_up_at, self._env.clock() + self._env.limits.cancel_grace)
        elif self._crew.model is None and self._must_close_turn(state):
            self._crew.model, self._give_up_at = self._crew.spawn(TurnCloser(self._post, state)), math.inf

    def _mind_slot(self, state: State) -> None:
        """A run that waits for a person or a child holds no slot."""
        answers = self._crew.answers(state)
        if answers and self._slot.reach(1):
            for answered in answers:
                answered.set()
        elif not answers and self._crew.model is None and not self._dispatcher.starting and only_waits(state):
            self._slot.let_go()
        if self.solo and (not state.takeovers or not self._slot.held):
            self._supervisor.end_solitude(self)

    async def _idle(self, state: State) -> bool:
        """With no child, wait for something to do. False once the actor should give up its lease."""
        supervisor, env = self._supervisor, self._env
        if supervisor.leave_at is not None or (state.takeovers and self._needs_solitude(state)):
            return False
        if need(state) is not NOTHING:  # it queues for a slot
            return await self._crew.listen(math.inf)
        if supervisor.wants_room or not env.limits.sleep_after:
            return False
        return await self._crew.listen(env.clock() + env.limits.sleep_after)

    def _leave_by(self, state: State) -> float:
        """While the runtime is being left: the time at which the children are given up."""
        if state.live and only_waits(state):
            return self._env.clock()
        if self._supervisor.leave_at is None:
            return self._give_up_at
        for child in (self._crew.gate, self._crew.model):
            if child is not None and not isinstance(child, TurnCloser):
                child.cancel()
        return min(self._give_up_at, self._supervisor.leave_at)

    def _give_up(self, state: State) -> None:
        for tool in self._crew.tools.values():
            if not state.waits_of(tool.call.call_id):
                logger.warning(
                    "%s of run %s did not stop in time, and is abandoned", tool.call.name, self.run_id
                )
        if isinstance(self._crew.model, TurnCloser):
            self._crew.commands.append(Finish())
        self._crew.give_up()
        self._give_up_at = math.inf
