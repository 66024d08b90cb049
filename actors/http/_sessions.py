"""The routes for a session as a whole."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Literal

import actors

from .. import _views
from .._pages import every
from .._views import JsonObject
from ._access import Caller
from ._operations import operation
from ._reading import Body
from ._records import record_view


class Revoke(Body):
    key: str


@operation("GET /sessions/{session}", "read", "Session")
async def get_session(caller: Caller, session: str) -> JsonObject:
    """Get what outlives a session's runs: its grants, and the timers and background calls that have not ended."""
    async with _in_session(caller, session) as runs:
        timers = await every(caller.runtime.pending, session=session, kind="timer")
        return {
            "session_id": session,
            "grants": await _grants_of(caller, session),
            "timers": [await record_view(caller, one) for one in timers if await caller.run_of(one)],
            "background_calls": [shown for run in runs if (shown := await _background_call(caller, run))],
        }


async def _background_call(caller: Caller, run: actors.RunSummary) -> JsonObject | None:
    if run.parent_id is None or run.status.is_terminal:
        return None
    state = await (await caller.run(run.run_id)).state(0)
    return {**_views.fields(run), "tool": state.open_calls[0].name} if state.in_background else None


@operation("GET /sessions/{session}/messages", "read", "Conversation")
async def get_session_messages(caller: Caller, session: str) -> JsonObject:
    """Get a session's whole conversation."""
    async with _in_session(caller, session) as runs:
        messages = await caller.runtime.session_messages(session) if runs else []
        return {"items": map(actors.messages.dump, messages)}


@operation("GET /sessions/{session}/grants", "read", "Grants")
async def list_grants(caller: Caller, session: str) -> JsonObject:
    """List the approvals that a session remembers."""
    async with _in_session(caller, session):
        return {"items": await _grants_of(caller, session)}


@operation("POST /sessions/{session}/revoke", "revoke", "Grants")
async def revoke_grant(caller: Caller, session: str, body: Revoke) -> JsonObject:
    """Forget a grant, so that such calls ask again. Gives those that are left."""
    async with _in_session(caller, session, "revoke"):
        await caller.runtime.revoke(session, body.key)
        return {"items": await _grants_of(caller, session)}


@contextlib.asynccontextmanager
async def _in_session(
    caller: Caller, session: str, *actions: Literal["revoke"]
) -> AsyncIterator[list[actors.RunSummary]]:
    """What the block read goes out only if the session was not deleted meanwhile, and made again by another."""
    yield (runs := await caller.known_session(session, *actions))
    if runs and await caller.find(runs[0].run_id, runs[0].identity) is None:
        raise actors.NotFound(f"there is no session {session!r}")


async def _grants_of(caller: Caller, session: str) -> Iterator[JsonObject]:
    return map(_views.fields, await caller.runtime.grants(session))


OPERATIONS = (get_session, get_session_messages, list_grants, revoke_grant)
