"""The one way to read and change logs.

Any number of tasks and processes may want to change a run at once: its actor, a person who approves, another who
cancels. They take no lock. Each decides on the latest fold that it knows, and appends on condition that the log
still has the length that it saw. The journal accepts one of them. The others read what they missed and decide
again, which is safe because deciding has no effect but on a draft. `Store.transact` is that loop.

Folds are cached while anyone has them pinned, and marked stale when another process is heard to commit. Within
one process a decision waits for a commit that is on its way to the same log, rather than race it, and several
take turns.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import trio

from ..._core.data.errors import ActorsError, DamagedLog, JournalError, NotFound
from ..._core.data.lifecycle import LIVE
from ..._core.data.limits import Limits
from ..._core.data.log_names import is_run_log, is_stop_log, subject_of
from ..._core.decide.change import Busy, Change, Command, NotAtHand
from ..._core.decide.ending import heeded
from ..._core.fold.state import State, TooBrief, existing
from ..._core.format.rows import (
    ANY_LENGTH,
    COMMITTED,
    FENCED,
    TAKE,
    VACANT,
    Append,
    Commit,
    Fence,
    Filter,
    append_of,
)
from ..._define.journal import Connection
from ..signal import Signal
from .at_hand import LogsAtHand
from .cached_fold import CachedFold
from .folds import LOGS_AT_ONCE, Folds
from .interests import Interests
from .pace import SharedPace
from .reading import EVENT_WEIGHT
from .writer import CLOSED, Writer

T = TypeVar("T")

# After so many lost races, a loss that no new event explains is taken for a sign of damage.
_LOSSES_TO_NOBODY = 2


class Fencing(NamedTuple):
    """What an append to a run demands of its lease, and the token of that lease."""

    run_id: str
    fence: Fence
    token: int


class Fenced(Exception):
    """The lease is not as an append required."""


class Listener(Protocol):
    """The supervisor, as the store sees it."""

    def committed(self, state: State, append: Append, *, wakes: bool) -> None:
        """This process has appended to a run. `wakes` is whether its actor, if it has one, must be told."""

    def ordered(self, run_id: str) -> None:
        """This process has stored an order to stop a run."""

    def moved(self, log: str) -> None:
        """A log that is cached has changed, or may have, in some way that is not known yet."""

    def look_for_stray_leases(self) -> None:
        """A commit failed, and so may have left a lease or a runnable run behind."""


class Store:
    listener: Listener

    def __init__(self, connection: Connection, limits: Limits, *, is_observed: bool = False) -> None:
        self.connection = connection
        self.writer = Writer(connection, limits)
        self.pace = SharedPace()
        self.folds = Folds(connection, self.pace, lambda log: self.listener.moved(log))
        self.pin, self.unpin = self.folds.pin, self.folds.unpin
        self.interests = Interests(connection, self.pace)
        self.closed = False
        #: An observer is shown the state after each commit, so no decision can make do with a brief one.
        self._is_observed = is_observed
        self._ids = itertools.count(secrets.randbits(46))

    def now(self) -> int:
        return round(self.connection.now() * 1000)

    def invalidate(self, logs: Collection[str] | None) -> None:
        """Other connections have appended to these logs, or to any if None."""
        for log in list(self.folds) if logs is None else logs:
            if (cached := self.folds.get(log)) is not None:
                cached.mark_stale()
                cached.notify()
                self.listener.moved(log)
        if (logs is None or logs) and not self.closed:
            self.interests.unknown()

    def close(self) -> None:
        self.closed = True
        self.invalidate(None)
        self.interests.wake_all()

    def check_open(self) -> None:
        if self.closed:
            raise JournalError(CLOSED)

    async def refresh(self, pinned: Sequence[CachedFold], *, whole: bool = True) -> bool:
        """As `Folds.refresh`. Unless `whole`, a long run's state may be brief."""
        self.check_open()
        return await self.folds.refresh(pinned, whole=whole)

    async def load(self, logs: Sequence[str], *, whole: bool = True, or_damage: bool = False) -> list[Any]:
        """Each log's fold as it is when it is read, in order, or None for one that does not exist.

        With `or_damage`, a `DamagedLog` is given in a fold's place, and not raised.
        """
        states = []
        for start in range(0, len(logs), LOGS_AT_ONCE):
            pinned = [self.pin(log) for log in logs[start : start + LOGS_AT_ONCE]]
            try:
                await self.refresh(pinned, whole=whole)
                while whole and (brief := [one for one in pinned if one.is_brief and not one.damage]):
                    await self.refresh(brief)
                states += [one.damage if or_damage and one.damage else one.sound_state() for one in pinned]
            finally:
                self.unpin(*pinned)
        return states

    async def state(self, run_id: str, identity: int | None = None, *, whole: bool = True) -> State:
        [state] = await self.load([run_id], whole=whole) if is_run_log(run_id) else [None]
        return existing(run_id, state, identity)

    async def reuses(self, run_id: str) -> int:
        """How many deleted runs had this id."""
        self.check_open()
        return await self.connection.reuses(run_id)

    async def until(
        self,
        run_id: str,
        identity: int,
        holds: Callable[[State], object],
        *,
        fresh: bool = False,
        whole: bool = True,
    ) -> State:
        """Wait until something holds of a run. Cancelling only stops the wait."""
        cached, woken = self.pin(run_id), Signal()

        def watch() -> None:
            state, is_amiss = cached.state, cached.is_stale or cached.fault or cached.damage
            if is_amiss or state is None or state.identity != identity or holds(state):
                woken.fire()

        cached.watchers.append(watch)
        try:
            while True:
                known = cached.state
                if was_read := fresh or cached.is_stale or known is None or known.identity != identity:
                    await self.refresh([cached], whole=whole)
                    fresh = False
                if holds(state := existing(run_id, cached.sound_state(), identity)):
                    if not (whole and state.is_brief):
                        return state
                    fresh = True
                    continue
                moved = woken.next()
                if was_read and (known is None or known is state) and await self._is_written_off(run_id):
                    continue
                if not cached.is_stale:
                    cached.raise_fault()
                    await moved.wait()
        finally:
            cached.watchers.remove(watch)
            self.unpin(cached)

    async def _is_written_off(self, run_id: str) -> bool:
        """Whether a run that seems to go on has ended by the index, and lost its last events. Its fold is told."""
        rows = await self.connection.runs(Filter(run_ids=[run_id]), 0, 1)
        return bool(rows) and rows[0][1].status not in LIVE and await self.is_cut_short(run_id)

    def decide(self, run_id: str, command: Command[T], identity: int | None = None) -> Awaitable[T]:
        """Decide one command on a run, as anyone may, with no lease."""
        return self.transact(lambda change: command.decide(heeded(change, run_id, identity)))

    def new_change(self, logs: LogsAtHand | None = None, *, is_contested: bool = False) -> Change:
        """With no `logs`, it takes every log for new."""
        now, id = self.now(), next(self._ids)
        if logs is None:
            return Change(lambda log: None, now, id)
        return Change(logs.read, now, id, peek=logs.peek, is_contested=is_contested, reuses=logs.reuses)

    @trio.lowlevel.enable_ki_protection
    async def transact(
        self,
        decide: Callable[[Change], T],
        lease: Fencing | None = None,
        *,
        even_if_empty: bool = False,
        not_waking: str | None = None,
    ) -> T:
        """Commit what `decide` drafts, whole or not at all, and give what it returned.

        Once the commit is on its way this cannot be cancelled. Raises `Fenced` if the lease is lost.
        `not_waking` is a run whose actor need not be woken, since the caller is that actor or will tell it.
        """
        logs = LogsAtHand(self.folds, self.refresh, whole=self._is_observed)
        # A refusal, or a decision to do nothing, is not checked by any append. So it must rest on a fresh
        # read of every log that it looked at, unless it comes from the lease's holder.
        is_holder, lost, waits = lease is not None and lease.fence is not TAKE, 0, 0
        try:
            while True:
                change = self.new_change(logs, is_contested=lost > 0 or waits > 1)
                try:
                    result = decide(change)
                except NotAtHand as missed:
                    waits += isinstance(missed, Busy)
                    await logs.bring_to_hand(is_busy=isinstance(missed, Busy))
                    continue
                except TooBrief as error:
                    await self.refresh([logs.pinned[error.args[0]]])
                    continue
                except ActorsError as refusal:
                    if logs.are_fresh or (is_holder and not isinstance(refusal, NotFound | DamagedLog)):
                        raise
                else:
                    if change.has_missed and not logs.are_fresh:
                        pass
                    elif change.writes or even_if_empty:
                        if await self.commit(_appends(change, lease), change, not_waking):
                            return result
                        lost += 1
                        for run_id in logs.reuses:
                            logs.reuses[run_id] = await self.reuses(run_id)
                    elif is_holder or logs.are_fresh:
                        return result
                finally:
                    change.drafts.clear()  # they refer to it, and need not wait for the cycle collector
                if not await logs.read_again() and lost > _LOSSES_TO_NOBODY:
                    for log in logs.pinned:
                        await self.is_cut_short(log)
        finally:
            logs.let_go()

    async def is_cut_short(self, log: str) -> bool:
        """Whether a log has lost its last events: the journal expects more than any read shows. Its fold is told."""
        cached = self.pin(log)
        try:
            await self.refresh([cached], whole=False)
            if (state := cached.state) is None or is_stop_log(log):
                return False
            if await self.commit([Append(log, state.next_seq, identity=state.identity)]):
                return False
            if not await self.commit([Append(log, ANY_LENGTH, identity=state.identity)]):
                return False
            await self.refresh([cached], whole=False)
            if cached.state is state and cached.committed is None:
                cached.damage = DamagedLog(f"run {log}: events are missing from its end")
                cached.damage.identity = state.identity
                cached.notify()
            return cached.damage is not None
        finally:
            self.unpin(cached)

    @trio.lowlevel.enable_ki_protection
    async def commit(
        self, appends: Sequence[Append], change: Change | None = None, not_waking: str | None = None
    ) -> bool:
        """False if another commit came first. Appends that no change has drafted bring no events."""
        commit, committed = Commit(next(self._ids) if change is None else change.id, appends), Signal()
        moving = [one for one in appends if one.events or one.delete or one.run]
        pinned = [self.pin(one.log) for one in moving if change is not None or one.log in self.folds]
        for cached in pinned:
            cached.committed = cached.committed or committed
        interruption: BaseException | None = None
        try:
            reply = await self.writer.submit(commit)
            try:
                outcome = await reply.receive()
            except (trio.Cancelled, KeyboardInterrupt) as error:
                # Whoever commits must learn the outcome. The writer's own timeout is this shield's deadline.
                interruption = error
                with trio.CancelScope(shield=True):
                    outcome = await reply.receive()
            if outcome is COMMITTED and change is not None:
                for append in moving:
                    self._publish(change, append, wakes=append.log != not_waking)
            elif outcome is COMMITTED:
                self.invalidate([append.log for append in moving])
        finally:
            for cached in pinned:
                if cached.committed is committed:
                    cached.committed = None
            committed.fire()
            self.unpin(*pinned)
        if isinstance(outcome, JournalError):
            # It may have been stored all the same.
            self.invalidate([append.log for append in appends])
            self.listener.look_for_stray_leases()
        # A cancel is raised again at the caller's next checkpoint, but Ctrl-C comes only once.
        if isinstance(interruption, KeyboardInterrupt):
            raise interruption
        if isinstance(outcome, JournalError):
            raise JournalError(*outcome.args) from outcome.__cause__
        if outcome is FENCED:
            raise Fenced
        return outcome is COMMITTED

    def _publish(self, change: Change, append: Append, *, wakes: bool) -> None:
        """Make what was committed known in this process."""
        draft, cached = change.drafts[append.log], self.folds[append.log]
        known = cached.state
        if append.delete:
            cached.start_over()
        elif known is not None and known.identity != draft.state.identity:
            cached.mark_stale()
        elif known is None or known.next_seq < draft.state.next_seq:
            if draft.before is None:
                cached.start_over()
                cached.is_stale = cached.is_stale and cached.news > 0
            if known is not None and getattr(draft.state, "is_brief", False) and not cached.is_brief:
                cached.mark_stale()
            else:
                cached.state, cached.commit_id, cached.fault = draft.state, change.id, None
                cached.weight += sum([EVENT_WEIGHT + len(data) for _, data in append.events])
        if append.run is not None:
            self.listener.committed(draft.state, append, wakes=wakes)
        elif append.due_at is not None:
            self.listener.ordered(subject_of(append.log))
        cached.notify()
        self.interests.committed(append.events)

    async def flush(self) -> None:
        """Return once every commit that is on its way has its outcome."""
        await self.commit([])


def _appends(change: Change, lease: Fencing | None) -> list[Append]:
    appends = [append_of(draft) for draft in change.drafts.values()]
    for append in appends:
        if lease is not None and append.log == lease.run_id:
            # A lease is taken only with a run that is new, and has work to do.
            if lease.fence is not TAKE or (not append.expected and append.run and append.run.need):
                append.fence, append.token = lease.fence, lease.token
        elif append.log in change.unattended:
            append.fence = VACANT if change.unattended[append.log] else Fence.FREE
    for run_id, identity in change.identities.items():
        if run_id not in change.drafts:
            appends.append(Append(run_id, ANY_LENGTH, identity=identity))
    return appends
