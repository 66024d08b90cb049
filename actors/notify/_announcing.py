"""One task for each receiver, which sends it what the journal says that it has yet to hear.

No run waits for these tasks, and none of them for another. A task holds its receiver's cursor only while it sends.
So every worker may have one, and whichever gets there first does the sending.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable
from urllib.parse import urlsplit

import anyio

import actors
from actors.records import RecordChange

from ._notice import NotDelivered, notice_of
from ._receiver import Receiver

logger = logging.getLogger("actors")

#: In seconds: the pauses between attempts, how long one may take, and how long leaving the block may.
FIRST_PAUSE, LONGEST_PAUSE, SEND_TIMEOUT, LEAVE_TIMEOUT = 1.0, 60.0, 60.0, 10.0


@contextlib.asynccontextmanager
async def announcing(
    runtime: actors.Runtime,
    receivers: Iterable[Receiver | str] | Receiver | str,
    *,
    base_url: str | None = None,
) -> AsyncIterator[None]:
    """While the block lasts, tell each receiver of every record that begins to wait, escalates or ends.

    Each hears of a change at least once and in order, from the moment that it was first given to any such block on
    this journal. Leaving normally waits, for ten seconds at most, until what has happened is sent. Whatever is
    left then, or by an exception or a cancel, is sent by another worker or after the next start.

    Args:
        runtime: From `actors.open_runtime` or `actors.aio.open_runtime`.
        receivers: Each is a `Receiver`, or its URL.
        base_url: Where people reach the inbox. Without it a notice has the record's id in place of a link.
    """
    base_url = None if base_url is None else checked_base_url(base_url)
    tasks = [_Announcer(runtime, one, base_url) for one in await _distinct(receivers)]
    for task in tasks:
        await (await runtime.record_changes(task.receiver.name)).aclose()
    failure: Exception | None = None
    async with anyio.create_task_group() as group:
        for task in tasks:
            group.start_soon(task.run, name=f"announcing to {task.receiver.name}")
        try:
            yield
        except Exception as error:  # It is to come out as itself, and not in a group.
            failure = error
            group.cancel_scope.cancel()
        else:
            group.cancel_scope.deadline = anyio.current_time() + LEAVE_TIMEOUT
            for task in tasks:
                task.leave()
    if failure is not None:
        raise failure


def checked_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(one.isspace() for one in url):
        raise ValueError("the inbox's address is a URL such as https://example.com/agents")
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError("the inbox's address goes into every notice, so it takes no token, password, ? or #")
    return url.rstrip("/?#")


async def _distinct(given: Iterable[Receiver | str] | Receiver | str) -> list[Receiver]:
    receivers: dict[str, Receiver] = {}
    for one in [given] if isinstance(given, Receiver | str) else given:
        # Apprise takes a second to load.
        receiver = one if isinstance(one, Receiver) else await anyio.to_thread.run_sync(Receiver, one)
        if receivers.setdefault(receiver.name, receiver) is not receiver:
            raise ValueError(
                f"the receiver {receiver.name} is given twice: leave one out, or give each a name="
            )
    return list(receivers.values())


class _Announcer:
    def __init__(self, runtime: actors.Runtime, receiver: Receiver, base_url: str | None) -> None:
        self.receiver = receiver
        self._runtime = runtime
        self._base_url = base_url
        # A receiver that hangs takes no thread from the tools or from the other receivers.
        self._threads = anyio.CapacityLimiter(1)
        self._is_leaving = False
        self._resting = anyio.CancelScope()
        self._pause = 0.0

    def leave(self) -> None:
        """Send what has happened so far, and stop. A notice that is on its way is not cut off."""
        self._is_leaving = True
        self._resting.cancel()

    async def run(self) -> None:
        while True:
            is_last = self._is_leaving
            try:
                moment = await self._runtime.latest()
                await self._catch_up()
                if not self._is_leaving:
                    with anyio.CancelScope() as self._resting:
                        await anext(self._runtime.events(moment, RecordChange.EVENT_KINDS))
            except Exception as error:
                self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
                then = (
                    "It is kept for the next worker" if self._is_leaving else f"Next try in {self._pause:g} s"
                )
                logger.warning("%s was not notified (%s). %s", self.receiver.name, _cause(error), then)
                if self._is_leaving:
                    return
                with anyio.CancelScope() as self._resting:
                    await anyio.sleep(self._pause)
            if is_last:
                return

    async def _catch_up(self) -> None:
        changes = await self._runtime.record_changes(self.receiver.name)
        try:
            async for change in changes:
                if change.record.kind in self.receiver.kinds:
                    await self._send(change)
                    self._pause = 0
            self._pause = 0
        finally:
            # The journal's timeout is this shield's deadline.
            with anyio.CancelScope(shield=True):
                await changes.aclose()

    async def _send(self, change: RecordChange) -> None:
        def send() -> None:
            self.receiver._send(notice_of(change, self._base_url, with_arguments=self.receiver.arguments))

        try:
            with anyio.fail_after(SEND_TIMEOUT):
                await anyio.to_thread.run_sync(send, abandon_on_cancel=True, limiter=self._threads)
        except Exception as error:
            # A refusal may be of this one notice, or of all, as with a wrong secret. Nothing here can tell which,
            # so no notice is dropped, and the log names the one that holds up the rest.
            raise NotDelivered(f"{_cause(error)}, for the record {change.record.id!r}") from None


def _cause(error: Exception) -> str:
    """The text of any other error might quote the URL."""
    return str(error) if isinstance(error, NotDelivered | actors.ActorsError) else type(error).__name__
