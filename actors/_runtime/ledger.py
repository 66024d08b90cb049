"""The one way to read and change logs: decide, append at the expected numbers, and on a lost race decide again."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import trio

from .._core.change import Change, Command, Draft, NotAtHand
from .._core.errors import ActorsError, DamagedLog, JournalError, NotFound
from .._core.events import Event
from .._core.fold import apply
from .._core.limits import Limits
from .._core.rows import COMMITTED, FENCED, TAKE, VACANT, Append, Commit, EventRow, Fence, Outcome, append_of
from .._core.session import apply_to_session, is_session_log
from .._core.state import State, existing
from .._define.journal import Connection
from .signal import Signal
from .writer import CLOSED, Ticket, Writer

T = TypeVar("T")
#: A run, what an append to it demands of its lease, and the token of that lease.
Fencing: TypeAlias = tuple[str, Fence, int]


class Fenced(Exception):
    """The lease is not as an append required."""


class Head:
    """The latest fold of one log that this process knows. It is kept only while something pins it."""

    __slots__ = ("commit_id", "fault", "heard", "listeners", "log", "pins", "stale", "state", "ticket")

    def __init__(self, log: str) -> None:
        self.log = log
        self.state: Any = None
        #: That of the last event folded. It tells this log from one that takes its name once it is deleted.
        self.commit_id = 0
        self.pins = 0
        #: Whether it must be read before it is used, and how often the log was said to have changed.
        self.stale = True
        self.heard = 0
        self.ticket: Ticket | None = None
        #: Why the run cannot go on here. Those who wait for it are told.
        self.fault: JournalError | None = None
        self.listeners: list[Callable[[], None]] = []

    def notify(self) -> None:
        for listener in self.listeners:
            listener()

    def fold(self, rows: Sequence[EventRow]) -> None:
        """Fold those that are new."""
        step: Any = apply_to_session if is_session_log(self.log) else apply
        state = self.state
        done = 0 if state is None else state.next_seq
        for row in rows:
            if row.seq >= done:
                state = _folded(step, state, row.event())
        if state is not self.state:
            self.state, self.commit_id = state, rows[-1].commit_id


class Ledger:
    def __init__(self, connection: Connection, limits: Limits) -> None:
        self.connection = connection
        self.writer = Writer(connection, limits)
        self.heads: dict[str, Head] = {}
        #: Fired when any log may have grown, and when a record may have begun to wait.
        self.grown = Signal()
        self.records = Signal()
        #: Told of each run that this process appends to, before anyone else hears.
        self.on_commit: Callable[[Draft[State], Append], None] = lambda draft, append: None
        #: Told that a commit failed, and so may have left a lease or a runnable run behind.
        self.on_doubt: Callable[[], None] = lambda: None
        self.closed = False
        self._ids = itertools.count(secrets.randbits(46))

    def now(self) -> int:
        return round(self.connection.now() * 1000)

    def pin(self, log: str) -> Head:
        head = self.heads.get(log)
        if head is None:
            head = self.heads[log] = Head(log)
        head.pins += 1
        return head

    def unpin(self, head: Head) -> None:
        head.pins -= 1
        if not head.pins:
            del self.heads[head.log]

    def invalidate(self, logs: Collection[str] | None) -> None:
        """Other connections have appended to these logs, or to any if None."""
        for log in list(self.heads) if logs is None else logs:
            if (head := self.heads.get(log)) is not None:
                head.stale, head.heard = True, head.heard + 1
                head.notify()
        self.grown.fire()
        self.records.fire()

    def close(self) -> None:
        self.closed = True
        self.invalidate(None)

    def check_open(self) -> None:
        if self.closed:
            raise JournalError(CLOSED)

    async def refresh(self, heads: Sequence[Head]) -> None:
        """Fold what each log has gained."""
        self.check_open()
        known = [(head.state, head.commit_id, head.heard) for head in heads]
        # Starting one event early shows a log that was deleted, and perhaps made again.
        starts = {head.log: 0 if head.state is None else head.state.next_seq - 1 for head in heads}
        found, again = await self.connection.read(starts), []
        for head, (before, commit_id, heard) in zip(heads, known, strict=True):
            rows, state = found[head.log], head.state
            if before is None or (state is not None and rows and rows[0].commit_id == commit_id):
                head.fold(rows)
                head.stale = head.stale and head.heard != heard
            else:
                again.append(head)
                if state is before:
                    head.state, head.stale = None, True
            if head.state is not state:
                head.notify()
        if again:
            await self.refresh(again)

    async def load(self, logs: Sequence[str]) -> list[Any]:
        """Each log's fold as it is now, or None for one that does not exist."""
        heads = [self.pin(log) for log in logs]
        try:
            await self.refresh(heads)
            return [head.state for head in heads]
        finally:
            for head in heads:
                self.unpin(head)

    async def state(self, run_id: str, identity: int | None = None) -> State:
        return existing(run_id, None if is_session_log(run_id) else (await self.load([run_id]))[0], identity)

    async def until(
        self, run_id: str, identity: int, holds: Callable[[State], object], *, fresh: bool = False
    ) -> State:
        """Wait until something holds of a run. Cancelling only stops the wait."""
        head = self.pin(run_id)

        def listener() -> None:
            if (
                head.stale
                or head.fault
                or head.state is None
                or head.state.identity != identity
                or holds(head.state)
            ):
                woken.set()

        woken = trio.Event()
        head.listeners.append(listener)
        try:
            while True:
                if fresh or head.stale:
                    await self.refresh([head])
                    fresh = False
                    continue
                state = existing(run_id, head.state, identity)
                if holds(state):
                    return state
                if head.fault is not None:
                    raise type(head.fault)(*head.fault.args)
                await woken.wait()
                woken = trio.Event()
        finally:
            head.listeners.remove(listener)
            self.unpin(head)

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
    ) -> T:
        """Commit what `decide` drafts, whole or not at all, and give what it returned.

        Once the commit is on its way this cannot be cancelled. Raises `Fenced` if the lease is lost.
        """
        heads: dict[str, Head] = {}

        def read(log: str) -> Any:
            head = heads[log] = heads.get(log) or self.pin(log)
            if head.stale or head.ticket is not None:
                raise NotAtHand
            return head.state

        holder, covered = lease is not None and lease[1] is not TAKE, 0
        try:
            while True:
                change = Change(read, self.now(), next(self._ids))
                # A refusal must rest on a fresh read of every log, unless it comes from the lease's holder.
                try:
                    result = decide(change)
                except NotAtHand:
                    await self._prepare(list(heads.values()))
                    continue
                except ActorsError as refusal:
                    if covered == len(heads) or (holder and not isinstance(refusal, NotFound | DamagedLog)):
                        raise
                else:
                    if change.writes or even_if_empty:
                        commit = self._commit_of(change, lease, heads)
                        if (immediate := self.writer.immediate) is None:
                            outcome = await self.writer.submit(self._ticket(change, commit))
                        elif (outcome := immediate.append_at_once(commit)) is COMMITTED:
                            self._publish(change, commit)
                        if outcome is COMMITTED:
                            return result
                        _raise_unless_conflict(outcome)
                    elif holder or covered == len(heads):
                        return result
                finally:
                    change.drafts.clear()  # they refer to it, and need not wait for the cycle collector
                covered = len(heads)
                await self.refresh(list(heads.values()))
        finally:
            for head in heads.values():
                self.unpin(head)

    async def _prepare(self, heads: list[Head]) -> None:
        for head in heads:
            if head.ticket is not None:
                await head.ticket.wait()
        if stale := [head for head in heads if head.stale]:
            await self.refresh(stale)

    def _commit_of(self, change: Change, lease: Fencing | None, heads: dict[str, Head]) -> Commit:
        appends = []
        for log, draft in change.drafts.items():
            append = append_of(draft)
            appends.append(append)
            if lease is not None and log == lease[0]:
                if lease[1] is not TAKE or (not append.expected and append.run and append.run.need):
                    _, append.fence, append.token = lease
            elif log in change.unattended:
                append.fence = VACANT if change.unattended[log] else Fence.FREE
            if log not in heads:
                heads[log] = self.pin(log)
        return Commit(change.id, appends)

    def _ticket(self, change: Change, commit: Commit) -> Ticket:
        """Until it is settled, other decisions on these logs wait for it rather than race it."""

        def settled(outcome: Outcome | JournalError) -> None:
            for log in change.drafts:
                self.heads[log].ticket = None
            if outcome is COMMITTED:
                self._publish(change, commit)
            elif isinstance(outcome, JournalError):
                # It may have been stored all the same.
                self.invalidate(change.drafts)
                self.on_doubt()

        ticket = Ticket(commit, settled)
        for log in change.drafts:
            self.heads[log].ticket = ticket
        return ticket

    def _publish(self, change: Change, commit: Commit) -> None:
        """Make what was committed known here."""
        for append in commit.appends:
            draft, head = change.drafts[append.log], self.heads[append.log]
            if append.delete:
                head.state = None
            elif not append.events:
                continue
            elif head.state is None or head.state.next_seq < draft.state.next_seq:
                head.state, head.commit_id, head.fault = draft.state, commit.id, None
                if draft.before is None:
                    head.stale = head.stale and head.heard > 0
            if append.run is not None:
                self.on_commit(draft, append)
                if append.opened:
                    self.records.fire()
            head.notify()
            self.grown.fire()

    async def flush(self) -> None:
        """Return once every commit that is on its way has been settled."""
        await self.transact(lambda change: None, even_if_empty=True)


def _raise_unless_conflict(outcome: Outcome | JournalError) -> None:
    if outcome is FENCED:
        raise Fenced
    if isinstance(outcome, JournalError):
        raise JournalError(*outcome.args) from outcome.__cause__


def _folded(step: Callable[[Any, Event], Any], state: Any, event: Event) -> Any:
    try:
        return step(state, event)
    except DamagedLog:
        raise
    except Exception as error:
        raise DamagedLog(f"run {event.run_id}: event {event.seq} cannot be folded: {error!r:.200}") from error
