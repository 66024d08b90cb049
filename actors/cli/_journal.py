"""The journal that a command works on, and commands that name it again."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from argparse import Namespace
from collections.abc import AsyncIterator
from typing import TypeVar

import actors
from actors.abc import Journal

from ._exits import UsageError

T = TypeVar("T")

_PASSWORD = re.compile(r"(://[^/:@]*:)[^/]*(?=@)|([?&]password=)[^&]*")


def journal_name(args: Namespace) -> str:
    name: str | None = args.journal
    return (os.environ.get("ACTORS_JOURNAL") or "actors.db") if name is None else name


def journal_of(args: Namespace, *, create: bool = False) -> Journal:
    try:
        return actors.journals.locate(journal_name(args), create=create)
    except actors.JournalError as error:
        raise UsageError(error) from None


@contextlib.asynccontextmanager
async def opened(opening: contextlib.AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """A journal that cannot be opened is bad input. One that fails later is not."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            value = await stack.enter_async_context(opening)
        except actors.JournalError as error:
            raise UsageError(error) from None
        yield value


def recording(args: Namespace) -> contextlib.AbstractAsyncContextManager[actors.Runtime]:
    """A runtime that reads and records, but runs nothing, on a journal that exists."""
    return opened(actors.open_runtime(journal_of(args), claim="none"))


def command_line(args: Namespace, *words: str) -> str:
    """A command to paste, on the same journal. A password in a URL is left out."""
    journal = () if args.journal is None else ("--journal", args.journal)
    return shlex.join(_PASSWORD.sub(r"\1\2PASSWORD", word) for word in ("actors", *words, *journal))
