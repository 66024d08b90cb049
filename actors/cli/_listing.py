"""Printing a list a page at a time, so that one of any length fits in memory."""

from __future__ import annotations

import contextlib
import json
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import TypeVar

import actors

from .._pages import pages
from ._terminal import out, out_lines
from ._values import count, metadata_option

T = TypeVar("T")

_PAGE_SIZE = 1000


def list_options(parser: ArgumentParser) -> None:
    parser.add_argument("--text", metavar="WORDS", help="only those that hold each of these words")
    parser.add_argument("--agent", help="only those of this agent")
    parser.add_argument("--session", help="only those of this session")
    metadata_option(parser, help="only those with this text")
    parser.add_argument("--limit", metavar="N", type=count, help="only the first N (default: all)")
    parser.add_argument("--json", action="store_true", help="print a JSON array")


def listed(
    args: Namespace, fetch: Callable[..., Awaitable[actors.Page[T]]]
) -> contextlib.aclosing[AsyncGenerator[list[T], None]]:
    """The pages that the options of `list_options` ask for. There is at least one."""

    async def limited() -> AsyncGenerator[list[T], None]:
        filters = {"text": args.text, "agent": args.agent, "session": args.session}
        left = args.limit
        source = pages(fetch, **filters, metadata=dict(args.metadata), limit=_PAGE_SIZE)
        async with contextlib.aclosing(source):
            async for page in source:
                yield page[:left]
                if left is not None and (left := left - len(page)) <= 0:
                    return

    return contextlib.aclosing(limited())


async def print_list(
    args: Namespace,
    fetch: Callable[..., Awaitable[actors.Page[T]]],
    to_json: Callable[[T], object],
    to_lines: Callable[[T, int], Iterable[str]],
) -> int:
    """`to_lines` is given each item with its place in the list. Gives how many there were."""
    shown = 0
    async with listed(args, fetch) as source:
        async for page in source:
            items = enumerate(page, shown)
            if args.json:
                out_lines(f"{',' if at else '['}{json.dumps(to_json(item))}" for at, item in items)
            else:
                out_lines(line for at, item in items for line in to_lines(item, at))
            shown += len(page)
    if args.json:
        out("]" if shown else "[]")
    return shown
