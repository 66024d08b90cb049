"""The routes for runs."""

from __future__ import annotations

import functools
from typing import Literal

import pydantic

import actors

from .. import _views
from .._views import JsonObject
from ._access import Caller
from ._operations import operation
from ._paging import Filters, Paging, visible_page
from ._reading import Body, Name, Object, Query


class Start(Body):
    agent: Name
    """The name of one of the runtime's agents."""
    prompt: str
    run_id: Name | None = None
    """With the id and prompt of an earlier run, that run is returned. It makes a retry safe."""
    session: Name | None = None
    metadata: Object = pydantic.Field(default_factory=dict)
    """The server sets its `started_by` to the caller's name."""
    if_busy: Literal["reject", "queue", "replace"] = "reject"


class Cancel(Body):
    reason: str | None = None


class Send(Body):
    text: str


class RunListing(Filters, Paging):
    status: list[actors.Status] = pydantic.Field(default_factory=list)
    newest_first: bool = False


class At(Query):
    at: int | None = None
    """The `seq` of an event. Gives the state just after it."""


@operation("POST /runs", "start", "Run", status=201)
async def start_run(caller: Caller, body: Start) -> JsonObject:
    """Start a run. It goes on whatever becomes of the request."""
    return await _views.run_state(await caller.start(**dict(body)))


@operation("GET /runs", "read", "RunPage")
async def list_runs(caller: Caller, query: RunListing) -> JsonObject:
    """List runs, oldest first."""

    async def show(run: actors.RunSummary) -> JsonObject | None:
        return _views.fields(run) if await caller.reads(run) else None

    return await visible_page(
        functools.partial(caller.runtime.runs, **await caller.narrowed(query.options())), show, query
    )


@operation("GET /runs/{run_id}", "read", "Run")
async def get_run(caller: Caller, run_id: str, query: At) -> JsonObject:
    """Get a run's state, now or at any of its events."""
    run = await caller.run(run_id)
    return await _views.run_state(run, await run.state(query.at))


@operation("GET /runs/{run_id}/history", "read", "History")
async def get_history(caller: Caller, run_id: str) -> JsonObject:
    """Get a run's events so far."""
    return {"items": map(actors.events.dump, await (await caller.run(run_id)).history())}


@operation("POST /runs/{run_id}/cancel", "cancel", "Run")
async def cancel_run(caller: Caller, run_id: str, body: Cancel) -> JsonObject:
    """Cancel a run and its sub-agents. The reply comes once it has ended."""
    run = await caller.run(run_id, "cancel")
    await run.cancel(body.reason, by=caller.by)
    return await _views.run_state(run)


@operation("POST /runs/{run_id}/send", "send", "Run", status=202)
async def send_to_run(caller: Caller, run_id: str, body: Send) -> JsonObject:
    """Add a message, which the model sees at the next step."""
    run = await caller.run(run_id, "send")
    await run.send(body.text)
    return await _views.run_state(run)


OPERATIONS = (start_run, list_runs, get_run, get_history, cancel_run, send_to_run)
