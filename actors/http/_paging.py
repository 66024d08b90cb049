"""Pages and counts that hold only what the caller may read."""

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
    """`show` gives None for an item that is to be left out."""
    items: list[JsonObject] = []
    cursor = query.after
    for _ in range(_MOST_FETCHES):
        page = await fetch(limit=min(query.limit - len(items), FETCH), after=cursor)
        items += [shown for one in page if (shown := await show(one)) is not None]
        if (cursor := page.cursor) is None or len(items) == query.limit:
            break
    return {"items": iter(items), "cursor": cursor}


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
