"""Reading a list such as `runtime.runs` or `runtime.pending` to its end, one page after another."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import actors

T = TypeVar("T")


async def pages(
    fetch: Callable[..., Awaitable[actors.Page[T]]], **options: Any
) -> AsyncGenerator[list[T], None]:
    """Each page of `fetch(**options)`, which is fetched only when it is asked for."""
    after = None
    while True:
        page = await fetch(**options, after=after)
        yield page
        if (after := page.cursor) is None:
            return


async def every(fetch: Callable[..., Awaitable[actors.Page[T]]], **options: Any) -> list[T]:
    """The items of all the pages of `fetch(**options)`."""
    return [item async for page in pages(fetch, **options) for item in page]
