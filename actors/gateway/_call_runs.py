"""Which run a call is: the one that the same call already has, or a new one.

MCP has no id that a client keeps when it sends a call again. So a call is known by a digest of its caller, server,
tool and arguments, and its runs are numbered: `mcp-DIGEST-1`, `mcp-DIGEST-2`. A call belongs to the latest of them
until that has ended and its result has been sent. All of this is read from the journal, so a restarted gateway, or a
second one, comes to the same id, and the journal lets only one of them make that run.

That a result was sent is stored before it is sent. If a client is waiting as the server answers, the mark is in the
stored result and costs no commit. Any other result gets a *receipt* when a client comes for it: an empty run,
named after its own. So a crash may lose a reply, but never takes an intended repeat for the first call.
"""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json

import attrs

import actors
from actors.events import Event, ToolPaused, ToolStarted

from ._replies import StoredReply, stored_in
from ._request import JsonObject

AGENT = "mcp-gateway"
_RECEIPTS = actors.Agent("mcp-gateway-receipts")

#: Seconds for which a server's answer that no client has had is kept for one, by the tool's effect. What is safe to
#: do again is kept only as long as a client may take to send it again, as it goes out of date.
_KEPT = {"write": 86_400.0, "idempotent": 600.0, "read": 60.0}


def digest(*parts: object) -> str:
    """As in JSON, `5.0` is `5`."""
    alike = json.loads(json.dumps(parts), parse_float=_number)
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:32]


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


@attrs.frozen
class CallRun:
    """A call's run, which may have yet to be made."""

    run_id: str
    metadata: JsonObject


@attrs.frozen
class CallRuns:
    """`window` is the seconds after a write's result in which the same write is a repeat."""

    _runtime: actors.Runtime
    _window: float

    async def find(self, key: str, effect: str, metadata: JsonObject) -> CallRun:
        """`key` is the call's digest. A new run gets `metadata`, and under `repeats` the run that it would repeat."""
        metadata = metadata | {"mcp_call": key}
        page = await self._runtime.runs(agent=AGENT, metadata={"mcp_call": key}, newest_first=True, limit=1)
        if not page:
            return CallRun(f"mcp-{key}-1", metadata)
        [last] = page
        if not last.status.is_terminal:
            return CallRun(last.run_id, last.metadata)
        run = await self._runtime.get(last.run_id)
        stored = next(map(stored_in, (await run.state()).results), None)
        sent_at = await self._sent_at(last, stored)
        if sent_at is None and _age(last.updated_at) < _KEPT["write" if stored is None else effect]:
            return CallRun(last.run_id, last.metadata)
        if effect == "write" and self._window and (sent_at is None or _age(sent_at) < self._window):
            # A repeat that was refused keeps the window open. Otherwise a third try would pass unasked.
            has_run = stored is not None or _has_reached_the_server(await run.history())
            if repeated := last.run_id if has_run else last.metadata.get("repeats"):
                metadata["repeats"] = repeated
        return CallRun(f"mcp-{key}-{int(last.run_id.rpartition('-')[2]) + 1}", metadata)

    async def _sent_at(self, run: actors.RunSummary, stored: StoredReply | None) -> datetime.datetime | None:
        if stored is not None and stored.sent:
            return run.updated_at
        with contextlib.suppress(actors.NotFound):
            return (await (await self._runtime.get(_receipt_id(run))).summary()).created_at
        return None

    async def mark_sent(self, call_run: CallRun) -> None:
        run = await (await self._runtime.get(call_run.run_id)).summary()
        await self._runtime.start_tools(_RECEIPTS, [], run_id=_receipt_id(run), owner=run.owner)


def _has_reached_the_server(history: list[Event]) -> bool:
    """An attempt that was paused is one that the server did not take."""
    kinds = [type(event) for event in history]
    return kinds.count(ToolStarted) > kinds.count(ToolPaused)


def _receipt_id(run: actors.RunSummary) -> str:
    """A run's id is used again once the run is deleted, and its identity is not."""
    return f"{run.run_id}-sent-{run.identity:x}"


def _age(moment: datetime.datetime) -> float:
    return (datetime.datetime.now(datetime.UTC) - moment).total_seconds()
