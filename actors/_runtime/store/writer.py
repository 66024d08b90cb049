"""The journal writer. A sync to disk takes as long for a hundred commits as for one, so commits travel in groups."""

from __future__ import annotations

import bisect
import logging
from collections.abc import Sequence
from typing import NamedTuple

import trio

from ..._core.data.counts import COMMIT_BOUNDS, Histogram, histogram
from ..._core.data.errors import JournalError
from ..._core.data.limits import Limits
from ..._core.format.rows import COMMITTED, Commit, Outcome
from ..._define.journal import Connection
from ..channels import ReplyChannel, send, waiting_in

logger = logging.getLogger("actors")
CLOSED = "the runtime is closed"
# A group takes no further commit once it holds so much, since every other writer waits while it is stored.
GROUP_BYTES = 8 * 1024 * 1024


class _Request(NamedTuple):
    commit: Commit
    reply: ReplyChannel[Outcome | JournalError]


def _size(commit: Commit) -> int:
    size = 0
    for append in commit.appends:
        for _, data in append.events:
            size += len(data)
        for wait in append.opened:
            size += len(wait.data)
        for decision in append.decided:
            size += len(decision.data)
    return size


class Writer:
    """The actor through which every commit of a runtime goes.

    It owns the connection's appends. It receives commits, stores all that have queued as one group, and sends
    each its outcome. When a reply is lost it looks the commits up, so that a stored one is not reported as failed.
    """

    def __init__(self, connection: Connection, limits: Limits) -> None:
        self._connection = connection
        self._limits = limits
        self._address, self._mailbox = trio.open_memory_channel[_Request](limits.mailbox)
        self._timed, self._seconds = [0] * len(COMMIT_BOUNDS), 0.0

    def latency(self) -> Histogram:
        """For each commit so far, how long the journal took over its group."""
        return histogram(COMMIT_BOUNDS, self._timed, self._seconds)

    async def submit(self, commit: Commit) -> ReplyChannel[Outcome | JournalError]:
        """Queue a commit. If this is cancelled, nothing is stored."""
        reply: ReplyChannel[Outcome | JournalError] = ReplyChannel()
        try:
            await send(self._address, _Request(commit, reply))
        except trio.BrokenResourceError:
            reply.send(JournalError(CLOSED))
        return reply

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        group: list[_Request] = []
        try:
            while True:
                group = [await self._mailbox.receive()]
                size = _size(group[0].commit)
                while size < GROUP_BYTES and (more := waiting_in(self._mailbox, most=1)):
                    group += more
                    size += _size(more[0].commit)
                    if len(group) >= 2 * self._limits.mailbox:
                        break
                began = trio.current_time()
                outcomes = await self._store([request.commit for request in group])
                seconds = trio.current_time() - began
                self._timed[bisect.bisect_left(COMMIT_BOUNDS, seconds)] += len(group)
                self._seconds += seconds * len(group)
                for request, outcome in zip(group, outcomes, strict=True):
                    request.reply.send(outcome)
                group = []
        finally:
            for request in (*group, *waiting_in(self._mailbox)):
                request.reply.send(JournalError(CLOSED))
            self._mailbox.close()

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
