"""Who is asking, and what they may see and do. Routes reach runs and records only through a `Caller`."""

from __future__ import annotations

import contextlib
import datetime
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from typing import Any, Literal, TypeAlias

import anyio
from starlette.requests import Request

import actors
from actors.records import Record

from ._paging import every
from ._problems import Problem
from ._views import JsonObject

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


class Names:
    """The run ids and sessions under which a start is in progress.

    A free name is anybody's, so it is held from the check of its owner until the run is stored.
    """

    def __init__(self) -> None:
        self._held: dict[str, anyio.Event] = {}

    @contextlib.asynccontextmanager
    async def holding(self, names: Set[str]) -> AsyncIterator[None]:
        while taken := names & self._held.keys():
            await self._held[min(taken)].wait()
        freed = anyio.Event()
        self._held |= dict.fromkeys(names, freed)
        try:
            yield
        finally:
            for name in names:
                del self._held[name]
            freed.set()


class Caller:
    """One request, and the runtime as that request may use it. A run that it may not read does not exist."""

    def __init__(self, runtime: actors.Runtime, authorize: Authorize, names: Names, request: Request) -> None:
        self.runtime = runtime
        self.request = request
        #: Who it is. Decisions are recorded under this name.
        self.name: str | None = None
        self._authorize = authorize
        self._names = names
        self._readable: dict[str, bool] = {}

    async def _ask(self, action: Action, run: actors.RunSummary | None) -> str | bool | None:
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

    async def reads_id(self, run_id: str) -> bool:
        """`reads`, remembered, for the many events and records of one run."""
        if run_id not in self._readable:
            if len(self._readable) >= _REMEMBERED_RUNS:
                self._readable.clear()
            summary = await self.find(run_id)
            self._readable[run_id] = verdict = summary is not None and await self.reads(summary)
            return verdict
        return self._readable[run_id]

    def forget(self, run_id: str) -> None:
        """Have `reads_id` ask again."""
        self._readable.pop(run_id, None)

    async def find(self, run_id: str) -> actors.RunSummary | None:
        """A run's summary, whoever it belongs to."""
        try:
            return await (await self.runtime.get(run_id)).summary()
        except actors.NotFound:
            return None

    async def require(self, run: actors.RunSummary | None, what: str, *actions: Action) -> None:
        if run is None or not await self.reads(run):
            raise actors.NotFound(f"there is no {what}")
        for action in actions:
            if not await self._ask(action, None) or not await self._ask(action, run):
                raise _forbidden(action)

    async def run(self, run_id: str, *actions: Action) -> actors.Run[Any]:
        await self.require(await self.find(run_id), f"run {run_id!r}", *actions)
        return await self.runtime.get(run_id)

    async def record(self, record_id: str, *actions: Action) -> Record:
        record = await self.runtime.record(record_id)
        await self.require(await self.find(record.run_id), f"record {record_id!r}", *actions)
        return record

    async def session(self, session: str, *actions: Action) -> list[actors.RunSummary]:
        """A session's runs. They share history and grants, so the caller must be allowed on every one."""
        runs = await every(self.runtime.runs, session)
        for run in runs:
            await self.require(run, f"session {session!r}", *actions)
        return runs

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
        async with self._names.holding({name for name in (run_id, session) if name is not None}):
            if run_id is not None and await self.find(run_id) is not None:
                await self.run(run_id, "send")
            if session is not None:
                actions: list[Action] = ["send", "cancel"] if if_busy == "replace" else ["send"]
                await self.session(session, *actions)
            return await self.runtime.start(
                agent, prompt, run_id=run_id, session=session, metadata=metadata, if_busy=if_busy
            )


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
