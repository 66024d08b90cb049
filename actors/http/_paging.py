"""Pages that hold only what the caller may read."""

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
# The runtime decodes a page in one go, so a long one is fetched in parts.
_FETCH = 100


class Listing(Query):
    session: str | None = None
    metadata: pydantic.Json[dict[str, Any]] | None = None
    """A JSON object. Keeps runs whose metadata has each of its keys with that value."""
    limit: int = pydantic.Field(100, ge=1, le=1000)
    after: str | None = None
    """The `cursor` of the previous page."""


async def visible_page(
    fetch: Callable[..., Awaitable[actors.Page[T]]],
    show: Callable[[T], Awaitable[JsonObject | None]],
    query: Listing,
) -> JsonObject:
    """`show` gives None for an item that is to be left out."""
    items: list[JsonObject] = []
    cursor = query.after
    for _ in range(_MOST_FETCHES):
        limit = min(query.limit - len(items), _FETCH)
        page = await fetch(session=query.session, metadata=query.metadata, limit=limit, after=cursor)
        items += [shown for one in page if (shown := await show(one)) is not None]
        cursor = page.cursor
        if cursor is None or len(items) == query.limit:
            break
    return {"items": iter(items), "cursor": cursor}
