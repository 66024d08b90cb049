"""The routes that stream events."""

from __future__ import annotations

import pydantic
from starlette.responses import Response

import actors
from actors.events import Event
from actors.messages import TextReset

from .. import _views
from ._access import Caller
from ._operations import operation
from ._reading import Name, Query
from ._sse import EventStream, Writer


class Following(Query):
    after: str | None = None
    """An earlier event's SSE `id`, or its `seq`. The header `Last-Event-ID` overrides it."""
    live: bool = False
    """Adds text, reasoning and progress as they are written."""


class Feed(Query):
    after: str | None = None
    """An earlier event's SSE `id`, or `now`. The header `Last-Event-ID` overrides it."""
    kind: list[str] = pydantic.Field(default_factory=list)
    """The kinds of event to keep."""
    session: Name | None = None
    """Keeps one session's runs, with its background calls and the runs that their outcomes start."""


def _after(caller: Caller, asked: str | None) -> str | None:
    return caller.request.headers.get("last-event-id") or asked


@operation("GET /runs/{run_id}/events", "read", "Event", streams=True)
async def follow_run(caller: Caller, run_id: str, query: Following) -> EventStream | Response:
    """Stream a run's events, stored and to come. Past its last the reply is 204, which stops an EventSource."""
    run, after = await caller.run(run_id), _after(caller, query.after)
    items = run.stream(after) if query.live else run.events(after)
    has_ended = after is not None and (await run.summary()).status.is_terminal
    if has_ended and await anext(run.events(after), None) is None:
        return Response(status_code=204)

    async def produce(writer: Writer) -> None:
        await writer.raw(b": open\n\n")
        if query.live and after is not None:  # an unfinished reply is about to be sent from its start
            await writer.data(_views.stream_item(TextReset()))
        async for item in items:
            await writer.data(_views.stream_item(item), items.cursor if isinstance(item, Event) else None)

    async def recheck() -> None:
        await caller.identify("read")
        await caller.require(await run.summary(), f"run {run_id!r}")

    return EventStream(produce, recheck)


@operation("GET /events", "read", "Event", streams=True)
async def follow_all(caller: Caller, query: Feed) -> EventStream:
    """Stream the events of every run that the caller may read, without end."""
    after = _after(caller, query.after)
    events = caller.runtime.events(
        await caller.runtime.latest() if after == "now" else after, query.kind or None, session=query.session
    )

    async def produce(writer: Writer) -> None:
        await writer.raw(b"id: %s\n\n" % events.cursor.encode())
        async for event in events:
            if await caller.run_of(event) is not None:
                await writer.data(actors.events.dump(event), events.cursor)

    return EventStream(produce, lambda: caller.identify("read"))


OPERATIONS = (follow_run, follow_all)
