"""A thread's background calls, as an AG-UI client is told of them.

A client may send nothing new while an interrupt is open. So the waits of a background call, which must not hold
up the conversation, go out in an event of their own. They have the shape of interrupts, and are resumed like them.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any

import anyio
from ag_ui import core as ui

import actors
from actors.records import Record

from .._pages import pages
from .._views import JsonObject
from ._access import Caller
from ._agui_interrupts import interrupt_of
from ._agui_transcript import call_id, dump

_FOR_PEOPLE = ("approval", "input", "deferred", "in_doubt")
_RECORDS_AT_ONCE = 16
_GATE_SECONDS = 2.0


class ThreadWaits:
    """What a thread waits on, divided between its conversation and its background calls."""

    def __init__(self, caller: Caller, thread: str) -> None:
        self._caller = caller
        self._thread = thread
        #: For each run that is directly below one of the thread's, its handle if it is a background call.
        self._calls: dict[str, actors.Run[Any] | None] = {}
        self._guarded: dict[str, bool] = {}
        self._announced: tuple[list[str], list[object]] = ([], [])

    async def turns(self, runs: Sequence[actors.RunSummary]) -> list[actors.RunSummary]:
        """Those of the session's runs that make up the conversation."""
        return [run for run in runs if run.parent_id is None and not await self._is_guarded(run.run_id)]

    async def _is_guarded(self, run_id: str) -> bool:
        """A guarded call shares only its session's grants."""
        if run_id not in self._guarded:
            self._guarded[run_id] = (await (await self._caller.run(run_id)).state(0)).is_guarded
        return self._guarded[run_id]

    async def call_of(self, run_id: str) -> actors.Run[Any] | None:
        """The background call that a run is, or works for."""
        top, *below = run_id.split("~")
        if not below:
            return None
        if (name := f"{top}~{below[0]}") not in self._calls:
            run = await self._caller.run(name)
            self._calls[name] = run if (await run.state(0)).in_background else None
        return self._calls[name]

    async def records(self, *, in_background: bool = False) -> AsyncGenerator[Record, None]:
        """Those that wait for a person. A timer is not among them."""
        listed = pages(
            self._caller.runtime.pending, session=self._thread, kind=_FOR_PEOPLE, limit=_RECORDS_AT_ONCE
        )
        async with contextlib.aclosing(listed):
            async for page in listed:
                for record in page:
                    if await self._caller.run_of(record) is None or await self._is_guarded(record.run_id):
                        continue
                    if (await self.call_of(record.run_id) is not None) == in_background:
                        yield record

    async def live_calls(self, runs: Sequence[actors.RunSummary]) -> list[actors.Run[Any]]:
        """The background calls among `runs` that have not ended."""
        live = [run.run_id for run in runs if run.run_id.count("~") == 1 and not run.status.is_terminal]
        return [call for name in live if (call := await self.call_of(name)) is not None]

    async def news(self, calls: Sequence[actors.Run[Any]]) -> JsonObject | None:
        """The event that lists these calls and their waits, unless it would say the same as the last."""
        # A call that was made a moment ago may be about to ask for approval, which is its second event.
        with anyio.move_on_after(_GATE_SECONDS):
            for call in calls:
                await anext(call.events(0), None)
        waits = [_version(one) async for one in self.records(in_background=True)] if calls else []
        if (now := ([call.id for call in calls], waits)) == self._announced:
            return None
        self._announced = now
        value = {
            "calls": [{"runId": call.id, "toolCallId": call_id(call.id, "")} for call in calls],
            "interrupts": (
                await interrupt_of(self._caller, one) async for one in self.records(in_background=True)
            ),
        }
        return dump(ui.CustomEvent(name="actors.background", value=None)) | {"value": value}


def _version(record: Record) -> object:
    """Votes and escalations leave the revision alone."""
    return record.id, record.revision, record.metadata.get("votes"), record.metadata.get("escalated_at")
