"""Who is asking, and what they may see and do. Routes reach runs and records only through a `Caller`."""

from __future__ import annotations

import datetime
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeAlias

from starlette.requests import Request

import actors
from actors.events import Event
from actors.records import Record

from .._pacing import Pace
from .._pages import every
from .._views import JsonObject
from ._problems import Problem

Action: TypeAlias = Literal[
    "read",
    "start",
    "send",
    "cancel",
    "approve",
    "deny",
    "amend",
    "remember",
    "revoke",
    "answer",
    "dismiss",
    "resolve",
    "retry",
]
#: Gives the caller's name to allow the action, or None to refuse it. It may be async.
Authorize: TypeAlias = Callable[
    [Request, Action, actors.RunSummary | None], str | bool | Awaitable[str | bool | None] | None
]

_REMEMBERED_RUNS = 256


class Caller:
    """One request, and the runtime as that request may use it. A run that it may not read does not exist."""

    def __init__(self, runtime: actors.Runtime, authorize: Authorize, request: Request) -> None:
        self.runtime = runtime
        self.request = request
        #: Who it is. Decisions are recorded under this name.
        self.name: str | None = None
        self._authorize = authorize
        self._readable: dict[tuple[str, int], bool] = {}
        self._pace = Pace()

    async def _ask(self, action: Action, run: actors.RunSummary | None) -> str | bool | None:
        await self._pace.step()
        answer = self._authorize(self.request, action, run)
        if inspect.isawaitable(answer):
            answer = await answer
        if not isinstance(answer, str | bool | None):
            raise TypeError(f"authorize must return a name or None, not {type(answer).__name__}")
        return answer

    async def identify(self, action: Action) -> None:
        """Refuse a caller who may do this to no run at all. Earlier verdicts on runs are forgotten."""
        self._readable.clear()
        if answer := await self._ask(action, None):
            self.name = answer if isinstance(answer, str) else None
        elif action != "read" and await self._ask("read", None):
            raise _forbidden(action)
        else:
            raise Problem(401, "unauthorized", "this needs a token or a sign-in that the server accepts")

    async def reads(self, run: actors.RunSummary) -> bool:
        return bool(await self._ask("read", run))

    async def reads_item(self, item: Event | Record) -> bool:
        """`reads`, remembered, for the many events and records of one run."""
        key = item.run_id, _identity(item)
        if key not in self._readable:
            if len(self._readable) >= _REMEMBERED_RUNS:
                self._readable.clear()
            summary = await self.find(*key)
            self._readable[key] = verdict = summary is not None and await self.reads(summary)
            return verdict
        return self._readable[key]

    async def find(self, run_id: str, identity: int | None = None) -> actors.RunSummary | None:
        """A run's summary, whoever it belongs to. Given an identity, another run with that id does not count."""
        try:
            summary = await (await self.runtime.get(run_id)).summary()
        except actors.NotFound:
            return None
        return summary if identity in (None, summary.identity) else None

    async def require(self, run: actors.RunSummary | None, what: str, *actions: Action) -> None:
        if run is None or not await self.reads(run):
            raise actors.NotFound(f"there is no {what}")
        for action in actions:
            if not await self._ask(action, None) or not await self._ask(action, run):
                raise _forbidden(action)

    async def run(self, run_id: str, *actions: Action) -> actors.Run[Any]:
        run = await self.runtime.get(run_id)
        await self.require(await run.summary(), f"run {run_id!r}", *actions)
        return run

    async def record(self, record_id: str, *actions: Action) -> Record:
        record = await self.runtime.record(record_id)
        await self.require(
            await self.find(record.run_id, _identity(record)), f"record {record_id!r}", *actions
        )
        return record

    async def session(self, session: str, *actions: Action) -> list[actors.RunSummary]:
        """A session's runs. They share history and grants, so the caller must be allowed on every one."""
        runs = await every(self.runtime.runs, session=session)
        for run in runs:
            await self.require(run, f"session {session!r}", *actions)
        return runs

    async def require_named(self, names: Mapping[str, str], action: Action) -> None:
        """Refuse a caller who may not do this to the run, record or session that a route's path names."""
        if "run_id" in names:
            await self.run(names["run_id"], action)
        elif "record_id" in names:
            await self.record(names["record_id"], action)
        elif "session" in names and not await self.session(names["session"], action):
            raise actors.NotFound(f"there is no session {names['session']!r}")

    async def start(
        self,
        agent: str,
        prompt: Any,
        *,
        run_id: str | None,
        session: str | None,
        metadata: JsonObject,
        if_busy: Literal["reject", "queue", "replace"],
    ) -> actors.Run[Any]:
        """Start a run, unless its id or session would reach into runs that are not the caller's."""
        metadata = {**metadata, "started_by": self.name}
        if not await self._ask("start", _proposed(agent, run_id, session, metadata)):
            raise _forbidden("start")
        seen = await self._joinable(run_id, session, if_busy)
        while True:
            owner = self.name if any(run.owner is not None for run in seen) else None
            options: dict[str, Any] = {"metadata": metadata, "if_busy": if_busy, "owner": owner, "seen": seen}
            try:
                return await self.runtime.start(agent, prompt, run_id=run_id, session=session, **options)
            except actors.SessionBusy as busy:
                # A free name is anybody's. If another start has taken it since the check, check again.
                checked, seen = seen, await self._joinable(run_id, session, if_busy)
                if _identities(seen) == _identities(checked):
                    if any(run.run_id == busy.run_id for run in seen):
                        raise
                    raise actors.NotFound(f"there is no session {session or run_id!r}") from None

    async def _joinable(
        self, run_id: str | None, session: str | None, if_busy: str
    ) -> list[actors.RunSummary]:
        """The runs that a start would join, if the caller may write to them all."""
        runs = []
        if run_id is not None and (same := await self.find(run_id)) is not None:
            await self.require(same, f"run {run_id!r}", "send")
            runs.append(same)
        if session is not None:
            actions: list[Action] = ["send", "cancel"] if if_busy == "replace" else ["send"]
            runs += await self.session(session, *actions)
        return runs


def _identities(runs: list[actors.RunSummary]) -> set[tuple[str, int]]:
    return {(run.run_id, run.identity) for run in runs}


def _identity(item: Event | Record) -> int:
    return item.identity if isinstance(item, Event) else int(item.metadata.get("identity", 0))


def _proposed(agent: str, run_id: str | None, session: str | None, metadata: JsonObject) -> actors.RunSummary:
    now = datetime.datetime.now(datetime.UTC)
    return actors.RunSummary(
        run_id=run_id or "",
        agent=agent,
        session_id=session or run_id or "",
        parent_id=None,
        status=actors.Status.RUNNING,
        metadata=metadata,
        created_at=now,
        updated_at=now,
    )


def _forbidden(action: Action) -> Problem:
    return Problem(403, "forbidden", f"you are not allowed to {action} here")
