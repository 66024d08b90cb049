"""The supervisor: it claims runs that need a worker, and fires deadlines."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs
import trio

from .._core.change import Draft
from .._core.errors import DamagedLog, JournalError, NotFound
from .._core.plan import FINISH, NOTHING, SOLITUDE, WORK, Need, need
from .._core.rows import TAKE, Append, Filter, Lease
from .._core.state import State
from .._core.waits import Expire
from .environment import Environment
from .ledger import Head
from .observing import tell
from .quarantine import Quarantine
from .run_actor import RunActor
from .signal import Signal
from .slots import Slots

logger = logging.getLogger("actors")

Claim: TypeAlias = Literal["all", "own", "none"]

_ANY_NEED = (FINISH, SOLITUDE, WORK)
# Runs in one claim, and expiries in one round.
_PAGE = 256
# How many runs that wait for a slot are remembered, so that a normal exit can see them through.
_MAX_OWED = 100_000
# The journal's clock may move against Trio's, as over a suspend, so a far deadline is looked at again.
_LONGEST_SLEEP = 3600.0
RETRY_AFTER = 0.5


class Supervisor:
    def __init__(self, env: Environment, claim: Claim) -> None:
        self._env = env
        self._ledger = env.ledger
        self._connection = env.ledger.connection
        self._claim = claim
        self.actors: dict[str, RunActor] = {}
        self.slots = Slots(env.limits.awake_runs, self._slot_freed)
        #: Set once the runtime is being left; `leave_at` once nothing new may start.
        self.draining = False
        self.leave_at: float | None = None
        #: Runs that this runtime made runnable and has yet to claim.
        self._owed: dict[str, None] = {}
        #: The folds of the first of those, kept through the next sweep so that their actors need not fold again.
        self._kept: list[Head] = []
        self._damaged: dict[str, DamagedLog] = {}
        self._look_for = set(_ANY_NEED)
        self._due_at: float = 0
        self._stray_leases = False
        self._quarantine = Quarantine(env, self.slots, self._slot_freed)
        self._busy = False
        self._nudged = trio.Event()
        #: Fired when the first actor starts, when the last exits, and after each sweep.
        self.activity = Signal()
        self._ledger.on_commit = self._committed
        self._ledger.on_doubt = self._doubt

    @property
    def claims(self) -> bool:
        return self._claim != "none"

    @property
    def wants_room(self) -> bool:
        """Whether a waiting run should sleep at once."""
        return self.draining or len(self.actors) > self._env.limits.awake_runs

    def damage_of(self, run_id: str) -> DamagedLog | None:
        return self._damaged.get(run_id)

    def reserve(self) -> bool:
        """Take a slot for a run that is about to be made, unless others queue for one."""
        if self._claim == "none" or self.draining or (self._owed and not self._has_room_for_all()):
            return False
        return self.slots.take()

    def _has_room_for_all(self) -> bool:
        return self.slots.free > len(self._owed)

    def look(self) -> None:
        """Look at everything again: the journal has changed in some way that is not known here."""
        self._look_for.update(_ANY_NEED)
        self._due_at = 0
        self._nudged.set()

    def consider(self, state: State) -> None:
        """Claim the run if it needs a worker and this runtime may be that worker."""
        if state.run_id in self.actors or (wanted := need(state)) is NOTHING:
            return
        mine = self._claim == "all" or (self._claim == "own" and self._env.origin in state.origins)
        if mine and state.root_agent in self._env.agents and state.run_id not in self._damaged:
            if len(self._owed) < _MAX_OWED:
                self._owed[state.run_id] = None
            if len(self._kept) < _PAGE:
                self._kept.append(self._ledger.pin(state.run_id))
            self._look_for.add(wanted)
            self._nudged.set()

    def _committed(self, draft: Draft[State], append: Append) -> None:
        row = append.run
        assert row is not None
        if append.fence is TAKE:
            # Its starter holds a slot for it, and is about to give that back.
            self.slots.overdraw()
            self._launch(Lease(append.log, 1), slots=1, claimed=False)
        elif row.need:
            self.consider(draft.state)
        if append.opened and row.deadline is not None and row.deadline < self._due_at:
            self._due_at = row.deadline
            self._nudged.set()
        if self._env.observer is not None:
            tell(self._env.observer, draft.state, append)

    def _doubt(self) -> None:
        if not self._stray_leases:
            self._stray_leases = True
            self._due_at = min(self._due_at, self._ledger.now() + RETRY_AFTER * 1000)
            self._nudged.set()

    def _launch(self, lease: Lease, *, slots: int, claimed: bool, solo: bool = False) -> None:
        actor = self.actors[lease.run_id] = RunActor(self._env, self, lease, slots=slots, solo=solo)
        self._owed.pop(lease.run_id, None)
        self._env.spawn(actor.run, claimed)
        if len(self.actors) == 1:
            self.activity.fire()

    def exited(self, actor: RunActor) -> None:
        """Whatever came for the run while its actor was leaving is in the journal, and is seen here."""
        if actor.solo:
            self.end_solitude(actor)
        if self.actors.get(actor.run_id) is actor:
            del self.actors[actor.run_id]
        if actor.head.state is not None and actor.head.state.end is None:
            actor.head.notify()
            if actor.let_go:
                self.consider(actor.head.state)
        if not self.actors:
            self.activity.fire()

    def end_solitude(self, actor: RunActor) -> None:
        actor.solo = False
        self._quarantine.leave()

    def report(self, head: Head, error: JournalError) -> None:
        """Tell those who wait for a run that it cannot go on for now."""
        if head.fault is None:
            logger.error("run %s cannot go on: %s", head.log, error)
        head.fault = error
        head.notify()

    def failed(self, actor: RunActor, error: JournalError) -> None:
        self.report(actor.head, error)
        if isinstance(error, DamagedLog):
            # Its lease is kept, so that it is not claimed over and over.
            self._damaged[actor.run_id] = error
        else:
            self._doubt()

    def _slot_freed(self) -> None:
        if self._look_for and self._claimable_needs():
            self._nudged.set()

    def _claimable_needs(self) -> list[Need]:
        room = {FINISH: True, SOLITUDE: self._quarantine.has_room, WORK: self.slots.free > 0}
        return [one for one in _ANY_NEED if one in self._look_for and room[one]]

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            seconds = (self._due_at - self._ledger.now()) / 1000
            with trio.move_on_after(
                math.inf if seconds == math.inf else min(max(seconds, 0.001), _LONGEST_SLEEP)
            ):
                await self._nudged.wait()
            await self.sweep()

    async def sweep(self) -> None:
        """Expire what is due, and claim what there is room for."""
        self._nudged, self._busy = trio.Event(), True
        kept, self._kept = self._kept, []
        try:
            with trio.fail_after(self._env.limits.journal_timeout):
                if self._ledger.now() >= self._due_at:
                    await self._when_due()
                for wanted in _ANY_NEED:
                    if wanted in self._claimable_needs():
                        await self._claim_runs(wanted)
            if SOLITUDE in self._look_for:
                self._quarantine.await_room()
        except Exception as error:
            logger.warning("the journal could not be searched for work: %r", error)
            self._stray_leases, self._due_at = True, self._ledger.now() + RETRY_AFTER * 1000
            self._owed = {} if self.draining else self._owed
        finally:
            for head in kept:
                self._ledger.unpin(head)
            self._busy = False
            self.activity.fire()

    async def _when_due(self) -> None:
        self._due_at = math.inf
        if self._stray_leases:
            self._stray_leases = False
            await self._ledger.flush()
            await self._connection.release({*self.actors, *self._damaged})
        # This is also when another worker's lease may have run out.
        self._look_for.update(_ANY_NEED)
        due = await self._connection.due(_PAGE + len(self._damaged))
        run_ids = [run_id for run_id in due.run_ids if run_id not in self._damaged]
        if run_ids:
            async with trio.open_nursery() as nursery:
                for run_id in run_ids:
                    nursery.start_soon(self._expire, run_id)
            self.look()
        elif due.next_at is not None:
            self._due_at = min(self._due_at, due.next_at)

    async def _expire(self, run_id: str) -> None:
        try:
            await self._ledger.decide(run_id, Expire())
        except DamagedLog as error:
            logger.error("run %s cannot go on: %s", run_id, error)
            self._damaged[run_id] = error
        except NotFound:
            pass

    async def _claim_runs(self, wanted: Need) -> None:
        self._look_for.discard(wanted)
        agents = tuple(self._env.agents)
        if self._claim == "none" or not agents or self.leave_at is not None:
            return
        where = Filter(root_agents=agents, origin=self._env.origin if self._claim == "own" else None)
        owed = list(
            itertools.islice(self._owed, _PAGE if self.draining else _MAX_OWED if wanted is WORK else 0)
        )
        if self.draining:
            where = attrs.evolve(where, run_ids=owed)
        limit = {FINISH: _PAGE, SOLITUDE: 1, WORK: min(self.slots.free, _PAGE)}[wanted]
        leases = await self._connection.claim(where, wanted, limit)
        self._take(leases, wanted)
        if len(leases) < limit and wanted is WORK:
            # Those that are left have another worker, or need none.
            for run_id in owed:
                self._owed.pop(run_id, None)
        if len(leases) == limit:
            self._look_for.add(wanted)
        if self.draining and self._owed:
            self._look_for.update(_ANY_NEED if wanted is WORK else [WORK])
        self._slot_freed()

    def _take(self, leases: Sequence[Lease], wanted: Need) -> None:
        if wanted is SOLITUDE and not leases:
            self._quarantine.none_waits()
        for lease in leases:
            solo = wanted is SOLITUDE and self._quarantine.enter()
            slots = int(solo or (wanted is WORK and self.slots.take()))
            self._launch(lease, slots=slots, claimed=True, solo=solo)

    async def drain(self, leave_at: float | None) -> None:
        """Claim no one else's runs, and wait until no actor is left. With `leave_at`, start nothing more."""
        self.draining, self.leave_at = True, leave_at
        if leave_at is not None:
            self._owed.clear()
        elif self._owed:
            self.look()
        for actor in self.actors.values():
            actor.wake()
        while self.actors or self._busy or (self._owed and leave_at is None):
            await self.activity.next().wait()
