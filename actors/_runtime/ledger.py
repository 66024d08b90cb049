"""The one way to read and change logs: decide, append at the expected numbers, and on a lost race decide again."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import trio

from .._core.change import Change, Command, Draft, NotAtHand
from .._core.codec import decode_event
from .._core.errors import ActorsError, DamagedLog, JournalError, NotFound
from .._core.events import Event
from .._core.fold import apply
from .._core.limits import Limits
from .._core.rows import Append, Commit, EventRow, Fence, Outcome, append_of
from .._core.session import apply_to_session, is_session_log
from .._core.state import State
from .._define.journal import Connection
from .signal import Signal
from .writer import CLOSED, Ticket, Writer

T = TypeVar("T")


class Fenced(Exception):
    """The lease is not as an append required."""


class Head:
    """The latest fold of one log that this process knows. It is kept only while something pins it."""

    __slots__ = ("fault", "heard", "listeners", "log", "pins", "read", "state", "ticket")

    def __init__(self, log: str) -> None:
        self.log = log
        self.state: Any = None
        self.pins = 0
        # How often the log was said to have changed, and how many of those the last read covered.
        self.heard = 1
        self.read = 0
        self.ticket: Ticket | None = None
        #: Why the run cannot go on here. Those who wait for it are told.
        self.fault: JournalError | None = None
        self.listeners: list[Callable[[], None]] = []

    @property
    def stale(self) -> bool:
        return self.read < self.heard

    def notify(self) -> None:
        for listener in self.listeners:
            listener()


def events_of(rows: Iterable[EventRow]) -> list[Event]:
    return [decode_event(row.log, row.seq, row.kind, row.data) for row in rows]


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
                head.heard += 1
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
        heard = [head.heard for head in heads]
        known = [head.state for head in heads]
        # Starting one event early shows a log that was deleted.
        starts = {head.log: 0 if head.state is None else head.state.next_seq - 1 for head in heads}
        found = await self.connection.read(starts)
        for head, covered, before in zip(heads, heard, known, strict=True):
            rows, state = found[head.log], head.state
            if not rows and state is before:
                state = None
            step: Any = apply_to_session if is_session_log(head.log) else apply
            done = 0 if state is None else state.next_seq
            for event in events_of(row for row in rows if row.seq >= done):
                state = _folded(step, state, event)
            moved, head.state, head.read = state is not head.state, state, max(head.read, covered)
            if moved:
                head.notify()

    async def load(self, logs: Sequence[str]) -> list[Any]:
        """Each log's fold as it is now, or None for one that does not exist."""
        heads = [self.pin(log) for log in logs]
        try:
            await self.refresh(heads)
            return [head.state for head in heads]
        finally:
            for head in heads:
                self.unpin(head)

    async def state(self, run_id: str) -> State:
        state: State | None = None if is_session_log(run_id) else (await self.load([run_id]))[0]
        if state is None:
            raise NotFound(f"there is no run {run_id!r}")
        return state

    async def until(self, run_id: str, holds: Callable[[State], bool], *, fresh: bool = False) -> State:
        """Wait until something holds of a run. Cancelling only stops the wait."""
        head, woken = self.pin(run_id), Signal()

        def listener() -> None:
            if head.stale or head.fault or head.state is None or holds(head.state):
                woken.fire()

        head.listeners.append(listener)
        try:
            while True:
                if fresh or head.stale:
                    await self.refresh([head])
                    fresh = False
                    continue
                state: State | None = head.state
                if state is None:
                    raise NotFound(f"there is no run {run_id!r}")
                if holds(state):
                    return state
                if head.fault is not None:
                    raise type(head.fault)(*head.fault.args)
                await woken.next().wait()
        finally:
            head.listeners.remove(listener)
            self.unpin(head)

    async def decide(self, run_id: str, command: Command[T]) -> T:
        """Decide one command on a run, as anyone may, with no lease."""
        return await self.transact(lambda change: command.decide(change.run(run_id)))

    @trio.lowlevel.enable_ki_protection
    async def transact(
        self,
        decide: Callable[[Change], T],
        lease: tuple[str, Fence, int] | None = None,
        *,
        even_if_empty: bool = False,
    ) -> T:
        """Commit what `decide` drafts, whole or not at all, and give what it returned.

        Once the commit is on its way this cannot be cancelled. Raises `Fenced` if the lease is lost.
        """
        heads: dict[str, Head] = {}
        # A holder of the lease goes by what it has. Anyone else's refusal must rest on a fresh read.
        checked = lease is not None and lease[1] is not Fence.TAKE

        def read(log: str) -> Any:
            head = heads.get(log)
            if head is None:
                head = heads[log] = self.pin(log)
            if head.read < head.heard or head.ticket is not None:
                raise NotAtHand
            return head.state

        try:
            while True:
                change = Change(read, self.now())
                try:
                    result = decide(change)
                except NotAtHand:
                    await self._prepare(list(heads.values()))
                    continue
                except ActorsError:
                    if checked or not heads:
                        raise
                else:
                    if even_if_empty or any(
                        draft.events or draft.deleted for draft in change.drafts.values()
                    ):
                        if await self._commit(change, heads, lease):
                            return result
                    elif checked or not heads:
                        return result
                await self.refresh(list(heads.values()))
                checked = True
        finally:
            for head in heads.values():
                self.unpin(head)

    async def _prepare(self, heads: list[Head]) -> None:
        for head in heads:
            if head.ticket is not None:
                await head.ticket.wait()
        if stale := [head for head in heads if head.stale]:
            await self.refresh(stale)

    async def _commit(
        self, change: Change, heads: dict[str, Head], lease: tuple[str, Fence, int] | None
    ) -> bool:
        drafts = list(change.drafts.values())
        appends = [append_of(draft) for draft in drafts]
        for append in appends:
            if lease is not None and append.log == lease[0]:
                if lease[1] is not Fence.TAKE or (append.expected == 0 and append.run and append.run.need):
                    append.fence, append.token = lease[1], lease[2]
            elif append.log in change.vacant:
                append.fence = Fence.VACANT
            if append.log not in heads:
                heads[append.log] = self.pin(append.log)
        mine = [heads[draft.log] for draft in drafts]
        ticket = Ticket(Commit(next(self._ids), appends), lambda ticket: self._settled(ticket, drafts, mine))
        for head in mine:
            head.ticket = ticket
        await self.writer.submit(ticket)
        outcome = ticket.outcome
        if outcome is Outcome.FENCED:
            raise Fenced
        if isinstance(outcome, JournalError):
            raise JournalError(*outcome.args) from outcome.__cause__
        return outcome is Outcome.COMMITTED

    def _settled(self, ticket: Ticket, drafts: list[Draft[Any]], heads: list[Head]) -> None:
        for head in heads:
            head.ticket = None
        if ticket.outcome is not Outcome.COMMITTED:
            if isinstance(ticket.outcome, JournalError):
                # It may have been stored all the same.
                self.invalidate([head.log for head in heads])
                self.on_doubt()
            return
        for draft, head, append in zip(drafts, heads, ticket.commit.appends, strict=True):
            if draft.deleted:
                head.state = None
            elif not draft.events:
                continue
            elif head.state is None or head.state.next_seq < draft.state.next_seq:
                head.state, head.fault = draft.state, None
                if draft.before is None:
                    head.read = max(head.read, 1)
            if append.run is not None:
                self.on_commit(draft, append)
                if append.opened:
                    self.records.fire()
            head.notify()
        self.grown.fire()

    async def flush(self) -> None:
        """Return once every commit that is on its way has been settled."""
        await self.transact(lambda change: None, even_if_empty=True)


def _folded(step: Callable[[Any, Event], Any], state: Any, event: Event) -> Any:
    try:
        return step(state, event)
    except DamagedLog:
        raise
    except Exception as error:
        raise DamagedLog(f"run {event.run_id}: event {event.seq} cannot be folded: {error!r:.200}") from error
