"""--notify, for the commands that open records."""

from __future__ import annotations

import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeAlias

import anyio
from anyio.abc import TaskStatus

import actors
from actors.notify import Receiver, announcing

from ..notify._announcing import checked_base_url
from ._exits import UsageError

#: Begins to send notices. It takes the link of the inbox, if the command serves one.
BeginNotices: TypeAlias = Callable[[str | None], Awaitable[None]]


def notify_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--notify",
        metavar="URL",
        action="append",
        default=[],
        help="tell a webhook, or chat, mail or push through Apprise, of what waits (default: $ACTORS_NOTIFY)",
    )
    parser.add_argument(
        "--notify-arguments", action="store_true", help="put a call's arguments in its notices"
    )
    parser.add_argument(
        "--inbox-url", metavar="URL", help="where people reach the inbox, for a notice's link"
    )


class Notifier:
    """What the options ask for. They are checked as it is made, which is before a journal is."""

    def __init__(self, args: Namespace) -> None:
        urls = args.notify or os.environ.get("ACTORS_NOTIFY", "").split()
        if not urls and (args.notify_arguments or args.inbox_url is not None):
            raise UsageError("--notify-arguments and --inbox-url need --notify URL")
        self._receivers: dict[str, Receiver] = {}
        for number, url in enumerate(dict.fromkeys(urls), 1):
            try:
                receiver = Receiver(url, arguments=args.notify_arguments)
            except (ValueError, ImportError) as error:
                raise UsageError(f"--notify{f' number {number}' if urls[1:] else ''}: {error}") from None
            if self._receivers.setdefault(receiver.name, receiver) is not receiver:
                raise UsageError(f"--notify number {number} differs from another only in its password")
        try:
            self._base_url = None if args.inbox_url is None else checked_base_url(args.inbox_url)
        except ValueError as error:
            raise UsageError(f"--inbox-url: {error}") from None

    @contextlib.asynccontextmanager
    async def ready(self, runtime: actors.Runtime) -> AsyncIterator[BeginNotices]:
        """Notices are sent from the call of the function that this gives, until the block ends."""
        left = anyio.Event()

        async def announce(base_url: str | None, task_status: TaskStatus[None]) -> None:
            async with announcing(runtime, self._receivers.values(), base_url=base_url):
                task_status.started()
                await left.wait()

        async def begin(inbox_link: str | None) -> None:
            if self._receivers:
                # The link that a server prints may have its token after the question mark.
                await group.start(announce, self._base_url or (inbox_link and inbox_link.partition("?")[0]))

        async with anyio.create_task_group() as group:
            yield begin
            left.set()
