"""Pages and counts that hold only what the caller may read.

The journal cannot ask `authorize`, so its pages hold items that must stay hidden. A reply is therefore filled from as
many of them as it takes, up to a limit. If that comes first, the reply is short or empty and its cursor goes on.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import pydantic

import actors

from .._views import JsonObject
from ._reading import Query

T = TypeVar("T")

# How many of the journal's pages one request may go through in search of something visible.
_MOST_FETCHES = 30
#: The runtime decodes a page in one go, so a long one is fetched in parts.
FETCH = 100


class Filters(Query):
    text: str | None = None
    """Words that must all occur, in any case."""
    agent: str | None = None
    session: str | None = None
    metadata: pydantic.Json[dict[str, Any]] | None = None
    """A JSON object. Keeps runs whose metadata has each of its keys with that value."""

    def options(self) -> dict[str, Any]:
        """The filters, under the names that the runtime's method has for them too. An empty list is none."""
        return {
            name: None if value == [] else value for name, value in self if name not in Paging.model_fields
        }


class Continuing(Query):
    after: str | None = None
    """The `cursor` of the previous reply."""


class Paging(Continuing):
    limit: int = pydantic.Field(100, ge=1, le=1000)


async def visible_page(
    fetch: Callable[..., Awaitable[actors.Page[T]]],
    show: Callable[[T], Awaitable[JsonObject | None]],
    query: Paging,
) -> JsonObject:
    """`show` gives None for an item that is to be left out.

    A full page's cursor is the place of its last item, and is given only if a visible one follows. Otherwise a
    search would tell a caller that a hidden run holds its words.
    """
    items: list[JsonObject] = []
    cursor, size = query.after, min(query.limit, FETCH)
    for _ in range(_MOST_FETCHES):
        page, room = await fetch(limit=size, after=cursor), query.limit - len(items)
        found, used = await _first_visible(page, show, room)
        if used < len(page):
            # Only a page has a cursor, so it is fetched again, up to the last item that there is room for.
            size = used
            continue
        items += found
        if (cursor := page.cursor) is None:
            break
        if len(found) == room:
            cursor = cursor if await _may_have_more(fetch, show, cursor) else None
            break
        size = FETCH if len(found) < len(page) else min(room - len(found), FETCH)
    return {"items": iter(items), "cursor": cursor}


async def _first_visible(
    page: actors.Page[T], show: Callable[[T], Awaitable[JsonObject | None]], most: int
) -> tuple[list[JsonObject], int]:
    """Also gives how many of the page's items it went through."""
    found = []
    for used, one in enumerate(page, 1):
        if (shown := await show(one)) is not None:
            found.append(shown)
            if len(found) == most:
                return found, used
    return found, len(page)


async def _may_have_more(
    fetch: Callable[..., Awaitable[actors.Page[T]]],
    show: Callable[[T], Awaitable[JsonObject | None]],
    after: str | None,
) -> bool:
    for size in [1, *[FETCH] * _MOST_FETCHES]:
        page = await fetch(limit=size, after=after)
        if (await _first_visible(page, show, 1))[0]:
            return True
        if (after := page.cursor) is None:
            return False
    return True


async def visible_count(
    fetch: Callable[..., Awaitable[actors.Page[T]]], counts: Callable[[T], Awaitable[bool]], query: Continuing
) -> JsonObject:
    count, cursor = 0, query.after
    for _ in range(_MOST_FETCHES):
        page = await fetch(limit=FETCH, after=cursor)
        count += sum([await counts(one) for one in page])
        if (cursor := page.cursor) is None:
            break
    return {"count": count, "cursor": cursor}
