"""What the runtime asks of a journal. A journal stores rows; it never reads an event's data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from .._core.fold.need import Need
from .._core.format.audit_rows import AuditFilter, AuditPlace, AuditRow
from .._core.format.rows import Commit, Due, EventRow, Figures, Filter, Lease, Outcome, RunRow, WaitRow


class Journal(ABC):
    """A place where runs are stored. Any number of runtimes may be connected to it at once."""

    @abstractmethod
    def connect(self, *, lease: float) -> AbstractAsyncContextManager[Connection]:
        """Open one runtime's connection, or raise `JournalError` and leave the store untouched.

        The connection is alive for `lease` seconds after each `heartbeat`, each `claim` that finds a
        run and each append that takes or holds a lease. It is dead once it is closed.
        """


class Connection(ABC):
    """One runtime's view of a journal, and its identity as a holder of leases.

    Many tasks may call it at once. A method that fails raises `JournalError`. One that is cancelled or
    fails takes effect whole or not at all, and before any call that is made after it.

    A read shows nothing that a crash or a failover could take back. It hides nothing that an earlier append of
    this connection was judged by: after a conflict it shows the commit that won, or it fails.

    Where a method takes `limit`, it gives that many rows at most. Where it is given `size`, its rows also
    end with the one that brings their `data` to that many bytes.
    """

    @abstractmethod
    def now(self) -> float:
        """The journal's time, in Unix seconds. Deadlines and leases are measured by it."""

    @abstractmethod
    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        """Judge each commit in order, and store those that pass, durably, before returning."""

    @abstractmethod
    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        """Each log's events from the given `seq` on, all as of one moment. An unknown log has none.

        `limit` and `size` hold for each log by itself.
        """

    @abstractmethod
    async def snapshot(self, log: str) -> bytes | None:
        """The latest `Append.snapshot` of a log. It is only a cache, so None is always a safe answer."""

    @abstractmethod
    async def feed(
        self, after: int, limit: int, size: int | None = None, kinds: Collection[str] | None = None
    ) -> Sequence[EventRow]:
        """Events of all logs past the position `after`. No later commit is ever placed before them.

        Given `kinds`, an event of any other kind comes with empty `data`.
        """

    @abstractmethod
    async def position(self) -> int:
        """The last position that was used, or 0."""

    @abstractmethod
    async def reuses(self, run_id: str) -> int:
        """The highest `Append.retire` with which a log of that name was deleted, or 0."""

    @abstractmethod
    async def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        """Index entries in the order in which the runs were made, each with the number to pass as `after`."""

    @abstractmethod
    async def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, WaitRow]]:
        """Waiting records past the position `after`, in order, each with its position.

        That is the position of the event `seq` of the row with which a record was first stored or, with
        `where.by_change`, of the row that it has now.
        """

    @abstractmethod
    async def count_waiting(self, where: Filter, kinds: Collection[str] | None) -> int:
        """How many records `waiting` would give in all."""

    @abstractmethod
    async def audit(
        self, where: AuditFilter, after: AuditPlace | None, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, AuditRow]]:
        """Decisions, each with the position of its event, in the order of `at` and then of that position.

        `after` is those two of the last decision that is not wanted.
        """

    @abstractmethod
    async def figures(self) -> Figures:
        """Its cost must not grow with the runs that have ended."""

    async def scrub(self) -> None:  # noqa: B027
        """Overwrite what the store's files still hold of deleted logs, if this journal can.

        It follows a deletion that has been stored, so it logs a failure and does not raise.
        """

    @abstractmethod
    async def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        """Take the leases of the oldest runs with that need which no live connection holds.

        Each gets a token one above its last. This connection's own leases are never returned.
        """

    @abstractmethod
    async def release(self, keep: Collection[str]) -> None:
        """Give up all of this connection's leases but those of the runs in `keep`."""

    @abstractmethod
    async def heartbeat(self) -> None:
        """Stay alive."""

    @abstractmethod
    async def due(self, limit: int) -> Due:
        """The logs whose deadline has passed, earliest first.

        `next_at` is the earliest of the deadlines still ahead, and of the times ahead at which another
        connection would die unless it is heard from.
        """

    @abstractmethod
    async def changes(self) -> Collection[str] | None:
        """Wait until another connection commits, gives up a lease or is seen to die.

        Returns the logs that others have appended to since the last call, or since connecting; None if
        that is not known. Only one task calls this at a time.
        """
