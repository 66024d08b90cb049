"""The journal writer: the actor that stores many runs' commits in one transaction."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

import trio
from trio.lowlevel import Abort, Task

from .._core.errors import JournalError
from .._core.limits import Limits
from .._core.rows import COMMITTED, Commit, Outcome
from .._define.journal import Connection, ImmediateConnection

logger = logging.getLogger("actors")
CLOSED = "the runtime is closed"


def _cannot_abort(_: object) -> Abort:
    return Abort.FAILED


class Ticket:
    """A commit on its way. `settled` is called by the writer, before any task that waits is woken."""

    __slots__ = ("_tasks", "commit", "outcome", "settled")

    def __init__(self, commit: Commit, settled: Callable[[Outcome | JournalError], None]) -> None:
        self.commit = commit
        self.settled = settled
        self.outcome: Outcome | JournalError | None = None
        self._tasks: list[Task] = []

    def settle(self, outcome: Outcome | JournalError) -> None:
        self.outcome = outcome
        self.settled(outcome)
        for task in self._tasks:
            trio.lowlevel.reschedule(task)

    async def wait(self) -> None:
        """This cannot be cancelled, so that whoever commits always learns the outcome. The writer bounds it."""
        if self.outcome is None:
            self._tasks.append(trio.lowlevel.current_task())
            await trio.lowlevel.wait_task_rescheduled(_cannot_abort)


class Writer:
    def __init__(self, connection: Connection, limits: Limits) -> None:
        self._connection = connection
        self._limits = limits
        #: A connection that commits in the caller's task, and so needs no writer.
        self.immediate = connection if isinstance(connection, ImmediateConnection) else None
        self._send, self._receive = trio.open_memory_channel[Ticket](limits.mailbox)

    async def submit(self, ticket: Ticket) -> Outcome | JournalError:
        """The ticket's outcome. If this is cancelled, nothing was stored."""
        try:
            try:
                self._send.send_nowait(ticket)
            except trio.WouldBlock:
                await self._send.send(ticket)
        except trio.BrokenResourceError:
            ticket.settle(JournalError(CLOSED))
        except BaseException:
            ticket.settle(JournalError("the commit was cancelled"))
            raise
        await ticket.wait()
        assert ticket.outcome is not None
        return ticket.outcome

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        group: list[Ticket] = []
        try:
            while True:
                group = [await self._receive.receive()]
                self._drain(group, 2 * self._limits.mailbox)
                outcomes = await self._store([ticket.commit for ticket in group])
                for ticket, outcome in zip(group, outcomes, strict=True):
                    ticket.settle(outcome)
        finally:
            self.immediate = None
            self._drain(group, None)
            self._receive.close()
            for ticket in group:
                if ticket.outcome is None:
                    ticket.settle(JournalError(CLOSED))

    def _drain(self, group: list[Ticket], most: int | None) -> None:
        try:
            while most is None or len(group) < most:
                group.append(self._receive.receive_nowait())
        except trio.WouldBlock:
            pass

    async def _store(self, commits: list[Commit]) -> Sequence[Outcome | JournalError]:
        try:
            with trio.move_on_after(self._limits.journal_timeout):
                return await self._connection.append(commits)
            error = JournalError("the journal did not answer in time (Limits.journal_timeout)")
        except JournalError as failure:
            error = failure
        except Exception as failure:
            logger.exception("the journal failed")
            error = JournalError(f"the journal failed with {type(failure).__name__}")
        stored = await self._look_up(commits)
        return [COMMITTED if commit.id in stored else error for commit in commits]

    async def _look_up(self, commits: list[Commit]) -> set[int]:
        """The commits that were stored although the reply was lost."""
        starts: dict[str, int] = {}
        for append in (append for commit in commits for append in commit.appends if append.events):
            starts[append.log] = min(append.expected, starts.get(append.log, append.expected))
        with trio.move_on_after(self._limits.journal_timeout):
            try:
                return {
                    row.commit_id for rows in (await self._connection.read(starts)).values() for row in rows
                }
            except Exception:
                logger.debug("a failed commit could not be looked up", exc_info=True)
        return set()
