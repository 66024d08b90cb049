"""The supervisor: it finds the runs that need a worker, and gives each an actor.

A sleeping run is only rows in the journal, whose index says what it needs and when its next wait expires. So the
supervisor keeps no list of them. It sweeps that index when there may be news: after a commit here or elsewhere,
when a slot is released, and at the next deadline. A sweep expires what is due and claims as many runs as there
are slots for. A run that is started here skips the search, and takes its lease with its first event.

One actor must hold each lease. The danger is the sweep that gives up stray leases after a failure, since it
keeps only the leases that it knows of. So a start, or a caller's claim of a guarded call, is known from before it
goes to the journal, and neither takes a lease while strays are being given up.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeAlias

import attrs
import trio

from ..._core.data.errors import DamagedLog, JournalError, NotFound
from ..._core.data.log_names import is_stop_log, stop_log, subject_of
from ..._core.decide.waits import Expire
from ..._core.fold.need import CALLER, FINISH, NOTHING, SOLITUDE, WORK, Need, need
from ..._core.fold.state import State
from ..._core.format.rows import TAKE, Append, Filter, Lease
from ..channels import tell
from ..effects.caller import GuardCaller
from ..effects.observing import tell_observer
from ..effects.slot import Slot
from ..effects.user_code import leaves
from ..run.actor import RunActor
from ..run.environment import Environment
from ..run.messages import Decided, Leave, LogMoved
from ..signal import Signal
from ..store.cached_fold import CachedFold
from ..store.store import Fencing
from ..store.writer import CLOSED
from .quarantine import Quarantine
from .stopping_trees import TreeStopper

logger = logging.getLogger("actors")

Claim: TypeAlias = Literal["all", "own", "none"]

_ANY_NEED = (FINISH, SOLITUDE, WORK)
_LOG_MOVED = LogMoved()
# Runs in one claim, and expiries in one round.
_PAGE = 256
# How many runs that wait for a slot are remembered, so that a normal exit can see them through.
_MOST_TO_CLAIM = 100_000
# The journal's clock may move against Trio's, as over a suspend, so a far deadline is looked at again.
_LONGEST_SLEEP = 3600.0
RETRY_AFTER = 0.5


class Supervisor:
    """It owns the directory of awake runs, and the choice of which to claim.

    It hears of each commit from the store, and of each released slot and exit from the run actors. It sends
    them `LogMoved` and `Leave`.
    """

    def __init__(self, env: Environment, claim: Claim, spawn: Callable[..., None]) -> None:
        self._env = env
        self._store = env.store
        self._connection = env.store.connection
        self._claim = claim
        self.spawn = spawn
        self.actors: dict[str, RunActor] = {}
        #: The reader here that holds the lease of each stored cursor, by the cursor's log.
        self.cursors: dict[str, object] = {}
        #: Set once the runtime is being left.
        self._leave: Leave | None = None
        #: The slot of each start that is on its way to take a lease and, for a guarded call, its caller.
        self._starting: dict[str, tuple[Slot | None, GuardCaller | None]] = {}
        #: The guarded calls whose claim is on its way, and how often strays have been given up.
        self._claiming: list[str] = []
        self._releases = 0
        #: Runs that this runtime made runnable and has yet to claim.
        self._to_claim: dict[str, None] = {}
        #: The folds of the first of those, kept through the next sweep so that their actors need not fold again.
        self._kept: list[CachedFold] = []
        #: The folds of the guarded calls that a caller here waits to take from another, and a count of the sweeps.
        self._contested: list[CachedFold] = []
        self.sweeps = 0
        self.damaged: dict[str, DamagedLog] = {}
        self.trees = TreeStopper(env.store, self.actors, self.damaged)
        #: The runs whose order to stop is being carried out here.
        self.orders: set[str] = set()
        self._look_for = set(_ANY_NEED)
        #: The next deadline is in the journal's time. A retry is in Trio's, which no change of the date can put off.
        self._due_at: float = 0
        self._retry_at = math.inf
        self._has_stray_leases = self._is_releasing = self._is_sweeping = False
        self._quarantine = Quarantine(env.run_slots, env.limits)
        self._nudged = trio.Event()
        #: Fired when the first actor starts, when the last exits, when a stored cursor is taken, and after each sweep.
        self.activity = Signal()
        env.store.listener, env.store.interests.spawn = self, spawn

    @property
    def claims(self) -> bool:
        return self._claim != "none"

    def is_crowded(self) -> bool:
        return len(self.actors) > self._env.limits.awake_runs

    def tell(self, run_id: str, news: Decided | LogMoved) -> None:
        """Tell a run, if it is awake here. One that has anything to read will look at its log in any case."""
        actor = self.actors.get(run_id)
        if actor is not None and not actor.address.statistics().current_buffer_used:
            tell(actor.address, news)

    @contextlib.contextmanager
    def starting(self, run_id: str, caller: GuardCaller | None) -> Iterator[Fencing | None]:
        """Around the commit that makes a run. It may take the lease if there is room, and no other run queues."""
        slots, slot = self._env.run_slots, None
        may_take = self._leave is None and not self._is_releasing and run_id not in self._starting
        if may_take and caller is None:
            has_room = self.claims and slots.available_tokens > len(self._to_claim)
            may_take = has_room and (slot := Slot.if_free(slots)) is not None
        if not may_take:
            yield None
            return
        self._starting[run_id] = slot, caller
        try:
            yield Fencing(run_id, TAKE, 1)
        finally:
            if self._starting.pop(run_id, None) is not None and slot is not None:
                slot.release()
                self._nudge_if_room()

    async def claim_for(self, caller: GuardCaller, state: State) -> None:
        """Give a guarded call an actor for this caller, unless another holds it. A cancel waits for the claim."""
        while self._is_releasing:
            await self.activity.next().wait()
        run_id, leave, releases = state.run_id, self._leave, self._releases
        if self._store.closed or (leave is not None and leave.by is not None):
            raise JournalError(CLOSED)
        self._claiming.append(run_id)
        try:
            with trio.fail_after(self._env.limits.journal_timeout, shield=True):
                leases = await self._connection.claim(Filter(run_ids=[run_id]), need(state), 1)
        except (JournalError, trio.TooSlowError) as error:
            self.look_for_stray_leases()
            raise JournalError(f"run {run_id} could not be claimed: {error!r}") from error
        finally:
            self._claiming.remove(run_id)
        self._store.check_open()
        for lease in leases:
            self._launch(lease, None, caller)
        if not leases and releases != self._releases:
            self.look_for_stray_leases()  # Its lease may be a stray that was kept for this claim's sake.
        # A sweep may be about to take it, having been first to find that its last caller died.
        if not leases and self._is_sweeping:
            await self.until_it_may_be_free(state, self.sweeps)

    async def until_it_may_be_free(self, state: State, sweeps: int) -> None:
        """Wait until a guarded call moves, its actor here leaves, or a sweep ends after the count `sweeps` was taken.

        Whenever another process gives up a lease or is seen to die, there is a sweep.
        """
        run_id, actor = state.run_id, self.actors.get(state.run_id)

        def may_be_free(now: State) -> bool:
            if now.next_seq != state.next_seq or self.actors.get(run_id) is not actor:
                return True
            return actor is None and self.sweeps > sweeps

        self._contested.append(cached := self._store.pin(run_id))
        try:
            await self._store.until(run_id, state.identity, may_be_free)
        finally:
            self._contested.remove(cached)
            self._store.unpin(cached)

    def look(self) -> None:
        """Look at everything again: the journal has changed in some way that is not known here."""
        self._look_for.update(_ANY_NEED)
        self._due_at = 0
        self._nudged.set()

    def consider(self, state: State) -> None:
        """Claim the run if it needs a worker and this runtime may be that worker."""
        if state.run_id in self.actors or (wanted := need(state)) in (NOTHING, CALLER):
            return
        mine = self._claim == "all" or (self._claim == "own" and self._env.origin in state.origins)
        if (
            mine
            and state.root_agent in self._env.agents
            and self.damage_of(state.run_id, state.identity) is None
        ):
            if len(self._to_claim) < _MOST_TO_CLAIM:
                self._to_claim[state.run_id] = None
            if len(self._kept) < _PAGE:
                self._kept.append(self._store.pin(state.run_id))
            self._look_for.add(wanted)
            self._nudged.set()

    def committed(self, state: State, append: Append, *, wakes: bool) -> None:
        if wakes:
            self.tell(append.log, _LOG_MOVED)
        if append.fence is TAKE:
            self._launch(Lease(append.log, 1), *self._starting.pop(append.log), is_new=True)
        else:
            self.consider(state)
        if not state.takeovers and self._quarantine.leave(append.log):
            self._nudged.set()
        if append.run and (append.run.deadline or math.inf) < self._due_at:
            self._due_at = append.run.deadline or math.inf
            self._nudged.set()
        if self._env.services.observer is not None:
            tell_observer(self._env.services.observer, state, append)

    def moved(self, log: str) -> None:
        self.tell(subject_of(log) if is_stop_log(log) else log, _LOG_MOVED)

    def ordered(self, run_id: str, *, is_damaged: bool = False) -> None:
        if run_id not in self.orders:
            self.orders.add(run_id)
            self.spawn(self._carry_out, run_id, is_damaged, name=f"stopping the tree of {run_id}")

    @trio.lowlevel.enable_ki_protection
    async def _carry_out(self, run_id: str, is_damaged: bool) -> None:
        retry_at = -math.inf
        try:
            if is_damaged:
                await self.trees.free_relatives(run_id)
            await self.trees.carry_out(run_id)
        except Exception as error:
            logger.warning("the stop of run %s could not be seen through yet: %r", run_id, error)
            retry_at = trio.current_time() + RETRY_AFTER
            if self._leave is None:
                await trio.sleep(RETRY_AFTER)
        finally:
            self.orders.remove(run_id)
            self._retry_at = min(self._retry_at, retry_at)
            self._nudged.set()
            self.activity.fire()

    def damage_of(self, run_id: str, identity: int) -> DamagedLog | None:
        """Why the run was set aside here, if it was. Another that has since taken its id is sound."""
        damage = self.damaged.get(run_id)
        if damage is not None and damage.identity not in (None, identity):
            del self.damaged[run_id]
            return None
        return damage

    def _set_aside(self, run_id: str, error: DamagedLog) -> None:
        self.damaged[run_id] = error
        self.ordered(run_id, is_damaged=True)

    def look_for_stray_leases(self) -> None:
        if not self._has_stray_leases:
            self._has_stray_leases = True
            self._retry_at = min(self._retry_at, trio.current_time() + RETRY_AFTER)
            self._nudged.set()

    def _launch(
        self,
        lease: Lease,
        slot: Slot | None,
        caller: GuardCaller | None = None,
        *,
        is_new: bool = False,
        is_isolated: bool = False,
    ) -> None:
        if (former := self.actors.get(lease.run_id)) is not None:
            # It has lost this run's lease and not found out yet. It must go now, as no later exit will reach it.
            tell(former.address, Leave(trio.current_time()))
        actor = self.actors[lease.run_id] = RunActor(
            self._env, self, lease, slot, is_isolated=is_isolated, caller=caller
        )
        if self._leave is not None:
            tell(actor.address, self._leave)
        self._to_claim.pop(lease.run_id, None)
        self.spawn(actor.run, is_new, name=f"run actor {lease.run_id}")
        if len(self.actors) == 1:
            self.activity.fire()

    def exited(self, actor: RunActor, error: JournalError | None) -> None:
        """Whatever came for the run while its actor was leaving is in the journal, and is seen here."""
        run_id, cached = actor.run_id, self._store.folds[actor.run_id]
        if self.actors.get(run_id) is not actor:
            return  # A newer actor has taken its place.
        del self.actors[run_id]
        if error is not None:
            cached.report(error)
            if isinstance(error, DamagedLog):
                # Its lease is kept, so that it is not claimed over and over.
                self._set_aside(run_id, error)
            else:
                self.look_for_stray_leases()
        elif cached.state is not None and cached.state.end is None:
            cached.notify()
            self.consider(cached.state)
        if not self.actors:
            self.activity.fire()

    def slot_released(self, run_id: str) -> None:
        self._quarantine.leave(run_id)
        self._nudge_if_room()

    def _nudge_if_room(self) -> None:
        if self._look_for and self._claimable_needs():
            self._nudged.set()

    def _claimable_needs(self) -> list[Need]:
        room = {
            FINISH: True,
            SOLITUDE: self._quarantine.has_room,
            WORK: self._env.run_slots.available_tokens > 0,
        }
        return [one for one in _ANY_NEED if one in self._look_for and room[one]]

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            now, seconds = trio.current_time(), (self._due_at - self._store.now()) / 1000
            deadline = math.inf if seconds == math.inf else now + min(max(seconds, 0.001), _LONGEST_SLEEP)
            deadline = min(deadline, self._retry_at)
            patient_until = self._quarantine.patient_until
            with trio.move_on_at(min(deadline, patient_until) if patient_until > now else deadline):
                await self._nudged.wait()
            await self.sweep()

    async def sweep(self) -> None:
        """Expire what is due, and claim what there is room for."""
        self._nudged, self._is_sweeping = trio.Event(), True
        kept, self._kept = self._kept, []
        try:
            with trio.fail_after(self._env.limits.journal_timeout):
                if self._store.now() >= self._due_at or trio.current_time() >= self._retry_at:
                    await self._when_due()
                for wanted in _ANY_NEED:
                    if wanted in self._claimable_needs():
                        await self._claim_runs(wanted)
            if SOLITUDE in self._look_for:
                self._quarantine.one_may_wait()
            self._nudge_if_room()
        except* Exception as group:  # An expiry may fail as the others are cancelled.
            logger.warning("the journal could not be searched for work: %r", leaves(group)[0])
            self._has_stray_leases = True
            self._due_at, self._retry_at = math.inf, trio.current_time() + RETRY_AFTER
            self._to_claim = self._to_claim if self._leave is None else {}
        finally:
            self._store.unpin(*kept)
            self._is_sweeping, self.sweeps = False, self.sweeps + 1
            for cached in self._contested:
                cached.notify()
            self.activity.fire()

    async def _when_due(self) -> None:
        self._due_at = self._retry_at = math.inf
        if self._has_stray_leases:
            self._has_stray_leases, self._is_releasing = False, True
            self._releases += 1
            try:
                known = {*self.actors, *self._starting, *self._claiming, *self.damaged, *self.cursors}
                await self._connection.release(known)
            finally:
                self._is_releasing = False
        # This is also when another worker's lease may have run out.
        self._look_for.update(_ANY_NEED)
        due = await self._connection.due(_PAGE + len(self.damaged) + len(self.orders))
        if set_aside := [log for log in due.run_ids if log in self.damaged]:
            for _, run in await self._connection.runs(Filter(run_ids=set_aside), 0, len(set_aside)):
                self.damage_of(run.run_id, run.identity)
        in_hand = {*self.damaged, *map(stop_log, self.orders)}
        if logs := [log for log in due.run_ids if log not in in_hand]:
            async with trio.open_nursery() as nursery:
                for log in logs:
                    if is_stop_log(log):
                        self.ordered(subject_of(log))
                    else:
                        nursery.start_soon(self._expire, log)
            self.look()
        elif due.next_at is not None:
            self._due_at = min(self._due_at, due.next_at)

    async def _expire(self, run_id: str) -> None:
        try:
            await self._store.decide(run_id, Expire())
        except DamagedLog as error:
            logger.error("run %s cannot go on: %s", run_id, error)
            self._set_aside(run_id, error)
        except NotFound:
            pass

    async def _claim_runs(self, wanted: Need) -> None:
        self._look_for.discard(wanted)
        agents, is_leaving = tuple(self._env.agents), self._leave is not None
        if not self.claims or not agents or (self._leave is not None and self._leave.by is not None):
            return
        where = Filter(root_agents=agents, origin=self._env.origin if self._claim == "own" else None)
        ours = list(
            itertools.islice(self._to_claim, _PAGE if is_leaving else _MOST_TO_CLAIM if wanted is WORK else 0)
        )
        if is_leaving:
            where = attrs.evolve(where, run_ids=ours)
        limit = {FINISH: _PAGE, SOLITUDE: 1, WORK: int(min(self._env.run_slots.available_tokens, _PAGE))}[
            wanted
        ]
        leases = await self._connection.claim(where, wanted, limit)
        self._take(leases, wanted)
        if len(leases) < limit and wanted is WORK:
            # Those that are left have another worker, or need none.
            for run_id in ours:
                self._to_claim.pop(run_id, None)
        if len(leases) == limit:
            self._look_for.add(wanted)
        if self._leave is not None and self._to_claim:
            self._look_for.update(_ANY_NEED if wanted is WORK else [WORK])

    def _take(self, leases: Sequence[Lease], wanted: Need) -> None:
        if wanted is SOLITUDE and not leases:
            self._quarantine.none_waits()
        for lease in leases:
            # The worker may have stopped being idle while it claimed. The suspect's actor then gives it back.
            is_isolated = wanted is SOLITUDE and self._quarantine.has_room
            slot = Slot.if_free(self._env.run_slots) if is_isolated or wanted is WORK else None
            if is_isolated:
                self._quarantine.enter(lease.run_id)
            self._launch(lease, slot, is_isolated=is_isolated)

    async def drain(self, by: float | None) -> None:
        """Claim no one else's runs, and wait until no actor is left. With `by`, start nothing more."""
        self._leave = Leave(by)
        if by is not None:
            self._to_claim.clear()
        elif self._to_claim:
            self.look()
        for actor in self.actors.values():
            tell(actor.address, self._leave)
        while self.actors or self.orders or self._is_sweeping or (self._to_claim and by is None):
            await self.activity.next().wait()
