"""The one way to read and change logs.

Any number of tasks and processes may want to change a run at once: its actor, a person who approves, another who
cancels. They take no lock. Each decides on the latest fold that it knows, and appends on condition that the log
still has the length that it saw. The journal accepts one of them. The others read what they missed and decide
again, which is safe because deciding has no effect but on a draft. `Store.transact` is that loop.

Folds are cached while anyone has them pinned, and marked stale when another process is heard to commit. Within
one process a decision waits for a commit that is on its way to the same log, rather than race it.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import trio

from ..._core.data.errors import ActorsError, DamagedLog, JournalError, NotFound
from ..._core.data.limits import Limits
from ..._core.data.log_names import is_session_log
from ..._core.decide.change import Change, Command, NotAtHand
from ..._core.fold.state import State, existing
from ..._core.format.rows import COMMITTED, FENCED, TAKE, VACANT, Append, Commit, Fence, append_of
from ..._define.journal import Connection
from ..signal import Signal
from .cached_fold import CachedFold
from .writer import CLOSED, Writer

T = TypeVar("T")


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

    def moved(self, log: str) -> None:
        """A log that is cached has changed, or may have, in some way that is not known yet."""

    def look_for_stray_leases(self) -> None:
        """A commit failed, and so may have left a lease or a runnable run behind."""


class Store:
    listener: Listener

    def __init__(self, connection: Connection, limits: Limits) -> None:
        self.connection = connection
        self.writer = Writer(connection, limits)
        self.folds: dict[str, CachedFold] = {}
        #: Fired when any log may have grown, and when a record may have begun to wait.
        self.grown = Signal()
        self.records = Signal()
        self.closed = False
        self._ids = itertools.count(secrets.randbits(46))

    def now(self) -> int:
        return round(self.connection.now() * 1000)

    def pin(self, log: str) -> CachedFold:
        cached = self.folds.get(log)
        if cached is None:
            cached = self.folds[log] = CachedFold(log)
        cached.pins += 1
        return cached

    def unpin(self, *pinned: CachedFold) -> None:
        for cached in pinned:
            cached.pins -= 1
            if not cached.pins:
                del self.folds[cached.log]

    def invalidate(self, logs: Collection[str] | None) -> None:
        """Other connections have appended to these logs, or to any if None."""
        for log in list(self.folds) if logs is None else logs:
            if (cached := self.folds.get(log)) is not None:
                cached.is_stale, cached.news = True, cached.news + 1
                cached.notify()
                self.listener.moved(log)
        self.grown.fire()
        self.records.fire()

    def close(self) -> None:
        self.closed = True
        self.invalidate(None)

    def check_open(self) -> None:
        if self.closed:
            raise JournalError(CLOSED)

    async def refresh(self, pinned: Sequence[CachedFold]) -> None:
        """Fold what each log has gained."""
        self.check_open()
        known = [(cached.state, cached.commit_id, cached.news) for cached in pinned]
        # Starting one event early shows a log that was deleted, and perhaps made again.
        starts = {cached.log: 0 if cached.state is None else cached.state.next_seq - 1 for cached in pinned}
        found, again = await self.connection.read(starts), []
        for cached, (before, commit_id, news) in zip(pinned, known, strict=True):
            rows, state = found[cached.log], cached.state
            if before is None or (state is not None and rows and rows[0].commit_id == commit_id):
                cached.fold(rows)
                cached.is_stale = cached.is_stale and cached.news != news
            else:
                again.append(cached)
                if state is before:
                    cached.state, cached.is_stale = None, True
            if cached.state is not state:
                cached.notify()
                self.listener.moved(cached.log)
        if again:
            await self.refresh(again)

    async def load(self, logs: Sequence[str]) -> list[Any]:
        """Each log's fold as it is now, or None for one that does not exist."""
        pinned = [self.pin(log) for log in logs]
        try:
            await self.refresh(pinned)
            return [cached.state for cached in pinned]
        finally:
            self.unpin(*pinned)

    async def state(self, run_id: str, identity: int | None = None) -> State:
        return existing(run_id, None if is_session_log(run_id) else (await self.load([run_id]))[0], identity)

    async def until(
        self, run_id: str, identity: int, holds: Callable[[State], object], *, fresh: bool = False
    ) -> State:
        """Wait until something holds of a run. Cancelling only stops the wait."""
        cached, woken = self.pin(run_id), Signal()

        def watch() -> None:
            state = cached.state
            if cached.is_stale or cached.fault or state is None or state.identity != identity or holds(state):
                woken.fire()

        cached.watchers.append(watch)
        try:
            while True:
                while fresh or cached.is_stale:
                    await self.refresh([cached])
                    fresh = False
                if holds(state := existing(run_id, cached.state, identity)):
                    return state
                cached.raise_fault()
                await woken.next().wait()
        finally:
            cached.watchers.remove(watch)
            self.unpin(cached)

    def decide(self, run_id: str, command: Command[T], identity: int | None = None) -> Awaitable[T]:
        """Decide one command on a run, as anyone may, with no lease."""
        return self.transact(lambda change: command.decide(change.run(run_id, identity)))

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
        pinned: dict[str, CachedFold] = {}

        def read(log: str) -> Any:
            cached = pinned[log] = pinned.get(log) or self.pin(log)
            if cached.is_stale or cached.committed is not None:
                raise NotAtHand
            return cached.state

        # A refusal, or a decision to do nothing, is not checked by any append. So it must rest on a fresh
        # read of every log that it looked at, unless it comes from the lease's holder.
        is_holder, freshly_read = lease is not None and lease.fence is not TAKE, 0
        try:
            while True:
                change = Change(read, self.now(), next(self._ids))
                try:
                    result = decide(change)
                except NotAtHand:
                    await self._bring_to_hand(list(pinned.values()))
                    continue
                except ActorsError as refusal:
                    if freshly_read == len(pinned) or (
                        is_holder and not isinstance(refusal, NotFound | DamagedLog)
                    ):
                        raise
                else:
                    if change.writes or even_if_empty:
                        for log in change.drafts.keys() - pinned.keys():
                            pinned[log] = self.pin(log)
                        if await self._commit(change, lease, not_waking):
                            return result
                    elif is_holder or freshly_read == len(pinned):
                        return result
                finally:
                    change.drafts.clear()  # they refer to it, and need not wait for the cycle collector
                freshly_read = len(pinned)
                await self.refresh(list(pinned.values()))
        finally:
            self.unpin(*pinned.values())

    async def _bring_to_hand(self, pinned: list[CachedFold]) -> None:
        for cached in pinned:
            if cached.committed is not None:
                await cached.committed.next().wait()
        if stale := [cached for cached in pinned if cached.is_stale]:
            await self.refresh(stale)

    async def _commit(self, change: Change, lease: Fencing | None, not_waking: str | None) -> bool:
        """False if another commit came first."""
        commit, committed = Commit(change.id, _appends(change, lease)), Signal()
        for log in change.drafts:
            self.folds[log].committed = committed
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
        finally:
            for log in change.drafts:
                self.folds[log].committed = None
            committed.fire()
        if outcome is COMMITTED:
            for append in commit.appends:
                if append.events or append.delete:
                    self._publish(change, append, wakes=append.log != not_waking)
        elif isinstance(outcome, JournalError):
            # It may have been stored all the same.
            self.invalidate(change.drafts)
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
        if append.delete:
            cached.state = None
        elif cached.state is None or cached.state.next_seq < draft.state.next_seq:
            cached.state, cached.commit_id, cached.fault = draft.state, change.id, None
            if draft.before is None:
                cached.is_stale = cached.is_stale and cached.news > 0
        if append.run is not None:
            self.listener.committed(draft.state, append, wakes=wakes)
        if append.opened:
            self.records.fire()
        cached.notify()
        self.grown.fire()

    async def flush(self) -> None:
        """Return once every commit that is on its way has its outcome."""
        await self.transact(lambda change: None, even_if_empty=True)


def _appends(change: Change, lease: Fencing | None) -> list[Append]:
    appends = [append_of(draft) for draft in change.drafts.values()]
    for append in appends:
        if lease is not None and append.log == lease.run_id:
            # A lease is taken only with a run that is new, and has work to do.
            if lease.fence is not TAKE or (not append.expected and append.run and append.run.need):
                append.fence, append.token = lease.fence, lease.token
        elif append.log in change.unattended:
            append.fence = VACANT if change.unattended[append.log] else Fence.FREE
    return appends
