"""Which runs a command stays with: its own, its session's background calls, and the runs that outcomes start."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import actors
from actors.messages import BackgroundResult

from .._pages import every


class FollowedRun(NamedTuple):
    run: actors.Run[Any]
    #: How many of its events are old.
    since: int
    in_background: bool


class FollowedRuns:
    """It takes in only runs of the named `agents`, since the command has the code of no others."""

    def __init__(self, agents: Collection[str]) -> None:
        self._agents = agents
        self._session = self._own = ""
        #: The runs that have joined, or never will.
        self._passed: set[str] = set()
        #: Those that are not made the runtime's own. They join since the command's run may queue behind them.
        self._only_watched: set[str] = set()
        self._old: dict[str, int] = {}
        #: The ids of the runs that have joined, in the order in which they were made.
        self.ids: list[str] = []

    async def note_old(self, runtime: actors.Runtime, session: str, *, leaves_waiting: bool) -> None:
        """Note what is old, before the command sets anything going.

        With `leaves_waiting`, the runs that already wait for a person are left alone.
        """
        for summary in await every(runtime.runs, session=session):
            if summary.status.is_terminal:
                self._passed.add(summary.run_id)
            else:
                self._old[summary.run_id] = (await (await runtime.get(summary.run_id)).state()).next_seq
        for record in await every(runtime.pending, session=session) if leaves_waiting else ():
            if record.kind == "timer":
                continue
            path = record.run_id.split("~")
            below = await runtime.get("~".join(path[:2]))
            if (await below.state(0)).in_background:
                self._passed.add(below.id)
            else:
                self._only_watched.add(path[0])

    async def include(self, run: actors.Run[Any], since: int) -> None:
        """Name the command's own run."""
        self._session, self._own, self._old[run.id] = (await run.summary()).session_id, run.id, since
        self._passed.discard(run.id)

    async def newcomers(self, runtime: actors.Runtime) -> list[FollowedRun]:
        """Those that have joined since the last call. They are made the runtime's own."""
        found = []
        for summary in await every(runtime.runs, session=self._session):
            if summary.run_id in self._passed:
                continue
            self._passed.add(summary.run_id)
            run = await runtime.get(summary.run_id)
            first = await run.state(0)
            if run.id != self._own:
                if summary.agent not in self._agents or not (
                    first.in_background or _was_started_by_outcome(first)
                ):
                    continue
                if run.id not in self._only_watched:
                    await run.resume()
            self.ids.append(run.id)
            found.append(FollowedRun(run, self._old.get(run.id, 0), first.in_background))
        return found


def _was_started_by_outcome(state: actors.RunState[Any]) -> bool:
    return any(isinstance(part, BackgroundResult) for one in state.messages for part in one.content)
